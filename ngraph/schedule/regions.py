"""Grouping stages into parallel regions.

Consecutive stages share a region if they can be cut into the same tiles, each of which depends
only on itself. A softmax is then one kernel, and its intermediates stay in a worker's cache. So do
a convolution and its pooling, or all the steps of a recurrence for a slice of the batch.
"""

import functools
import math
from collections.abc import Set

from ngraph.ir.lengths import is_open, typical
from ngraph.schedule import costs
from ngraph.schedule.ir import (
    Buffer,
    GroupedProduct,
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
from ngraph.schedule.sweeps import blockwise_kernel, take_blockwise
from ngraph.schedule.target import Target
from ngraph.schedule.tiling import Tiling, Uses, take_stages
from ngraph.schedule.winograd import as_winograd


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
            if isinstance(step, Stage) and step.blockwise:
                step = blockwise_kernel(take_blockwise(step, pending), self.target)
            elif isinstance(step, Stage):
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
            shards = min(self.target.threads, typical(first.points) // self.costs.copied_elements)
            return Kernel([first], parallel=True, shards=shards)
        tilings = list(Tiling().extensions(first)) if self._may_share(first) else []

        def join(stage: Stage) -> bool:
            longer = self._good_tilings_with(tilings, stage)
            tilings[:] = longer or tilings
            return bool(longer)

        if tilings:
            take_stages(pending, join)
        if not tilings or (_is_product(first) and len(tilings[0].stages) == 1):
            is_winograd = as_winograd(first, self.target) is not None
            return Kernel([first], parallel=self._is_large([first]), is_winograd=is_winograd)
        tilings.sort(key=lambda own: self._merit(own, self.costs.tile_rows), reverse=True)
        if any(map(_is_product, tilings[0].stages)):
            tilings.sort(key=self._suits_products, reverse=True)
        return self._kernel(self._tiles(tilings), self._is_large(tilings[0].stages))

    def _is_large(self, stages: list[Stage]) -> bool:
        may_be = any(stage.is_open for stage in stages)
        return may_be or sum(map(self.work, stages)) >= self.costs.parallel_work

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

    def _runs_alone(self, stage: Stage) -> bool:
        """Whether it has an algorithm of its own, which tiles would change."""
        is_grouped = isinstance(stage.core, GroupedProduct)
        return is_grouped or bool(stage.blockwise or as_winograd(stage, self.target))

    def _may_share(self, stage: Stage) -> bool:
        if self._is_sharded_scatter(stage) or self._runs_alone(stage):
            return False
        # Small products gain nothing from tiles, and alone their code is often the same.
        # An open one plans its own tasks, for rows that may be few or many.
        return not _is_product(stage) or (self._is_large([stage]) and not stage.is_open)

    def _good_tilings_with(self, tilings: list[Tiling], stage: Stage) -> list[Tiling]:
        touched = {x.buffer.memory for x in stage.accesses if x.index}
        if not self._may_share(stage) or touched.isdisjoint(tilings[0].spans):
            return []
        longer = [own for tiling in tilings for own in tiling.extensions(stage)]
        stages = [*tilings[0].stages, stage]
        if longer and sum(map(self.work, stages)) >= self.costs.step_work:
            # No number of threads may undo a region, so a large one must keep tiles for many.
            parts = [tilings, list(Tiling().extensions(stage))]
            wanted = max(min(self._capacity(x), self._tasks_worth(x)) for x in parts if x)
            if self._capacity(longer) < min(wanted, costs.MOST_THREADS_PLANNED):
                return []
        if any(map(_is_product, stages)):
            longer.sort(key=self._suits_products, reverse=True)
            return longer[: costs.TILINGS] if longer and self._suits_products(longer[0]) else []
        if longer and self._is_large(stages):
            most, is_compact = max(map(self._quality, tilings))
            if self.work(stage) >= self.costs.heavy_work:
                most = max(most, *(self._quality(own)[0] for own in Tiling().extensions(stage)))
            after = map(self._quality, longer[: costs.TILINGS])
            if not any(own[0] >= most and (own[1] or not is_compact) for own in after):
                return []
        return longer[: costs.TILINGS]

    def _tasks_worth(self, tilings: list[Tiling]) -> int:
        return sum(map(self.work, tilings[0].stages)) // self.costs.least_task

    def _finest(self, tiling: Tiling) -> int:
        """The parts in the smallest tile that has whole vectors."""
        return tiling.tile_multiple(self.costs.vector_elements)

    def _capacity(self, tilings: list[Tiling]) -> int:
        """The most tasks that these give together."""
        chosen: list[Tiling] = []
        for tiling in tilings[: costs.TILINGS]:
            if tiling.crosses(chosen):
                chosen.append(tiling)
        return math.prod(max(typical(own.length) // self._finest(own), 1) for own in chosen)

    def _suits_products(self, tiling: Tiling) -> bool:
        most, cache = self._most_tiles(tiling, self.costs.tile_rows), self.target.cache_bytes
        return (
            most >= costs.FEWEST_TILES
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
        if any(map(self._runs_alone, stages)) or step_work * loop.count < self.costs.parallel_work:
            return None
        if any(_is_product(x) and is_open(*x.extents[x.rank :]) for x in stages):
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
        tiles = min(tiles * max(self._fitting(tiling) // tiles, 1), self._most_tiles(tiling, rows))
        multiple = self._tile_multiple(tiling)
        tile = -(-typical(tiling.length) // (tiles * multiple)) * multiple
        if is_open(tiling.length):
            tile = -(-min(tile, costs.OPEN_LOOP_ROWS) // multiple) * multiple
        return self._kernel([(tiling, tile)], is_large=True, in_loop=True)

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
        least = self._tile_multiple(tiling)
        length: int = typical(tiling.length)
        for stage, dim in zip(tiling.stages, tiling.dims):
            if isinstance(stage.core, Product):
                left, right = (x.dims for x in stage.core.factors)
                if own := next((x for x in (left - right, right - left) if dim in x), None):
                    count = math.prod(stage.extents[d] for d in own if d < stage.rank)
                    least = max(least, -(-rows * length // typical(count)))
        return length // least

    def _tile_multiple(self, tiling: Tiling) -> int:
        return tiling.tile_multiple(self.costs.tile_elements)

    def _fitting(self, tiling: Tiling) -> int:
        """The tiles at which the intermediates stay in the cache."""
        private: int = sum(typical(x.nbytes) for x in self.uses.private(tiling))
        return -(-private // (self.target.cache_bytes // 2))

    def _tiles(self, tilings: list[Tiling]) -> list[tuple[Tiling, int]]:
        """Tiles of the first tiling, and of further ones while there are too few."""
        threads, first = self.target.threads, tilings[0]
        work = sum(map(self.work, first.stages))
        plenty = min(work // self.target.task_work, costs.MOST_TILES * threads)
        needed = max(min(plenty, costs.PLENTY_OF_TILES * threads), self._fitting(first))
        needed = max(needed, work // self.costs.longest_tile, 1)
        wanted = max(work / self.target.task_work, self._fitting(first) - 1)
        if chosen := self._open_tiles(tilings, wanted):
            return chosen
        chosen = self._tiles_for(tilings, needed, max(needed, plenty), is_strict=True)
        # Short rows cost less than idle threads do.
        least = min(self._tasks_worth(tilings), threads)
        if math.prod(own.loop(tile).count for own, tile in chosen) < least:
            chosen = self._tiles_for(tilings, least, least, is_strict=False)
        return sorted(chosen, key=lambda pair: first.stages[0].order.index(pair[0].dims[0]))

    def _open_tiles(self, tilings: list[Tiling], wanted: float) -> list[tuple[Tiling, int]]:
        """Every open length is cut, so that no call makes a tile large or the tiles few."""
        order = tilings[0].stages[0].order
        chosen: list[Tiling] = []
        for tiling in sorted(tilings, key=lambda own: order.index(own.dims[0])):
            if is_open(tiling.length) and tiling.crosses(chosen):
                chosen.append(tiling)
        tiles, left = [], wanted
        for tiling in chosen:
            multiple, length = self._tile_multiple(tiling), typical(tiling.length)
            tile = int(length / left) if tiling is chosen[-1] else 1
            tile = max(tile // multiple, 1) * multiple
            tiles.append((tiling, tile))
            left *= tile / length
        others = [own for own in tilings if own.crosses(chosen)]
        if tiles and others and left >= costs.PLENTY_OF_TILES:
            tiles += self._tiles_for(others, int(left), int(left), is_strict=True)[:1]
        return tiles

    def _tiles_for(
        self, tilings: list[Tiling], needed: int, wanted: int, is_strict: bool
    ) -> list[tuple[Tiling, int]]:
        """If it `is_strict`, tiles stay large enough to run well."""
        chosen: list[tuple[Tiling, int]] = []
        count = 1
        for tiling in (own for own in tilings if not is_open(own.length)):
            if (chosen and count >= needed) or not tiling.crosses([own for own, _ in chosen]):
                continue
            multiple, tiles = self._finest(tiling), -(-needed // count) if chosen else wanted
            if is_strict:
                multiple = self._tile_multiple(tiling)
                tiles = min(tiles, self._most_tiles(tiling, self.costs.tile_rows * count))
                if self._cuts_rows_of_a_sum(tiling):
                    tiles = min(tiles, tiling.length // self.costs.streamed_elements)
            tile = _tile_length(tiling.length, multiple, max(tiles, 1))
            # Each short last tile doubles the code.
            is_ragged = tiling.length % tile and any(own.length % n for own, n in chosen)
            if not chosen or (tile < tiling.length and not (is_ragged and is_strict)):
                chosen.append((tiling, tile))
                count *= tiling.loop(tile).count
        return chosen

    def _cuts_rows_of_a_sum(self, tiling: Tiling) -> bool:
        """Whether a tile would read only a piece of each row that it sums."""
        pairs = zip(tiling.stages, tiling.dims)
        return any(stage.core is not None and stage.order[-1] == dim for stage, dim in pairs)

    def _kernel(
        self, tiles: list[tuple[Tiling, int]], is_large: bool, in_loop: bool = False
    ) -> Kernel:
        for buffer, lengths in self.uses.tiles(tiles).items():
            buffer.tile = lengths
        loops = [tiling.loop(tile) for tiling, tile in tiles]
        parallel = is_large and any(is_open(loop.count) or loop.count > 1 for loop in loops)
        return Kernel(tiles[0][0].stages, loops, parallel, in_loop)


def _tile_length(length: int, tile_multiple: int, tiles: int) -> int:
    """About `length / tiles`; a divisor if one is near, as a short last tile needs more code."""
    wanted = max(length // tiles // tile_multiple, 1)
    if tiles == 1 or wanted * tile_multiple >= length:
        return length
    near = range(wanted, max(wanted // 2, wanted - 256), -1)
    return tile_multiple * next((n for n in near if length % (n * tile_multiple) == 0), wanted)


def form_regions(steps: list[Step], external: Set[Buffer], target: Target) -> list[Step]:
    return _Regions(steps, external, target).group(steps)
