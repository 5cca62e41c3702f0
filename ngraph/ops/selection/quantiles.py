"""Quantiles, by sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, length_of
from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.ops.alignment import merged_axis, numbered_like, opened
from ngraph.ops.elementwise.base import cast, refuse_mixing, widened
from ngraph.ops.elementwise.logic import equal, isnan, where
from ngraph.ops.indexing.gather import checked, gathered
from ngraph.ops.indexing.sorting import sort
from ngraph.ops.reductions.basic import Reduction
from ngraph.ops.reductions.statistics import count
from ngraph.ops.views import broadcast, regroup, reshaped
from ngraph.util.dtypes import FLOAT64, INT64, is_float

# From the position below a quantile and the fraction beyond it, the weight of the position above.
_WEIGHTS: dict[str, Callable[[Op, Op], Op]] = {
    "linear": lambda below, fraction: fraction,
    "midpoint": lambda below, fraction: where(fraction > 0, 0.5, 0),
}
# The same, for the methods that pick one element.
_PICKS: dict[str, Callable[[Op, Op], Op]] = {
    "lower": lambda below, fraction: fraction < 0,
    "higher": lambda below, fraction: fraction > 0,
    "nearest": lambda below, fraction: where(equal(fraction, 0.5), below % 2 > 0, fraction > 0.5),
}


def interpolates(method: str) -> bool:
    if method not in _WEIGHTS | _PICKS:
        fix = f"choose among {', '.join(_WEIGHTS | _PICKS)}"
        raise value_error(f"there is no quantile method {method!r}", [], fix)
    return method in _WEIGHTS


def _between(low: Op, high: Op, weight: Op) -> Op:
    """Exact at both ends, and infinite rather than NaN if just one end is."""
    gap = high - low
    inner = where(weight < 0.5, low + gap * weight, high - gap * (1 - weight))
    inner = where(abs(gap) < np.inf, inner, low * (1 - weight) + high * weight)
    return where(weight > 0, inner, low)


def quantile(x: Op, q: Op, over: Any = None, method: str = "linear", **kw: Any) -> Op:
    """The quantiles `q` of `x`, in its dtype, with the axes of `q` first. Any NaN gives NaN."""
    refuse_mixing("take a quantile", [x, q])
    reduction = Reduction.parse("quantile", x, over, None, kw)
    if 0 in reduction.over.lengths:
        raise value_error("a quantile of no elements", [x], "reduce an axis that is not empty")
    rows, q = (opened(op) if op.is_positional else op for op in (x, q))
    merged = [own for own, axis in zip(rows.axes, x.axes) if axis in reduction.over]
    rank = merged_axis(merged)
    rows, last = sort(regroup(rows, merged, rank), rank), count(Axes(rank), INT64) - 1

    def at(position: Op) -> Op:
        return gathered(rows, rank, checked(position, rank, "a quantile"))

    position = cast(q, FLOAT64) * last
    below, fraction = cast(position // 1, INT64), position % 1
    if interpolates(method):
        low, high = widened(at(below)), widened(at(below + cast(fraction > 0, INT64)))
        weight = cast(_WEIGHTS[method](below, fraction), low.dtype)
        result = cast(_between(low, high, weight), x.dtype)
    else:
        result = at(below + cast(_PICKS[method](below, fraction), INT64))
    if is_float(x.dtype):
        result = where(isnan(at(last)), np.nan, result)
    result = numbered_like(broadcast(result, q.axes | (rows.axes - rank)), x)
    if reduction.keepdims:
        kept = [1 if axis in reduction.over else length_of(axis) for axis in x.axes]
        return reshaped(result, [*q.axes.lengths, *kept])
    return result
