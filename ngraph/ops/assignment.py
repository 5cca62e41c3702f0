"""Writes to storage, or to slices of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.context import building
from ngraph.graph.effects import DOALL, SEQUENTIAL, WRITE, sequential
from ngraph.graph.errors import agreed, axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.storage import READ, STORAGE, as_op, constant, operand, stored_as
from ngraph.graph.trace import Trace
from ngraph.ops.elementwise.base import cast, stretched
from ngraph.ops.indexing.subscripts import subscript
from ngraph.ops.slicing import SLICE, overwritten
from ngraph.ops.views import REGROUP, broadcast, regroup

__all__ = ["AssignOp", "assign", "fill", "set_item"]


def _write_in_trace(trace: Trace, storage: Op, views: Sequence[Op], value: Op) -> None:
    wholes = [trace.read(storage)] if views else []
    for view in views[:-1]:
        wholes.append(view.rebuilt([wholes[-1]]))
    for view, whole in zip(reversed(views), reversed(wholes)):
        value = broadcast(value, view.axes)
        if view.kind is SLICE:
            value = overwritten(whole, view.params["cuts"], value)
        else:
            value = regroup(value, view.axes, whole.axes)
    trace.write(storage, broadcast(value, storage.axes))


def _locate(target: Op) -> tuple[Op, list[Op], list[Op]]:
    """The storage under `target`, the views that lead there, and ops that must run first."""
    views: list[Op] = []
    earlier: list[Op] = []
    place = target
    while place.kind is not STORAGE:
        if place.storage is not None:
            return place.storage, views, earlier
        relabels = place.kind is REGROUP and place.params["old"] == place.inputs[0].axes
        if place.kind is SLICE or (relabels and place.inputs[0].kind is SLICE):
            views.insert(0, place)
        elif place.kind is SEQUENTIAL and place.inputs:
            earlier.append(sequential(place.inputs[:-1]))
        elif not (place.kind is READ and place.params.get("implicit")):
            raise value_error(
                f"cannot assign to {'a constant' if place.is_constant else place.kind.name}",
                {"target": target},
                "assign to a variable, a persistent tensor, a placeholder or a slice of one. "
                "For computed positions, assign `x.at[item].set(value)`",
            )
        place = place.inputs[-1]
    return place, views, earlier


def fitted(value: Any, target: Op) -> Op:
    """`value` in the dtype of `target`, and with axes among its own."""
    if not isinstance(value, Op):
        array = stored_as(value, target.dtype, "the value to assign")
        if array.ndim and None not in target.axes.lengths and array.ndim <= target.ndim:
            try:
                array = np.broadcast_to(array, target.axes.lengths)
            except ValueError:
                problem = f"cannot assign an array of shape {array.shape}"
                raise axes_error(problem, {"target": target}, "give the target's shape") from None
        return constant(array, target.axes if array.ndim else (), target.dtype)
    value = operand(value)
    if target.is_positional and value.axes.is_sub_set(target.axes):
        value = stretched("assign", [value, target])[0]
    if not value.axes.is_sub_set(target.axes):
        raise axes_error(
            f"cannot assign: the target lacks {value.axes - target.axes}",
            {"target": target, "value": value},
            "reduce those axes, or relabel them with ng.cast_axes",
        )
    agreed("assign", Axes(), [target, value])
    return cast(value, target.dtype)


class AssignOp(Op):
    """Writes `val` to `tensor`. It has no value."""

    has_value = False

    def __init__(self, tensor: Op, val: Any, **kw: Any) -> None:
        target = as_op(tensor)
        storage, views, earlier = _locate(target)
        value = fitted(val, target)
        if building.trace is None:
            super().__init__(WRITE, [value, storage, *earlier], target=target, slices=views)
        else:
            _write_in_trace(building.trace, storage, views, value)
            super().__init__(DOALL)
        self.annotated(**kw)

    @property
    def args(self) -> tuple[Op, ...]:
        args = super().args
        return (*args[1:2], *args[:1], *args[2:])


def assign(lvalue: Op, rvalue: Any) -> Op:
    """Write `rvalue` to storage, a slice of storage, or a `sequential` that ends in one."""
    return AssignOp(lvalue, rvalue)


def fill(x: Op, scalar: Any) -> Op:
    """Write one number to every element of `x`."""
    if as_op(scalar).axes:
        raise axes_error("fill takes a scalar", [as_op(scalar)], "write a tensor with ng.assign")
    return assign(x, scalar)


def set_item(tensor: Op, item: Any, value: Any) -> Op:
    """Write `value` to `tensor[item]`."""
    return assign(subscript(tensor, item), value)
