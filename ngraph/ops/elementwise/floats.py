"""Signs, neighbours, rounding and the special values of floating-point numbers."""

import math
from typing import Any, NamedTuple

from ngraph.graph.errors import require_real
from ngraph.graph.op import Op
from ngraph.graph.storage import operand
from ngraph.ops import promotion
from ngraph.ops.elementwise import functions
from ngraph.ops.elementwise.arithmetic import (
    add,
    floordivide,
    maximum,
    minimum,
    mod,
    multiply,
    sign,
)
from ngraph.ops.elementwise.base import cast, operands_of, to_float, typed, widened, zeros_like
from ngraph.ops.elementwise.formulas import real_function
from ngraph.ops.elementwise.logic import (
    equal,
    greater,
    isfinite,
    isnan,
    logical_or,
    logical_xor,
    not_equal,
    where,
)
from ngraph.util.dtypes import (
    INT64,
    UINT64,
    DType,
    extremes,
    is_complex,
    is_float,
    is_inexact,
    is_integer,
    precision,
    real_of,
)


class FloatLimits(NamedTuple):
    """What a floating dtype can hold, as Python numbers."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    dtype: DType


def float_limits(dtype: DType) -> FloatLimits:
    bits = 8 * dtype.itemsize
    eps, bias = 2.0 ** (1 - precision(dtype)), 2 ** (bits - precision(dtype) - 1) - 1
    largest, tiny = (2 - eps) * 2.0**bias, 2.0 ** (1 - bias)
    return FloatLimits(bits, eps, largest, -largest, tiny, tiny * eps, tiny, dtype)


def scale_for_squares(size: Op) -> Op:
    """A power of two, so an exact factor, that makes the square of `size` a normal number."""
    highest = math.log2(float_limits(size.dtype).max)
    limit, factor = (2.0 ** int(share * highest) for share in (0.4, 0.7))
    return where(size > limit, 1 / factor, where(size < 1 / limit, typed(factor, size.dtype), 1))


def isposinf(x: Any) -> Op:
    """True where `x` is infinity."""
    require_real("isposinf", x := operand(x))
    return equal(x, math.inf)


def isneginf(x: Any) -> Op:
    """True where `x` is minus infinity."""
    require_real("isneginf", x := operand(x))
    return equal(x, -math.inf)


def isinf(x: Any) -> Op:
    """True where `x` is infinite, with either sign."""
    x = operand(x)
    return logical_or(isinf(x.real), isinf(x.imag)) if is_complex(x.dtype) else isposinf(abs(x))


def signbit(x: Any) -> Op:
    """True where `x` is negative or -0. A NaN counts as positive."""
    x = operand(x)
    return logical_or(x < 0, 1 / x < 0)


@real_function()
def copysign(x: Op, y: Op) -> Op:
    """The size of the first operand with the sign of the second. A NaN counts as positive."""
    return where(logical_xor(signbit(x), signbit(y)), -x, x)


@real_function()
def fabs(x: Op) -> Op:
    """`|x|` as a float."""
    return abs(x)


def nextafter(x: Any, y: Any) -> Op:
    """The float next to the first operand, on the side of the second."""
    limits = float_limits(real_of(promotion.promote(operands_of("nextafter", x, y), "never")))

    @real_function(lambda *_: 1, lambda *_: 0)
    def neighbour(x: Op, y: Op) -> Op:
        # Scaled up, the step of a small number does not underflow.
        scale = where(abs(x) < 1, typed(limits.eps**-2, x.dtype), 1)
        # Just over half the gap to the neighbour, so that the sum rounds to it (Rump et al., 2009).
        step = abs(x * scale) * (limits.eps / 2 * (1 + limits.eps))
        step = maximum(step, limits.smallest_subnormal * scale)
        moved = (x * scale + step * sign(y - x)) / scale
        moved = where(isinf(x), sign(x) * limits.max, where(equal(moved, 0), 0 * x, moved))
        return where(equal(x, y) | isnan(y), y, moved)

    return neighbour(x, y)


def trunc(x: Any) -> Op:
    """`x` without its fraction."""
    x = operand(x)
    return where(x < 0, functions.ceil(x), functions.floor(x))


@real_function()
def rint(x: Op) -> Op:
    """The nearest whole number, as a float; halves go to the even one."""
    return functions.round(x)


def _nearest_multiple(x: Op, unit: int) -> Op:
    """For integers, of which float64 would lose the last digits."""
    wide = cast(x, UINT64 if x.dtype.kind == "u" else INT64)
    if unit > extremes(wide.dtype)[1]:
        return zeros_like(x)
    # Over names, arithmetic on uint64 would give floats.
    whole, rest = floordivide(wide, unit, wide.dtype), mod(wide, unit, wide.dtype)
    is_up = greater(add(rest, mod(whole, 2, wide.dtype), wide.dtype), unit // 2, wide.dtype)
    return cast(multiply(add(whole, is_up, wide.dtype), unit, wide.dtype), x.dtype)


def round_to(x: Op, decimals: int) -> Op:
    """`x` rounded to that many decimal places. A negative count rounds to tens, hundreds..."""
    if decimals == 0 or (decimals > 0 and not is_inexact(x.dtype)):
        return functions.round(x)
    if is_integer(x.dtype):
        return _nearest_multiple(x, 10**-decimals)
    wide, unit = widened(to_float(x)), float(f"1e{abs(decimals)}")
    if decimals < 0:
        return cast(functions.round(wide / unit) * unit, x.dtype)
    # A number that overflows on the way is too large to have those decimals.
    rounded = functions.round(wide * unit) / unit
    return cast(where(isfinite(rounded), rounded, wide), x.dtype)


def fmod(x: Any, y: Any) -> Op:
    """The remainder with the sign of the dividend, as in C. An integer modulo zero gives 0."""
    x, y = operands_of("fmod", x, y)
    rest: Op = x % y
    if is_float(rest.dtype):
        return _float_fmod(x, y)
    return where(not_equal(rest, 0) & logical_xor(x < 0, y < 0), rest - y, rest)


@real_function(lambda *_: 1, lambda rest, x, y: functions.round((rest - x) / y))
def _float_fmod(x: Op, y: Op) -> Op:
    return copysign(abs(x) % abs(y), x)


def fmax(x: Any, y: Any) -> Op:
    """The greater of the two, or the one that is not NaN."""
    return where(not_equal(y, y), x, where(not_equal(x, x), y, maximum(x, y)))


def fmin(x: Any, y: Any) -> Op:
    """The lesser of the two, or the one that is not NaN."""
    return where(not_equal(y, y), x, where(not_equal(x, x), y, minimum(x, y)))


@real_function()
def heaviside(x: Op, at_zero: Op) -> Op:
    """0 below zero, 1 above it, and the second operand at zero."""
    return where(equal(x, 0), at_zero, maximum(sign(x), 0))


def nan_to_num(x: Op, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Op:
    """`x` with numbers in place of NaN and the infinities; by default 0 and the dtype's limits."""
    if not is_float(x.dtype):
        return x
    limits = float_limits(x.dtype)
    result = where(isposinf(x), limits.max if posinf is None else posinf, x)
    result = where(isneginf(x), limits.min if neginf is None else neginf, result)
    return cast(where(isnan(x), nan, result), x.dtype)


def isclose(x: Any, y: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Op:
    """True where `|x - y| <= atol + rtol * |y|`, or both are the same infinity."""
    operands = operands_of("isclose", x, y)
    dtype = promotion.promote(operands, "quotient")
    x, y = (widened(typed(side, dtype)) for side in operands)
    is_close = (abs(x - y) <= atol + rtol * abs(y)) & isfinite(y) | equal(x, y)
    result: Op = is_close | (isnan(x) & isnan(y)) if equal_nan else is_close
    return result
