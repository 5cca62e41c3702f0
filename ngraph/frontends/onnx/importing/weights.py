"""Telling weights from the other tensors, by how the graph uses them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np

import ngraph.core as ng
from ngraph.frontends.onnx.importing.graph import Graph
from ngraph.frontends.onnx.importing.registry import KNOWN_ROLES, OPERATORS, Role
from ngraph.graph.op import Op
from ngraph.graph.storage import positional_constant
from ngraph.util.dtypes import Array, is_float
from ngraph.util.walk import postorder

# A tensor with more elements is data, even if a shape depends on it.
MOST_KNOWN_ELEMENTS = 64
# Masks hold minus infinity, or the least float16, or something below that.
_MASK_SIZE = 65504


class Uses:
    """The names of the values that `decide_shapes`, `steer` an If or a Loop, and so on."""

    def __init__(self, graph: Graph) -> None:
        self._sources: dict[str, list[tuple[str, Role]]] = defaultdict(list)
        self.statistics: set[str] = set()
        needed: list[str] = []
        switches: list[str] = []
        for node in graph.all_nodes():
            operator = OPERATORS[node.operator]
            sources = [(name, operator.role(n)) for n, name in enumerate(node.inputs)]
            needed += [name for name, role in sources if role in KNOWN_ROLES]
            self.statistics |= {name for name, role in sources if role is Role.STATISTIC}
            for body in node.subgraphs:
                for inner, outer in zip(body.inputs[::-1], sources[::-1]):
                    self._sources[inner].append(outer)
                sources = sources + [(name, Role.DATA) for name in body.outputs]
                if node.operator == "Loop":
                    switches += [*node.inputs[:2], *body.outputs[:1]]
                    for start, end in zip(body.inputs[1:], body.outputs):
                        self._sources[start].append((end, Role.DATA))
                    if len(body.outputs) >= len(body.inputs):
                        # The number of steps is the length of what the loop stacks.
                        needed += [*node.inputs[:2], *body.outputs[:1]]
            switches += node.inputs if node.operator == "If" else []
            if node.operator == "If" and node.inputs[0] in graph.inputs:
                # Such a switch often chooses between branches that differ in shape.
                needed.append(node.inputs[0])
            for name in filter(None, node.outputs):
                self._sources[name] += sources
        self.decide_shapes = self._upstream(needed, set(Role) - {Role.LIKE})
        self.steer = self._upstream(switches, set(Role) - {Role.LIKE})
        self.take_gradients = self._upstream(graph.outputs, {Role.DATA})

    def _upstream(self, names: Iterable[str], roles: Collection[Role]) -> set[str]:
        return set(postorder(names, lambda y: [x for x, role in self._sources[y] if role in roles]))

    def must_know(self, name: str, value: Array, fixes_branches: bool = False) -> bool:
        matters = name in self.decide_shapes or (fixes_branches and name in self.steer)
        return matters and value.size <= MOST_KNOWN_ELEMENTS

    def to_op(self, name: str, value: Array) -> Op:
        """A variable, other storage or a constant for an initializer."""
        if not (is_float(value.dtype) and value.size) or self.must_know(name, value):
            return positional_constant(value)
        if name in self.statistics:
            storage = ng.persistent_tensor(initial_value=value, dtype=value.dtype, name=name)
            storage._is_trained = True
            return storage
        with np.errstate(invalid="ignore"):
            is_mask = float(value.min()) <= -_MASK_SIZE
        if is_mask or name not in self.take_gradients:
            return positional_constant(value)
        return ng.variable(initial_value=value, dtype=value.dtype, name=name)


def untied(graph: Graph, initializers: Mapping[str, Array]) -> tuple[Graph, dict[str, str]]:
    """The graph without each Identity of an initializer, and what each of those had copied.

    PyTorch stores parameters that happen to be equal once, such as the ones of new normalisations.
    """
    copies = {
        node.outputs[0]: node.inputs[0]
        for node in graph.nodes
        if node.operator == "Identity" and node.inputs[0] in initializers
    }
    nodes = [node for node in graph.nodes if node.outputs[0] not in copies]
    return Graph(graph.inputs, nodes, graph.outputs), copies
