"""Changing the shape of an array, or the order of its elements."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from ngraph.graph.axes import length_of
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.origins import is_concrete
from ngraph.graph.positions import positional_axes
from ngraph.graph.rules import filled
from ngraph.numpy.arguments import (
    integers,
    require_of_values,
    result_size,
    unnamed,
    whole_number,
)
from ngraph.numpy.conversion import array, asarray
from ngraph.numpy.searching import take
from ngraph.ops import numpy_style, rearranging, views
from ngraph.ops.alignment import chosen_axes, common_axes, flattened_unless, one_axis
from ngraph.ops.elementwise.base import refuse_mixing
from ngraph.ops.numpy_style import is_several, listed
from ngraph.ops.reductions import cumulative
from ngraph.ops.selection.searching import repeated_positions
from ngraph.util.dtypes import BOOL

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "expand_dims",
    "flip",
    "fliplr",
    "flipud",
    "moveaxis",
    "permute_dims",
    "ravel",
    "repeat",
    "reshape",
    "roll",
    "rot90",
    "squeeze",
    "swapaxes",
    "tile",
    "transpose",
]


def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    """The shape that arrays of these shapes broadcast to."""
    ops = [filled(False, positional_axes(listed(shape)), BOOL) for shape in shapes]
    return common_axes("broadcast", ops).lengths


def broadcast_to(x: Any, /, shape: Any) -> Op:
    """`x` stretched to `shape`."""
    return numpy_style.broadcast_to(asarray(x), shape)


def broadcast_arrays(*arrays: Any) -> tuple[Op, ...]:
    """The arrays stretched to one shape; if named, to the axes of them all."""
    ops = list(map(asarray, arrays))
    refuse_mixing("broadcast", ops)
    if all(x.is_positional for x in ops):
        shape = common_axes("broadcast", ops).lengths
        return tuple(broadcast_to(x, shape) for x in ops)
    axes = functools.reduce(operator.or_, (x.axes for x in ops))
    return tuple(views.broadcast(x, axes) for x in ops)


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Op:
    """The same elements, row-major, in another shape. Ops never change, so any `copy` is met."""
    return numpy_style.reshape(asarray(x), shape)


def ravel(a: Any) -> Op:
    """The elements of `a`, row-major, along one axis."""
    return reshape(a, -1)


def expand_dims(x: Any, /, axis: Any = 0) -> Op:
    """`x` with an axis of length 1 at each position `axis`."""
    return views.expand_dims(unnamed("expand_dims", x), axis)


def squeeze(x: Any, /, axis: Any = None) -> Op:
    """`x` without its axes of length 1, or just without those at `axis`."""
    return numpy_style.squeeze(asarray(x), axis)


def _one_or_all(ops: Sequence[Op]) -> Any:
    return ops[0] if len(ops) == 1 else tuple(ops)


def atleast_1d(*arrays: Any) -> Any:
    """Each array with at least one axis."""
    return _one_or_all([array(unnamed("add axes", x), ndmin=1) for x in arrays])


def atleast_2d(*arrays: Any) -> Any:
    """Each array with at least two axes. A vector becomes a row."""
    return _one_or_all([array(unnamed("add axes", x), ndmin=2) for x in arrays])


def atleast_3d(*arrays: Any) -> Any:
    """Each array with at least three axes. A matrix gains a last one."""
    return _one_or_all([x[..., None] if x.ndim == 2 else x for x in map(atleast_2d, arrays)])


def permute_dims(x: Any, /, axes: Any = None) -> Op:
    """`x` with its axes in the order `axes`, by default reversed."""
    return numpy_style.transpose(asarray(x), axes)


transpose = permute_dims


def moveaxis(x: Any, /, source: Any, destination: Any) -> Op:
    """`x` with the axes `source` at the positions `destination`."""
    return numpy_style.moveaxis(asarray(x), source, destination)


def swapaxes(a: Any, axis1: int, axis2: int) -> Op:
    """`a` with two axes exchanged."""
    return numpy_style.swapaxes(asarray(a), axis1, axis2)


def flip(x: Any, /, axis: Any = None) -> Op:
    """`x` in reverse order along `axis`, by default along all."""
    return cumulative.flip(asarray(x), axis)


def fliplr(m: Any) -> Op:
    """`m` with its columns in reverse order."""
    return flip(m, 1)


def flipud(m: Any) -> Op:
    """`m` with its rows in reverse order."""
    return flip(m, 0)


def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Op:
    """`m` after `k` quarter turns from the first of `axes` towards the second."""
    x = unnamed("rot90", m)
    if len(chosen_axes("rot90", x, tuple(axes))) != 2:
        raise axes_error(f"cannot turn in the axes {axes}", [x], "give two")
    flipped = flip(x, [(), axes[1], tuple(axes), axes[0]][k % 4])
    return swapaxes(flipped, *axes) if k % 2 else flipped


def roll(x: Any, /, shift: Any, axis: Any = None) -> Op:
    """`x` moved `shift` places along `axis`, round the ends. Either may list several.

    A shift may be a tensor. On named axes, that may have others of the axes of `x`.
    """
    op = asarray(x)
    if axis is None and op.is_positional:
        return roll(op.ravel(), shift, 0).reshape(op.shape)
    axes = [one_axis("roll", op, own, None) for own in listed(axis)]
    is_named = isinstance(shift, Op) and not shift.is_positional
    shifts = [shift] if is_named else listed(shift)
    if 1 not in (len(axes), len(shifts)) and len(axes) != len(shifts):
        raise axes_error(f"cannot roll {axes} by {len(shifts)} shifts", [op], "give one for each")
    for own, n in zip(axes * len(shifts) if len(axes) == 1 else axes, shifts * len(axes)):
        if not isinstance(n, int) or isinstance(n, bool):
            n = integers("shifts", n)
            if n.axes and (n.is_positional or op.is_positional or own in n.axes):
                raise axes_error(f"cannot roll {own} by this", [op, n], "give one shift for it")
            n = int(n) if n.is_positional and is_concrete(n) else n
        op = rearranging.rolled(op, own, n)
    return op


def tile(x: Any, /, reps: Any, axis: Any = None) -> Op:
    """Copies of `x` end to end. `reps` counts them for the last axes, or for those in `axis`."""
    op, counts = asarray(x), [whole_number("a count of copies", n) for n in listed(reps)]
    if axis is None and op.is_positional:
        op = array(op, ndmin=len(counts))
        return rearranging.tiled(op, op.axes[op.ndim - len(counts) :], counts)
    axes = chosen_axes("tile", op, axis)
    if len(counts) not in (1, len(axes)):
        raise axes_error(f"cannot tile {axes} by {counts}", [op], "give one count for each")
    return rearranging.tiled(op, axes, (counts * len(axes))[: len(axes)])


def repeat(x: Any, /, repeats: Any, axis: Any = None, *, size: int | None = None) -> Op:
    """Each element `repeats` times in a row, by default of the flattened `x`.

    Traced counts need the result's length as `size`. It is cut to that, or its last one repeated.
    """
    op, own = flattened_unless("repeat", asarray(x), axis)
    if size is None and hasattr(repeats, "__index__") and not is_several(repeats):
        return rearranging.repeated(op, own, whole_number("repeats", repeats))
    counts = unnamed("repeat", integers("repeats", repeats))
    require_of_values(counts, lambda n: n >= 0, "repeats are negative", "give counts from 0 up")
    each = functools.partial(broadcast_to, shape=[length_of(own)])
    size = result_size("repeat", size, counts, lambda counts: each(counts).sum())
    positions = repeated_positions(each(counts), size)
    return take(op, positions, own)
