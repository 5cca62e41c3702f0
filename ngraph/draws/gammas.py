"""Gamma and beta draws, with implicit derivatives (Figurnov et al., 2018)."""

from typing import Any

import numpy as np

from ngraph.draws.base import Draw, Noise, is_positive
from ngraph.graph.axes import Axes
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.storage import constant
from ngraph.ops.elementwise.arithmetic import maximum, minimum
from ngraph.ops.elementwise.base import stop_gradient, typed
from ngraph.ops.elementwise.formulas import real_function
from ngraph.ops.elementwise.functions import exp, expm1, log, log1p, sqrt
from ngraph.ops.elementwise.logic import where
from ngraph.ops.reductions.basic import SUM, reduce_over
from ngraph.ops.special.gamma import digamma
from ngraph.ops.special.logarithms import expit
from ngraph.util.dtypes import FLOAT64

# Up to this draw, so many terms of the series give full precision.
_SERIES_UP_TO, _TERMS = 3, 28
# The quadrature's points, and the fall of the log density at which it ends.
_POINTS, _DEPTH = 32, 36
# From this shape up, the normal limit is nearer the truth than the quadrature's rounding allows.
_NORMAL_FROM = 1e10


def _slope_by_series(y: Op, x: Op, alpha: Op) -> Op:
    """The distribution function is the sum of `x^(alpha + k) e^-x / gamma(alpha + k + 1)`."""
    term, gap = 1 / alpha, digamma(alpha + 1) - y
    total = term * gap
    for k in range(1, _TERMS):
        inverse = 1 / (alpha + k)
        term, gap = term * x * inverse, gap + inverse
        total = total + term * gap
    return total


def _slope_by_quadrature(y: Op, x: Op, alpha: Op) -> Op:
    """The score `y - digamma(alpha)`, integrated over the side on which it keeps its sign."""
    score = y - digamma(alpha)
    side = where(score > 0, 1, -1)

    def fall(t: Op) -> Op:
        return x * expm1(side * t) - alpha * side * t

    # Newton's method finds where the integrand ends, from the root of its quadratic model.
    start = side * (x - alpha)
    end = 2 * _DEPTH / (start + sqrt(start * start + 2 * _DEPTH * x))
    for _ in range(3):
        end = end - (fall(end) - _DEPTH) / (side * (x * exp(side * end) - alpha))
    end, points = stop_gradient(end), Axes(InternalAxis(_POINTS))
    places, weights = np.polynomial.legendre.leggauss(_POINTS)
    t = end * constant((places + 1) / 2, points, FLOAT64)
    terms = (side * score + t) * exp(-fall(t)) * constant(weights / 2, points, FLOAT64)
    return end * reduce_over(SUM, terms, points)


def _implicit_slope(y: Op, _: Op, alpha: Op) -> Op:
    """How `y`, the logarithm of a draw, moves with the shape while its quantile is held."""
    x = exp(y)
    series = _slope_by_series(y, minimum(x, _SERIES_UP_TO + 1), alpha)
    far = where(alpha < _NORMAL_FROM, _slope_by_quadrature(y, x, alpha), 2 / (alpha + x))
    return where(x < _SERIES_UP_TO, series, far)


@real_function(lambda *_: 0, _implicit_slope)
def _log_of_gamma_draw(y: Op, alpha: Op) -> Op:
    return y


@real_function(lambda *_: 0, lambda x, *_: x)
def _gamma_draw(x: Op, logarithm: Op) -> Op:
    return x


def _standard_gamma(noise: Noise, alpha: Op) -> tuple[Op, Op]:
    """A draw, and its logarithm, which does not underflow (Marsaglia and Tsang, 2000)."""
    held = stop_gradient(alpha)
    d = where(held < 1, held + 1, held) - 1 / 3
    c = 1 / (3 * sqrt(d))

    def propose(noise: Noise) -> tuple[Op, Op]:
        s = c * noise.normal()
        # The test is on what log1p has beyond its cubic, which cancels for small s.
        rest = where(abs(s) < 1e-4, s**4 * (s / 5 - 1 / 4), log1p(s) - s * (1 - s * (0.5 - s / 3)))
        return d * (1 + s) ** 3, (s <= -1) | (log(noise.uniform()) > d * rest * 3)

    x = noise.first_accepted(propose)
    # A shape below 1 was raised by 1, and a uniform to the power 1 / alpha makes up for that.
    shrinking = where(held < 1, log(noise.uniform()) / maximum(held, 1e-300), 0)
    y = _log_of_gamma_draw(log(x) + shrinking, alpha)
    return _gamma_draw(x * exp(shrinking), y), y


def gamma(x: Any, alpha: Any, scale: Any = 1.0, *, key: Any = None) -> Op:
    """Gamma draws with shape `alpha`, whose mean is `alpha * scale`."""
    draw = Draw("gamma", x, key, alpha=alpha, scale=scale)
    draw.require("alpha", "a finite alpha above 0", is_positive)
    draw.require("scale", "a scale from 0 up", lambda scale: scale >= 0)
    alpha, scale = draw.reals()
    return draw.result(_standard_gamma(draw, alpha)[0] * scale)


def beta(x: Any, a: Any, b: Any, *, key: Any = None) -> Op:
    """Beta draws, whose mean is `a / (a + b)`."""
    draw = Draw("beta", x, key, a=a, b=b)
    draw.require("a", "a finite a above 0", is_positive)
    draw.require("b", "a finite b above 0", is_positive)
    # Shapes this small give 0 or 1 by their ratio alone, and their logarithms would overflow.
    lift = where(maximum(*draw.reals()) < 1e-200, typed(1e100, FLOAT64), 1)
    first, second = (_standard_gamma(draw, alpha * lift)[1] for alpha in draw.reals())
    return draw.result(expit(first - second))
