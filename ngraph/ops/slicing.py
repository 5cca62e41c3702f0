"""Taking parts of tensors and putting them together: slices, padding, concatenation."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ngraph.graph.axes import Axes, AxesLike, Axis, DerivedAxis, length_of, sliced
from ngraph.graph.errors import agreed, axes_error, explain, value_error
from ngraph.graph.op import Kind, Op
from ngraph.graph.rules import dims_of, filled, resized_error, shape_of, spread
from ngraph.graph.storage import as_op, operand
from ngraph.ir import Iota, Node, build
from ngraph.ir.affine import Affine
from ngraph.ir.lengths import Positions, is_open
from ngraph.ops import promotion
from ngraph.ops.elementwise.base import cast, refuse_mixing
from ngraph.ops.rules import linear
from ngraph.ops.views import broadcast, cast_axes, find_axes, positional, regroup, relabel
from ngraph.util.dtypes import INT64, is_complex, stored_type

__all__ = ["concat_along_axis", "pad", "slice_along_axis", "tensor_slice"]


# Up to this many elements, a range takes too little memory to matter.
_LONG = 2**24


@dataclass(frozen=True)
class Cut:
    """Which positions of the axis `whole` make up `part`. Without a `part`, just one."""

    whole: Axis
    part: Axis | None
    # Called at compile time, when all lengths are known.
    positions: Callable[[], Positions]


def cut(x: Op, axis: Axis, item: int | slice) -> Cut:
    if isinstance(item, slice):
        return Cut(axis, sliced(axis, item), lambda: Positions.sliced(length_of(axis), item))

    def position() -> Positions:
        if not -length_of(axis) <= item < length_of(axis):
            raise IndexError(
                explain(f"index {item} is outside the axis {axis}", [x], "use a smaller index")
            )
        at = item if is_open(item) else operator.index(item)
        return Positions(at + length_of(axis) if at < 0 else at, 1)

    if axis.length is not None:
        position()
    return Cut(axis, None, position)


def slice_index(whole: Op, part: Op, cuts: Sequence[Cut]) -> list[Affine]:
    """For each dim of `whole`, where an element of `part` lies."""
    by_name = {c.whole.name: c for c in cuts}
    index = []
    for axis in whole.axes:
        if (c := by_name.get(axis.name)) is None:
            index.append(Affine.of(dims_of(part, [axis])[0]))
        elif c.part is None:
            index.append(Affine((), c.positions().start))
        else:
            picks = c.positions()
            if picks.length != c.part.length:
                raise resized_error(part, c.part, picks.length)
            index.append(Affine.of(dims_of(part, [c.part])[0], picks.step, picks.start))
    return [*index, Affine.of(part.ndim)] if is_complex(whole.dtype) else index


def _lower_slice(op: Op, x: Node) -> Node:
    shape, _ = stored_type(shape_of(op), op.dtype)
    index = slice_index(op.inputs[0], op, op.params["cuts"])
    if isinstance(x.primitive, Iota) and not is_open(x.size, index[0].offset) and x.size > _LONG:
        # A back end might store the whole range, to take a few of its numbers.
        terms = [build.apply("mul", build.iota(shape, dim), step) for dim, step in index[0].terms]
        start = build.full(index[0].offset, shape, INT64)
        return build.cast(build.apply("add", start, *terms) if terms else start, x.dtype)
    return build.view(x, shape, index)


def _lower_embed(op: Op, x: Node) -> Node:
    shape = shape_of(op)
    index = slice_index(op, op.inputs[0], op.params["cuts"])
    if any(abs(step) != 1 for coordinate in index for _, step in coordinate.terms):
        return build.update_slice(build.full(0, shape, x.dtype), x, index)
    # Without gaps the inverse is affine too. A dropped axis comes back with length 1.
    inverse = {}
    units: list[Affine] = []
    for dim, coordinate in enumerate(index):
        for own, step in coordinate.terms:
            inverse[own] = Affine.of(dim, step, -step * coordinate.offset)
        if not coordinate.terms:
            units.append(Affine.of(dim, 1, -coordinate.offset))
    rank = len(x.shape)
    zero = build.full(0, (), x.dtype)
    padded = build.broadcast(x, x.shape + (1,) * len(units), range(rank))
    return build.view(padded, shape, [*(inverse[dim] for dim in range(rank)), *units], zero)


def _overwrite_slice(op: Op, whole: Node, part: Node) -> Node:
    return build.update_slice(whole, part, slice_index(op.inputs[0], op, op.params["cuts"]))


SLICE = Kind(
    "tensor_slice",
    _lower_slice,
    linear,
    lambda op, _, cotangent: embed(cotangent, op.params["cuts"], op.inputs[0].axes),
    overwrite=_overwrite_slice,
    holds_complex=True,
)
EMBED = Kind(
    "pad", _lower_embed, linear, lambda op, _, cotangent: take_cuts(cotangent, op.params["cuts"])
)


def take_cuts(x: Op, cuts: Sequence[Cut]) -> Op:
    parts = {c.whole.name: c.part for c in cuts}
    axes = Axes(filter(None, (parts.get(axis.name, axis) for axis in x.axes)))
    return Op(SLICE, [x], axes, x.dtype, cuts=tuple(cuts))


def embed(x: Op, cuts: Sequence[Cut], axes: Axes) -> Op:
    """Zeros over `axes`, with `x` where the cuts are."""
    return Op(EMBED, [x], axes, x.dtype, cuts=tuple(cuts))


def _lower_overwrite(op: Op, whole: Node, part: Node) -> Node:
    place = take_cuts(op.rebuilt(op.inputs), op.params["cuts"])
    index = slice_index(op, place, op.params["cuts"])
    x, value = op.inputs
    return build.update_slice(spread(whole, x.axes, op), spread(part, value.axes, place), index)


def _overwrite_transpose(op: Op, position: int, cotangent: Op) -> Op:
    cuts = op.params["cuts"]
    if position:
        return take_cuts(cotangent, cuts)
    return overwritten(cotangent, cuts, filled(0, Axes(), cotangent.dtype))


OVERWRITE = Kind("set_item", _lower_overwrite, linear, _overwrite_transpose)


def overwritten(x: Op, cuts: Sequence[Cut], value: Op) -> Op:
    """`x` with `value` where the cuts are."""
    return Op(OVERWRITE, [x, value], x.axes, x.dtype, cuts=tuple(cuts))


def tensor_slice(x: Any, slices: Sequence[int | slice], axes: AxesLike = None) -> Op:
    """A part of `x`. For each axis, an int drops it and a slice keeps it. `axes` relabels."""
    x, slices = operand(x), list(slices)
    if len(slices) != len(x.axes):
        raise axes_error(f"{len(slices)} indices were given", [x], "give one for each axis")
    for item in slices:
        parts = [item.start, item.stop, item.step] if isinstance(item, slice) else [item]
        if item is None or not all(p is None or hasattr(p, "__index__") for p in parts):
            raise axes_error(
                f"cannot slice with {item!r}", [x], "give ints and slices; ng.take takes an op"
            )
        if isinstance(item, slice) and item.step is not None and item.step < 1:
            raise axes_error(
                f"a slice cannot have the step {item.step}", [x], "reverse an axis with ng.flip"
            )
    cuts = [cut(x, axis, item) for axis, item in zip(x.axes, slices) if item != slice(None)]
    return _labelled(take_cuts(x, cuts), x, axes)


def _labelled(result: Op, x: Op, axes: AxesLike) -> Op:
    if axes is not None:
        return cast_axes(result, axes)
    return positional(result) if x.is_positional else result


def slice_along_axis(x: Any, axis: Axis, idx: int) -> Op:
    """Position `idx` of `axis`, without that axis."""
    x = operand(x)
    [own] = find_axes("slice", x, axis)
    return tensor_slice(x, [idx if other == own else slice(None) for other in x.axes])


def _padding_cut(axis: Axis, before: int, after: int) -> Cut:
    whole = DerivedAxis(axis, [axis], lambda length: before + length + after)
    return Cut(whole, axis, lambda: Positions(before, length_of(whole) - after - before))


def pad(x: Any, paddings: Sequence[Any] | int, axes: AxesLike = None) -> Op:
    """`x` amid zeros. For each axis, give one count for both ends, or `(before, after)`."""
    x = operand(x)
    paddings = paddings if isinstance(paddings, Iterable) else [paddings] * x.ndim
    pairs = [tuple(p) if isinstance(p, Iterable) else (p, p) for p in paddings]
    valid = all(len(p) == 2 and all(hasattr(n, "__index__") and n >= 0 for n in p) for p in pairs)
    if len(pairs) != len(x.axes) or not valid:
        raise axes_error(
            f"cannot pad by {list(paddings)}",
            [x],
            "give a count from 0 up, or a pair of them, for each axis",
        )
    cuts = [_padding_cut(axis, *pair) for axis, pair in zip(x.axes, pairs)]
    return _labelled(embed(x, cuts, Axes([c.whole for c in cuts])), x, axes)


def _lower_concatenate(op: Op, *nodes: Node) -> Node:
    [dim] = dims_of(op, [op.params["axis"]])
    agreed("concatenate", op.axes, op.inputs, ignoring=op.params["axis"])
    parts = []
    for node, x in zip(nodes, op.inputs):
        shape = list(shape_of(op))
        shape[dim] = node.shape[dims_of(x, [op.params["axis"]])[0]]
        parts.append(build.broadcast(node, tuple(shape), dims_of(op, x.axes)))
    return build.concatenate(parts, dim)


def _concatenate_transpose(op: Op, position: int, cotangent: Op) -> Op:
    parts = op.params["parts"]

    def positions() -> Positions:
        return Positions(sum(map(length_of, parts[:position])), length_of(parts[position]))

    return take_cuts(cotangent, [Cut(op.params["axis"], parts[position], positions)])


CONCATENATE = Kind("concat_along_axis", _lower_concatenate, linear, _concatenate_transpose)


def same_kind(verb: str, x_list: Iterable[Any]) -> list[Op]:
    ops = [operand(x) for x in x_list]
    if not ops:
        raise value_error(f"there is nothing to {verb}", [], "give at least one tensor")
    refuse_mixing(verb, ops)
    for x in ops:
        if not x.axes.is_equal_set(ops[0].axes):
            raise axes_error(f"cannot {verb}", [ops[0], x], "give tensors with the same axis names")
    if len({x.dtype for x in ops}) == 1:
        return ops
    dtype = promotion.promote(ops, "closed")
    return [cast(x, dtype) for x in ops]


def concat_along_axis(x_list: Iterable[Any], axis: Axis | str) -> Op:
    """The tensors end to end along `axis`, in the first one's axis order."""
    ops = same_kind("concatenate", x_list)
    parts = [find_axes("concatenate", x, axis)[0] for x in ops]
    whole = DerivedAxis(parts[0], parts, lambda *lengths: sum(lengths))
    axes = Axes([whole if own == whole else own for own in ops[0].axes])
    agreed("concatenate", axes, ops, ignoring=whole)
    return Op(CONCATENATE, ops, axes, ops[0].dtype, axis=whole, parts=parts)


def stack_along(x_list: Iterable[Any], axis: Axis, pos: int) -> Op:
    """The tensors side by side along the new `axis`, at position `pos`."""
    ops = same_kind("stack", map(as_op, x_list))
    if axis.length not in (None, len(ops)):
        raise axes_error(
            f"cannot stack {len(ops)} tensors along {axis}", ops[:1], "make the two counts equal"
        )
    unit = DerivedAxis(axis, [], lambda: 1)
    joined = concat_along_axis([regroup(x, (), unit) for x in ops], unit)
    if axis.length is None:
        joined = relabel(joined, unit, axis)  # checks the length if it comes late
    own = ops[0].axes
    return broadcast(joined, own[:pos] + axis + own[pos:])
