"""Sorting values into bins."""

from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import cast, zeros_like
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.ranges import linspace
from ngraph.ops.selection.scatter_reductions import segment_reduced
from ngraph.ops.selection.searching import searchsorted
from ngraph.util.dtypes import FLOAT64, INT64


def digitize(x: Op, edges: Op, includes_right: bool) -> Op:
    """How many of `edges`, which rise or fall, each element has passed."""
    if edges.size == 0:
        return zeros_like(x, INT64)
    is_falling = edges[0] > edges[-1]
    found = searchsorted(where(is_falling, edges[::-1], edges), x, not includes_right)
    return where(is_falling, edges.size - found, found)


def equal_bins(low: Op, high: Op, count: int) -> Op:
    """The edges of `count` bins from `low` to `high`; if those are equal, over 1 around them."""
    margin = where(equal(low, high), 0.5, 0)
    return linspace(low - margin, high + margin, count + 1, endpoint=True)[0]


def histogram(x: Op, edges: Op, weights: Op, is_density: bool) -> Op:
    """The sum of the weights in each bin. Only the last bin includes its right edge."""
    places = where(equal(x, edges[-1]), edges.size - 1, searchsorted(edges, x, True))
    # The first and the last segment take what lies outside.
    totals = segment_reduced(weights, places, edges.size + 1, "add")[1:-1]
    wide = cast(edges, FLOAT64)
    return totals / (wide[1:] - wide[:-1]) / totals.sum() if is_density else totals
