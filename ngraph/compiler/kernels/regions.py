"""Grouping stages into parallel regions.

Consecutive stages share a region if they can be cut into the same tiles, each of which depends
only on itself. A softmax is then one kernel, and its intermediates stay in a worker's cache.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass

from ngraph.compiler.kernels.ir import (
    Buffer,
    Kernel,
    Nested,
    Product,
    Stage,
    Step,
    Store,
    all_steps,
    uses,
)
from ngraph.compiler.kernels.layout import operation_count
from ngraph.compiler.target import Target

_MOST_STAGES, _MOST_PASSED = 12, 4
# As a multiple of the least work of a task. Nothing can interrupt one.
_LONGEST_TASK = 2**12


@dataclass
class _Cut:
    """One way to tile some stages."""

    dims: list[int]
    # For each piece of memory: its dim that follows the tile in every access, if there is one.
    along: dict[Buffer, int | None]
    written: set[Buffer]

    def extended(self, stage: Stage, dim: int) -> _Cut | None:
        along, written = dict(self.along), set(self.written)
        for access in stage.accesses:
            memory = access.buffer.memory
            own = next((d for d, i in enumerate(access.index) if i.plain_dim == dim), None)
            if access.buffer.shape != memory.shape or along.get(memory, own) != own:
                own = None
            along[memory] = own
            if isinstance(access, Store):
                written.add(memory)
        shared = {access.buffer.memory for access in stage.accesses} & self.along.keys()
        if any(along[memory] is None for memory in shared & written):
            return None
        return _Cut([*self.dims, dim], along, written)


def _conflict(earlier: Stage, later: Stage) -> bool:
    theirs = {(buffer.memory, writes) for buffer, writes in uses(earlier)}
    return any(
        (buffer.memory, True) in theirs or (writes and (buffer.memory, False) in theirs)
        for buffer, writes in uses(later)
    )


def _work(stage: Stage) -> int:
    return math.prod(stage.extents) * operation_count(stage.expressions)


def _cuts_with(cuts: list[_Cut], stages: list[Stage], stage: Stage) -> list[_Cut]:
    if len(stages) >= _MOST_STAGES or isinstance(stage.core, Product):
        return []
    if not any(
        cut.along.keys() & {x.buffer.memory for x in stage.accesses if x.index} for cut in cuts
    ):
        return []
    return [
        longer
        for cut in cuts
        for dim in range(stage.rank)
        if stage.extents[dim] == stages[0].extents[cut.dims[0]]
        and (longer := cut.extended(stage, dim))
    ][:4]


class _Regions:
    def __init__(self, steps: list[Step], borders: Set[Buffer], target: Target) -> None:
        self.target = target
        self.borders = borders
        self.use_counts = Counter(x.memory for step in all_steps(steps) for x, _ in uses(step))

    def group(self, steps: list[Step]) -> list[Step]:
        grouped: list[Step] = []
        pending = steps[::-1]
        while pending:
            step = pending.pop()
            if isinstance(step, Stage):
                step = self._region_from(step, pending)
            elif isinstance(step, Nested):
                step.bodies = [self.group(body) for body in step.bodies]
            grouped.append(step)
        return grouped

    def _region_from(self, first: Stage, pending: list[Step]) -> Kernel:
        """Takes the stages that can join `first` off `pending`, passing over a few that cannot."""
        dims = () if isinstance(first.core, Product) else range(first.rank)
        stages, cuts = [first], [c for d in dims if (c := _Cut([], {}, set()).extended(first, d))]
        passed: list[Stage] = []
        while (
            cuts
            and pending
            and isinstance(stage := pending[-1], Stage)
            and len(passed) < _MOST_PASSED
        ):
            pending.pop()
            longer = _cuts_with(cuts, stages, stage)
            if (
                longer
                and self._stays_as_good(stages, cuts, stage, longer)
                and not any(_conflict(other, stage) for other in passed)
            ):
                stages, cuts = [*stages, stage], longer
            else:
                passed.append(stage)
        pending += reversed(passed)
        return self._kernel(stages, cuts)

    def _pieces(self, stages: list[Stage], cut: _Cut) -> int:
        return min(stages[0].extents[cut.dims[0]] // self._granule(stages, cut), 8)

    def _stays_as_good(
        self, stages: list[Stage], cuts: list[_Cut], stage: Stage, longer: list[_Cut]
    ) -> bool:
        if sum(map(_work, [*stages, stage])) < 2 * self.target.task_work:
            return True

        def quality(stages: list[Stage], cut: _Cut) -> tuple[int, bool]:
            # A tile within outer loops is scattered over memory.
            is_compact = all(
                math.prod(s.extents[d] for d in s.order[: s.order.index(dim)]) <= 8
                for s, dim in zip(stages, cut.dims)
                if _work(s) >= self.target.task_work
            )
            return self._pieces(stages, cut), is_compact

        pieces, is_compact = max(quality(stages, cut) for cut in cuts)
        after = [quality([*stages, stage], cut) for cut in longer]
        return any(own[0] >= pieces and own[1] >= is_compact for own in after)

    def _granule(self, stages: list[Stage], cut: _Cut) -> int:
        """Tiles along the vectors hold whole cache lines, even of booleans."""
        along_vectors = any(stage.order[-1] == dim for stage, dim in zip(stages, cut.dims))
        return min(self.target.vector_bytes, self.target.task_work) if along_vectors else 1

    def _kernel(self, stages: list[Stage], cuts: list[_Cut]) -> Kernel:
        work = sum(map(_work, stages))
        parallel = work >= 2 * self.target.task_work
        if not cuts:
            return Kernel(stages, parallel=parallel)

        def merit(cut: _Cut) -> tuple[int, int]:
            depth = sum(s.order.index(dim) for s, dim in zip(stages, cut.dims))
            return self._pieces(stages, cut), -depth

        cut = max(cuts, key=merit)
        length, granule = stages[0].extents[cut.dims[0]], self._granule(stages, cut)
        inside = Counter(x.memory for stage in stages for x, _ in uses(stage))
        private = {
            x: dim
            for x, dim in cut.along.items()
            if dim is not None and x in cut.written and x not in self.borders and x.step_of is None
            if inside[x] == self.use_counts[x] and x.shape[dim] == length
        }
        tiles = max(work // self.target.task_work, 1)
        tiles = max(
            min(tiles, 64 * self.target.threads),
            tiles // _LONGEST_TASK,
            -(-sum(x.nbytes for x in private) // (self.target.cache_bytes // 2)),
        )
        tile = _tile_length(length, granule, tiles)
        for buffer, dim in private.items():
            buffer.tile = (dim, tile)
        return Kernel(stages, cut.dims, tile, parallel and tile < length)


def _tile_length(length: int, granule: int, tiles: int) -> int:
    """About `length / tiles`; a divisor if one is near, as a short last tile needs more code."""
    wanted = max(length // tiles // granule, 1)
    if tiles == 1 or wanted * granule >= length:
        return length
    near = range(wanted, max(wanted // 2, wanted - 256), -1)
    return granule * next((n for n in near if length % (n * granule) == 0), wanted)


def form_regions(steps: list[Step], borders: Set[Buffer], target: Target) -> list[Step]:
    return _Regions(steps, borders, target).group(steps)
