"""Draws by inverting the distribution function. Their derivatives hold the quantile."""

import math
from typing import Any

from ngraph.draws.base import Draw, is_positive
from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import clip, maximum, minimum
from ngraph.ops.elementwise.formulas import real_function
from ngraph.ops.elementwise.functions import exp, expm1, log, log1p, sqrt
from ngraph.ops.elementwise.logic import where
from ngraph.ops.random import rounded_within
from ngraph.ops.special.normal import hazard, ndtr, ndtri, scaled_tail

# In standard deviations: where the tail's own method starts, and where its mass underflows.
_TAIL, _EMPTY = 5, 40
# Where the density changes by less than this share, a difference of `ndtr` has few digits.
_FLAT = 1e-5
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def exponential(x: Any, scale: Any = 1.0, *, key: Any = None) -> Op:
    """Exponential draws with mean `scale`."""
    draw = Draw("exponential", x, key, scale=scale)
    draw.require("scale", "a scale from 0 up", lambda scale: scale >= 0)
    return draw.result(-log(draw.uniform()) * draw.reals()[0])


def _density_ratio(start: Op, step: Op) -> Op:
    """The normal density at `start`, over that a `step` further."""
    return exp(step * (start + step / 2))


@real_function(
    lambda *_: 0,
    lambda x, u, a, b: (1 - u) * _density_ratio(a, x - a),
    lambda x, u, a, b: u * _density_ratio(b, x - b),
)
def _quantile(u: Op, a: Op, b: Op) -> Op:
    """Of the standard normal from `a` to `b`, where `a` is the nearer to 0."""
    beyond_a, beyond_b = ndtr(-abs(a)), ndtr(-b)
    mass = where(a < 0, 1 - beyond_a, beyond_a) - beyond_b
    below, above = where(a < 0, beyond_a, 1 - beyond_a) + u * mass, beyond_b + (1 - u) * mass
    size = ndtri(minimum(below, above))
    return where(below < above, size, -size)


def _slope_by_width(offset: Op, u: Op, a: Op, width: Op) -> Op:
    return u * _density_ratio(a + width, offset - width)


def _slope_by_start(offset: Op, u: Op, a: Op, width: Op) -> Op:
    def relative_rise(step: Op) -> Op:
        # Far out the difference cancels, and the hazard is x + 1 / x.
        rate = hazard(a + step)
        return where(a > 1e3, step - step / (a * (a + step)), rate - hazard(a)) / rate

    return _slope_by_width(offset, u, a, width) * relative_rise(width) - relative_rise(offset)


@real_function(lambda *_: 0, _slope_by_start, _slope_by_width)
def _quantile_past(u: Op, a: Op, width: Op) -> Op:
    """How far the quantile lies past `a`, which is in the tail."""
    first = scaled_tail(a)

    def cumulative_hazard(step: Op, scaled: Op) -> Op:
        return step * (a + step / 2) + log(first / scaled)

    target = -log1p(u * expm1(-cumulative_hazard(width, scaled_tail(a + width))))
    # From the root for a hazard of slope 1, three of Newton's steps reach full precision.
    rate = 1 / (first * _ROOT_TWO_PI)
    offset = 2 * target / (rate + sqrt(rate * rate + 2 * target))
    for _ in range(3):
        scaled = scaled_tail(a + offset)
        offset = offset - (cumulative_hazard(offset, scaled) - target) * scaled * _ROOT_TWO_PI
    return offset


def _distance(start: Op, end: Op, unit: Op) -> Op:
    """`(end - start) / unit`. The difference of halves cannot overflow."""
    return (end / 2 - start / 2) / unit * 2


def truncated_normal(
    x: Any, low: Any, high: Any, loc: Any = 0.0, scale: Any = 1.0, *, key: Any = None
) -> Op:
    """Normal draws, given that they lie from `low` to `high`.

    The bounds are values, not counts of standard deviations. Either may be infinite.
    """
    draw = Draw("truncated_normal", x, key, low=low, high=high, loc=loc, scale=scale)
    draw.require("low high", "low below high", lambda low, high: low < high)
    draw.require("loc", "a finite loc", lambda loc: abs(loc) < math.inf)
    draw.require("scale", "a finite scale above 0", is_positive)
    (low, high, loc, scale), u = draw.reals(), draw.uniform()
    # Mirrored if need be, the interval starts at the bound that is nearer to the mean.
    is_mirrored = high - loc < loc - low
    start, end = where(is_mirrored, high, low), where(is_mirrored, low, high)
    u, unit = where(is_mirrored, 1 - u, u), where(is_mirrored, -scale, scale)
    a, b, width = (
        _distance(loc, start, unit),
        _distance(loc, end, unit),
        _distance(low, high, scale),
    )
    is_flat = width * maximum(abs(a), 1) < _FLAT
    tilted = width * u * (1 - a * width * (1 - u) / 2)
    past = _quantile_past(u, clip(a, _TAIL - 1, 1e150), minimum(width, _EMPTY))
    central = (loc / 2 + unit / 2 * _quantile(u, maximum(a, -_EMPTY), minimum(b, _EMPTY))) * 2
    value = where(is_flat | (a > _TAIL), start + unit * where(is_flat, tilted, past), central)
    value = where(value < low, low, where(value > high, high, value))
    return draw.result(rounded_within(value, draw.float_dtype, low, high, includes_high=True))
