"""The logarithms, powers and roots that are composed of `functions`."""

import math

from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import maximum
from ngraph.ops.elementwise.floats import copysign, float_limits, isinf, scale_for_squares
from ngraph.ops.elementwise.formulas import real_function
from ngraph.ops.elementwise.functions import exp, log, log1p, round, sigmoid, sqrt
from ngraph.ops.elementwise.logic import equal, isfinite, where
from ngraph.ops.elementwise.slopes import Ratio

_LN2, _LN10 = math.log(2), math.log(10)


@real_function()
def exp2(x: Op) -> Op:
    """`2 ** x`."""
    return 2**x


def _logarithm(x: Op, base: int) -> Op:
    """Whole at the powers of `base`, where programs go on to take a floor or a ceiling."""
    estimate = log(x) / math.log(base)
    whole, limits = round(estimate), float_limits(x.dtype)
    # This close to a power, the logarithm is within a rounding of the whole number.
    is_power = abs(base**whole / x - 1) <= abs(whole) * (limits.eps / 4)
    return where(is_power & (x >= limits.tiny), whole, estimate)


@real_function(lambda y, x: Ratio(1 / _LN2, x))
def log2(x: Op) -> Op:
    """The logarithm to base 2."""
    return _logarithm(x, 2)


@real_function(lambda y, x: Ratio(1 / _LN10, x))
def log10(x: Op) -> Op:
    """The logarithm to base 10."""
    return _logarithm(x, 10)


def _gap(x: Op, y: Op) -> Op:
    """`x - y`, but 0 for two equal infinities."""
    return where(isinf(x) & equal(x, y), 0, x - y)


@real_function(lambda _, x, y: sigmoid(_gap(x, y)), lambda _, x, y: sigmoid(_gap(y, x)))
def logaddexp(x: Op, y: Op) -> Op:
    """`log(exp(x) + exp(y))`, without overflow."""
    return maximum(x, y) + log1p(exp(-abs(_gap(x, y))))


@real_function(
    lambda _, x, y: sigmoid(_LN2 * _gap(x, y)), lambda _, x, y: sigmoid(_LN2 * _gap(y, x))
)
def logaddexp2(x: Op, y: Op) -> Op:
    """`log2(2**x + 2**y)`, without overflow."""
    return maximum(x, y) + log1p(2 ** -abs(_gap(x, y))) / _LN2


@real_function(lambda y, x: 1 / (3 * y * y))
def cbrt(x: Op) -> Op:
    """The cube root, with the sign of `x`."""
    root = abs(x) ** (1 / 3)
    # A step of Newton's method makes up for the rounding of 1 / 3.
    refined = root - (root - abs(x) / (root * root)) / 3
    return copysign(where(isfinite(refined), refined, root), x)


def over_length(x: Op, length: Op) -> Op:
    """`x / length`, but 0 at the origin, where a slope is then 0 as that of `abs` is."""
    return where(equal(length, 0), 0, x / length)


def _hypot_slope(r: Op, x: Op, y: Op) -> Op:
    # `r` itself may have overflowed, or have lost digits as a subnormal number.
    scale = scale_for_squares(r)
    return over_length(x * scale, hypot(x * scale, y * scale))


@real_function(_hypot_slope, lambda r, x, y: _hypot_slope(r, y, x))
def hypot(x: Op, y: Op) -> Op:
    """`sqrt(x**2 + y**2)`, without overflow or underflow."""
    scale = scale_for_squares(maximum(abs(x), abs(y)))
    return where(isinf(x) | isinf(y), math.inf, sqrt((x * scale) ** 2 + (y * scale) ** 2) / scale)
