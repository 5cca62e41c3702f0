"""Ops that use the values of one tensor as positions in another."""

from typing import Any

import ml_dtypes
from numpy.typing import DTypeLike

from ngraph.compiler import build, ir
from ngraph.compiler.ir import Node
from ngraph.op_graph.axes import Axes, Axis, make_axes
from ngraph.op_graph.errors import axes_error, explain, require_new_axes
from ngraph.op_graph.logic import equal
from ngraph.op_graph.op import NONE, Kind, Op
from ngraph.op_graph.positions import positional_axes
from ngraph.op_graph.rules import shape_of
from ngraph.op_graph.storage import as_dtype, operand
from ngraph.op_graph.views import broadcast
from ngraph.util.dtypes import FLOAT32, INT32, INT64, is_float

__all__ = ["arange", "one_hot"]

ARANGE = Kind("arange", lambda op: build.iota(shape_of(op), 0, op.dtype), through=NONE)


def arange(axis: Axis | int, dtype: DTypeLike = INT32) -> Op:
    """0, 1, 2 and so on along `axis`. A length in its place gives a positional op."""
    axes = make_axes(axis) if isinstance(axis, Axis) else positional_axes([axis])
    return Op(ARANGE, (), axes, as_dtype(dtype))


def _require_exact(indices: Op, axis: Axis) -> None:
    finfo: Any = ml_dtypes.finfo
    if is_float(indices.dtype) and (axis.length or 0) > 2 ** (finfo(indices.dtype).nmant + 1):
        raise ValueError(
            explain(
                f"{indices.dtype} indices cannot tell the positions of {axis} apart",
                {"indices": indices},
                "give the indices an integer dtype, such as int32",
            )
        )


def _lower_checked(op: Op, indices: Node) -> Node:
    axis, wraps = op.params["axis"], op.params["wraps"]
    [length] = shape_of(op, Axes(axis))
    _require_exact(op.inputs[0], axis)
    culprit = f"the axis {axis} of {op.params['user']}\n  {op.source.quoted()}"
    check = ir.CheckIndices(length, wraps, culprit)
    valid = build.cast(build.node(check, [indices], indices.shape, indices.dtype), op.dtype)
    if not wraps:
        return valid
    from_end = build.apply("add", valid, length)
    return build.apply("select", build.apply("lt", valid, 0), from_end, valid)


CHECKED = Kind("checked_indices", _lower_checked, through=NONE)


def checked(indices: Op, axis: Axis, user: str, wraps: bool = False) -> Op:
    """`indices` as positions in `axis`. Any other value is an `IndexError` that names `user`."""
    _require_exact(indices, axis)
    return Op(CHECKED, [indices], indices.axes, INT64, axis=axis, user=user, wraps=wraps)


def one_hot(x: Any, axis: Axis) -> Op:
    """Along the new first axis, 1 at position `x` and 0 elsewhere."""
    x = operand(x)
    if not isinstance(axis, Axis):
        raise axes_error(f"one_hot needs an Axis, not {axis!r}", [x], "make one with ng.make_axis")
    require_new_axes("one_hot", x, x.axes, Axes(axis))
    hits = equal(arange(axis, INT64), checked(x, axis, "one_hot"), dtype=FLOAT32)
    return broadcast(hits, axis + x.axes)
