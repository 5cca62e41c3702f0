"""Turning a `Graph` into ops, for given input shapes.

Every value is an op. One that follows from constants and shapes alone is *known*: it is worked out
on the host if a node needs its value, as Reshape does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

import ngraph.core as ng
from ngraph.frontends.onnx.importing.folding import ConstantFolder
from ngraph.frontends.onnx.importing.graph import Graph, Node
from ngraph.frontends.onnx.importing.parsing import Parser
from ngraph.frontends.onnx.importing.registry import KNOWN_ROLES, OPERATORS, Role
from ngraph.graph.op import Op
from ngraph.graph.storage import is_state, positional_constant
from ngraph.graph.traced_lengths import settled
from ngraph.ir.lengths import is_open
from ngraph.ops.elementwise.base import widened
from ngraph.util.dtypes import Array


class Interpreter:
    def __init__(self, tensors: Mapping[str, Op], folder: ConstantFolder) -> None:
        self.folder = folder
        self.storage = {name: x for name, x in tensors.items() if is_state(x)}
        self._values = {name: ng.positional(x) for name, x in tensors.items()}

    def run(self, graph: Graph, inputs: Sequence[Op | None]) -> list[Op]:
        if len(inputs) != len(graph.inputs):
            raise ValueError(f"its graph takes {len(graph.inputs)} inputs, not {len(inputs)}")
        self._values |= {n: ng.positional(x) for n, x in zip(graph.inputs, inputs) if x is not None}
        for node in graph.nodes:
            try:
                with ng.metadata(origin=node.label):
                    self._run_node(node)
            except (ValueError, TypeError, LookupError, ArithmeticError) as error:
                raise ValueError(f"{node.label}: {error}") from error
            except NotImplementedError as error:
                raise type(error)(f"{node.label}: {error}") from None
        return [self._values[name] for name in graph.outputs]

    def _run_node(self, node: Node) -> None:
        operator = OPERATORS[node.operator]
        inputs = [self._values[name] if name else None for name in node.inputs]
        if operator.widens:
            dtype = self._values[node.inputs[0]].dtype
            wide = self._expand(node, [None if x is None else widened(x) for x in inputs])
            results: Any = [None if y is None else ng.cast(y, dtype) for y in wide]
        elif operator.function is None:
            results = self._expand(node, inputs)
        else:
            arguments = [
                self._converted(x, operator.role(n), node.inputs[n]) for n, x in enumerate(inputs)
            ]
            keywords = {
                name: self._converted(x, operator.parameters[name], name)
                for name, x in node.attributes.items()
            }
            if "call" in operator.parameters:
                keywords["call"] = Call(node, self)
            results = operator.function(*arguments, **keywords)
        results = [results] if isinstance(results, Op) else results
        if any(node.outputs[len(results) :]):
            raise NotImplementedError(f"only its first {len(results)} outputs are supported")
        is_known = operator.foldable and all(
            x is None or operator.role(n) is Role.LIKE or self.folder.knows(x)
            for n, x in enumerate(inputs)
        )
        for name, result in zip(filter(None, node.outputs), _wanted(node, results)):
            self._values[name] = ng.positional(result)
            if is_known:
                self.folder.add(self._values[name])

    def _converted(self, x: Any, role: Role, name: str) -> Any:
        if x is None or role not in KNOWN_ROLES:
            return x
        value = self.folder.value if role is Role.KNOWN else self.folder.open_value
        array = value(x, repr(name)) if isinstance(x, Op) else np.asarray(x)
        if role is Role.INTS:
            return [n if is_open(n) else int(n) for n in array.flat]
        return array if role is Role.KNOWN else x

    def _expand(self, node: Node, inputs: Sequence[Op | None]) -> list[Any]:
        parser, function = Parser(), onnx.FunctionProto.FromString(_definition(node, inputs))
        body = parser.function(function, node.inputs, node.attributes)
        tensors = parser.constants | parser.initializers
        constants = {name: positional_constant(x) for name, x in tensors.items()}
        wanted = Graph(body.inputs, body.nodes, _wanted(node, body.outputs))
        results = iter(Interpreter(constants, self.folder).run(wanted, inputs))
        return [next(results) if name else None for name in node.outputs]


def _wanted(node: Node, results: Sequence[Any]) -> list[Any]:
    return [x for name, x in zip(node.outputs, results) if name]


def _definition(node: Node, inputs: Sequence[Op | None]) -> bytes:
    """The `FunctionProto` that ONNX defines `node` as, for inputs of these types."""
    schema: Any = onnx.defs.get_schema(node.operator, node.opset)
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    if not versions:
        raise NotImplementedError(f"{node.operator} of opset {node.opset} is not supported")
    if schema.has_function:
        return bytes(schema.get_function_with_opset_version(max(versions)))
    tensor, code = onnx.helper.make_tensor_type_proto, onnx.helper.np_dtype_to_tensor_dtype
    types = [
        onnx.TypeProto()
        if x is None
        else tensor(code(x.dtype), [None if is_open(n) else n for n in map(settled, x.shape)])
        for x in inputs
    ]
    definition = schema.get_context_dependent_function_with_opset_version(
        max(versions), node.serialized, [x.SerializeToString() for x in types]
    )
    if not definition:
        raise NotImplementedError("ONNX has no definition for these attributes and types")
    return bytes(definition)


@dataclass(frozen=True)
class Call:
    """What an operator may need besides its inputs and attributes."""

    node: Node
    interpreter: Interpreter

    def known(self, x: Op) -> Array | None:
        """The value of `x`, if it is known."""
        folder = self.interpreter.folder
        return folder.value(x) if folder.knows(x) else None

    def number(self, x: Op) -> Any:
        """The one element of `x`, which may be an open length, or None if it is not known."""
        folder = self.interpreter.folder
        return folder.open_value(x).item() if folder.knows(x) else None
