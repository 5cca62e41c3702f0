"""The normal distribution function, the error function's complement, and their inverses."""

import math

from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import maximum, minimum, sign
from ngraph.ops.elementwise.base import chain
from ngraph.ops.elementwise.floats import isinf
from ngraph.ops.elementwise.formulas import Formula, real_function
from ngraph.ops.elementwise.functions import exp, log, log1p, round, sqrt
from ngraph.ops.elementwise.logic import where
from ngraph.ops.special.polynomials import fitted, horner, is_double

_ROOT_HALF, _ROOT_PI, _ROOT_TWO_PI = math.sqrt(0.5), math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _gaussian(rate: float) -> Formula:
    """`exp(-rate * x * x)`, for a rate that is a power of two."""

    @real_function(lambda y, x: chain(y, x) * (-2 * rate))
    def gaussian(x: Op) -> Op:
        # exp would magnify the rounding of x * x, so x is split into a head with an exact square
        # and a rest. Beyond the limit the result is 0.
        limit, grid = (40, 2.0**20) if is_double(x) else (15, 2.0**8)
        x = minimum(abs(x), limit)
        head = round(x * grid) * (1 / grid)
        rest = (head - x) * (head + x) * rate
        return exp(head * head * -rate) * horner(rest, [1, 1, 1 / 2, 1 / 6, 1 / 24])

    return gaussian


_erf_bell, _normal_bell = _gaussian(1), _gaussian(0.5)


def _erfcx(x: Op) -> Op:
    """`erfc(x) * exp(x * x)`, for `x` from 0 up."""
    inverse = 1 / (x + 3)
    return fitted("erfcx", where(isinf(x), 1, x * inverse)) * inverse


@real_function(lambda y, x: _erf_bell(x) * (-2 / _ROOT_PI))
def erfc(x: Op) -> Op:
    """`1 - erf(x)`, accurate in the upper tail."""
    tail = _erfcx(abs(x)) * _erf_bell(x)
    return where(x < 0, 2 - tail, where(x > 0, tail, 1 - x))


def scaled_tail(x: Op) -> Op:
    """`ndtr(-|x|) * exp(x * x / 2)`."""
    return _erfcx(abs(x) * _ROOT_HALF) * 0.5


@real_function(lambda y, x: _normal_bell(x) / _ROOT_TWO_PI)
def ndtr(x: Op) -> Op:
    """The distribution function of the standard normal."""
    tail = scaled_tail(x) * _normal_bell(x)
    return where(x < 0, tail, where(x > 0, 1 - tail, 0.5 + x))


def _hazard_slope(rate: Op, x: Op) -> Op:
    # In the upper tail, rate - x cancels. Laplace's continued fraction gives it directly, and
    # its derivatives too: rate = x + c[1], where c[k] = k / (x + c[k + 1]).
    far = maximum(x, 2)
    first = second = 1 / far
    for k in range(64 if is_double(x) else 20, 0, -1):
        first, second = k / (far + first), first
    return where(x > 3, 1 - first * (second - first), chain(rate, rate - x))


@real_function(_hazard_slope)
def hazard(x: Op) -> Op:
    """The standard normal's density over its upper tail."""
    scaled, bell = scaled_tail(x), _normal_bell(x)
    return where(x > 0, 1, bell) / (where(x > 0, scaled, 1 - scaled * bell) * _ROOT_TWO_PI)


@real_function(lambda y, x: hazard(-x))
def log_ndtr(x: Op) -> Op:
    """`log(ndtr(x))`, accurate in both tails."""
    scaled = scaled_tail(x)
    return where(x < 0, log(scaled) - 0.5 * x * x, log1p(-scaled * _normal_bell(x)))


def _erfinv(y: Op, tail: Op) -> Op:
    """`tail` is `1 - |y|`, with all its digits. The central variable is that of Giles (2011)."""
    is_near = tail > 2.0**-9
    w = -log(where(is_near, tail * (2 - tail), tail))
    root = sqrt(w)
    far = root * fitted("erfinv_far", maximum(1 / sqrt(root), 0.19))
    return where(is_near, y * fitted("erfinv_near", w), sign(y) * far)


@real_function(lambda y, x, tail: 2 * x * y, lambda *_: 0)
def _inverse_bell(x: Op, tail: Op) -> Op:
    """`exp(x * x)`. Given `tail = erfc(|x|)`, the rounding of `x` is not magnified."""
    return where(isinf(x), math.inf, _erfcx(abs(x)) / tail)


@real_function(lambda x, y: _inverse_bell(x, 1 - abs(y)) * (_ROOT_PI / 2))
def erfinv(y: Op) -> Op:
    """The inverse of `erf`, from -1 to 1."""
    return _erfinv(y, 1 - abs(y))


@real_function(lambda x, p: _inverse_bell(x * _ROOT_HALF, 2 * minimum(p, 1 - p)) * _ROOT_TWO_PI)
def ndtri(p: Op) -> Op:
    """The inverse of `ndtr`: the standard normal's quantile at `p`."""
    return _erfinv(2 * p - 1, 2 * minimum(p, 1 - p)) * math.sqrt(2)
