"""`x[...]`: by NumPy's rules on a positional op, and axis by axis on a named one."""

from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis, length_of
from ngraph.graph.errors import axes_error, explain
from ngraph.graph.op import Op
from ngraph.graph.origins import is_concrete
from ngraph.graph.positions import InternalAxis
from ngraph.graph.storage import operand
from ngraph.ir.lengths import Length
from ngraph.ops.alignment import aligned, common_axes, positional_operand
from ngraph.ops.indexing.gather import checked, gathered, take
from ngraph.ops.slicing import cut, take_cuts, tensor_slice
from ngraph.ops.views import broadcast, regroup, reshaped
from ngraph.util.dtypes import is_integer


def _without_ellipsis(x: Op, items: list[Any]) -> list[Any]:
    at = next((n for n, item in enumerate(items) if item is ...), len(items))
    before, after = items[:at], items[at + 1 :]
    missing = x.ndim - sum(item is not None for item in before + after)
    return [*before, *[slice(None)] * missing, *after]


def subscript(x: Op, item: Any) -> Op:
    x = operand(x)
    items = list(item) if isinstance(item, tuple) else [item]
    if x.is_positional:
        return _like_numpy(x, items)
    items = _without_ellipsis(x, items)
    result = tensor_slice(x, [slice(None) if isinstance(i, Op) else i for i in items])
    for axis, indices in zip(x.axes, items):
        if isinstance(indices, Op):
            result = take(result, axis, indices)
    return result


def _refuse(x: Op, problem: str, fix: str) -> IndexError:
    return IndexError(explain(problem, [x], fix))


def _known_bound(part: Any) -> Any:
    return int(part) if isinstance(part, Op) and hasattr(part, "__index__") else part


def _normalized(x: Op, item: Any) -> list[tuple[Any, int | None]]:
    """Items that each use at most one axis, with the length that a mask requires of it."""
    if isinstance(item, slice):
        parts = [_known_bound(part) for part in (item.start, item.stop, item.step)]
        item = slice(*parts)
        if any(isinstance(part, Op) for part in parts):
            fix = (
                "index with `start + ng.arange(length)`, make the bound a static argument, or "
                "name its argument in the `dynamic` of ng.jit"
            )
            raise axes_error("the bounds of a slice must be known when it is traced", [x], fix)
        return [(item, None)]
    if item is None or item is ... or (type(item) is int or isinstance(item, np.integer | Length)):
        return [(item, None)]
    if isinstance(item, Op) and item.dtype == bool and item.is_positional and is_concrete(item):
        item = np.asarray(item)
    if not isinstance(item, Op):
        item = np.asarray(item, None if np.size(item) else np.int64)
        if item.dtype == bool and item.ndim:
            return [(positional_operand("index", i), n) for i, n in zip(item.nonzero(), item.shape)]
    if not is_integer(item.dtype):
        fix = "give integers; to apply a mask that has no value yet, use ng.where"
        raise _refuse(x, f"cannot index with {item.dtype}", fix)
    return [(positional_operand("index", item), None)]


def _like_numpy(x: Op, given: list[Any]) -> Op:
    pairs = [pair for item in given for pair in _normalized(x, item)]
    used = [item for item, _ in pairs if item is not None and item is not ...]
    if len(used) > x.ndim or sum(item is ... for item, _ in pairs) > 1:
        raise _refuse(x, "there are too many indices", "give at most one for each axis")
    items = _without_ellipsis(x, [item for item, _ in pairs])
    by_axis = list(zip(x.axes, (item for item in items if item is not None)))
    arrays = {axis: item for axis, item in by_axis if isinstance(item, Op)}
    for axis, length in zip(arrays, (n for item, n in pairs if isinstance(item, Op))):
        if length not in (None, axis.length):
            raise _refuse(
                x, f"a mask of length {length} meets an axis of {axis}", "make them equal"
            )
    cuts = [cut(x, axis, item) for axis, item in by_axis if axis not in arrays]
    result = take_cuts(x, cuts)
    kept = result.axes - list(arrays)
    lengths = iter(kept.lengths)
    # For each item, its part of the shape.
    parts = [(1,) if i is None else (next(lengths),) if isinstance(i, slice) else () for i in items]
    if not arrays:
        return reshaped(result, sum(parts, ()))

    new = common_axes("index", list(arrays.values()))
    result = _looked_up(result, arrays, new)
    # The axes of the index arrays take their place if these are adjacent, and else come first.
    picks = [n for n, (i, _) in enumerate(pairs) if isinstance(i, Op | int | np.integer | Length)]
    place = parts.index(()) if picks[-1] - picks[0] < len(picks) else 0
    before = sum(isinstance(item, slice) for item in items[:place])
    result = broadcast(result, kept[:before] + new + kept[before:])
    return reshaped(result, sum([*parts[:place], new.lengths, *parts[place:]], ()))


def _looked_up(x: Op, arrays: dict[Axis, Op], new: Axes) -> Op:
    (axis, position), *others = (
        (axis, aligned("index", checked(indices, axis, "a subscript", wraps=True), new))
        for axis, indices in arrays.items()
    )
    if others:
        axis = InternalAxis(Axes(list(arrays)).size)
        x = regroup(x, list(arrays), axis)
    for other, indices in others:
        position = position * length_of(other) + indices
    return gathered(x, axis, position)
