"""Operations on the bits of integers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ngraph.graph.errors import value_error
from ngraph.graph.op import NONE, Op
from ngraph.ir import Node, build
from ngraph.ops import promotion
from ngraph.ops.elementwise.base import combine, operands_of, pointwise, typed
from ngraph.util.dtypes import BOOL, extremes, is_float


def _on_integers(
    name: str, formula: str | Callable[..., Node], doc: str
) -> Callable[[Any, Any], Op]:
    kind = pointwise(name, formula, through=NONE)

    def function(x: Any, y: Any) -> Op:
        operands = operands_of(name, x, y)
        is_positional = promotion.is_positional(operands)
        dtype = (
            promotion.promote(operands, "closed")
            if is_positional
            else promotion.comparable(operands)
        )
        if dtype == BOOL and callable(formula):
            dtype = np.dtype(np.int8)  # A shift moves a truth value out of its one bit.
        if is_float(dtype):
            raise value_error(f"{name} takes integers, not {dtype}", [], "cast them first")
        return combine(kind, [typed(side, dtype) for side in operands], dtype)

    function.__name__, function.__doc__ = name, doc
    return function


def _lower_shift(function: str, x: Node, count: Node) -> Node:
    """The IR shifts by constants, so there is a step for each bit of `count`."""
    width, unsigned = 8 * x.dtype.itemsize, np.dtype(f"u{x.dtype.itemsize}")
    bits, count = build.cast(x, unsigned), build.cast(count, unsigned)
    for step in (2**n for n in range(width.bit_length() - 1)):
        is_set = build.apply("ne", build.apply("and", count, step), 0)
        bits = build.apply("select", is_set, build.apply(function, bits, step), bits)
    return build.cast(build.apply("select", build.apply("lt", count, width), bits, 0), x.dtype)


def _lower_right_shift(x: Node, count: Node) -> Node:
    # The sign bit moves in, so a negative number is shifted as its complement.
    signs = build.apply("sub", 0, build.cast(build.apply("lt", x, 0), x.dtype))
    return build.apply("xor", _lower_shift("shr", build.apply("xor", x, signs), count), signs)


bitwise_and = _on_integers("bitwise_and", "and", "The bits that are set in both operands.")
bitwise_or = _on_integers("bitwise_or", "or", "The bits that are set in either operand.")
bitwise_xor = _on_integers("bitwise_xor", "xor", "The bits that are set in just one operand.")
left_shift = _on_integers(
    "left_shift",
    partial(_lower_shift, "shl"),
    "`x << count`. A count that is negative, or not below the width, shifts all bits out.",
)
right_shift = _on_integers(
    "right_shift",
    _lower_right_shift,
    "`x >> count`, which keeps the sign. A count out of range shifts all other bits out.",
)


def bitwise_not(x: Op) -> Op:
    """`x` with each bit flipped."""
    return bitwise_xor(x, extremes(x.dtype)[1] if x.dtype.kind in "ub" else -1)
