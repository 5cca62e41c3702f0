"""Runs a function of the tensor IR node by node."""

from collections.abc import Sequence
from typing import Any

from ngraph.compiler import ir
from ngraph.compiler.ir import Function, Node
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

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        values: dict[Node, Any] = dict(zip(self._function.inputs, inputs))
        for node in self._nodes:
            values[node] = evaluate(node, *(values[x] for x in node.inputs))
            for x in self._finished[node]:
                del values[x]
        return [values[x] for x in self._function.outputs]

    def peak_memory(self) -> tuple[int, list[Node]]:
        """The most bytes that are live at once, and the tensors that take up memory."""
        borders = [*self._function.inputs, *self._function.outputs]
        stored = {n for n in self._nodes if not isinstance(n.primitive, ir.View) or n.inputs[1:]}
        live = peak = 0
        for node in self._nodes:
            live += node.nbytes * (node in stored)
            peak = max(peak, live)
            live -= sum(x.nbytes for x in self._finished[node] if x in stored)
        return peak + sum(node.nbytes for node in borders), [*borders, *stored]
