"""Common subexpression elimination."""

from typing import Any

from ngraph.compiler.ir import Function, Node
from ngraph.compiler.passes.rewrite import transform


def merge_equal_nodes(function: Function) -> Function:
    known: dict[Any, Node] = {}
    return transform(
        function, lambda n: known.setdefault((n.primitive, n.inputs, n.shape, n.dtype), n)
    )
