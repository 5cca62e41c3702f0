"""Ops that use the values of one tensor as positions in another."""

import math
import numbers
from typing import Any

import numpy as np

from ngraph import ir
from ngraph.graph.axes import Axes, Axis, make_axes
from ngraph.graph.errors import agreed, axes_error, explain, require_new_axes, value_error
from ngraph.graph.op import FIRST, NONE, Kind, Op, Tangents
from ngraph.graph.positions import InternalAxis, has_named, positional_axes
from ngraph.graph.rules import FILLED, filled, shape_of, spread
from ngraph.graph.storage import as_dtype, as_op, operand
from ngraph.ir import Node, build
from ngraph.ir.lengths import is_open
from ngraph.ops.alignment import aligned, as_operands, one_axis, positional_operand
from ngraph.ops.elementwise.base import cast, operands_of, refuse_mixing, typed
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.promotion import position_dtype
from ngraph.ops.rules import linear, tangent_dtype
from ngraph.ops.views import broadcast, positional, regroup, relabel
from ngraph.util.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    DType,
    computed_in,
    extremes,
    is_float,
    is_integer,
    precision,
)
from ngraph.util.source import warn

__all__ = ["arange", "one_hot", "put", "take", "take_along_axis"]


def _warn_if_wraps(least: int, most: int, dtype: DType) -> None:
    if is_integer(dtype) and not extremes(dtype)[0] <= least <= most <= extremes(dtype)[1]:
        problem = f"arange counts beyond the range of {dtype}, so its values wrap"
        warn(explain(problem, [], "give a wider `dtype`"))


def _lower_arange(op: Op) -> Node:
    [length] = shape_of(op)
    if op.dtype.itemsize < 8 and is_integer(op.dtype) and length > 0:
        _warn_if_wraps(0, length - 1, op.dtype)
    return build.iota((length,), 0, op.dtype)


ARANGE = Kind("arange", _lower_arange, through=NONE)


def arange(axis: Any, *rest: Any, dtype: Any = ...) -> Op:
    """0, 1, 2 and so on along `axis`, by default as int32 if that holds them.

    A length gives a positional op. `arange(start, stop)` and `arange(start, stop, step)` count as
    NumPy's function does, in int32, int64 or float32. The dtype may also come last by position.
    """
    if rest and not isinstance(rest[-1], numbers.Real | Op):
        rest, dtype = rest[:-1], rest[-1]
    if not rest and not isinstance(axis, float):
        axes = make_axes(axis) if isinstance(axis, Axis) else positional_axes([axis])
        return Op(
            ARANGE, (), axes, position_dtype(axes[0].length) if dtype is ... else as_dtype(dtype)
        )
    start, stop, *step = (axis, *rest) if rest else (0, axis)
    return _counted(start, stop, *step, dtype=dtype)


