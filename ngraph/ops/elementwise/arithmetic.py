"""Elementwise arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ngraph.graph.op import NONE, Op
from ngraph.graph.rules import FILLED, pass_cotangent
from ngraph.graph.storage import operand
from ngraph.ir import build
from ngraph.ops.elementwise.base import (
    CAST,
    SHORTCUT,
    apply,
    can_bypass,
    cast,
    chain,
    needing,
    operands_of,
    pointwise,
    shortcut,
    to_float,
    widened,
)
from ngraph.ops.elementwise.functions import log
from ngraph.ops.elementwise.logic import equal, isfinite, not_equal, where
from ngraph.ops.elementwise.slopes import Ratio, with_slopes
from ngraph.ops.rules import linear, per_input, total
from ngraph.ops.views import BROADCAST, REGROUP
from ngraph.util.dtypes import INT64, extremes, is_complex, is_integer

__all__ = [
    "absolute",
    "add",
    "clip",
    "divide",
    "floordivide",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "power",
    "reciprocal",
    "sign",
    "square",
    "subtract",
]

NEGATIVE = pointwise("negative", "neg", jvp=linear, transpose=lambda op, _, cotangent: -cotangent)


def negative(x: Any) -> Op:
    """`-x`."""
    return apply(NEGATIVE, "closed", x)


SIGN = pointwise("sign", "sign", through=NONE)


def sign(x: Any) -> Op:
    """-1, 0 or 1."""
    return apply(SIGN, "numpy", x)


ABSOLUTE = pointwise("absolute", "abs", jvp=per_input(lambda t, out, x: chain(t, sign(x))))


def absolute(x: Any) -> Op:
    """`|x|`, with slope 0 at 0."""
    if isinstance(x, Op) and is_complex(x.dtype):
        return needing(apply(ABSOLUTE, "numpy", z := operand(x)), z, is_modulus=True)
    return apply(ABSOLUTE, "numpy", x)


def _squared(x: Any, plain: Op) -> Op:
    """`abs(z) ** 2` takes no root, and so has its second derivative at 0 too."""
    if not (isinstance(x, Op) and "is_modulus" in x.params and can_bypass(x)) or plain.is_weak:
        return plain
    z = x.inputs[0]
    return shortcut(plain, cast(square(z.real) + square(z.imag), plain.dtype), x)


SQUARE = pointwise(
    "square", lambda x: build.apply("mul", x, x), jvp=with_slopes(lambda out, x: 2 * x)
)


def square(x: Any) -> Op:
    """`x * x`."""
    return _squared(x, apply(SQUARE, "numpy", x))


def reciprocal(x: Any) -> Op:
    """`1 / x`."""
    return divide(1, x)


ADD = pointwise("add", "add", jvp=lambda op, tangents: total(tangents), transpose=pass_cotangent)


def add(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """`x + y`."""
    return apply(ADD, "closed", x, y, dtype=dtype)


SUBTRACT = pointwise(
    "subtract",
    "sub",
    jvp=per_input(lambda t, *_: t, lambda t, *_: -t),
    transpose=lambda op, position, cotangent: -cotangent if position else cotangent,
)


def subtract(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """`x - y`."""
    return apply(SUBTRACT, "closed", x, y, dtype=dtype)


MULTIPLY = pointwise(
    "multiply",
    "mul",
    jvp=per_input(
        lambda t, out, x, y: chain(widened(t), y), lambda t, out, x, y: chain(widened(t), x)
    ),
    # Products of 16-bit floats are rounded only after the sum that undoes a broadcast.
    transpose=lambda op, position, cotangent: chain(widened(cotangent), op.inputs[1 - position]),
)


def multiply(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """`x * y`."""
    return apply(MULTIPLY, "closed", x, y, dtype=dtype)


DIVIDE = pointwise(
    "divide",
    "div",
    jvp=with_slopes(lambda out, x, y: Ratio(1, y), lambda out, x, y: Ratio(-out, y)),
)


def divide(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """`x / y`, always a float."""
    return apply(DIVIDE, "quotient", x, y, dtype=dtype)


FLOORDIVIDE = pointwise("floordivide", "floordiv", through=NONE)


def floordivide(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """`x // y`, as in NumPy. An integer divided by zero gives 0."""
    return apply(FLOORDIVIDE, "closed", x, y, dtype=dtype)


MOD = pointwise("mod", "mod", jvp=with_slopes(lambda *_: 1, lambda out, x, y: -(x // y)))


def mod(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """`x % y`, with the sign of `y`. An integer modulo zero gives 0."""
    return apply(MOD, "closed", x, y, dtype=dtype)


def _is_number_from_one(x: Op) -> bool:
    while x.kind is CAST:
        x = x.inputs[0]
    return x.kind is FILLED and bool(x.params["value"] >= 1)


def _base_slope(out: Op, x: Op, y: Op) -> Op | Ratio:
    x = to_float(x)
    out, y = cast(out, x.dtype), cast(y, x.dtype)
    plain = chain(x ** (y - 1), y)
    if _is_number_from_one(y):
        return plain
    # x ** (y - 1) magnifies the rounding of y - 1, and may be out of range where `out` is not.
    above = out * y
    is_normal = isfinite(above) & not_equal(above, 0) & (abs(out) >= float(np.finfo(x.dtype).tiny))
    return Ratio(where(is_normal, above, plain), where(is_normal, x, 1))


POWER = pointwise(
    "power", "pow", jvp=with_slopes(_base_slope, lambda out, x, y: chain(log(x), out))
)


def power(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """`x ** y`."""
    result = apply(POWER, "numpy", x, y, dtype=dtype)
    return _squared(x, result) if type(y) in (int, float) and y == 2 else result


def _is_constant(x: Op) -> bool:
    while x.kind in (CAST, BROADCAST, REGROUP, SHORTCUT):
        x = x.inputs[0]
    return x.is_constant


def _winner_takes(position: int) -> Callable[..., Op]:
    def term(tangent: Op, out: Op, *sides: Op) -> Op:
        own, other = sides[position], sides[1 - position]
        # Comparing with the result lets the backward pass do without the operand.
        if _is_constant(other) and not _is_constant(own):
            return where(equal(out, other), 0, tangent)
        if _is_constant(own) and not _is_constant(other):
            return where(equal(out, own), tangent, 0)
        return where(equal(own, other), chain(tangent, 0.5), where(equal(out, other), 0, tangent))

    return term


MAXIMUM = pointwise("maximum", "max", jvp=per_input(_winner_takes(0), _winner_takes(1)))
MINIMUM = pointwise("minimum", "min", jvp=MAXIMUM.jvp)


def maximum(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """The greater, or NaN. At a tie the two share the slope, but a constant takes it all."""
    return apply(MAXIMUM, "closed", x, y, dtype=dtype)


def minimum(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """The lesser, or NaN. At a tie the two share the slope, but a constant takes it all."""
    return apply(MINIMUM, "closed", x, y, dtype=dtype)


def _within_reach(bound: Any, x: Any, is_low: bool) -> Any:
    """A Python integer beyond the dtype of `x` holds nothing back, as that dtype's limit does."""
    is_traced = isinstance(bound, Op) and bound.is_weak and bound.dtype == INT64
    if not (is_traced or type(bound) is int):
        return bound
    [x] = operands_of("clip", x)
    if not isinstance(x, Op) or not is_integer(x.dtype):
        return bound
    low, high = extremes(x.dtype)
    if is_traced:
        return maximum(bound, low) if is_low else minimum(bound, min(high, 2**63 - 1))
    return max(bound, low) if is_low else min(bound, high)


def clip(x: Any, low: Any, high: Any) -> Op:
    """`x` held between `low` and `high`. Either may be None."""
    x = x if low is None else maximum(x, _within_reach(low, x, is_low=True))
    return +x if high is None else minimum(x, _within_reach(high, x, is_low=False))


def trunc_divide(x: Op, y: Op) -> Op:
    """`x / y` without its fraction, in the dtype of `x // y`."""
    floor = x // y
    return floor + cast(not_equal(x % y, 0) & not_equal(x < 0, y < 0), floor.dtype)
