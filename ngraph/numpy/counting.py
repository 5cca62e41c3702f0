"""Counts and totals by bin or by segment."""

from typing import Any

import numpy as np

from ngraph.graph.axes import Axis
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.numpy.arguments import (
    integers,
    require_of_values,
    result_size,
    sought,
    unnamed,
    vector,
    whole_number,
)
from ngraph.numpy.conversion import asarray
from ngraph.ops.elementwise.arithmetic import maximum
from ngraph.ops.elementwise.base import cast, ones_like, to_float
from ngraph.ops.numpy_style import is_several
from ngraph.ops.reductions import basic
from ngraph.ops.selection import histograms
from ngraph.ops.selection.scatter_reductions import segment_reduced
from ngraph.util.dtypes import BOOL, FLOAT64, INT64

__all__ = ["bincount", "digitize", "histogram", "segment_max", "segment_min", "segment_sum"]


def _needed(ids: Op) -> Op:
    """How many bins it takes to hold `ids`."""
    return maximum(basic.max(cast(ids, INT64), ids.axes) + 1, 0)


def _by_segment(how: str, data: Op, segment_ids: Any, segments: Any, axis: Any) -> Op:
    ids = integers("segment ids", segment_ids)
    if not isinstance(segments, Axis):
        segments = result_size("a reduction by segment", segments, ids, _needed, "num_segments")
    return segment_reduced(data, ids, segments, how, axis)


def segment_sum(data: Any, segment_ids: Any, num_segments: Any = None, *, axis: Any = None) -> Op:
    """Row `i` is the sum of the rows of `data` whose id is `i`. `jit` needs `num_segments`.

    On named axes that may be an Axis, which replaces those of the ids, or just `axis` among them.
    """
    op = asarray(data)
    op = cast(op, INT64) if op.dtype == BOOL else op
    return _by_segment("add", op, segment_ids, num_segments, axis)


def segment_max(data: Any, segment_ids: Any, num_segments: Any = None, *, axis: Any = None) -> Op:
    """As `segment_sum`, the greatest. An empty segment has the least value of the dtype."""
    return _by_segment("max", asarray(data), segment_ids, num_segments, axis)


def segment_min(data: Any, segment_ids: Any, num_segments: Any = None, *, axis: Any = None) -> Op:
    """As `segment_sum`, the least. An empty segment has the greatest value of the dtype."""
    return _by_segment("min", asarray(data), segment_ids, num_segments, axis)


def _weights(verb: str, x: Op, weights: Any) -> Op:
    op = ones_like(x, INT64) if weights is None else asarray(weights)
    if op.shape != x.shape:
        raise axes_error(f"cannot {verb}", {"values": x, "weights": op}, "give both one shape")
    return op


def bincount(
    x: Any,
    /,
    weights: Any = None,
    minlength: int = 0,
    *,
    size: int | None = None,
    length: int | None = None,
) -> Op:
    """How often each integer from 0 up occurs, or the sum of its weights.

    Under `jit`, give the number of bins as `size`, or as `length`.
    """
    if size is not None and length is not None:
        raise value_error("bincount takes `size` or `length`, not both", [], "give one")
    is_mask = getattr(x, "dtype", None) == BOOL
    ids = vector("what bincount counts", asarray(x, INT64) if is_mask else integers("bins", x))
    require_of_values(ids, lambda n: n >= 0, "cannot count negative bins", "shift them up to 0")
    least = whole_number("minlength", minlength)
    bins = result_size("bincount", length if size is None else size, ids, _needed)
    counted = _weights("bincount", ids, weights)
    counted = counted if weights is None else cast(counted, FLOAT64)
    return segment_reduced(counted, ids, max(bins, least), "add")


def digitize(x: Any, bins: Any, right: bool = False) -> Op:
    """For each element, how many of the rising or falling edges `bins` it has passed."""
    edges = unnamed("digitize", vector("bins", bins))
    require_of_values(
        edges,
        lambda e: np.all(e[1:] >= e[:-1]) or np.all(e[1:] <= e[:-1]),
        "the bins neither rise nor fall",
        "sort them",
    )
    return histograms.digitize(sought(x, edges), edges, right)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Op, Op]:
    """The counts in each bin, and the edges. `bins` lists those, or is a number of equal bins."""
    x = unnamed("histogram", a)
    counted, x = _weights("make a histogram", x, weights).ravel(), x.ravel()
    if is_several(bins):
        edges = unnamed("histogram", vector("bins", bins))
    elif not whole_number("the number of bins", bins):
        raise value_error("a histogram needs a bin", [], "give at least 1")
    else:
        ends = range if range is not None else (x.min(), x.max()) if x.size else (0, 1)
        low, high = (to_float(asarray(end)) for end in ends)
        for end in low, high:
            require_of_values(end, np.isfinite, "the range is not finite", "give a finite `range`")
        edges = cast(histograms.equal_bins(low, high, bins), to_float(x).dtype)
    require_of_values(edges, lambda e: e[1:] >= e[:-1], "the bins do not rise", "sort their edges")
    return histograms.histogram(x, edges, counted, bool(density)), edges
