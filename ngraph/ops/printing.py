"""Printing from inside a computation."""

from typing import Any

from ngraph.graph.axes import Axes
from ngraph.graph.context import building
from ngraph.graph.effects import PRINT, STDOUT, printed
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.rules import IDENTITY, spread
from ngraph.graph.storage import operand
from ngraph.ir import Node, build
from ngraph.util.dtypes import BOOL

__all__ = ["PrintOp"]


def _lower_show(op: Op, token: Node, x: Node) -> Node:
    # Under `vmap` there is a token for each element, and one print for all.
    token = printed(build.reduce("max", token, range(len(token.shape))), x, op)
    return spread(token, Axes(), op)


# In a trace: the token after a print.
SHOW = Kind("print", _lower_show, through=NONE, holds_complex=True)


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
