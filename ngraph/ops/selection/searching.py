"""Finding elements. Results whose length depends on data are given a `size`."""

from collections.abc import Sequence
from typing import Any

from ngraph.graph.axes import length_of
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops.alignment import numbered_like
from ngraph.ops.elementwise.arithmetic import minimum
from ngraph.ops.elementwise.base import cast, zeros, zeros_like
from ngraph.ops.elementwise.logic import equal, isnan, where
from ngraph.ops.indexing.gather import arange, checked, gathered, put, take
from ngraph.ops.indexing.sorting import argsort, sort
from ngraph.ops.numpy_style import concatenate, full, padded
from ngraph.ops.reductions.cumulative import cumsum
from ngraph.ops.reductions.truth import any_of
from ngraph.ops.views import cast_axes
from ngraph.util.dtypes import BOOL, INT64, is_float


def _precedes(x: Op, y: Op) -> Op:
    """`x < y` in the order of `sort`, where NaN comes last."""
    return (x < y) | (isnan(y) & ~isnan(x)) if is_float(x.dtype) or is_float(y.dtype) else x < y


def _looked_up(vector: Op, positions: Op) -> Op:
    axis = InternalAxis(vector.axes[0])
    return numbered_like(gathered(cast_axes(vector, axis), axis, positions), positions)


def searchsorted(vector: Op, values: Op, is_right: bool = False) -> Op:
    """For each value, how many of a sorted vector precede it, or with `is_right` do not follow it.

    This is a binary search, so one trace serves the open lengths between two powers of 2.
    """
    length, steps = length_of(vector.axes[0]), [1]
    while steps[0] <= length:
        steps.insert(0, 2 * steps[0])
    found = zeros_like(values, INT64)
    for step in steps[1:]:
        tried = minimum(found + step, length)
        element = _looked_up(vector, tried - 1)
        is_passed = ~_precedes(values, element) if is_right else _precedes(element, values)
        found = where(is_passed, tried, found)
    return found


def isin(x: Op, vector: Op) -> Op:
    """Whether each element of `x` equals one of `vector`."""
    if vector.size == 0:
        return zeros_like(x, INT64) > 0
    vector = sort(vector, vector.axes[0])
    return equal(_looked_up(vector, minimum(searchsorted(vector, x), vector.size - 1)), x)


def true_positions(mask: Op, size: int, fill: Any) -> Op:
    """The first `size` positions where a vector is nonzero, and after those `fill`."""
    mask = cast(mask, BOOL)
    # What is not wanted goes to one more place at the end.
    places = where(mask, minimum(cumsum(mask) - 1, size), size)
    return put(zeros(size + 1, INT64) + fill, 0, places, arange(mask.size, INT64))[:size]


def unravel_index(positions: Op, shape: Sequence[int]) -> tuple[Op, ...]:
    """The subscripts of row-major positions in `shape`."""
    subscripts: list[Op] = []
    for length in reversed(shape):
        subscripts.insert(0, positions % length)
        positions //= length
    return tuple(subscripts)


def repeated_positions(counts: Op, size: int) -> Op:
    """Each position of a vector as often as its count says, and then the last, up to `size`."""
    counts = checked(minimum(cast(counts, INT64), size), InternalAxis(size + 1), "repeat's counts")
    return minimum(searchsorted(cumsum(counts), arange(size, INT64), True), counts.size - 1)


def equal_runs(rows: Op, equal_nan: bool) -> tuple[Op, Op]:
    """The order that sorts a matrix's rows, and in it whether each is the first of its kind."""
    order = arange(rows.shape[0], INT64)
    for column in reversed(range(rows.shape[1])):
        order = take(order, 0, argsort(take(rows[:, column], 0, order)))
    rows = take(rows, 0, order)
    differs = rows[1:] != rows[:-1]
    if equal_nan:
        differs &= ~(isnan(rows[1:]) & isnan(rows[:-1]))
    return order, concatenate([full([min(order.size, 1)], True, BOOL), any_of(differs, 1)])


def distinct(order: Op, is_first: Op, size: int) -> tuple[Op, Op, Op]:
    """From `equal_runs`: each kind's first row, each row's kind, and how many each kind has.

    Kinds beyond the last have no rows, and repeat the first row of the first kind.
    """
    starts = true_positions(is_first, size + 1, order.size)
    counts = starts[1:] - starts[:-1]
    firsts = take(padded(order, [(0, 1)]), 0, where(counts > 0, starts[:-1], 0))
    return firsts, put(order, 0, order, cumsum(is_first) - 1), counts
