"""From ONNX's messages to a `Graph`, with a list of all that is unsupported."""

import contextlib
import graphlib
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ngraph.frontends.onnx.importing.files import element_type, read_sparse, read_tensor
from ngraph.frontends.onnx.importing.graph import Graph, Node
from ngraph.frontends.onnx.importing.registry import NEWEST_OPSET, OLDEST_OPSET, OPERATORS, Role
from ngraph.util.dtypes import Array


@dataclass(frozen=True)
class _Scope:
    opsets: Mapping[str, int]
    # From the names in the file to ours.
    names: MutableMapping[str, str]
    # In a function: the attributes that it was given, and the functions that led here.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    callers: tuple[str, ...] = ()

    def find(self, name: str) -> str:
        if name and name not in self.names:
            raise ValueError(f"nothing gives the value {name!r}")
        return name and self.names[name]


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _mentions(node: Node) -> Iterator[str]:
    yield from filter(None, node.inputs)
    for graph in node.subgraphs:
        yield from graph.outputs
        for inner in graph.nodes:
            yield from _mentions(inner)


def _topological_order(nodes: Sequence[Node], outputs: Sequence[str]) -> list[Node]:
    producers = {name: n for n, node in enumerate(nodes) for name in node.outputs if name}
    needs: dict[int, list[int]] = {}
    pending = [producers[name] for name in outputs if name in producers]
    while pending:
        if (n := pending.pop()) not in needs:
            needs[n] = [producers[name] for name in _mentions(nodes[n]) if name in producers]
            pending += needs[n]
    if all(other < n for n in needs for other in needs[n]):
        return [nodes[n] for n in sorted(needs)]
    try:
        return [nodes[n] for n in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        raise ValueError(f"{nodes[error.args[1][0]].label} depends on itself") from None


class Parser:
    """Parses one model, or one function, and collects its tensors by name."""

    def __init__(self, path: Path | None = None) -> None:
        self.initializers: dict[str, Array] = {}
        self.constants: dict[str, Array] = {}
        self._path = path
        self._functions: dict[tuple[str, str, str], onnx.FunctionProto] = {}
        self._uses: dict[str, int] = {}
        self._unsupported: dict[str, list[str]] = defaultdict(list)

    def model(self, model: onnx.ModelProto) -> Graph:
        if not (model.graph.output and model.opset_import):
            raise ValueError("it has no outputs or no opset, so it is cut short or not ONNX")
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        graph = self._graph(model.graph, _Scope(_opsets(model.opset_import), {}))
        self._require_support()
        return graph

    def function(
        self, function: onnx.FunctionProto, inputs: Sequence[str], attributes: Mapping[str, Any]
    ) -> Graph:
        names = [name and self._fresh(name) for name in inputs]
        scope = _Scope(_opsets(function.opset_import), {})
        nodes, outputs = self._body(function, names, attributes, scope)
        self._require_support()
        return Graph(names, _topological_order(nodes, outputs), outputs)

    def _require_support(self) -> None:
        if lines := [
            f"  {what}: {places[0]}" + (f" and {len(places) - 1} more" if places[1:] else "")
            for what, places in sorted(self._unsupported.items())
        ]:
            raise NotImplementedError("\n".join(["these are not supported", *lines]))

    @contextlib.contextmanager
    def _at(self, place: str) -> Iterator[None]:
        try:
            yield
        except NotImplementedError as error:
            self._unsupported[str(error)].append(place)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None

    def _fresh(self, name: str) -> str:
        if not isinstance(name, str):
            raise ValueError(f"the name {name!r} is damaged")
        unique = name
        while unique in self._uses:
            self._uses[name] += 1
            unique = f"{name}_{self._uses[name]}"
        self._uses[unique] = 0
        return unique

    def _declare(self, names: Iterable[str], scope: _Scope) -> None:
        seen = set()
        for name in filter(None, names):
            if name in seen:
                raise ValueError(f"the value {name!r} is given twice")
            seen.add(name)
            scope.names[name] = self._fresh(name)

    def _graph(self, graph: onnx.GraphProto, outer: _Scope) -> Graph:
        scope = replace(outer, names=ChainMap({}, outer.names))
        stored: list[tuple[str, Any]] = [(x.name, x) for x in graph.initializer]
        stored += [(x.values.name, x) for x in graph.sparse_initializer]
        # Old models list their initializers as inputs too.
        defaults = [name for name, _ in stored]
        inputs = [x.name for x in graph.input if x.name not in defaults]
        if not all([*inputs, *defaults, *(x.name for x in graph.output)]):
            raise ValueError("an input, an output or an initializer has no name")
        self._declare([*inputs, *defaults, *(y for x in graph.node for y in x.output)], scope)
        for value in [*graph.input, *graph.output]:
            with self._at(f"the value {value.name!r}"):
                if (kind := value.type.WhichOneof("value")) not in (None, "tensor_type"):
                    raise NotImplementedError(f"the type {str(kind).removesuffix('_type')}")
                if value.type.tensor_type.elem_type:
                    element_type(value.type.tensor_type.elem_type)
        for name, tensor in stored:
            with self._at("an initializer"):
                self.initializers[scope.find(name)] = self._tensor(tensor)
        nodes = self._nodes(graph.node, scope)
        outputs = [scope.find(x.name) for x in graph.output]
        return Graph(list(map(scope.find, inputs)), _topological_order(nodes, outputs), outputs)

    def _tensor(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        if isinstance(tensor, onnx.TensorProto):
            return read_tensor(tensor, self._path)
        return read_sparse(tensor, self._path)

    def _attributes(self, given: Iterable[onnx.AttributeProto], scope: _Scope) -> dict[str, Any]:
        found = {}
        for attribute in given:
            if not attribute.ref_attr_name:
                found[attribute.name] = self._plain(
                    onnx.helper.get_attribute_value(attribute), scope
                )
            elif attribute.ref_attr_name in scope.attributes:
                found[attribute.name] = scope.attributes[attribute.ref_attr_name]
        return found

    def _plain(self, value: Any, scope: _Scope) -> Any:
        if isinstance(value, list):
            return [self._plain(item, scope) for item in value]
        if isinstance(value, onnx.GraphProto):
            return self._graph(value, scope)
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return self._tensor(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _nodes(self, protos: Iterable[onnx.NodeProto], scope: _Scope) -> list[Node]:
        nodes: list[Node] = []
        for proto in protos:
            where = repr(proto.name) if proto.name else f"that gives {[*proto.output, ''][0]!r}"
            label = f"the {proto.op_type} node {where}"
            with self._at(label):
                nodes += self._node(proto, label, scope)
        return nodes

    def _body(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[str],
        attributes: Mapping[str, Any],
        caller: _Scope,
    ) -> tuple[list[Node], list[str]]:
        name = f"{function.domain}.{function.name}:{function.overload}"
        if name in caller.callers:
            raise ValueError(f"the function {function.name} calls itself")
        scope = _Scope(
            {**caller.opsets, **_opsets(function.opset_import)},
            dict.fromkeys(function.input, "") | dict(zip(function.input, inputs)),
            {**self._attributes(function.attribute_proto, caller), **attributes},
            (*caller.callers, name),
        )
        self._declare([y for x in function.node for y in x.output], scope)
        # A definition leaves out the optional outputs that its node does not ask for.
        return self._nodes(function.node, scope), [scope.names.get(y, "") for y in function.output]

    def _node(self, proto: onnx.NodeProto, label: str, scope: _Scope) -> list[Node]:
        inputs, outputs = list(map(scope.find, proto.input)), list(map(scope.find, proto.output))
        attributes = self._attributes(proto.attribute, scope)
        if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
            nodes, results = self._body(function, inputs, attributes, scope)
            if len(results) < len(outputs) or not all(results):
                raise ValueError("its function does not give all of its outputs")
            copies = zip(results, outputs)
            return nodes + [Node("Identity", NEWEST_OPSET, label, [x], [y], {}) for x, y in copies]
        schema = _schema(proto, scope.opsets)
        _check(proto, schema, attributes)
        if proto.op_type == "Constant":
            self.constants[outputs[0]] = _constant(attributes)
            return []
        operator, serialized = OPERATORS[proto.op_type], b""
        if operator.function is None:
            for name, declared in schema.attributes.items():
                if name not in attributes and declared.default_value.type:
                    attributes |= self._attributes([declared.default_value], scope)
            whole = onnx.helper.make_node(proto.op_type, proto.input, proto.output)
            whole.attribute.extend(
                onnx.helper.make_attribute(name, value, attr_type=_type_of(schema, name))
                for name, value in attributes.items()
            )
            serialized = whole.SerializeToString()
        for name, value in attributes.items() if operator.function else ():
            if name not in operator.parameters:
                raise NotImplementedError(f"{proto.op_type} with the attribute {name}")
            if operator.parameters[name] is Role.TYPE:
                attributes[name] = element_type(value) if value else None
        opset = scope.opsets[""]
        return [Node(proto.op_type, opset, label, inputs, outputs, attributes, serialized)]


def _type_of(schema: onnx.defs.OpSchema, attribute: str) -> Any:
    declared: Any = schema.attributes[attribute].type
    return int(declared)


def _schema(node: onnx.NodeProto, opsets: Mapping[str, int]) -> onnx.defs.OpSchema:
    name, domain = node.op_type, _domain(node.domain)
    if domain or (name not in OPERATORS and name != "Constant"):
        raise NotImplementedError(f"{domain}.{name}" if domain else name)
    if "" not in opsets:
        raise ValueError("the model does not say which opset it uses")
    if 0 < (opset := opsets[""]) <= onnx.defs.onnx_opset_version() and onnx.defs.has(name, opset):
        schema = onnx.defs.get_schema(name, opset)
        version = schema.since_version
        is_too_old = onnx.defs.get_schema(name, max(opset, OLDEST_OPSET)).since_version > version
        if version <= NEWEST_OPSET and not is_too_old:
            return schema
    raise NotImplementedError(f"{name} of opset {opset}")


def _check(node: onnx.NodeProto, schema: onnx.defs.OpSchema, given: Mapping[str, Any]) -> None:
    """ONNX's operator checker stops at the first fault, and refuses models that runtimes accept."""
    if not schema.min_input <= len(node.input) <= schema.max_input:
        raise ValueError(f"it cannot have {len(node.input)} inputs")
    if not schema.min_output <= len(node.output) <= schema.max_output:
        raise ValueError(f"it cannot have {len(node.output)} outputs")
    for name, formal in zip(node.input, schema.inputs):
        if not name and formal.option == formal.option.Single:
            raise ValueError(f"it lacks the input {formal.name}")
    for attribute in node.attribute:
        if attribute.name not in schema.attributes:
            raise NotImplementedError(f"{node.op_type} with the attribute {attribute.name}")
        if attribute.type != _type_of(schema, attribute.name):
            raise ValueError(f"its attribute {attribute.name} has the wrong type")
    for name, declared in schema.attributes.items():
        if declared.required and name not in given:
            raise ValueError(f"it lacks the attribute {name}")


def _constant(attributes: Mapping[str, Any]) -> Array:
    if len(attributes) != 1:
        raise ValueError("it must have one value")
    [(name, value)] = attributes.items()
    if "string" in name:
        raise NotImplementedError("the type string")
    return np.asarray(value, np.float32 if "float" in name else np.int64 if "int" in name else None)
