"""Draws of whether an event happens, and of how often."""

from typing import Any

from ngraph.draws.base import Draw, Noise
from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import maximum
from ngraph.ops.elementwise.base import cast, stop_gradient, zeros_like
from ngraph.ops.elementwise.functions import exp, floor, log, log1p, sqrt
from ngraph.ops.elementwise.logic import where
from ngraph.ops.special.gamma import LOG_ROOT_TWO_PI, STIRLING_FROM, stirling_correction
from ngraph.util.dtypes import BOOL, FLOAT64, INT64

# Rejection holds from this rate up. Below it, counts beyond the second number have no chance that
# float64 can tell from 0.
_REJECTION_FROM, _MOST_INVERTED = 10, 48


def bernoulli(x: Any, p: Any, *, key: Any = None) -> Op:
    """Bools that are true with probability `p`."""
    draw = Draw("bernoulli", x, key, p=p)
    draw.require("p", "p from 0 to 1", lambda p: (p >= 0) & (p <= 1))
    return draw.result(draw.uniform() < draw.reals()[0], BOOL)


def _inverted(u: Op, rate: Op) -> Op:
    chance = total = exp(-rate)
    count = zeros_like(u)
    for k in range(1, _MOST_INVERTED + 1):
        count = count + cast(u > total, FLOAT64)
        chance = chance * (rate * (1 / k))
        total = total + chance
    return count


def _log_chance(excess: Op, rate: Op) -> Op:
    """Of the count `rate + excess`, by Stirling's formula with its large terms cancelled."""
    gap = excess + 1
    n = rate + gap
    stirling = gap - (n - 0.5) * log1p(gap / rate) - stirling_correction(n)
    return where(
        n < STIRLING_FROM, (n - 1) * log(rate) - rate, stirling - log(rate) / 2 - LOG_ROOT_TWO_PI
    )


def poisson(x: Any, rate: Any, *, key: Any = None) -> Op:
    """Poisson draws with mean `rate`, as int64."""
    draw = Draw("poisson", x, key, rate=rate)
    draw.require("rate", "a rate from 0 to 1e18", lambda rate: (rate >= 0) & (rate <= 1e18))
    rate = stop_gradient(draw.reals()[0])
    is_large, mean = rate >= _REJECTION_FROM, maximum(rate, _REJECTION_FROM)
    # Counts are kept as offsets from this, since float64 lacks the odd numbers beyond 2^53.
    whole = floor(mean)

    def propose(noise: Noise) -> tuple[Op, Op]:
        # Transformed rejection, with the constants of Hörmann (1993).
        b = 0.931 + 2.53 * sqrt(mean)
        a = 0.02483 * b - 0.059
        u = noise.uniform() - 0.5
        margin = 0.5 - abs(u)
        offset = floor((2 * a / margin + b) * u + (mean - whole + 0.43))
        height = noise.uniform() * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)
        is_above = log(height) > _log_chance(offset - (mean - whole), mean)
        return offset, is_large & ((offset < -whole) | is_above)

    large = cast(whole, INT64) + cast(draw.first_accepted(propose), INT64)
    return draw.result(where(is_large, large, cast(_inverted(draw.uniform(), rate), INT64)), INT64)
