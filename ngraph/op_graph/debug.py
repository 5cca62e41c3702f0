"""Printing from inside a computation."""

from typing import Any

from ngraph.compiler import build
from ngraph.compiler.ir import Node
from ngraph.op_graph.axes import Axes
from ngraph.op_graph.context import building
from ngraph.op_graph.elementwise import IDENTITY
from ngraph.op_graph.op import NONE, Kind, Op
from ngraph.op_graph.rules import pass_error, spread
from ngraph.op_graph.storage import operand, temporary
from ngraph.util.dtypes import BOOL, Array

__all__ = ["PrintOp"]

PRINT = Kind("PrintOp", lambda op, x: x, lambda op, tangents: tangents[0], pass_error)

# Printing counts as a write to this token, which puts prints in order like any other effect.
STDOUT = temporary((), BOOL, name="<stdout>")


def printed(token: Node, x: Node, prefix: str | None) -> Node:
    def show(token: Array, value: Array) -> list[Array]:
        print(*([value] if prefix is None else [prefix, value]))
        return [token]

    return build.call_out("print", show, [token, x], [((), BOOL)])[0]


def _lower_show(op: Op, token: Node, x: Node) -> Node:
    # Under `vmap` there is a token for each element, and one print for all.
    token = printed(build.reduce("max", token, range(len(token.shape))), x, op.params["prefix"])
    return spread(token, Axes(), op)


# In a trace: the token after a print.
SHOW = Kind("print", _lower_show, through=NONE)


class PrintOp(Op):
    """`x`, printed to stdout after `prefix` on each call."""

    def __init__(self, x: Any, prefix: str | None = None, **kw: Any) -> None:
        x = operand(x)
        if (trace := building.trace) is None:
            super().__init__(PRINT, [x], x.axes, x.dtype, prefix=prefix)
        else:
            trace.write(STDOUT, Op(SHOW, [trace.read(STDOUT), x], dtype=BOOL, prefix=prefix))
            super().__init__(IDENTITY, [x], x.axes, x.dtype)
        self.annotated(**kw)
