"""Legacy's request for a dense copy. Here the compiler chooses every layout."""

from typing import Any

from ngraph.graph.op import Op
from ngraph.graph.rules import IDENTITY
from ngraph.graph.storage import operand

__all__ = ["ContiguousOp"]


class ContiguousOp(Op):
    """The value of `x`."""

    def __init__(self, x: Any, **kw: Any) -> None:
        x = operand(x)
        super().__init__(IDENTITY, [x], x.axes, x.dtype)
        self.is_weak = x.is_weak
        self.annotated(**kw)
