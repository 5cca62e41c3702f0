"""The ways to cut a run of stages into tiles that do not depend on each other."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from ngraph.ir.lengths import is_open
from ngraph.schedule import costs
from ngraph.schedule.ir import (
    Access,
    Buffer,
    Product,
    Stage,
    Step,
    Store,
    TileLoop,
    all_steps,
    uses,
)


class Span(NamedTuple):
    """The first `length` positions of a buffer's `dim`, which tiles share out in order."""

    dim: int
    length: int


def span_of(access: Access, stage: Stage, dim: int) -> Span | None:
    """Where each position of the stage's `dim` keeps to its own run of the buffer."""
    if access.buffer.shape == access.buffer.memory.shape:
        for own, coordinate in enumerate(access.index):
            if coordinate.plain_dim == dim:
                return Span(own, stage.extents[dim])
            if (step := coordinate.step(dim)) > 0:
                length = step * stage.extents[dim]
                if coordinate.stays_within(length, stage.extents):
                    return Span(own, length)
    return None


@dataclass
class Tiling:
    """A tile takes the same share of one dim of each stage. `length` divides all those dims."""

    stages: list[Stage] = field(default_factory=list)
    dims: list[int] = field(default_factory=list)
    length: int = 0
    # For each piece of memory, the span that all its accesses agree on, if there is one.
    spans: dict[Buffer, Span | None] = field(default_factory=dict)
    written: set[Buffer] = field(default_factory=set)

    def tile_multiple(self, least: int) -> int:
        """The parts that a tile is a multiple of, for `least` positions along any vectors."""
        return max(
            least // math.gcd(least, stage.extents[dim] // self.length)
            if stage.order[-1] == dim
            else 1
            for stage, dim in zip(self.stages, self.dims)
        )

    def crosses(self, others: Sequence[Tiling]) -> bool:
        """Whether it can be made at once with `others`, as it cuts other dims."""
        return all(a != b for other in others for a, b in zip(self.dims, other.dims))

    def loop(self, tile: int) -> TileLoop:
        return TileLoop(self.dims, self.length, tile)

    def extensions(self, stage: Stage) -> Iterator[Tiling]:
        for dim in range(stage.rank):
            # A product's columns stay whole, so that its bits do not depend on the tiles.
            is_columns = isinstance(stage.core, Product) and dim == stage.order[-1]
            if not is_columns and (longer := self._extended(stage, dim)):
                yield longer

    def _extended(self, stage: Stage, dim: int) -> Tiling | None:
        extent = stage.extents[dim]
        length, longer = sorted([self.length or extent, extent])
        scale, rest = divmod(longer, length)
        if rest or is_open(scale):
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
        return Tiling([*self.stages, stage], [*self.dims, dim], length, spans, written)


def conflict(earlier: Step, later: Step) -> bool:
    theirs = {(buffer.memory, writes) for buffer, writes in uses(earlier)}
    return any(
        (buffer.memory, True) in theirs or (writes and (buffer.memory, False) in theirs)
        for buffer, writes in uses(later)
    )


def take_stages(pending: list[Step], join: Callable[[Stage], bool]) -> None:
    """Take the stages that `join` accepts off the end of `pending`, passing over a few others."""
    passed: list[Stage] = []
    taken = 1
    while (
        pending
        and isinstance(stage := pending[-1], Stage)
        and len(passed) < costs.PASSED_STAGES
        and taken < costs.REGION_STAGES
    ):
        pending.pop()
        if not any(conflict(other, stage) for other in passed) and join(stage):
            taken += 1
        else:
            passed.append(stage)
    pending += reversed(passed)


class Uses:
    """How often a schedule touches each piece of memory."""

    def __init__(self, steps: list[Step], external: Set[Buffer]) -> None:
        self._external = external
        self._counts = Counter(x.memory for step in all_steps(steps) for x, _ in uses(step))

    def tiles(self, tilings: Sequence[tuple[Tiling, int]]) -> dict[Buffer, dict[int, int]]:
        """The buffers that are needed for only one tile at a time, and the lengths of that tile."""
        private = [self.private(tiling) for tiling, _ in tilings]
        return {
            x: {
                dims[x]: x.shape[dims[x]] // tiling.length * tile
                for dims, (tiling, tile) in zip(private, tilings)
            }
            for x in (private[0] if private else ())
            if len({dims[x] for dims in private if x in dims}) == len(tilings)
        }

    def private(self, tiling: Tiling) -> dict[Buffer, int]:
        """The buffers that need to exist only for one tile at a time, with the dims to cut."""
        inside = Counter(x.memory for stage in tiling.stages for x, _ in uses(stage))
        return {
            x: span.dim
            for x, span in tiling.spans.items()
            if span and x in tiling.written and x not in self._external and x.step_of is None
            if inside[x] == self._counts[x] and x.shape[span.dim] == span.length
            if span.length % tiling.length == 0 and not is_open(span.length // tiling.length)
        }
