"""From the tensor IR to Python source, with a line for each node."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ngraph.compiler import ir
from ngraph_script import runtime


class Script:
    def __init__(self, function: ir.Function) -> None:
        self.nodes: list[ir.Node] = []
        self._definitions: list[str] = []
        self._globals: dict[str, Any] = {"np": np, "rt": runtime}
        self._entry = self._define(function)
        self.text = "\n\n".join(self._definitions)

    def load(self) -> Callable[..., list[np.ndarray]]:
        exec(self.text, self._globals)
        return self._globals[self._entry]

    def _refer(self, value: Any) -> str:
        """A name for `value`. Data and users' text never become source."""
        self._globals[name := f"k{len(self._globals)}"] = value
        return name

    def _define(self, function: ir.Function) -> str:
        names = {x: f"x{n}" for n, x in enumerate(function.inputs)}
        parameters, lines = ", ".join(names.values()), []
        self.nodes += function.nodes
        for node in function.nodes:
            if node not in names:
                value = self._expression(node, [names[x] for x in node.inputs])
                if not isinstance(node.primitive, ir.MultiResult):
                    value = f"np.asarray({value}, {self._refer(node.dtype)})"
                names[node] = f"x{len(names)}"
                lines.append(f"{names[node]} = {value}")
        lines.append(f"return [{', '.join(names[x] for x in function.outputs)}]")
        name = f"f{len(self._definitions)}"
        self._definitions.append("\n    ".join([f"def {name}({parameters}):", *lines]))
        return name

    def _expression(self, node: ir.Node, inputs: list[str]) -> str:
        primitive, operands = node.primitive, ", ".join(inputs)
        match primitive:
            case ir.Constant():
                return self._refer(node.array)
            case ir.Undefined():
                return f"np.zeros({node.shape})"
            case ir.Iota():
                return f"np.arange({node.size})"
            case ir.Map(function):
                return f"rt.evaluate({function!r}, [{operands}], {self._refer(node.dtype)})"
            case ir.View(index):
                return f"rt.view({node.shape}, {self._refer(index)}, {operands})"
            case ir.Reshape():
                return f"{operands}.reshape({node.shape})"
            case ir.Reduce(function, dims):
                return f"rt.reduce({function!r}, {dims}, {operands})"
            case ir.Contract(left, right):
                labels = list(range(len(node.shape)))
                return f"np.einsum({inputs[0]}, {left}, {inputs[1]}, {right}, {labels})"
            case ir.CumulativeSum(dim):
                return f"rt.widened({operands}).cumsum({dim})"
            case ir.Concatenate(dim):
                return f"np.concatenate([{operands}], {dim})"
            case ir.UpdateSlice(index):
                return f"rt.update_slice({self._refer(index)}, {operands})"
            case ir.Gather(dims):
                return f"{inputs[0]}[rt.places({dims}, {inputs[1]})]"
            case ir.Scatter(dims, adds):
                return f"rt.scatter({dims}, {adds}, {operands})"
            case ir.CheckIndices():
                return f"rt.checked({self._refer(primitive)}, {operands})"
            case ir.After():
                return inputs[0]
            case ir.Result(position):
                return f"{operands}[{position}]"
            case ir.CallOut():
                return f"{self._refer(primitive.function)}({operands})"
            case ir.Cond(bodies):
                if_true, if_false = map(self._define, bodies)
                return f"({if_true} if {inputs[0]} else {if_false})({', '.join(inputs[1:])})"
            case ir.While([body], types):
                return f"rt.repeat({self._define(body)}, {len(types)}, {operands})"
            case ir.Scan([body]):
                return f"rt.scan({self._define(body)}, {self._refer(primitive)}, {operands})"
        raise NotImplementedError(f"the script back end has no {primitive}")
