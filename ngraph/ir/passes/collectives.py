"""Fixing the order of collectives, so that ranks agree on it whatever their sizes."""

from collections.abc import Iterator
from operator import attrgetter

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.passes.rewrite import transform
from ngraph.util.walk import postorder


def _serials(node: Node) -> Iterator[int]:
    """Of the collectives that `node` starts."""
    if isinstance(node.primitive, ir.Collective) and not node.primitive.is_wait:
        yield node.primitive.serial
    elif isinstance(node.primitive, ir.Control):
        yield from (n for body in node.primitive.bodies for x in body.nodes for n in _serials(x))


def chain_collectives(function: Function) -> Function:
    """Each waits for the one before: as they depend on each other, and else as they were built."""
    firsts = {node: n for node in function.nodes if (n := min(_serials(node), default=-1)) >= 0}
    if not firsts:
        return function
    picked = {x.inputs[0]: x for x in function.nodes if isinstance(x.primitive, ir.Result)}
    roots = sorted(firsts, key=firsts.__getitem__)
    new: dict[Node, Node] = {}
    tokens: list[Node] = []
    for node in postorder([*roots, *function.outputs], attrgetter("inputs")):
        inputs = tuple(new[x] for x in node.inputs)
        if node in firsts and isinstance(node.primitive, ir.Collective):
            inputs = (*inputs, *tokens)
        elif node in firsts and tokens:
            inputs = tuple(build.after(x, tokens) for x in inputs)
        if node not in new:
            new[node] = node.with_inputs(inputs)
        if node in firsts:
            tokens = [new.setdefault(picked[node], picked[node].with_inputs((new[node],)))]
    chained = Function(function.inputs, tuple(new[x] for x in function.outputs))
    return transform(chained, lambda node: node, chain_collectives)
