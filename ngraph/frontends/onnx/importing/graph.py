"""A parsed model. Local functions are inlined, and every value has a name of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Node:
    """An empty name is an optional input or output that was left out."""

    operator: str
    opset: int
    # How errors refer to it.
    label: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    # The `NodeProto`, if ONNX has to expand it.
    serialized: bytes = b""

    @property
    def subgraphs(self) -> list[Graph]:
        return [x for x in self.attributes.values() if isinstance(x, Graph)]


@dataclass(frozen=True)
class Graph:
    """The nodes that the outputs need, in an order in which they can run."""

    inputs: list[str]
    nodes: list[Node]
    outputs: list[str]

    def all_nodes(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for graph in node.subgraphs:
                yield from graph.all_nodes()