def _counted(start: Any, stop: Any, step: Any = 1, *, dtype: Any) -> Op:
    if not all(isinstance(x, numbers.Real) for x in (start, stop, step)) or step == 0:
        problem = f"cannot count from {start!r} to {stop!r} in steps of {step!r}"
        raise value_error(problem, [], "give Python numbers, and a step other than 0")
    is_whole = all(isinstance(x, numbers.Integral) for x in (start, stop, step))
    # Arithmetic on NumPy's integers could wrap.
    start, stop, step = (int(x) if isinstance(x, np.integer) else x for x in (start, stop, step))
    length = -((start - stop) // step) if is_whole else math.ceil((stop - start) / step)
    values: Op = arange(length if length > 0 else 0, INT64 if is_whole else FLOAT64) * step + start
    if dtype is ...:
        is_small = all(-(2**31) <= x < 2**31 for x in (start, stop))
        dtype = FLOAT32 if not is_whole else INT32 if is_small else INT64
    if is_whole and length > 0:
        ends = start, start + (length - 1) * step
        _warn_if_wraps(*(ends if step > 0 else ends[::-1]), as_dtype(dtype))
    return cast(values, dtype)


def _require_exact(indices: Op, axis: Axis) -> None:
    if is_float(indices.dtype) and (axis.length or 0) > 2 ** precision(indices.dtype):
        raise value_error(
            f"{indices.dtype} indices cannot tell the positions of {axis} apart",
            {"indices": indices},
            "give the indices an integer dtype, such as int32",
        )


def _lower_checked(op: Op, indices: Node) -> Node:
    axis, wraps = op.params["axis"], op.params["wraps"]
    [length] = shape_of(op, Axes(axis))
    _require_exact(op.inputs[0], axis)
    text = ir.OPEN_LENGTH if is_open(length) else length
    shown = f"{axis.name}={text}" if has_named(Axes(axis)) else f"of length {text}"
    culprit = f"the axis {shown} of {op.params['user']}\n  {op.source.quoted()}"
    check = ir.CheckIndices(length, wraps, culprit)
    valid = build.cast(build.node(check, [indices], indices.shape, indices.dtype), op.dtype)
    if not wraps:
        return valid
    from_end = build.apply("add", valid, length)
    return build.apply("select", build.apply("lt", valid, 0), from_end, valid)


CHECKED = Kind("checked_indices", _lower_checked, through=NONE, may_fail=True)


def checked(indices: Op, axis: Axis, user: str, wraps: bool = False) -> Op:
    """`indices` as positions in `axis`. Any other value is an `IndexError` that names `user`."""
    _require_exact(indices, axis)
    return Op(CHECKED, [indices], indices.axes, INT64, axis=axis, user=user, wraps=wraps)


def one_hot(x: Any, axis: Axis | int) -> Op:
    """Along the new first axis, 1 at position `x` and 0 elsewhere.

    For a positional op, `axis` is the length of a new last axis.
    """
    x = operand(as_op(x) if isinstance(axis, Axis) else x)
    if x.is_positional and hasattr(axis, "__index__"):
        classes = InternalAxis(axis)
        return positional(broadcast(one_hot(x, classes), x.axes + classes))
    refuse_mixing("one_hot", [x, arange(axis)] if isinstance(axis, Axis) else [])
    if not isinstance(axis, Axis):
        raise axes_error(f"one_hot needs an Axis, not {axis!r}", [x], "make one with ng.make_axis")
    require_new_axes("one_hot", x, x.axes, Axes(axis))
    hits = equal(arange(axis, INT64), checked(x, axis, "one_hot"), dtype=FLOAT32)
    return broadcast(hits, axis + x.axes)


def _lower_take(op: Op, x: Node, indices: Node) -> Node:
    source, axis = op.inputs[0], op.params["axis"]
    agreed("take", op.axes, op.inputs)
    if 0 in shape_of(op):
        return build.full(0, shape_of(op), op.dtype)
    dims = tuple(None if own == axis else op.axes.index(own) for own in source.axes)
    positions = spread(build.cast(indices, INT64), op.inputs[1].axes, op)
    return build.node(ir.Gather(dims), [x, positions], shape_of(op), op.dtype)


def _take_transpose(op: Op, _: int, cotangent: Op) -> Op:
    x, indices = op.inputs
    return scattered(
        filled(0, x.axes, cotangent.dtype), op.params["axis"], indices, cotangent, adds=True
    )


TAKE = Kind("take", _lower_take, linear, _take_transpose, through=FIRST)


def _taken_axes(x: Op, axis: Axis, indices: Op) -> Axes:
    place = x.axes.index(axis)
    axes = x.axes[:place] + (indices.axes - x.axes) + x.axes[place + 1 :]
    return agreed("take", axes, [x, indices])


def gathered(x: Op, axis: Axis, indices: Op) -> Op:
    """`take`, for `checked` indices that lack `axis`."""
    return Op(TAKE, [x, indices], _taken_axes(x, axis, indices), x.dtype, axis=axis)


def _lower_scatter(op: Op, base: Node, indices: Node, values: Node) -> Node:
    (x, places, what), axis = op.inputs, op.params["axis"]
    agreed("put", op.axes, op.inputs)
    axes = ((places.axes | what.axes) - op.axes) + (op.axes - axis)
    positions, updates = (
        build.broadcast(node, shape_of(op, axes), [axes.index(a) for a in own.axes])
        for node, own in ((build.cast(indices, INT64), places), (values, what))
    )
    dims = tuple(None if own == axis else axes.index(own) for own in op.axes)
    dtype = computed_in(op.dtype) if op.params["adds"] else op.dtype
    inputs = [build.cast(spread(base, x.axes, op), dtype), positions, build.cast(updates, dtype)]
    return build.cast(
        build.node(ir.Scatter(dims, op.params["adds"]), inputs, shape_of(op), dtype), op.dtype
    )


def _scatter_jvp(op: Op, tangents: Tangents) -> Op:
    x, indices, values = op.inputs
    base, updates = (
        filled(0, own.axes, tangent_dtype(op)) if tangent is None else tangent
        for own, tangent in ((x, tangents[0]), (values, tangents[2]))
    )
    return scattered(
        broadcast(base, op.axes), op.params["axis"], indices, updates, op.params["adds"]
    )


def _scatter_transpose(op: Op, position: int, cotangent: Op) -> Op | None:
    axis, indices = op.params["axis"], op.inputs[1]
    if position == 1:
        return None
    if op.params["adds"]:
        return gathered(cotangent, axis, indices) if position else cotangent
    if position == 0:
        return scattered(cotangent, axis, indices, filled(0, Axes(), cotangent.dtype), adds=False)
    # Of the values that meet in one place, only the last counts.
    over = indices.axes - op.axes
    flat = over.flatten(force=True)
    turn = regroup(arange(flat, INT64), flat, over)
    last = scattered(filled(0, (indices.axes & op.axes) + axis, INT64), axis, indices, turn, False)
    return where(equal(gathered(last, axis, indices), turn), gathered(cotangent, axis, indices), 0)


SCATTER = Kind("put", _lower_scatter, _scatter_jvp, _scatter_transpose)


def scattered(x: Op, axis: Axis, indices: Op, values: Op, adds: bool) -> Op:
    """`x` with `values` added, or else stored, at the `checked` indices along `axis`."""
    return Op(SCATTER, [x, indices, values], x.axes, x.dtype, axis=axis, adds=adds)


def is_sparse(op: Op) -> bool:
    """Whether `op` is zeros but for some slices, as the gradient of a lookup is."""
    if op.kind is not SCATTER or not op.params["adds"]:
        return False
    return op.inputs[0].kind is FILLED and not op.inputs[0].params["value"]


def _positions(verb: str, x: Op, axis: Any, indices: Op) -> tuple[Axis, Op, dict[Axis, Axis]]:
    """The axis of `x`, checked indices that lack it, and the stand-ins that this took."""
    own = one_axis(verb, x, axis, None)
    refuse_mixing(verb, [x, indices])
    if indices.dtype == BOOL:
        raise value_error(f"cannot {verb} by a mask", [indices], "select with ng.where")
    clashing = indices.axes if x.is_positional else indices.axes & own
    stand_ins: dict[Axis, Axis] = {a: InternalAxis(a) for a in clashing}
    indices = checked(indices, own, verb, wraps=x.is_positional)
    return own, relabel(indices, clashing, stand_ins.values()) if clashing else indices, stand_ins


def take(x: Any, axis: Any, indices: Any) -> Op:
    """`x` with `axis` replaced by the axes of `indices`. Other shared axes are batch axes.

    On a positional op, `axis` is a position and negative indices count from the end.
    """
    x, indices = as_operands("take", x, indices)
    own, indices, stand_ins = _positions("take", x, axis, indices)
    result = gathered(x, own, indices)
    if x.is_positional:
        return positional(result)
    return relabel(result, stand_ins.values(), list(stand_ins)) if stand_ins else result


def put(x: Any, axis: Any, indices: Any, values: Any) -> Op:
    """`x` with `values` where `take` would read. Of repeated indices, the last wins."""
    x, indices = as_operands("put", x, indices)
    values = typed(operands_of("put", x, values)[1], x.dtype)
    own, indices, stand_ins = _positions("put", x, axis, indices)
    axes = _taken_axes(x, own, indices)
    if x.is_positional:
        values = aligned("put", values, axes)
    elif stand_ins and own in values.axes:
        values = relabel(values, own, stand_ins[own])
    if not values.axes.is_sub_set(axes):
        raise axes_error(
            f"cannot put: the values have {values.axes - axes}, which the places lack",
            {"target": x, "values": values},
            "give values with the axes that ng.take would give, or with some of them",
        )
    agreed("put", axes, [values])
    return scattered(x, own, indices, values, adds=False)


def take_along_axis(x: Any, indices: Any, axis: int | None = -1) -> Op:
    """NumPy's function, on positional ops."""
    verb = "take_along_axis"
    x, indices = positional_operand(verb, x), positional_operand(verb, indices)
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    own = one_axis(verb, x, None, axis)
    if indices.ndim != x.ndim:
        raise axes_error(f"cannot {verb}", [x, indices], "give both as many axes")
    lengths = [b if a == own or a.length == 1 else a for a, b in zip(x.axes, indices.axes)]
    axes, source = Axes(map(InternalAxis, lengths)), InternalAxis(own)
    place = x.axes.index(own)
    x = aligned(verb, x, axes[:place] + source + axes[place + 1 :])
    indices = aligned(verb, checked(indices, own, verb, wraps=True), axes)
    return positional(broadcast(gathered(x, source, indices), axes))
