"""Scatters in which the values that meet in one place are combined, and sums by segment."""

from typing import Any

from ngraph.graph.axes import Axes, Axis, DerivedAxis
from ngraph.graph.errors import agreed, axes_error
from ngraph.graph.op import LAST, Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import filled, pass_cotangent, pass_tangent, spread
from ngraph.ops.alignment import chosen_axes, merged_axis, numbered_like, opened
from ngraph.ops.elementwise.arithmetic import ADD, MAXIMUM, MINIMUM, MULTIPLY
from ngraph.ops.elementwise.base import cast, combine, refuse_mixing, widened
from ngraph.ops.elementwise.logic import equal, not_equal, where
from ngraph.ops.indexing.gather import checked, gathered, scattered
from ngraph.ops.indexing.sorting import argsort, order_reversed
from ngraph.ops.rearranging import rolled
from ngraph.ops.reductions.running_products import running_products
from ngraph.ops.views import broadcast, cast_axes, positional, regroup, relabel
from ngraph.util.dtypes import BOOL, INT64, extremes, is_float

COMBINING = {"add": ADD, "multiply": MULTIPLY, "min": MINIMUM, "max": MAXIMUM}

# The value of its first input, with the derivatives of its second.
SURROGATE = Kind(
    "scatter_extreme",
    lambda op, value, _: spread(value, op.inputs[0].axes, op),
    pass_tangent,
    pass_cotangent,
    through=LAST,
)


def _sorted_by(keys: Op, turn: Axis, *ops: Op) -> tuple[Any, ...]:
    """A new axis in place of `turn`, and `ops` along it in the order of `keys`."""
    rank = InternalAxis(turn)
    order = cast(relabel(argsort(keys, turn), turn, rank), INT64)
    return rank, *(gathered(x, turn, order) for x in ops)


def _products(x: Op, axis: Axis, turn: Axis, indices: Op, values: Op) -> Op:
    rank, indices, values = _sorted_by(indices, turn, indices, values)
    ends = not_equal(indices, rolled(indices, rank, -1), dtype=BOOL)
    # The last of each run has the whole product, and the last value stored is the one that stays.
    factors = running_products(values, rank, ends)
    factors = scattered(filled(1, x.axes, x.dtype), axis, indices, factors, adds=False)
    return combine(MULTIPLY, [factors, x], x.dtype)


def _extremes(x: Op, axis: Axis, turn: Axis, indices: Op, values: Op, how: str) -> Op:
    keys = values if how == "max" else order_reversed(values)
    _, places, rising = _sorted_by(keys, turn, indices, values)
    best = combine(COMBINING[how], [scattered(x, axis, places, rising, adds=False), x], x.dtype)
    if not is_float(x.dtype):
        return best
    # The mean of those that tie for the extreme, so that they share its derivative.
    stays, wins = equal(x, best), equal(values, gathered(best, axis, indices))
    ties = scattered(stays, axis, indices, wins, adds=True)
    sums = scattered(
        widened(where(stays, x, 0)), axis, indices, widened(where(wins, values, 0)), True
    )
    return Op(SURROGATE, [best, cast(sums / ties, x.dtype)], x.axes, x.dtype)


def scatter_reduced(x: Op, axis: Axis, indices: Op, values: Op, how: str) -> Op:
    """`scattered`, by "set" or one of `COMBINING`. No operand has positional axes."""
    if x.dtype == BOOL and how != "set":
        return cast(scatter_reduced(cast(x, INT64), axis, indices, cast(values, INT64), how), BOOL)
    if how in ("set", "add"):
        return scattered(x, axis, indices, values, adds=how == "add")
    over = indices.axes - x.axes
    turn = merged_axis(over)
    values = broadcast(values, values.axes | indices.axes)
    indices, values = regroup(indices, over, turn), regroup(values, over, turn)
    if how == "multiply":
        return _products(x, axis, turn, indices, values)
    return _extremes(x, axis, turn, indices, values, how)


def segment_reduced(data: Op, ids: Op, segments: Axis | int, how: str, over: Any = None) -> Op:
    """For each of `segments`, the "add", "min" or "max" of the elements that have it as their id.

    Positional ids have the first dims of `data`. Of named ones, axes not in `over` are batch axes.
    """
    verb, operands = f"{how} by segment", {"data": data, "ids": ids}
    refuse_mixing(verb, [data, ids])
    if data.is_positional:
        if data.shape[: ids.ndim] != ids.axes.lengths or over is not None:
            fix = "give ids with the first lengths of the data, and no `axis`"
            raise axes_error(f"cannot {verb}", operands, fix)
        if isinstance(segments, Axis):
            raise axes_error(
                f"cannot {verb} into {segments}", operands, "give a number of segments"
            )
    values = opened(data) if data.is_positional else broadcast(data, data.axes | ids.axes)
    axis = InternalAxis(segments)
    ids = checked(ids, segments if isinstance(segments, Axis) else axis, "the segments")
    ids = cast_axes(ids, values.axes[: ids.ndim]) if data.is_positional else ids
    agreed(verb, values.axes, [ids])
    over = ids.axes if over is None else chosen_axes(verb, ids, over)
    place, kept = min(map(values.axes.index, over), default=0), values.axes - over
    neutral = 0 if how == "add" else extremes(data.dtype)[how == "min"]
    start = filled(neutral, kept[:place] + axis + kept[place:], data.dtype)
    result = scatter_reduced(start, axis, ids, values, how)
    if isinstance(segments, Axis):
        return relabel(result, axis, segments)
    if data.is_positional or len(over) == 1:
        return numbered_like(relabel(result, axis, DerivedAxis((*over, axis)[0], [axis])), data)
    raise axes_error(f"cannot {verb}: the segments need a name", operands, "give them as an Axis")


def put_along_axis(x: Op, indices: Op, values: Op, dim: int, how: str) -> Op:
    """`scatter_reduced` where `take_along_axis` would read. Operands are positional, and their
    shapes agree but for that of `x` at `dim`, which counts from 0.
    """
    axes, axis = Axes(map(InternalAxis, indices.axes)), InternalAxis(x.axes[dim])
    table = cast_axes(x, axes[:dim] + axis + axes[dim + 1 :])
    places = cast_axes(checked(indices, axis, "a scatter"), axes)
    return positional(scatter_reduced(table, axis, places, cast_axes(values, axes), how))
