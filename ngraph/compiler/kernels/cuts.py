"""The ways to cut a run of stages into tiles that do not depend on each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ngraph.compiler.kernels.ir import Access, Buffer, Product, Stage, Store


class Span(NamedTuple):
    """The first `length` positions of a buffer's `dim`, which tiles share out in order."""

    dim: int
    length: int


def span_of(access: Access, stage: Stage, dim: int) -> Span | None:
    """Where each position of the stage's `dim` keeps to its own run of the buffer."""
    if access.buffer.shape == access.buffer.memory.shape:
        for own, coordinate in enumerate(access.index):
            if (step := coordinate.step(dim)) > 0:
                length = step * stage.extents[dim]
                if coordinate.stays_within(length, stage.extents):
                    return Span(own, length)
    return None


@dataclass
class Cut:
    """A tile takes the same share of one dim of each stage. `length` divides all those dims."""

    stages: list[Stage] = field(default_factory=list)
    dims: list[int] = field(default_factory=list)
    length: int = 0
    # For each piece of memory, the span that all its accesses agree on, if there is one.
    spans: dict[Buffer, Span | None] = field(default_factory=dict)
    written: set[Buffer] = field(default_factory=set)

    def extensions(self, stage: Stage) -> Iterator[Cut]:
        for dim in range(stage.rank):
            # A product's columns stay whole, so that its bits do not depend on the tiles.
            is_columns = isinstance(stage.core, Product) and dim == stage.order[-1]
            if not is_columns and (longer := self._extended(stage, dim)):
                yield longer

    def _extended(self, stage: Stage, dim: int) -> Cut | None:
        extent = stage.extents[dim]
        length = min(self.length or extent, extent)
        if max(self.length, extent) % length:
            return None
        spans, written, shared = dict(self.spans), set(self.written), set()
        for access in stage.accesses:
            memory, own = access.buffer.memory, span_of(access, stage, dim)
            spans[memory] = own if spans.get(memory, own) == own else None
            if isinstance(access, Store):
                written.add(memory)
            if memory in self.spans:
                shared.add(memory)
        if any(spans[memory] is None for memory in shared & written):
            return None
        if self.length not in (0, extent) and not any(map(spans.get, shared)):
            return None
        return Cut([*self.stages, stage], [*self.dims, dim], length, spans, written)
