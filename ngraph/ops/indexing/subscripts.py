"""`x[...]`: by NumPy's rules on a positional op, and axis by axis on a named one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.context import building
from ngraph.graph.errors import axes_error, explain
from ngraph.graph.op import Op
from ngraph.graph.origins import STATE, is_concrete, origins
from ngraph.graph.positions import InternalAxis
from ngraph.graph.storage import operand
from ngraph.ir.lengths import Length
from ngraph.ops.alignment import aligned, common_axes, merged_axis, positional_operand
from ngraph.ops.elementwise.logic import not_equal
from ngraph.ops.indexing.gather import checked, gathered, take
from ngraph.ops.reductions.statistics import count
from ngraph.ops.requirements import required
from ngraph.ops.slicing import Cut, cut, take_cuts, tensor_slice
from ngraph.ops.views import broadcast, regroup, reshaped
from ngraph.util.dtypes import INT64, is_integer
from ngraph.util.masked import warn_if_masked


def as_items(item: Any) -> list[Any]:
    """The parts of a subscript, with lists and truth values as arrays."""
    items = item if isinstance(item, tuple) else [item]
    warn_if_masked(items, "an index")
    return [
        np.asarray(i, None if np.size(i) else np.int64)
        if isinstance(i, list | tuple | range | bool)
        else i
        for i in items
    ]


def is_mask(item: Any) -> bool:
    return isinstance(item, Op | np.ndarray | np.generic) and item.dtype == bool


def axes_used(item: Any) -> int:
    return int(item.ndim) if is_mask(item) else int(item is not None and item is not ...)


def without_ellipsis(x: Op, items: list[Any]) -> list[Any]:
    at = next((n for n, item in enumerate(items) if item is ...), len(items))
    before, after = items[:at], items[at + 1 :]
    missing = x.ndim - sum(map(axes_used, before + after))
    return [*before, *[slice(None)] * missing, *after]


def without_scalar_masks(x: Op, items: list[Any]) -> tuple[Op, list[Any]]:
    """A mask without axes is one over a new axis of length 1."""
    if not any(is_scalar := [is_mask(item) and not item.ndim for item in items]):
        return x, items
    spaced: list[Any] = []
    for item, adds_axis in zip(items, is_scalar):
        spaced += [None] if adds_axis else [...] if item is ... else [slice(None)] * axes_used(item)
    return x[tuple(spaced)], [i[None] if adds else i for i, adds in zip(items, is_scalar)]


def subscript(x: Op, item: Any) -> Op:
    x = operand(x)
    if x.is_positional:
        if x.is_traced and not x.axes and type(item) is int:
            # Python would take an IndexError for the end of an empty sequence, and `np.zeros(x)`
            # for an empty shape.
            fix = "if it is to be a length, make it a static argument of ng.jit"
            raise TypeError(explain("a traced scalar has no items", [x], fix))
        items = as_items(item)
        x, items = without_scalar_masks(_while_masks_hold(x, items), items)
        return _selected(x, Selection.of(x, items))
    items = without_ellipsis(x, list(item) if isinstance(item, tuple) else [item])
    result = tensor_slice(x, [slice(None) if isinstance(i, Op) else i for i in items])
    for axis, indices in zip(x.axes, items):
        if isinstance(indices, Op):
            result = take(result, axis, indices)
    return result


def _refuse(x: Op, problem: str, fix: str) -> IndexError:
    return IndexError(explain(problem, [x], fix))


def _is_known_mask(item: Any) -> bool:
    return isinstance(item, Op) and item.dtype == bool and item.is_positional and is_concrete(item)


def _while_masks_hold(x: Op, items: list[Any]) -> Op:
    """A mask decides the shape, so a graph that is run again cannot follow its storage."""
    for mask in filter(_is_known_mask, items):
        if origins(mask) & STATE and building.trace is None:
            problem = (
                "a mask has changed since it was used as an index, which ng.where would allow,"
            )
            x = required(x, not_equal(mask, np.asarray(mask)), problem)
    return x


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
    item = np.asarray(item) if _is_known_mask(item) else item
    if not isinstance(item, Op):
        item = np.asarray(item, None if np.size(item) or is_mask(item) else np.int64)
        if item.dtype == bool and item.ndim:
            return [(positional_operand("index", i), n) for i, n in zip(item.nonzero(), item.shape)]
    if not is_integer(item.dtype):
        fix = (
            "give integers. To apply a mask that has no value yet, use ng.where, or give "
            "ngraph.numpy.nonzero a `size`"
        )
        raise _refuse(x, f"cannot index with {item.dtype}", fix)
    return [(positional_operand("index", item), None)]


@dataclass
class Selection:
    """What a subscript picks from a positional op."""

    cuts: list[Cut]
    # For each axis that an array indexes, checked positions, over axes that all of them share.
    indices: dict[Axis, Op]
    # The axes of the result, and those among them that `None` adds.
    axes: Axes
    units: Axes

    @staticmethod
    def of(x: Op, given: list[Any]) -> Selection:
        pairs = [pair for item in given for pair in _normalized(x, item)]
        items = [item for item, _ in pairs]
        if sum(map(axes_used, items)) > x.ndim or sum(item is ... for item in items) > 1:
            raise _refuse(x, "there are too many indices", "give at most one for each axis")
        picks = [n for n, i in enumerate(items) if isinstance(i, Op | int | np.integer | Length)]
        items = without_ellipsis(x, items)
        by_axis = list(zip(x.axes, (item for item in items if item is not None)))
        arrays = {axis: item for axis, item in by_axis if isinstance(item, Op)}
        for axis, length in zip(arrays, (n for item, n in pairs if isinstance(item, Op))):
            if length not in (None, axis.length):
                problem = f"a mask of length {length} meets an axis of {axis}"
                raise _refuse(x, problem, "make them equal")
        cuts = [cut(x, axis, item) for axis, item in by_axis if axis not in arrays]
        kept = (c.part for c in cuts if c.part is not None)
        # For each item, the axis that it gives the result by itself.
        own = [
            InternalAxis(1) if i is None else next(kept) if isinstance(i, slice) else None
            for i in items
        ]
        axes = Axes(filter(None, own))
        units = Axes([axis for axis, item in zip(own, items) if item is None])
        if not arrays:
            return Selection(cuts, {}, axes, units)
        new = common_axes("index", list(arrays.values()))
        indices = {
            axis: aligned("index", checked(i, axis, "a subscript", wraps=True), new)
            for axis, i in arrays.items()
        }
        # The axes of the index arrays take their place if these are adjacent, and else come first.
        place = own.index(None) if picks[-1] - picks[0] < len(picks) else 0
        return Selection(cuts, indices, axes[:place] + new + axes[place:], units)


def merged_positions(x: Op, indices: dict[Axis, Op]) -> tuple[Op, Axis, Op]:
    """`x` with the indexed axes as one, that axis, and the positions in it."""
    (axis, positions), *others = indices.items()
    if others:
        axis = merged_axis(indices)
        x = regroup(x, list(indices), axis)
    for other, places in others:
        positions = positions * count(Axes(other), INT64) + places
    return x, axis, positions


def _selected(x: Op, selection: Selection) -> Op:
    result = take_cuts(x, selection.cuts)
    if selection.indices:
        result = gathered(*merged_positions(result, selection.indices))
        result = broadcast(result, selection.axes - selection.units)
    return reshaped(result, selection.axes.lengths)
