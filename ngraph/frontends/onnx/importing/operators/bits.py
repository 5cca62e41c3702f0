"""Operations on bits, by arithmetic on unsigned integers, as the op graph has none of its own."""

from collections.abc import Callable

import numpy as np

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.operators.common import constant
from ngraph.frontends.onnx.importing.registry import choice, operator
from ngraph.graph.op import Op


def _powers_of_two(x: Op) -> Op:
    """One for each bit of `x`, unsigned."""
    return constant([2**n for n in range(8 * x.dtype.itemsize)], f"u{x.dtype.itemsize}")


def _bit_by_bit(function: Callable[[Op, Op], Op], x: Op, y: Op) -> Op:
    powers = _powers_of_two(x)
    a, b = (ng.cast(side, powers.dtype)[..., None] // powers % 2 for side in (x, y))
    return ng.cast(ng.sum(function(a, b) * powers, axis=-1), x.dtype)


operator("BitwiseAnd")(lambda x, y: _bit_by_bit(ng.minimum, x, y))
operator("BitwiseOr")(lambda x, y: _bit_by_bit(ng.maximum, x, y))
operator("BitwiseXor")(lambda x, y: _bit_by_bit(lambda a, b: (a + b) % 2, x, y))


@operator("BitwiseNot")
def inverted(x: Op) -> Op:
    return constant(~np.zeros((), x.dtype)) - x


@operator("BitShift")
def shift(x: Op, count: Op, *, direction: str, call: Call) -> Op:
    choice("direction", direction, "LEFT", "RIGHT")
    powers = _powers_of_two(x)
    fits = (count >= 0) & (count < len(powers))
    factor = powers[ng.where(fits, count, 0)]
    if (known := call.peek(count)) is not None:
        # Dividing by a constant is far quicker.
        factor = constant(2 ** (known.astype(powers.dtype) % len(powers)), powers.dtype)
    if direction == "LEFT":
        return ng.cast(ng.where(fits, ng.cast(x, powers.dtype) * factor, 0), x.dtype)
    # The sign bit moves in, so a negative number is shifted as its complement.
    size = ng.cast(ng.where(x < 0, inverted(x), x), powers.dtype)
    shifted = ng.cast(ng.where(fits, size // factor, 0), x.dtype)
    return ng.where(x < 0, inverted(shifted), shifted)
