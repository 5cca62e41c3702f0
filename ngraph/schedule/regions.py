"""Grouping stages into parallel regions.

Consecutive stages share a region if they can be cut into the same tiles, each of which depends
only on itself. A softmax is then one kernel, and its intermediates stay in a worker's cache. So do
a convolution and its pooling, or all the steps of a recurrence for a slice of the batch.
"""

import functools
import math
from collections.abc import Set

from ngraph.schedule.ir import (
    Buffer,
    Kernel,
    Load,
    Nested,
    Product,
    Repeat,
    RepeatWhile,
    Stage,
    Step,
)
from ngraph.schedule.layout import work_of
from ngraph.schedule.relayout import copy_repeated_factors
from ngraph.schedule.target import Target
from ngraph.schedule.tiling import Tiling, Uses, take_stages

_MOST_IN_A_LOOP, _MOST_TILINGS = 48, 4
# As a multiple of the least work of a task. Nothing can interrupt one.
_LONGEST_TASK, _LONGEST_LOOP = 2**12, 2**11
# The rows of a product that make it worth reading the other factor again for each tile.
_ROWS, _ROWS_IN_A_LOOP = 96, 8


def _is_product(stage: Stage) -> bool:
    return isinstance(stage.core, Product)


class _Regions:
    def __init__(self, steps: list[Step], external: Set[Buffer], target: Target) -> None:
        self.target = target
        self.uses = Uses(steps, external)
        self.work = functools.cache(work_of)

    def group(self, steps: list[Step]) -> list[Step]:
        grouped: list[Step] = []
        pending = steps[::-1]
        while pending:
            step = pending.pop()
            copies: list[Stage] = []
            if isinstance(step, Stage):
                step = self._region_from(step, pending)
                copies = copy_repeated_factors(step, self.target)
            elif isinstance(step, Nested):
                if isinstance(step, Repeat | RepeatWhile):
                    copies = copy_repeated_factors(step, self.target)
                whole = self._whole_loop(step) if isinstance(step, Repeat) else None
                step.bodies = [[whole]] if whole else [self.group(body) for body in step.bodies]
            grouped += [*(self._region_from(copy, []) for copy in copies), step]
        return grouped

    def _region_from(self, first: Stage, pending: list[Step]) -> Kernel:
        if self._is_sharded_scatter(first):
            # Each of them reads all the indices.
            shards = min(self.target.threads, 8 * math.prod(first.extents) // self.target.task_work)
            return Kernel([first], parallel=True, shards=shards)
        tilings = list(Tiling().extensions(first)) if self._may_share(first) else []

        def join(stage: Stage) -> bool:
            longer = self._good_tilings_with(tilings, stage)
            tilings[:] = longer or tilings
            return bool(longer)

        if tilings:
            take_stages(pending, join)
        if not tilings or (_is_product(first) and len(tilings[0].stages) == 1):
            return Kernel([first], parallel=self._is_large([first]))
        tiling = max(tilings, key=self._merit)
        tiles = max(sum(map(self.work, tiling.stages)) // self.target.task_work, 1)
        tiles = max(min(tiles, 64 * self.target.threads), tiles // _LONGEST_TASK)
        return self._kernel(tiling, tiles, _ROWS, self._is_large(tiling.stages))

    def _is_large(self, stages: list[Stage]) -> bool:
        return sum(map(self.work, stages)) >= 2 * self.target.task_work

    def _is_sharded_scatter(self, stage: Stage) -> bool:
        """Whether it scatters many rows, which are too short to be cut for the threads."""
        store, target = stage.stores[0], self.target
        if len(store.args) < 2 or not stage.rank or target.threads == 1:
            return False
        index, row = store.args[1], math.prod(stage.extents[: stage.rank])
        return (
            isinstance(index, Load)
            and not index.args
            and all(dim >= stage.rank for dim in index.dims)
            and min(target.lanes(store.dtype), target.task_work) <= row < 4 * target.vector_bytes
            and math.prod(stage.extents) >= target.task_work // 2
        )

    def _may_share(self, stage: Stage) -> bool:
        if self._is_sharded_scatter(stage):
            return False
        # Small products gain nothing from tiles, and alone their code is often the same.
        return not _is_product(stage) or self._is_large([stage])

    def _good_tilings_with(self, tilings: list[Tiling], stage: Stage) -> list[Tiling]:
        touched = {x.buffer.memory for x in stage.accesses if x.index}
        if not self._may_share(stage) or touched.isdisjoint(tilings[0].spans):
            return []
        longer = [own for tiling in tilings for own in tiling.extensions(stage)]
        stages = [*tilings[0].stages, stage]
        if any(map(_is_product, stages)):
            return list(filter(self._suits_products, longer))[:_MOST_TILINGS]
        if longer and self._is_large(stages):
            pieces, is_compact = max(map(self._quality, tilings))
            if self.work(stage) >= 16 * self.target.task_work:
                pieces = max(pieces, *(self._quality(own)[0] for own in Tiling().extensions(stage)))
            after = map(self._quality, longer[:_MOST_TILINGS])
            if not any(own[0] >= pieces and own[1] >= is_compact for own in after):
                return []
        return longer[:_MOST_TILINGS]

    def _suits_products(self, tiling: Tiling) -> bool:
        # Threads seldom run equally fast, so each needs several tiles.
        pieces, cache = self._pieces(tiling, _ROWS), self.target.cache_bytes
        return (
            pieces >= 6 * self.target.threads
            and self._is_compact(tiling)
            and all(x.nbytes <= cache * (pieces if span else 1) for x, span in tiling.spans.items())
        )

    def _whole_loop(self, loop: Repeat) -> Kernel | None:
        """One kernel whose tiles each go through all steps, so that threads never wait."""
        [body], target = loop.bodies, self.target
        stages = [step for step in body if isinstance(step, Stage)]
        step_work = sum(map(self.work, stages))
        if not len(stages) == len(body) <= _MOST_IN_A_LOOP or target.threads == 1:
            return None
        if step_work * loop.count < 2 * target.task_work:
            return None
        tilings = [Tiling()]
        for stage in stages:
            tilings = [own for tiling in tilings for own in tiling.extensions(stage)][
                : 2 * _MOST_TILINGS
            ]
        tilings = [tiling for tiling in tilings if all(map(tiling.spans.get, tiling.written))]
        if not tilings:
            return None
        tiling = max(tilings, key=lambda tiling: self._merit(tiling, _ROWS_IN_A_LOOP))
        shared = sum(x.nbytes for x, span in tiling.spans.items() if span is None)
        rows = _ROWS_IN_A_LOOP if shared <= 2 * target.cache_bytes else _ROWS // 2
        tiles = min(self._pieces(tiling, rows), target.threads)
        # With fewer tiles than threads, a large step is better shared out by itself.
        wanted = min(max(step_work // (8 * target.task_work), 2), target.threads)
        if tiles < wanted or step_work * loop.count > tiles * _LONGEST_LOOP * target.task_work:
            return None
        return self._kernel(tiling, tiles, rows, is_large=True, in_loop=True)

    def _quality(self, tiling: Tiling) -> tuple[int, bool]:
        return min(self._pieces(tiling, _ROWS), 8), self._is_compact(tiling)

    def _merit(self, tiling: Tiling, rows: int = _ROWS) -> tuple[int, int]:
        depth = sum(stage.order.index(dim) for stage, dim in zip(tiling.stages, tiling.dims))
        return min(self._pieces(tiling, rows), 8), -depth

    def _is_compact(self, tiling: Tiling) -> bool:
        """A tile within many outer loops is scattered over memory."""
        return all(
            math.prod(
                stage.extents[d]
                for d in stage.order[: stage.order.index(dim)]
                if d < stage.rank or not _is_product(stage)
            )
            <= 8
            for stage, dim in zip(tiling.stages, tiling.dims)
            if self.work(stage) >= self.target.task_work
        )

    def _tile_multiple(self, tiling: Tiling) -> int:
        """Tiles along the vectors hold whole cache lines, even of booleans."""
        return tiling.tile_multiple(min(self.target.vector_bytes, self.target.task_work))

    def _pieces(self, tiling: Tiling, rows: int) -> int:
        """The most tiles that still run well."""
        least, rows = self._tile_multiple(tiling), min(rows, self.target.task_work // 2)
        for stage, dim in zip(tiling.stages, tiling.dims):
            if isinstance(stage.core, Product):
                left, right = (x.dims for x in stage.core.factors)
                if own := next((x for x in (left - right, right - left) if dim in x), None):
                    count = math.prod(stage.extents[d] for d in own if d < stage.rank)
                    least = max(least, -(-rows * tiling.length // count))
        return tiling.length // least

    def _private(self, tiling: Tiling) -> dict[Buffer, int]:
        factors = {
            x.buffer.memory
            for stage in tiling.stages
            if isinstance(stage.core, Product)
            for x in stage.core.factors
        }
        return {
            x: dim
            for x, dim in self.uses.private(tiling).items()
            # A factor's strides decide how its sum is cut, so tiles must leave them alone.
            if x not in factors or x.strides[dim] * x.shape[dim] == math.prod(x.shape)
        }

    def _kernel(
        self, tiling: Tiling, tiles: int, rows: int, is_large: bool, in_loop: bool = False
    ) -> Kernel:
        private, tile_multiple = self._private(tiling), self._tile_multiple(tiling)
        fitting = -(-sum(x.nbytes for x in private) // (self.target.cache_bytes // 2))
        if in_loop:
            tiles = min(tiles * max(fitting // tiles, 1), self._pieces(tiling, rows))
            tile = -(-tiling.length // (tiles * tile_multiple)) * tile_multiple
        else:
            tile = _tile_length(
                tiling.length,
                tile_multiple,
                min(max(tiles, fitting), max(self._pieces(tiling, rows), 1)),
            )
        for buffer, dim in private.items():
            buffer.tile = {dim: tile * (buffer.shape[dim] // tiling.length)}
        return Kernel(
            tiling.stages,
            tiling.dims,
            tiling.length,
            tile,
            is_large and tile < tiling.length,
            in_loop,
        )


def _tile_length(length: int, tile_multiple: int, tiles: int) -> int:
    """About `length / tiles`; a divisor if one is near, as a short last tile needs more code."""
    wanted = max(length // tiles // tile_multiple, 1)
    if tiles == 1 or wanted * tile_multiple >= length:
        return length
    near = range(wanted, max(wanted // 2, wanted - 256), -1)
    return tile_multiple * next((n for n in near if length % (n * tile_multiple) == 0), wanted)


def form_regions(steps: list[Step], external: Set[Buffer], target: Target) -> list[Step]:
    return _Regions(steps, external, target).group(steps)
