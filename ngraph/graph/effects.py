"""Writes and prints, and the ops that order them. `ordering` gives them their meaning."""

from collections.abc import Iterable, Sequence
from typing import Any

from ngraph.graph.errors import agreed, value_error
from ngraph.graph.op import LAST, NONE, Kind, Op
from ngraph.graph.rules import pass_cotangent, pass_tangent, spread
from ngraph.graph.storage import STORAGE, AssignableTensorOp, mention
from ngraph.ir import Node, build
from ngraph.util.dtypes import BOOL, Array, from_pairs, is_complex

__all__ = ["doall", "sequential"]


def _lower_write(op: Op, value: Node, *_: Any) -> Node:
    """The value to write, over the axes of the target."""
    target = op.params["target"]
    agreed("assign", target.axes, [target, op.inputs[0]])
    return spread(value, op.inputs[0].axes, target)


WRITE = Kind("AssignOp", _lower_write, through=NONE, holds_complex=True)


SEQUENTIAL = Kind(
    "sequential",
    lambda op, *nodes: nodes[-1] if nodes else None,
    pass_tangent,
    pass_cotangent,
    through=LAST,
    holds_complex=True,
)


DOALL = Kind("doall", lambda op, *nodes: None, through=NONE, holds_complex=True)


def after_write(views: Sequence[Op], old: Node, value: Node) -> Node:
    """`old` with `value` at the place that `views` lead to, from the outermost in."""
    nodes = [old]
    for view in views[:-1]:
        assert view.kind.lower is not None
        nodes.append(view.kind.lower(view, nodes[-1]))
    for view, whole in zip(reversed(views), reversed(nodes)):
        assert view.kind.overwrite is not None
        value = view.kind.overwrite(view, whole, value)
    return value


def _items(verb: str, ops: Iterable[Any]) -> list[Op]:
    if isinstance(ops, Op):
        raise value_error(f"{verb} takes a list of ops", [ops], "put the op in a list")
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


PRINT = Kind("PrintOp", lambda op, x: x, pass_tangent, pass_cotangent, holds_complex=True)


# Printing counts as a write to this token, which puts prints in order like any other effect.
STDOUT = AssignableTensorOp(STORAGE, dtype=BOOL).annotated("<stdout>")


def printed(token: Node, x: Node, op: Op) -> Node:
    """The token after `op` has printed `x`, the node of its last input."""
    prefix, is_pairs = op.params["prefix"], is_complex(op.inputs[-1].dtype)

    def show(token: Array, value: Array) -> list[Array]:
        value = from_pairs(value) if is_pairs else value
        print(*([value] if prefix is None else [prefix, value]))
        return [token]

    return build.call_out("print", show, [token, x], [((), BOOL)])[0]
