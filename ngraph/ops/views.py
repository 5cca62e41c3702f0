"""Ops that keep the values and change the axes: broadcast, reorder, rename, flatten."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, AxesLike, AxesMap, Axis, DerivedAxis, FlattenedAxis, make_axes
from ngraph.graph.context import building
from ngraph.graph.errors import agreed, axes_error, lengths_differ, require_axes, require_new_axes
from ngraph.graph.op import Kind, Op
from ngraph.graph.origins import STATE, is_eager, origins
from ngraph.graph.positions import has_named, positional_axes
from ngraph.graph.rules import arranged, pass_cotangent, shape_of, spread
from ngraph.graph.storage import as_op, constant, is_number, operand
from ngraph.ir import Node, build
from ngraph.ops.rules import linear
from ngraph.util.dtypes import stored_type

__all__ = [
    "axes_with_order",
    "broadcast",
    "cast_axes",
    "cast_role",
    "expand_dims",
    "flatten",
    "flatten_at",
    "map_roles",
    "merge_axes",
    "positional",
    "rename",
    "split_axis",
    "tensor",
    "unflatten",
]


def find_axes(verb: str, x: Op, over: Any) -> Axes:
    """The axes of `x` that `over` names: an axis, a name, or several of either."""
    if isinstance(over, Axis | str) or not isinstance(over, Iterable):
        over = [over]
    return require_axes(verb, x, Axes([Axis(name=a) if isinstance(a, str) else a for a in over]))


def _for_naming(x: Any) -> Op:
    """An operand that is about to get named axes. Outside a trace, an array there is float32."""
    return operand(as_op(x))


def _lower_broadcast(op: Op, x: Node) -> Node:
    agreed("broadcast", op.axes, op.inputs)
    return spread(x, op.inputs[0].axes, op)


BROADCAST = Kind("broadcast", _lower_broadcast, linear, pass_cotangent)


def broadcast(x: Any, axes: AxesLike) -> Op:
    """`x` repeated along those of `axes` that it lacks, in the order of `axes`."""
    x = _for_naming(x)
    axes = agreed("broadcast", make_axes(axes), [x])
    if not axes.is_super_set(x.axes):
        raise axes_error(
            f"cannot broadcast to {axes}, which lacks {x.axes - axes}",
            [x],
            "list all of the operand's axes, or reduce the others first",
        )
    return x if axes == x.axes else Op(BROADCAST, [x], axes, x.dtype)


def axes_with_order(x: Any, axes: AxesLike) -> Op:
    """`x` with its own axes in another order."""
    x, axes = operand(x), make_axes(axes)
    if not axes.is_equal_set(x.axes):
        raise axes_error(
            f"cannot reorder to {axes}", [x], "list exactly the operand's axes, or use ng.broadcast"
        )
    return broadcast(x, axes)


def expand_dims(x: Any, axis: Any, dim: int | None = None) -> Op:
    """`x` repeated along `axis` at position `dim`. On a positional op, NumPy's function."""
    op = operand(x) if dim is None else _for_naming(x)
    if dim is None:
        if isinstance(axis, Axis):
            raise axes_error("expand_dims needs a position for the axis", [op], "give `dim`")
        places = list(axis) if isinstance(axis, tuple | list) else [axis]
        rank = op.ndim + len(places)
        new = {place % rank for place in places if -rank <= place < rank}
        if len(new) < len(places):
            fix = f"give distinct positions from {-rank} to {rank - 1}"
            raise axes_error(f"cannot add an axis at {axis}", [op], fix)
        return op[tuple(None if place in new else slice(None) for place in range(rank))]
    if axis in op.axes:
        return op
    return broadcast(op, op.axes[:dim] + axis + op.axes[dim:])


def _require_same_size(x: Op, old: Axes, new: Axes, pairwise: bool) -> None:
    if pairwise:
        fix = "give as many axes, of the same lengths"
        fits = len(old) == len(new) and not lengths_differ(old, new)
    else:
        fix = "give axes that hold as many elements"
        fits = None in old.lengths + new.lengths or old.size == new.size
    if not fits:
        raise axes_error(f"cannot turn the axes {old} into {new}", [x], fix)


