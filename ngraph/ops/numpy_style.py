"""NumPy's functions for the shapes of positional ops."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from ngraph.graph.axes import Axes, Axis, length_of
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis, positional_axes
from ngraph.graph.storage import as_dtype, operand, positional_constant
from ngraph.graph.traced_lengths import known
from ngraph.ir.lengths import is_open, typical
from ngraph.ops.alignment import aligned, axes_at, one_axis, opened_at, positional_operand
from ngraph.ops.elementwise.base import ones_like, zeros_like
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.rearranging import extended, part
from ngraph.ops.slicing import concat_along_axis, pad, same_kind, stack_along
from ngraph.ops.views import broadcast, cast_axes, expand_dims, find_axes, positional, reshaped

__all__ = [
    "broadcast_to",
    "concatenate",
    "eye",
    "reshape",
    "split",
    "squeeze",
    "stack",
    "swapaxes",
    "transpose",
    "tril",
    "triu",
]


def is_several(given: Any) -> bool:
    """Whether `given` lists numbers or axes, rather than being one."""
    if isinstance(given, Op | np.ndarray):
        return given.ndim > 0
    return isinstance(given, Iterable) and not isinstance(given, str)


def listed(given: Any) -> list[Any]:
    """The items of a sequence, or one item alone."""
    return list(given) if is_several(given) else [given]


def _lengths(x: Op, shape: Any) -> list[int]:
    lengths = listed(shape)
    if not all(hasattr(n, "__index__") for n in lengths):
        fix = "give Python integers; under ng.jit, take them from `x.shape` or a static argument"
        raise axes_error(f"{shape!r} is not a shape", [x], fix)
    return [n if is_open(n) else int(n) for n in lengths]


def _fix_last_lengths(x: Op, rest: int) -> None:
    """With open lengths, `x.reshape(-1, 784)` means that the last dims always make up the 784."""
    for length in reversed(x.axes.lengths):
        if is_open(rest) or not is_open(x.size % rest) or rest % (typical(length) or 1):
            return
        known(length)


def reshape(x: Any, shape: Any) -> Op:
    """The same elements, row-major, in another shape. One length may be -1."""
    x = positional_operand("reshape", x)
    lengths = _lengths(x, shape)
    if lengths.count(-1) == 1 and (rest := -math.prod(lengths)) > 0:
        _fix_last_lengths(x, rest)
        lengths[lengths.index(-1)] = x.size // rest
    if any(n < 0 for n in lengths) or math.prod(lengths) != x.size:
        fix = f"give a shape of {x.size} elements"
        raise axes_error(f"cannot reshape {x.axes.lengths} to {shape}", [x], fix)
    return reshaped(x, lengths)


def broadcast_to(x: Any, shape: Any) -> Op:
    """`x` stretched to `shape`."""
    x = positional_operand("broadcast_to", x)
    axes = positional_axes(_lengths(x, shape))
    return broadcast(aligned("broadcast_to", x, axes), axes)


def _located(verb: str, x: Op, given: Any) -> Axes:
    """The axes of `x` at these positions, or of these names."""
    items = listed(given)
    if items and all(isinstance(item, Axis | str) for item in items):
        return find_axes(verb, x, items)
    return axes_at(verb, x, items if is_several(given) else given)


def transpose(x: Any, axes: Sequence[Any] | None = None) -> Op:
    """`x` with its axes in the order of the positions or names `axes`, by default reversed."""
    x = operand(x) if isinstance(x, Op) else positional_operand("transpose", x)
    order = x.axes[::-1] if axes is None else _located("transpose", x, axes)
    if len(order) != x.ndim:
        raise axes_error(f"cannot transpose by {axes}", [x], "list each position once")
    return positional(broadcast(x, order)) if x.is_positional else broadcast(x, order)


def swapaxes(x: Any, axis1: int, axis2: int) -> Op:
    """`x` with two axes exchanged."""
    x = positional_operand("swapaxes", x)
    a, b = (x.axes.index(one_axis("swapaxes", x, None, axis)) for axis in (axis1, axis2))
    return transpose(x, [{a: b, b: a}.get(n, n) for n in range(x.ndim)])


def squeeze(x: Any, axis: Any = None) -> Op:
    """`x` without its axes of length 1, or just without those at `axis`."""
    x = positional_operand("squeeze", x)
    units = (
        Axes(a for a in x.axes if a.length == 1) if axis is None else axes_at("squeeze", x, axis)
    )
    if any(length != 1 for length in units.lengths):
        raise axes_error(f"cannot squeeze axis {axis}", [x], "choose axes of length 1")
    return reshaped(x, (x.axes - units).lengths)


def concatenate(arrays: Iterable[Any], axis: int | Axis | str | None = 0) -> Op:
    """The tensors end to end along the position `axis`, or along a named axis."""
    if isinstance(axis, Axis | str):
        return concat_along_axis(arrays, axis)
    ops = [positional_operand("concatenate", x) for x in arrays]
    ops, axis = ([x.ravel() for x in ops], 0) if axis is None else (ops, axis)
    for x in ops:
        if x.ndim != ops[0].ndim:
            raise axes_error("cannot concatenate", [ops[0], x], "give tensors with as many axes")
    ops = same_kind("concatenate", ops)
    first, joined = opened_at(ops[0], one_axis("concatenate", ops[0], None, axis))
    parts = []
    for x in ops:
        axes = Axes(Axis(n, a.name) if a == joined else a for a, n in zip(first.axes, x.shape))
        if axes.lengths != x.shape:
            fix = f"give shapes that differ only at position {axis}"
            raise axes_error("cannot concatenate", [ops[0], x], fix)
        parts.append(cast_axes(x, [_like(a) if a == joined else a for a in axes]))
    return positional(concat_along_axis(parts, joined))


def _like(axis: Axis) -> Axis:
    """An internal axis with the name and the length of `axis`."""
    return InternalAxis(axis).named(axis.name)


def stack(x_list: Iterable[Any], axis: Axis | int = 0, pos: int = 0) -> Op:
    """The tensors side by side along a new axis: a named one at `pos`, or the position `axis`."""
    if isinstance(axis, Axis):
        return stack_along(x_list, axis, pos)
    ops = [positional_operand("stack", x) for x in x_list]
    for x in ops:
        if x.axes.lengths != ops[0].axes.lengths:
            raise axes_error("cannot stack", [ops[0], x], "give tensors of the same shape")
    return concatenate([expand_dims(positional(x), axis) for x in ops], axis)


def split(x: Any, indices_or_sections: Any, axis: int | Axis | str = 0) -> list[Op]:
    """`x` cut into that many equal parts, or at those positions."""
    x = operand(x) if isinstance(axis, Axis | str) else positional_operand("split", x)
    own = one_axis("split", x, None, axis)
    cuts = _lengths(x, indices_or_sections)
    if not is_several(indices_or_sections):
        if cuts[0] < 1 or length_of(own) % cuts[0]:
            problem = f"cannot split a length of {len(own)} into {cuts[0]} equal parts"
            raise axes_error(problem, [x], "give a divisor, or a list of positions")
        cuts = [length_of(own) // cuts[0] * n for n in range(1, cuts[0])]
    return [part(x, own, slice(start, stop)) for start, stop in pairwise([0, *cuts, None])]


def _diagonals(verb: str, x: Any) -> tuple[Op, Op]:
    """`x` as matrices, and how far above the main diagonal each element lies."""
    x = positional_operand(verb, x)
    if not x.ndim:
        raise axes_error(f"{verb} needs a matrix", [x], "give a tensor with axes")
    x = x if x.ndim > 1 else broadcast_to(x, x.shape * 2)
    return x, arange(x.shape[-1]) - arange(x.shape[-2])[:, None]


def tril(x: Any, k: int = 0) -> Op:
    """`x` with zeros above its `k`-th diagonal."""
    x, height = _diagonals("tril", x)
    return where(height <= k, x, zeros_like(x))


def triu(x: Any, k: int = 0) -> Op:
    """`x` with zeros below its `k`-th diagonal."""
    x, height = _diagonals("triu", x)
    return where(height >= k, x, zeros_like(x))


def eye(rows: int, columns: int | None = None, k: int = 0, dtype: DTypeLike | None = None) -> Op:
    """A positional matrix with ones on its `k`-th diagonal, by default float32."""
    height = arange(rows if columns is None else columns) - arange(rows)[:, None]
    return equal(height, k, dtype=as_dtype(dtype))


def array(value: Any, dtype: DTypeLike | None = None) -> Op:
    """A positional constant."""
    return positional_constant(np.asarray(value, dtype))


def full(shape: Sequence[int], value: Any, dtype: DTypeLike) -> Op:
    """`value` in every element of `shape`."""
    return broadcast_to(array(value, dtype), shape)


def along_axis(vector: Op, axis: int, ndim: int) -> Op:
    """`vector`, shaped so that it broadcasts along `axis` of `ndim` axes."""
    return reshape(vector, [-1] + [1] * (ndim - 1 - normalize_axis_index(axis, ndim)))


def moveaxis(x: Op, source: Any, destination: Any) -> Op:
    """`x` with an axis, or several, in other positions."""
    moved, places = _located("moveaxis", x, source), axes_at("moveaxis", x, destination)
    if len(moved) != len(places):
        problem = f"cannot move the axes {source} to {destination}"
        raise axes_error(problem, [x], "give one destination for each")
    arrivals, others = dict(zip(places, moved)), iter(x.axes - moved)
    return transpose(x, [x.axes.index(arrivals.get(axis) or next(others)) for axis in x.axes])


def padded(
    x: Op, pairs: Sequence[tuple[int, int]], value: Any = None, mode: Any = "constant"
) -> Op:
    """`np.pad` of the last axes, with `value` or zeros, or by one of the `EXTENSIONS`.

    A negative count cuts.
    """
    pairs = [(0, 0)] * (x.ndim - len(pairs)) + list(pairs)
    added = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if mode != "constant":
        x = padded(x, [(min(before, 0), min(after, 0)) for before, after in pairs])
        for dim, pair in enumerate(added):
            x = extended(x, x.axes[dim], *pair, mode) if any(pair) else x
        return x
    if any(map(any, added)):
        is_inside = pad(ones_like(x, bool), added)
        x = pad(x, added) if value is None else where(is_inside, pad(x, added), value)
    if added == pairs:
        return x
    lengths = x.axes.lengths
    return x[tuple(slice(max(-a, 0), max(n + min(b, 0), 0)) for (a, b), n in zip(pairs, lengths))]
