"""Common subexpression elimination."""

from typing import Any

from ngraph.ir import Control, Function, Node, Primitive
from ngraph.ir.passes.rewrite import transform


def _meaning(primitive: Primitive) -> Any:
    """Functions are equal only to themselves, so bodies are compared by what is in them."""
    if not isinstance(primitive, Control):
        return primitive
    return primitive.with_bodies(()), tuple(map(_structure, primitive.bodies))


def _structure(function: Function) -> Any:
    numbers = {x: n for n, x in enumerate(dict.fromkeys([*function.inputs, *function.nodes]))}
    nodes = tuple(
        (x.shape, x.dtype, _meaning(x.primitive), *map(numbers.get, x.inputs))
        for x in list(numbers)[len(function.inputs) :]
    )
    return nodes, tuple(map(numbers.get, function.outputs))


def merge_equal_nodes(function: Function) -> Function:
    known: dict[Any, Node] = {}

    def first_of_its_kind(node: Node) -> Node:
        key = _meaning(node.primitive), node.inputs, node.shape, node.dtype
        return known.setdefault(key, node)

    return transform(function, first_of_its_kind, merge_equal_nodes)
