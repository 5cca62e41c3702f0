"""Writes to storage, and the ops that order them. `compiler.ordering` gives them their meaning."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ngraph.compiler import build
from ngraph.compiler.ir import Node
from ngraph.op_graph.axes import Axes
from ngraph.op_graph.context import building
from ngraph.op_graph.elementwise import cast, stretched
from ngraph.op_graph.errors import agreed, axes_error, explain
from ngraph.op_graph.op import LAST, NONE, Kind, Op
from ngraph.op_graph.rules import pass_error, spread
from ngraph.op_graph.slicing import SLICE, overwritten, slice_index
from ngraph.op_graph.storage import READ, STORAGE, as_array, as_op, constant, mention, operand
from ngraph.op_graph.subscripts import subscript
from ngraph.op_graph.trace import Trace
from ngraph.op_graph.views import REGROUP, broadcast, regroup

__all__ = ["AssignOp", "assign", "doall", "fill", "sequential", "set_item"]


def _lower_write(op: Op, value: Node, *_: Any) -> Node:
    """The value to write, over the axes of the target."""
    target = op.params["target"]
    agreed("assign", target.axes, [target, op.inputs[0]])
    return spread(value, op.inputs[0].axes, target)


WRITE = Kind("AssignOp", _lower_write, through=NONE)
SEQUENTIAL = Kind(
    "sequential",
    lambda op, *nodes: nodes[-1] if nodes else None,
    lambda op, tangents: tangents[-1],
    pass_error,
    through=LAST,
)
DOALL = Kind("doall", lambda op, *nodes: None, through=NONE)


def after_write(views: Sequence[Op], old: Node, value: Node) -> Node:
    """`old` with `value` at the place that `views` lead to, from the outermost in."""
    nodes = [old]
    for view in views[:-1]:
        assert view.kind.lower is not None
        nodes.append(view.kind.lower(view, nodes[-1]))
    for view, whole in zip(reversed(views), reversed(nodes)):
        if view.kind is SLICE:
            index = slice_index(view.inputs[0], view, view.params["cuts"])
            value = build.update_slice(whole, value, index)
        else:
            value = build.reshape(value, whole.shape)
    return value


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
            raise ValueError(
                explain(
                    f"cannot assign to {'a constant' if place.is_constant else place.kind.name}",
                    {"target": target},
                    "assign to a variable, a persistent tensor, a placeholder or a slice of one. "
                    "For computed positions, assign the result of ng.put",
                )
            )
        place = place.inputs[-1]
    return place, views, earlier


def fitted(value: Any, target: Op) -> Op:
    """`value` in the dtype of `target`, and with axes among its own."""
    if not isinstance(value, Op):
        array = as_array(value, "the value to assign")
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


def augment(storage: Op, value: Op) -> Op:
    """What `x += v` and its kin evaluate to."""
    write = assign(storage, value)
    return write if building.trace is None else storage


def fill(x: Op, scalar: Any) -> Op:
    """Write one number to every element of `x`."""
    if as_op(scalar).axes:
        raise axes_error("fill takes a scalar", [as_op(scalar)], "write a tensor with ng.assign")
    return assign(x, scalar)


def set_item(tensor: Op, item: Any, value: Any) -> Op:
    """Write `value` to `tensor[item]`."""
    return assign(subscript(tensor, item), value)


def _items(verb: str, ops: Iterable[Any]) -> list[Op]:
    if isinstance(ops, Op):
        raise ValueError(explain(f"{verb} takes a list of ops", [ops], "put the op in a list"))
    return [mention(op) for op in ops]


def sequential(ops: Iterable[Any]) -> Op:
    """Run the items in order, each seeing the writes before it. The value is the last one's."""
    items = _items("sequential", ops)
    last = items[-1] if items else doall([])
    op = Op(SEQUENTIAL, items, last.axes, last.dtype)
    op.has_value, op.is_positional, op.is_weak = last.has_value, last.is_positional, last.is_weak
    return op


def doall(all: Iterable[Any]) -> Op:
    """Run every member. None sees another's writes. It has no value."""
    op = Op(DOALL, _items("doall", all))
    op.has_value = False
    return op
