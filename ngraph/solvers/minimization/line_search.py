"""A search for a step that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5)."""

from collections.abc import Callable
from typing import NamedTuple

import ngraph.core as ng
from ngraph.core import Op
from ngraph.krylov.vectors import Vector, scalar
from ngraph.solvers.functions import chosen
from ngraph.util.dtypes import BOOL, INT32

_DECREASE, _CURVATURE = 1e-4, 0.9
_MOST_TRIALS = 40
# The growth of a step that is too short, and the share of a bracket kept clear at each end.
_GROWTH, _MARGIN = 4.0, 0.1


class Point(NamedTuple):
    x: Vector
    value: Op
    gradient: Vector


class _Sample(NamedTuple):
    step: Op
    value: Op
    slope: Op


class Search(NamedTuple):
    """`best` is the point at `low`. An acceptable step lies between that and `high`.

    `steepest` is the largest element of a gradient that was met.
    """

    best: Point
    low: _Sample
    high: _Sample
    step: Op
    trials: Op
    steepest: Op
    is_accepted: Op
    goes_on: Op

    @property
    def is_at_minimum(self) -> Op:
        """Whether the slope has flattened, or changes its sign within the bracket."""
        return ng.logical_or(self.is_accepted, ng.sign(self.low.slope) * self.high.slope < 0)


def _next_step(low: _Sample, high: _Sample) -> Op:
    """The minimum of the cubic through both ends, or a step near `low` if `high` is not finite."""
    width = high.step - low.step
    bend = low.slope + high.slope - 3 * (high.value - low.value) / width
    root = ng.sign(width) * ng.sqrt(bend * bend - low.slope * high.slope)
    share = 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root)
    share = ng.where(ng.isfinite(share), ng.minimum(ng.maximum(share, _MARGIN), 1 - _MARGIN), 0.5)
    share = ng.where(ng.isfinite(high.value), share, _MARGIN)
    return ng.where(ng.isfinite(width), low.step + share * width, low.step * _GROWTH)


def line_search(
    evaluate: Callable[[Vector], Point], start: Point, direction: Vector, eps: float, is_first: Op
) -> Search:
    """Tries `start.x + direction` first. If `is_first`, it takes that point whatever it is."""
    origin = _Sample(scalar(0.0), start.value, start.gradient.dot(direction))
    # Cancellation within `f` may have cost half of the digits.
    noise = eps**0.5 * abs(origin.value)

    def trial(old: Search) -> Search:
        point = evaluate(start.x + direction * old.step)
        slope = point.gradient.dot(direction)
        is_finite = ng.isfinite(point.value + slope + point.x.largest())
        new = _Sample(old.step, *chosen(is_finite, (point.value, slope), (float("nan"),) * 2))
        # Where rounding hides the decrease, the slope stands in for it (Hager and Zhang, 2005).
        decreases = ng.where(
            abs(new.value - origin.value) <= noise,
            new.slope <= (2 * _DECREASE - 1) * origin.slope,
            new.value <= origin.value + _DECREASE * new.step * origin.slope,
        )
        is_lower = ng.logical_and(decreases, new.value <= old.low.value + noise)
        is_flat = ng.logical_and(is_lower, abs(new.slope) < -_CURVATURE * origin.slope)
        has_passed = new.slope * (old.high.step - new.step) >= 0
        low = chosen(is_lower, new, old.low)
        high = chosen(is_lower, chosen(has_passed, old.low, old.high), new)
        best = chosen(ng.logical_or(is_lower, is_first), point, old.best)
        is_accepted = ng.cast(ng.logical_or(is_flat, is_first), BOOL)
        steepest = ng.maximum(old.steepest, ng.where(is_finite, point.gradient.largest(), 0))
        # A bracket that is narrower than the spacing of floats has nothing more to show.
        has_room = ng.where(ng.isfinite(high.step), (point.x - old.best.x).largest(), 1)
        trials = old.trials + 1
        goes_on = ng.where(is_accepted, False, ng.logical_and(has_room, trials < _MOST_TRIALS))
        step = _next_step(low, high)
        return Search(best, low, high, step, trials, steepest, is_accepted, ng.cast(goes_on, BOOL))

    beyond = _Sample(*map(scalar, [float("inf"), float("nan"), float("nan")]))
    flags = ng.cast(False, BOOL), ng.cast(True, BOOL)
    first = Search(start, origin, beyond, scalar(1.0), ng.cast(0, INT32), scalar(0.0), *flags)
    found: Search = ng.while_loop(lambda search: search.goes_on, trial, first)
    return found
