"""Runs a function of the tensor IR node by node."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ngraph import ir
from ngraph.ir import Function, Node
from ngraph.util.dtypes import Array
from ngraph_numpy.primitives import evaluate


class Interpreter:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._nodes = [n for n in function.nodes if not isinstance(n.primitive, ir.Input)]
        last_user = {x: node for node in self._nodes for x in node.inputs}
        for output in function.outputs:
            last_user.pop(output, None)
        self._finished: dict[Node, list[Node]] = {node: [] for node in self._nodes}
        for x, node in last_user.items():
            self._finished[node].append(x)
        self._bodies = {
            node: [Interpreter(body) for body in node.primitive.bodies]
            for node in self._nodes
            if isinstance(node.primitive, ir.Control)
        }

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        values: dict[Node, Any] = dict(zip(self._function.inputs, inputs))
        for node in self._nodes:
            operands = [values[x] for x in node.inputs]
            if node in self._bodies:
                values[node] = _run_control(node.primitive, self._bodies[node], operands)
            else:
                values[node] = evaluate(node, *operands)
            for x in self._finished[node]:
                del values[x]
        return [values[x] for x in self._function.outputs]

    def peak_memory(self) -> tuple[int, list[Node]]:
        """The most bytes that are live at once, and the tensors that take up memory."""
        external = [*self._function.inputs, *self._function.outputs]
        stored = {n for n in self._nodes if not isinstance(n.primitive, ir.View) or n.inputs[1:]}
        live = peak = 0
        nested: list[Node] = []
        for node in self._nodes:
            live += node.nbytes * (node in stored)
            inner = [body.peak_memory() for body in self._bodies.get(node, ())]
            peak = max(peak, live + max((size for size, _ in inner), default=0))
            nested += [x for _, tensors in inner for x in tensors]
            live -= sum(x.nbytes for x in self._finished[node] if x in stored)
        return peak + sum(node.nbytes for node in external), [*external, *stored, *nested]


def _run_control(
    control: ir.Primitive, bodies: Sequence[Interpreter], inputs: list[Array]
) -> list[Array]:
    if isinstance(control, ir.Cond):
        return bodies[0 if inputs[0] else 1](inputs[1:])
    if isinstance(control, ir.While):
        carries, constants = inputs[: len(control.types)], inputs[len(control.types) :]
        while carries[0]:
            carries = bodies[0]([*carries, *constants])
        return carries
    assert isinstance(control, ir.Scan)
    count, end = control.carry_count, control.carry_count + control.xs_count
    carries, stacked = inputs[:count], [np.empty(*type_) for type_ in control.types[count:]]
    for step in range(control.length)[:: -1 if control.reverse else 1]:
        outputs = bodies[0]([*carries, *(x[step, ...] for x in inputs[count:end]), *inputs[end:]])
        carries = outputs[:count]
        for whole, y in zip(stacked, outputs[count:]):
            whole[step] = y
    return carries + stacked
