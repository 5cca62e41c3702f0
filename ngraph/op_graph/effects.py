"""Writes to storage, and the ops that order them. `compiler.ordering` gives them their meaning."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ngraph.compiler import build
from ngraph.compiler.ir import Node
from ngraph.op_graph.axes import Axes
from ngraph.op_graph.elementwise import cast
from ngraph.op_graph.errors import agreed, axes_error, explain
from ngraph.op_graph.op import LAST, NONE, Kind, Op
from ngraph.op_graph.rules import pass_error, spread
from ngraph.op_graph.slicing import SLICE, slice_index, subscript
from ngraph.op_graph.storage import READ, STORAGE, as_array, as_op, constant, mention, operand
from ngraph.op_graph.views import REGROUP, broadcast, cast_axes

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


def after_write(slices: Sequence[Op], old: Node, value: Node) -> Node:
    """`old` with `value` at the place that `slices` lead to, from the outermost in."""
    nodes = [old]
    indices = [slice_index(part.inputs[0], part, part.params["cuts"]) for part in slices]
    for part, index in zip(slices[:-1], indices):
        nodes.append(build.view(nodes[-1], part.axes.lengths, index))
    for whole, index in zip(reversed(nodes), reversed(indices)):
        value = build.update_slice(whole, value, index)
    return value


def _locate(target: Op) -> tuple[Op, list[Op], list[Op]]:
    """The storage under `target`, the slices that lead there, and ops that must run first."""
    slices: list[Op] = []
    earlier: list[Op] = []
    place = target
    while place.kind is not STORAGE:
        if place.kind is SLICE:
            slices.insert(0, place)
        elif place.kind is SEQUENTIAL and place.inputs:
            earlier.append(sequential(place.inputs[:-1]))
        elif not (place.kind is READ and place.params.get("implicit")):
            raise ValueError(
                explain(
                    f"cannot assign to {'a constant' if place.is_constant else place.kind.name}",
                    {"target": target},
                    "assign to a variable, a persistent tensor, a placeholder or a slice of one",
                )
            )
        place = place.inputs[-1]
    return place, slices, earlier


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
        if target.kind is REGROUP and target.params["pairwise"] and target.inputs[0].kind is SLICE:
            # A slice that was given new axes.
            val = cast_axes(broadcast(fitted(val, target), target.axes), target.inputs[0].axes)
            target = target.inputs[0]
        storage, slices, earlier = _locate(target)
        inputs = [fitted(val, target), storage, *earlier]
        super().__init__(WRITE, inputs, target=target, slices=slices)
        self.annotated(**kw)

    @property
    def args(self) -> tuple[Op, ...]:
        value, *rest = super().args
        return (rest[0], value, *rest[1:])


def assign(lvalue: Op, rvalue: Any) -> Op:
    """Write `rvalue` to storage, a slice of storage, or a `sequential` that ends in one."""
    return AssignOp(lvalue, rvalue)


def augment(storage: Op, value: Op) -> Op:
    """What `x += v` and its kin evaluate to."""
    return assign(storage, value)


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
    op.has_value, op.is_positional = last.has_value, last.is_positional
    return op


def doall(all: Iterable[Any]) -> Op:
    """Run every member. None sees another's writes. It has no value."""
    op = Op(DOALL, _items("doall", all))
    op.has_value = False
    return op