def _lower_regroup(op: Op, node: Node) -> Node:
    x, old, new = op.inputs[0], op.params["old"], op.params["new"]
    # An axis that the user gave without a length may have been given one since.
    for axes in (new, op.params.get("given", new)):
        _require_same_size(x, old, axes, op.params["pairwise"])
    kept = x.axes - old
    # The group stays where it starts, so that a row-major operand needs no copy.
    split = next((dim for dim, axis in enumerate(x.axes) if axis in old), len(kept))
    axes = kept[:split] + new + kept[split:]
    node = arranged(node, x, [*kept[:split], *old, *kept[split:]])
    return spread(build.reshape(node, stored_type(shape_of(op, axes), op.dtype)[0]), axes, op)


def _regroup_transpose(op: Op, position: int, cotangent: Op) -> Op:
    return regroup(cotangent, op.params["new"], op.params["old"])


REGROUP = Kind(
    "regroup",
    _lower_regroup,
    linear,
    _regroup_transpose,
    overwrite=lambda op, whole, value: build.reshape(value, whole.shape),
    holds_complex=True,
)


def regroup(x: Op, old: AxesLike, new: AxesLike, pairwise: bool = False) -> Op:
    """`x` with the axes `old` reshaped, row-major, to `new`."""
    old, new = require_axes("reshape", x, make_axes(old)), make_axes(new)
    _require_same_size(x, old, new, pairwise)
    kept = x.axes - old
    require_new_axes("reshape", x, kept, new)
    given = new
    if pairwise:
        new = Axes([DerivedAxis(b, [a]) if b.length is None else b for a, b in zip(old, new)])
        axes = Axes([new[old.index(axis)] if axis in old else axis for axis in x.axes])
    else:
        split = next((dim for dim, axis in enumerate(x.axes) if axis in old), len(kept))
        axes = kept[:split] + new + kept[split:]
    return Op(REGROUP, [x], axes, x.dtype, old=old, new=new, given=given, pairwise=pairwise)


def relabel(x: Op, old: AxesLike, new: AxesLike) -> Op:
    return regroup(x, old, new, pairwise=True)


def cast_axes(tensor: Any, axes: AxesLike) -> Op:
    """`tensor` with `axes` in place of its own, by position. The lengths must match."""
    x = _for_naming(tensor)
    result = relabel(x, x.axes, axes)
    result.is_positional &= bool(result.axes)
    return result


def cast_role(tensor: Any, axes: AxesLike) -> Op:
    """`tensor` with the names of `axes`, by position, and its own lengths."""
    x, axes = _for_naming(tensor), make_axes(axes)
    if len(axes) != len(x.axes):
        raise axes_error(f"cannot take the names of {axes}", [x], "give one axis for each")
    return cast_axes(x, [DerivedAxis(name, [own]) for name, own in zip(axes, x.axes)])


def map_roles(tensor: Any, axes_map: Mapping[Any, Any]) -> Op:
    """`tensor` with the axes renamed that `axes_map` mentions."""
    x = operand(tensor)
    return cast_axes(x, AxesMap(axes_map).map_axes(x.axes))


def _named_after(old: Axes, new: Any) -> Axes:
    """A bare name takes the length of the axis that it replaces, not that of an open namesake."""
    axes = axes_or_names(new)
    if len(axes) != len(old) or not isinstance(new, str | list | tuple):
        return axes
    items = [new] if isinstance(new, str) else new
    return Axes([DerivedAxis(b, [a]) if isinstance(b, str) else b for a, b in zip(old, items)])


def rename(x: Any, names: Mapping[Any, Any]) -> Op:
    """`x` with axes relabelled by `{old: new}`; each is an axis or a name."""
    x = operand(x)
    old = find_axes("rename", x, list(names))
    return relabel(x, old, _named_after(old, list(names.values())))


