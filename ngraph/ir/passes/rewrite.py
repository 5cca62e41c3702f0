"""The driver that passes are written with."""

from collections.abc import Callable, Sequence
from typing import Any

from ngraph.ir import Control, Function, Map, Node, build

Rule = Callable[[Node, Any], Node | None]


def transform(
    function: Function, visit: Callable[[Node], Node], nested: Callable[[Function], Function]
) -> Function:
    """Replace each node by `visit` of it, inputs first, and each inner function by `nested` of it.

    New nodes carry the old one's line.
    """
    replaced: dict[Node, Node] = {}
    outer = build.origin.source
    for node in function.nodes:
        current = node.with_inputs(tuple([replaced[x] for x in node.inputs]))
        build.origin.source = node.source
        if isinstance(node.primitive, Control):
            primitive = node.primitive.with_bodies(tuple(map(nested, node.primitive.bodies)))
            current = build.node(primitive, current.inputs, node.shape, node.dtype)
        replaced[node] = visit(current)
    build.origin.source = outer
    outputs = tuple(replaced[x] for x in function.outputs)
    return function if outputs == function.outputs else Function(function.inputs, outputs)


class Rules:
    """Rewrites, filed by the primitive that they apply to. Each returns a node or None."""

    def __init__(self) -> None:
        self._rules: dict[Any, list[Rule]] = {}

    def on(self, *patterns: Any) -> Callable[[Rule], Rule]:
        """Register a rule for primitives of these classes, or for maps of these functions."""

        def register(rule: Rule) -> Rule:
            for pattern in patterns:
                self._rules.setdefault(pattern, []).append(rule)
            return rule

        return register

    def _candidates(self, node: Node) -> Sequence[Rule]:
        general = self._rules.get(type(node.primitive), [])
        if isinstance(node.primitive, Map):
            return general + self._rules.get(node.primitive.function, [])
        return general

    def apply(self, function: Function) -> Function:
        settled: set[Node] = set()

        def settle(node: Node) -> Node:
            # Recursion reaches only the few nodes that one rule has just made.
            if node in settled:
                return node
            node = node.with_inputs(tuple([settle(x) for x in node.inputs]))
            for rule in self._candidates(node):
                if (better := rule(node, node.primitive)) is not None:
                    return settle(better)
            settled.add(node)
            return node

        return transform(function, settle, self.apply)
