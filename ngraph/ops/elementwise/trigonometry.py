"""The trigonometric and hyperbolic functions that are composed of `functions`."""

import math

from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import maximum, minimum
from ngraph.ops.elementwise.base import ones_like, rounded_once, zeros_like
from ngraph.ops.elementwise.exponentials import hypot, over_length
from ngraph.ops.elementwise.floats import copysign, isinf, scale_for_squares, signbit
from ngraph.ops.elementwise.formulas import real_function
from ngraph.ops.elementwise.functions import cos, exp, expm1, log, log1p, round, rsqrt, sin, sqrt
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.elementwise.slopes import Ratio

# From here on, exp(-x) is lost beside exp(x), even in float64.
_ONE_SIDED = 20


@real_function()
def deg2rad(x: Op) -> Op:
    """Degrees as radians."""
    return x * (math.pi / 180)


@real_function()
def rad2deg(x: Op) -> Op:
    """Radians as degrees."""
    return x * (180 / math.pi)


@real_function(lambda y, x: 1 + y * y)
def tan(x: Op) -> Op:
    """The tangent of radians."""
    return sin(x) / cos(x)


@rounded_once
def sinc(x: Op) -> Op:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    angle = math.pi * x
    square = angle * angle
    # Near 0, the derivatives of the quotient cancel and those of its series do not.
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))
    # Taking off the whole turns first is exact, and keeps the zeros where they are.
    whole = round(x.real)
    sign = where(equal(2 * round(whole / 2), whole), 1, -ones_like(whole))
    sine = sin(math.pi * (x - whole)) * sign
    return where(abs(angle) < 0.1, series, sine / math.pi / x)


def _arctan_series(x: Op) -> Op:
    """For `x` from 0 to 1. Below tan(pi / 8), 20 terms are enough for float64."""
    is_large = x > math.tan(math.pi / 8)
    x = where(is_large, (x - 1) / (x + 1), x)
    square, series = x * x, zeros_like(x)
    for n in reversed(range(20 if x.dtype.itemsize == 8 else 9)):
        series = 1 / (2 * n + 1) - square * series
    return where(is_large, math.pi / 4 + x * series, x * series)


def _over_square(side: Op, other: Op) -> Ratio:
    """`side / (side**2 + other**2)`, but 0 at the origin."""
    scale = scale_for_squares(maximum(abs(side), abs(other)))
    length = hypot(side * scale, other * scale)
    return Ratio(over_length(side * scale, length) * scale, length)


@real_function(lambda _, y, x: _over_square(x, y), lambda _, y, x: _over_square(-y, x))
def arctan2(y: Op, x: Op) -> Op:
    """The angle, from -pi to pi, of the point whose height is the first operand."""
    low, high = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    angle = _arctan_series(where(isinf(low), 1, over_length(low, high)))
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return copysign(where(signbit(x), math.pi - angle, angle), y)


def _arctan_slope(y: Op, x: Op) -> Ratio:
    is_far = abs(x) > 1
    return Ratio(where(is_far, 1 / x, 1), where(is_far, x + 1 / x, 1 + x * x))


@real_function(_arctan_slope)
def arctan(x: Op) -> Op:
    """The inverse of `tan`, from -pi/2 to pi/2."""
    angle = _arctan_series(minimum(abs(x), 1 / abs(x)))
    return copysign(where(abs(x) > 1, math.pi / 2 - angle, angle), x)


@real_function(lambda y, x: rsqrt((1 - x) * (1 + x)))
def arcsin(x: Op) -> Op:
    """The inverse of `sin`, from -pi/2 to pi/2."""
    return arctan(x / sqrt((1 - x) * (1 + x)))


@real_function(lambda y, x: -rsqrt((1 - x) * (1 + x)))
def arccos(x: Op) -> Op:
    """The inverse of `cos`, from 0 to pi."""
    return 2 * arctan(sqrt((1 - x) / (1 + x)))


def _half_exp(x: Op) -> Op:
    """`exp(x) / 2`, which is finite a little further than `exp(x)`."""
    root = exp(x / 2)
    return root / 2 * root


@real_function(lambda y, x: cosh(x))
def sinh(x: Op) -> Op:
    """The hyperbolic sine."""
    grown = expm1(abs(x))
    near = (grown + grown / (grown + 1)) / 2
    return copysign(where(abs(x) < _ONE_SIDED, near, _half_exp(abs(x))), x)


@real_function(lambda y, x: sinh(x))
def cosh(x: Op) -> Op:
    """The hyperbolic cosine."""
    grown = exp(abs(x))
    return where(abs(x) < _ONE_SIDED, (grown + 1 / grown) / 2, _half_exp(abs(x)))


@real_function(lambda y, x: 1 / hypot(x, 1))
def arcsinh(x: Op) -> Op:
    """The inverse of `sinh`."""
    near = log1p(abs(x) + x * x / (1 + sqrt(1 + x * x)))
    return copysign(where(abs(x) < math.exp(_ONE_SIDED), near, log(abs(x)) + math.log(2)), x)


@real_function(lambda y, x: rsqrt(x - 1) * rsqrt(x + 1))
def arccosh(x: Op) -> Op:
    """The inverse of `cosh`, from 0 up."""
    return 2 * arcsinh(sqrt((x - 1) / 2))


@real_function(lambda y, x: 1 / ((1 - x) * (1 + x)))
def arctanh(x: Op) -> Op:
    """The inverse of `tanh`."""
    return (log1p(x) - log1p(-x)) / 2
