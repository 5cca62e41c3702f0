"""The trigonometric and hyperbolic functions that are composed of `functions`."""

import math

from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import sign
from ngraph.ops.elementwise.base import rounded_once, zeros_like
from ngraph.ops.elementwise.functions import cos, exp, expm1, log, log1p, sin, sqrt
from ngraph.ops.elementwise.logic import where


@rounded_once
def tan(x: Op) -> Op:
    """The tangent of radians."""
    return sin(x) / cos(x)


def _arctan_series(x: Op) -> Op:
    """For `x` from -1 to 1. After halving the angle twice, 11 terms are enough for float64."""
    for _ in range(2):
        x = x / (1 + sqrt(1 + x * x))
    square, series = x * x, zeros_like(x)
    for n in reversed(range(11)):
        series = 1 / (2 * n + 1) - square * series
    return 4 * x * series


@rounded_once
def arctan(x: Op) -> Op:
    """The inverse of `tan`, from -pi/2 to pi/2."""
    is_large = abs(x) > 1
    angle = _arctan_series(where(is_large, 1 / x, x))
    return where(is_large, sign(x) * (math.pi / 2) - angle, angle)


@rounded_once
def arcsin(x: Op) -> Op:
    """The inverse of `sin`, from -pi/2 to pi/2."""
    return 2 * _arctan_series(x / (1 + sqrt((1 - x) * (1 + x))))


@rounded_once
def arccos(x: Op) -> Op:
    """The inverse of `cos`, from 0 to pi."""
    return 2 * arctan(sqrt((1 - x) / (1 + x)))


@rounded_once
def sinh(x: Op) -> Op:
    """The hyperbolic sine."""
    return (expm1(x) - expm1(-x)) / 2


@rounded_once
def cosh(x: Op) -> Op:
    """The hyperbolic cosine."""
    return (exp(x) + exp(-x)) / 2


@rounded_once
def arcsinh(x: Op) -> Op:
    """The inverse of `sinh`."""
    # Unlike `abs`, this has a slope at 0.
    size = where(x < 0, -x, x)
    near = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    result = where(size > 1e9, log(size) + math.log(2), near)
    return where(x < 0, -result, result)


@rounded_once
def arccosh(x: Op) -> Op:
    """The inverse of `cosh`, from 0 up."""
    return 2 * arcsinh(sqrt((x - 1) / 2))


@rounded_once
def arctanh(x: Op) -> Op:
    """The inverse of `tanh`."""
    return (log1p(x) - log1p(-x)) / 2
