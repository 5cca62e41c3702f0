"""Copies of a tensor in which the elements of a subscript are changed."""

from typing import Any

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import agreed, axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops.alignment import aligned, opened, positional_operand
from ngraph.ops.elementwise.arithmetic import NEGATIVE
from ngraph.ops.elementwise.base import cast, combine, operands_of, refuse_mixing, typed
from ngraph.ops.elementwise.logic import where
from ngraph.ops.indexing.gather import checked
from ngraph.ops.indexing.subscripts import (
    Selection,
    as_items,
    axes_used,
    is_mask,
    merged_positions,
    without_ellipsis,
    without_scalar_masks,
)
from ngraph.ops.selection.scatter_reductions import COMBINING, scatter_reduced
from ngraph.ops.slicing import cut, overwritten, take_cuts
from ngraph.ops.views import broadcast, cast_axes, regroup, relabel, reshaped
from ngraph.util.dtypes import BOOL, INT64, is_float, is_inexact, is_integer

_VERB = "update a subscript"


def updated(x: Op, item: Any, value: Any, how: str) -> Op:
    """`x` with `value` stored at `x[item]` by "set", or else "subtract" or one of `COMBINING`."""
    value = operands_of(_VERB, x, value)[1]
    is_real = is_float(value.dtype) if isinstance(value, Op) else isinstance(value, float)
    if is_real and not is_inexact(x.dtype) and how != "set":
        raise value_error(f"cannot {how} floats into {x.dtype}", [x], "cast one of the two first")
    value, items = typed(value, x.dtype), as_items(item)
    refuse_mixing(_VERB, [x, value])
    if how == "subtract":
        if x.dtype == BOOL:
            raise value_error("cannot subtract truth values", [x], "cast them to integers first")
        value, how = combine(NEGATIVE, [value], x.dtype), "add"
    if not x.is_positional:
        return _by_name(x, without_ellipsis(x, items), value, how)
    if (result := _by_mask(x, items, value, how)) is not None:
        return result
    whole, items = without_scalar_masks(x, items)
    result = _by_position(whole, Selection.of(whole, items), value, how)
    return result if whole is x else reshaped(result, x.shape)


def _combined(old: Op, value: Op, how: str) -> Op:
    if how == "set":
        return value
    dtype = INT64 if old.dtype == BOOL else old.dtype
    return cast(combine(COMBINING[how], [cast(value, dtype), cast(old, dtype)], dtype), old.dtype)


def _changed(part: Op, indices: dict[Axis, Op], value: Op, how: str) -> Op:
    """`part`, which has no positional axes, changed at `indices`, or without any everywhere."""
    if not indices:
        return _combined(part, value, how)
    table, axis, positions = merged_positions(part, indices)
    result = scatter_reduced(table, axis, positions, value, how)
    return result if len(indices) == 1 else regroup(result, axis, list(indices))


def _by_position(x: Op, selection: Selection, value: Op, how: str) -> Op:
    cut_out = take_cuts(x, selection.cuts)
    part = opened(cut_out)
    own = dict(zip(cut_out.axes, part.axes))
    axes = Axes([own.get(axis, axis) for axis in selection.axes])
    while value.ndim > len(axes) and value.shape[0] == 1:
        value = value[0]
    value = aligned(_VERB, value, axes)
    value = regroup(value, (value.axes & selection.units), ())
    part = _changed(part, {own[axis]: i for axis, i in selection.indices.items()}, value, how)
    part = cast_axes(broadcast(part, list(own.values())), cut_out.axes)
    return overwritten(x, selection.cuts, part)


def _by_mask(x: Op, items: list[Any], value: Op, how: str) -> Op | None:
    """With one mask and the same value for all that it picks, their number need not be known."""
    picks = [n for n, item in enumerate(items) if is_mask(item) or getattr(item, "ndim", 0) > 0]
    if len(picks) != 1 or not is_mask(items[picks[0]]):
        return None
    mask = positional_operand(_VERB, items[picks[0]])
    items = without_ellipsis(x, items)
    place = next(n for n, item in enumerate(items) if is_mask(item))
    first = sum(map(axes_used, items[:place]))
    if mask.shape != x.shape[first : first + mask.ndim]:
        return None
    later = sum(item is None or isinstance(item, slice) for item in items[place + 1 :])
    if value.ndim > later:
        return None
    items[place : place + 1] = [slice(None)] * mask.ndim
    old = x[tuple(items)]
    new = where(mask[(..., *[None] * later)], _combined(old, value, how), old)
    return updated(x, tuple(items), new, "set")


def _by_name(x: Op, items: list[Any], value: Op, how: str) -> Op:
    arrays = {axis: item for axis, item in zip(x.axes, items) if isinstance(item, Op)}
    if not all(is_integer(item.dtype) for item in arrays.values()):
        fix = "give integers; to apply a mask to named axes, use ng.where"
        raise value_error(f"cannot {_VERB} by these indices", list(arrays.values()), fix)
    places = x[tuple(items)]
    if not value.axes.is_sub_set(places.axes):
        problem = f"cannot {_VERB}: the value has {value.axes - places.axes}, which it lacks"
        raise axes_error(problem, {"subscript": places, "value": value}, "reduce those axes")
    agreed(_VERB, places.axes, [value])
    cuts = [cut(x, axis, item) for axis, item in zip(x.axes, items) if axis not in arrays]
    # Indices may lie along an axis of the name of the one that they index.
    part, own = take_cuts(x, cuts), Axes(map(InternalAxis, arrays))
    indices = {new: checked(i, axis, "a subscript") for new, (axis, i) in zip(own, arrays.items())}
    result = _changed(relabel(part, list(arrays), own), indices, value, how)
    return overwritten(x, cuts, relabel(result, own, list(arrays)))
