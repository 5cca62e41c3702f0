"""Grouping stages into parallel regions.

Consecutive stages share a region if they can be cut into the same tiles, each of which depends
only on itself. A softmax is then one kernel, and its intermediates stay in a worker's cache. So do
a convolution and its pooling, or all the steps of a recurrence for a slice of the batch.
"""

import functools
import math
from collections.abc import Set

from ngraph.schedule import costs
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


def _is_product(stage: Stage) -> bool:
    return isinstance(stage.core, Product)


class _Regions:
    def __init__(self, steps: list[Step], external: Set[Buffer], target: Target) -> None:
        self.target, self.costs = target, costs.Costs(target)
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
            shards = min(
                self.target.threads, math.prod(first.extents) // self.costs.copied_elements
            )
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
        tiling = max(tilings, key=lambda own: self._merit(own, self.costs.tile_rows))
        work = sum(map(self.work, tiling.stages))
        tiles = min(work // self.target.task_work, costs.MOST_TILES * self.target.threads)
        tiles = max(tiles, work // self.costs.longest_tile, 1)
        return self._kernel(tiling, tiles, self.costs.tile_rows, self._is_large(tiling.stages))

    def _is_large(self, stages: list[Stage]) -> bool:
        return sum(map(self.work, stages)) >= self.costs.parallel_work

    def _is_sharded_scatter(self, stage: Stage) -> bool:
        """Whether it scatters many rows, which are too short to be cut for the threads."""
        store, target = stage.stores[0], self.target
        if not store.is_indirect or stage.rank in (0, len(stage.extents)) or target.threads == 1:
            return False
        index, row = store.args[1], math.prod(stage.extents[: stage.rank])
        return (
            isinstance(index, Load)
            and not index.is_indirect
            and all(dim >= stage.rank for dim in index.dims)
            and self.costs.shortest_row <= row < self.costs.longest_row
            and math.prod(stage.extents) >= self.costs.shared_scatter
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
            return list(filter(self._suits_products, longer))[: costs.TILINGS]
        if longer and self._is_large(stages):
            most, is_compact = max(map(self._quality, tilings))
            if self.work(stage) >= self.costs.heavy_work:
                most = max(most, *(self._quality(own)[0] for own in Tiling().extensions(stage)))
            after = map(self._quality, longer[: costs.TILINGS])
            if not any(own[0] >= most and (own[1] or not is_compact) for own in after):
                return []
        return longer[: costs.TILINGS]

    def _suits_products(self, tiling: Tiling) -> bool:
        most, cache = self._most_tiles(tiling, self.costs.tile_rows), self.target.cache_bytes
        return (
            most >= costs.FEWEST_TILES * self.target.threads
            and self._is_compact(tiling)
            and all(x.nbytes <= cache * (most if span else 1) for x, span in tiling.spans.items())
        )

    def _whole_loop(self, loop: Repeat) -> Kernel | None:
        """One kernel whose tiles each go through all steps, so that threads never wait."""
        [body], target = loop.bodies, self.target
        stages = [step for step in body if isinstance(step, Stage)]
        step_work = sum(map(self.work, stages))
        if not len(stages) == len(body) <= costs.LOOP_STAGES or target.threads == 1:
            return None
        if step_work * loop.count < self.costs.parallel_work:
            return None
        tilings = [Tiling()]
        for stage in stages:
            tilings = [own for tiling in tilings for own in tiling.extensions(stage)][
                : 2 * costs.TILINGS
            ]
        tilings = [tiling for tiling in tilings if all(map(tiling.spans.get, tiling.written))]
        if not tilings:
            return None
        tiling = max(tilings, key=lambda tiling: self._merit(tiling, self.costs.loop_tile_rows))
        shared = sum(x.nbytes for x, span in tiling.spans.items() if span is None)
        rows = (
            self.costs.loop_tile_rows
            if shared <= 2 * target.cache_bytes
            else self.costs.tile_rows // 2
        )
        tiles = min(self._most_tiles(tiling, rows), target.threads)
        # With fewer tiles than threads, a large step is better shared out by itself.
        wanted = min(max(step_work // self.costs.step_work, 2), target.threads)
        if tiles < wanted or step_work * loop.count > tiles * self.costs.longest_loop:
            return None
        return self._kernel(tiling, tiles, rows, is_large=True, in_loop=True)

    def _quality(self, tiling: Tiling) -> tuple[int, bool]:
        return min(
            self._most_tiles(tiling, self.costs.tile_rows), costs.PLENTY_OF_TILES
        ), self._is_compact(tiling)

    def _merit(self, tiling: Tiling, rows: int) -> tuple[int, int]:
        depth = sum(stage.order.index(dim) for stage, dim in zip(tiling.stages, tiling.dims))
        return min(self._most_tiles(tiling, rows), costs.PLENTY_OF_TILES), -depth

    def _is_compact(self, tiling: Tiling) -> bool:
        """A tile within many outer loops is scattered over memory."""
        return all(
            math.prod(
                stage.extents[d]
                for d in stage.order[: stage.order.index(dim)]
                if d < stage.rank or not _is_product(stage)
            )
            <= costs.RUNS_IN_A_TILE
            for stage, dim in zip(tiling.stages, tiling.dims)
            if self.work(stage) >= self.target.task_work
        )

    def _most_tiles(self, tiling: Tiling, rows: int) -> int:
        """The most tiles that still run well."""
        least = tiling.tile_multiple(self.costs.tile_elements)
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
        private, tile_multiple = (
            self._private(tiling),
            tiling.tile_multiple(self.costs.tile_elements),
        )
        fitting = -(-sum(x.nbytes for x in private) // (self.target.cache_bytes // 2))
        if in_loop:
            tiles = min(tiles * max(fitting // tiles, 1), self._most_tiles(tiling, rows))
            tile = -(-tiling.length // (tiles * tile_multiple)) * tile_multiple
        else:
            tile = _tile_length(
                tiling.length,
                tile_multiple,
                min(max(tiles, fitting), max(self._most_tiles(tiling, rows), 1)),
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
