"""Printing from inside a computation."""

from typing import Any

from ngraph.compiler import build
from ngraph.compiler.ir import Node
from ngraph.op_graph.op import Kind, Op
from ngraph.op_graph.rules import pass_error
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


class PrintOp(Op):
    """`x`, printed to stdout after `prefix` on each call."""

    def __init__(self, x: Any, prefix: str | None = None, **kw: Any) -> None:
        x = operand(x)
        super().__init__(PRINT, [x], x.axes, x.dtype, prefix=prefix)
        self.annotated(**kw)
