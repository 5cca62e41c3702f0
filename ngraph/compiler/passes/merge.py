"""Common subexpression elimination."""

from typing import Any

from ngraph.compiler.ir import Function, Node
from ngraph.compiler.passes.rewrite import transform


def merge_equal_nodes(function: Function) -> Function:
    known: dict[Any, Node] = {}

    def first_of_its_kind(node: Node) -> Node:
        return known.setdefault((node.primitive, node.inputs, node.shape, node.dtype), node)

    return transform(function, first_of_its_kind, merge_equal_nodes)
