"""Dropping the inputs, carries and results of loops and branches that nothing needs."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from ngraph import ir
from ngraph.ir import Function, Node


class _Narrowed(NamedTuple):
    """A primitive, and the positions of the old inputs and results that it still has."""

    primitive: ir.Control
    inputs: list[int]
    results: list[int]


def _pick(nodes: Sequence[Node], positions: Sequence[int]) -> tuple[Node, ...]:
    return tuple(nodes[n] for n in positions)


def _first_equal(owner: Node, position: int) -> int:
    """A scan need not stack one value twice."""
    scan = owner.primitive
    if not isinstance(scan, ir.Scan) or position < scan.carry_count:
        return position
    outputs = scan.bodies[0].outputs
    return outputs.index(outputs[position], scan.carry_count)


def _narrow(control: ir.Control, needed: set[int]) -> _Narrowed:
    carries = control.carry_count if isinstance(control, ir.Scan) else 0
    if isinstance(control, ir.While):
        carries, needed = len(control.types), needed | {0}
    while True:
        results = sorted(needed)
        bodies = [prune(Function(b.inputs, _pick(b.outputs, results))) for b in control.bodies]
        used = {n for n in needed if n < carries}
        for body in bodies:
            reached = set(body.nodes)
            used.update(n for n, x in enumerate(body.inputs) if x in reached)
        if needed >= (carried := {n for n in used if n < carries}):
            break
        needed = needed | carried
    inputs = sorted(used)
    changes: dict[str, object] = {
        "bodies": tuple(Function(_pick(body.inputs, inputs), body.outputs) for body in bodies),
        "types": tuple(control.types[n] for n in results),
    }
    if isinstance(control, ir.Scan):
        xs = sum(carries <= n < carries + control.xs_count for n in inputs)
        changes |= {"carry_count": len(carried), "xs_count": xs}
    elif isinstance(control, ir.Cond):
        inputs = [0, *(n + 1 for n in inputs)]
    return _Narrowed(dataclasses.replace(control, **changes), inputs, results)  # type: ignore[type-var]


def prune(function: Function) -> Function:
    if not any(isinstance(node.primitive, ir.Control) for node in function.nodes):
        return function
    live = set(function.outputs)
    picked: dict[Node, set[int]] = {}
    narrowed: dict[Node, _Narrowed] = {}
    for node in filter(live.__contains__, reversed(function.nodes)):
        inputs = node.inputs
        if isinstance(node.primitive, ir.Result):
            picked.setdefault(inputs[0], set()).add(
                _first_equal(inputs[0], node.primitive.position)
            )
        elif isinstance(node.primitive, ir.Control):
            narrowed[node] = _narrow(node.primitive, picked[node])
            inputs = _pick(inputs, narrowed[node].inputs)
        live.update(inputs)

    new: dict[Node, Node] = {}
    for node in filter(live.__contains__, function.nodes):
        primitive, inputs = node.primitive, node.inputs
        if node in narrowed:
            primitive, inputs = narrowed[node].primitive, _pick(inputs, narrowed[node].inputs)
        elif isinstance(primitive, ir.Result) and inputs[0] in narrowed:
            position = _first_equal(inputs[0], primitive.position)
            primitive = ir.Result(narrowed[inputs[0]].results.index(position))
        inputs = tuple([new[x] for x in inputs])
        new[node] = (
            node.with_inputs(inputs)
            if primitive is node.primitive
            else Node(primitive, inputs, node.shape, node.dtype, node.source)
        )
    return Function(function.inputs, tuple(new[x] for x in function.outputs))