def positional(x: Any) -> Op:
    """`x` with positional axes in place of its named ones."""
    op = operand(x)
    axes = positional_axes(shape_of(op))
    if op.is_positional and op.axes == axes and not has_named(op.axes):
        return op
    result = relabel(op, op.axes, axes)
    result.is_positional = True
    return result


def reshaped(x: Op, shape: Sequence[int]) -> Op:
    """All of `x`, row-major, as a positional op."""
    result = regroup(x, x.axes, positional_axes(shape))
    result.is_positional = True
    return result


def tensor(array: Any, axes: AxesLike) -> Op:
    """A plain array with named axes, keeping its dtype. Missing lengths are the array's."""
    if building.trace is None and is_eager(array) and not origins(array) & STATE:
        array = np.asarray(array)
    if isinstance(array, Op):
        return cast_axes(array, _named_after(array.axes, axes))
    dtype = None if is_number(array) else getattr(array, "dtype", None)
    unnamed = constant(array, dtype=dtype)
    named = constant(unnamed.const, cast_axes(unnamed, axes_or_names(axes)).axes, dtype)
    named._is_array = True
    return named


def axes_or_names(given: Any) -> Axes:
    """`Axes` from what may list names too."""
    if isinstance(given, str | list | tuple):
        items = [given] if isinstance(given, str) else given
        return Axes([Axis(name=a) if isinstance(a, str) else a for a in items])
    return make_axes(given)


def split_axis(x: Any, axis: Axis | str, parts: AxesLike) -> Op:
    """`x` with `axis` split into `parts`, row-major. One part may lack a length."""
    x, parts = operand(x), make_axes(parts)
    whole = find_axes("split", x, axis)
    unknown = [part for part in parts if part.length is None]
    if len(unknown) == 1:
        rest = (parts - unknown).flatten()
        inferred = DerivedAxis(unknown[0], [whole[0], rest], lambda n, m: n // m if m else 0)
        parts = Axes([inferred if part in unknown else part for part in parts])
    return regroup(x, whole, parts)


def merge_axes(x: Any, parts: Any, axis: Axis | str) -> Op:
    """`x` with the axes `parts` merged, row-major, into `axis`."""
    x = operand(x)
    old = find_axes("merge", x, parts)
    if isinstance(axis, str) or axis.length is None:
        axis = DerivedAxis(axis if isinstance(axis, str) else axis.name, [old.flatten()])
    return regroup(x, old, axis)


def _parts(axis: Axis, stop_at: Axes) -> Sequence[Axis]:
    if axis in stop_at or not isinstance(axis, FlattenedAxis):
        return [axis]
    return [part for member in axis.axes for part in _parts(member, stop_at)]


def flatten(x: Any, axes: AxesLike = None) -> Op:
    """`x` with one flattened axis, or with `axes`, whose flattened members merge axes of `x`."""
    op = operand(x)
    if axes is None:
        if not op.axes:
            return op
        if op.is_positional:
            return reshaped(op, [op.size])
        axes = [op.axes.flatten()]
    axes = make_axes(axes)
    old = Axes([part for axis in axes for part in _parts(axis, op.axes)])
    return regroup(axes_with_order(op, old), old, axes)


def flatten_at(x: Any, idx: int) -> Op:
    """`x` with two axes, split at position `idx`; with one if `idx` is at an end."""
    x = _for_naming(x)
    return flatten(x, [half.flatten() for half in (x.axes[:idx], x.axes[idx:]) if half])


def unflatten(x: Any, axes: AxesLike = None) -> Op:
    """The inverse of `flatten`."""
    x = operand(x)
    parts = [p for a in x.axes for p in (a.axes if isinstance(a, FlattenedAxis) else [a])]
    if axes is None:
        return regroup(x, x.axes, parts)
    axes = make_axes(axes)
    deep = Axes([part for axis in x.axes for part in _parts(axis, axes)])
    if deep.is_equal_set(axes):
        return broadcast(regroup(x, x.axes, deep), axes)
    return regroup(x, x.axes, axes)
