"""Grouping stages into launches.

Stages that can be cut into the same tiles share a kernel, with a block for each tile and their
intermediates in shared memory. Small kernels that do not depend on each other share a launch.
"""

import math
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, field

from ngraph import ir as tensors
from ngraph.ir.lengths import is_open, typical
from ngraph.schedule.costs import Costs
from ngraph.schedule.geometry import Geometry
from ngraph.schedule.ir import (
    Buffer,
    GroupedProduct,
    Kernel,
    Nested,
    Product,
    Reduction,
    Repeat,
    Schedule,
    Stage,
    Step,
    TileLoop,
    uses,
)
from ngraph.schedule.layout import as_reduction, operation_count
from ngraph.schedule.sweeps import take_blockwise
from ngraph.schedule.target import MatrixUnit, Target
from ngraph.schedule.tiling import Tiling, Uses, conflict, take_stages
from ngraph_cuda.blockwise import in_shared_memory
from ngraph_cuda.gemm import Gemm, as_gemm, has_open_lengths, with_copied_factor, without_epilogue
from ngraph_cuda.open_sums import SplitProduct, parts_of_open_sum, split_product
from ngraph_cuda.scans import split_scan
from ngraph_cuda.scatters import sorted_scatter
from ngraph_cuda.source import THREADS, WARP
from ngraph_cuda.target import busy_blocks
from ngraph_cuda.transposes import find_transpose

# Keeps the addresses of a launch within the 4 KB that its parameters may take.
_MOST_BUFFERS = 448
_MOST_PARTS, _MOST_TILINGS = 32, 12
# A product repeats the code of its epilogue for each sum that a thread holds.
_LARGEST_EPILOGUE = 64


@dataclass(eq=False)
class LibraryCall(Kernel):
    gemm: Gemm = field(kw_only=True)


@dataclass(eq=False)
class Region(Kernel):
    """A block takes a tile through all the stages. Only the last loop may leave a rest."""


@dataclass(eq=False)
class Bundle(Kernel):
    """Kernels that run side by side, each on its own blocks."""

    parts: list[Kernel] = field(kw_only=True)


def unit_of(stage: Stage, target: Target) -> MatrixUnit | None:
    """The tensor cores that can make a product."""
    if not isinstance(stage.core, Product):
        return None
    return target.unit_for(*(x.dtype for x in stage.core.factors))


def _points(stage: Stage) -> int:
    points: int = typical(math.prod(stage.extents))
    return points


def _buffers(steps: list[Kernel]) -> set[Buffer]:
    return {x.memory for step in steps for x, _ in uses(step)}


def _tile_multiple(tiling: Tiling) -> int:
    """Tiles along the dim that neighbouring threads read must not be too narrow."""
    return tiling.tile_multiple(WARP)


def _most_tiles(tiling: Tiling) -> int:
    return -(-int(typical(tiling.length)) // _tile_multiple(tiling))


def _crossing(tilings: list[Tiling]) -> list[Tiling]:
    """Cuts along different dims, which can all be made at once, from the outermost in."""
    chosen: list[Tiling] = []
    for tiling in sorted(tilings, key=_most_tiles, reverse=True):
        is_new = tiling.crosses(chosen)
        if is_new and (
            _tile_multiple(tiling) == 1 or all(_tile_multiple(other) == 1 for other in chosen)
        ):
            chosen.append(tiling)
    return sorted(
        chosen,
        key=lambda tiling: (_tile_multiple(tiling), tiling.stages[0].order.index(tiling.dims[0])),
    )


class _Launches:
    def __init__(self, steps: list[Step], external: Set[Buffer], target: Target) -> None:
        self._target, self._external = target, external
        self._uses = Uses(steps, external)
        # The points that one block gets through in about the time that a launch takes.
        self._tiny = target.task_work // 8
        self._large_product = Costs(target).large_product

    def group(self, steps: list[Step]) -> list[Step]:
        grouped: list[Step] = []
        pending = steps[::-1]
        while pending:
            step = pending.pop()
            if isinstance(step, Stage) and step.blockwise:
                step = in_shared_memory(take_blockwise(step, pending), self._target)
            elif isinstance(step, Stage) and isinstance(step.core, GroupedProduct):
                step = Kernel([step])
            elif isinstance(step, Stage) and self._is_large_product(step):
                *copies, step = self._product(step, pending)
                grouped += copies
            elif isinstance(step, Stage):
                step = self._in_several_launches(step) or self._region_from(step, pending)
            elif isinstance(step, Nested):
                step.bodies = [self.group(body) for body in step.bodies]
            grouped.append(step)
        return self._bundled(grouped)

    def _is_state(self, buffer: Buffer) -> bool:
        memory = buffer.memory
        if memory.step_of is not None:
            return self._is_state(memory.step_of)
        return memory in self._external and isinstance(memory.node.primitive, tensors.Input)

    def _for_cublas(self, stage: Stage) -> Gemm | None:
        """A small or narrow product gains more from keeping its epilogue."""
        gemm = as_gemm(stage) if _points(stage) >= self._large_product else None
        return gemm if gemm and min(gemm.m, gemm.n) >= min(self._tiny, 16) else None

    def _is_large_product(self, stage: Stage) -> bool:
        return isinstance(stage.core, Product) and not self._is_tiny(stage)

    def _in_several_launches(self, stage: Stage) -> Kernel | None:
        return sorted_scatter(stage, self._target) or split_scan(stage, self._target)

    def _laid_out(self, bare: Stage) -> list[Kernel]:
        """A call of cuBLAS, after the fewest copies of factors that it needs, if there is one."""
        for positions in [(), (1,), (0,), (0, 1)] if not has_open_lengths(bare) else ():
            copies, product = list[Kernel](), bare
            for position in positions:
                if found := with_copied_factor(product, position):
                    copies, product = [*copies, Kernel([found[0]])], found[1]
            if gemm := self._for_cublas(product):
                return [*copies, LibraryCall([product], gemm=gemm)]
        return []

    def _product(self, stage: Stage, pending: list[Step]) -> list[Kernel]:
        """A product whose sums go straight to memory leaves its epilogue in `pending`."""
        # cuBLAS runs even after an index check has failed, so it must not write state.
        is_safe = not any(self._is_state(store.buffer) for store in stage.stores)
        if is_safe and (gemm := self._for_cublas(stage)):
            return [LibraryCall([stage], gemm=gemm)]
        bare, epilogue = without_epilogue(stage)
        if (parts := parts_of_open_sum(bare, self._target)) > 1:
            product, total = split_product(bare, parts)
            pending += [epilogue, total]
            return [product]
        if not (kernels := self._laid_out(bare)):
            is_brief = operation_count(epilogue.expressions) <= _LARGEST_EPILOGUE
            if is_brief or unit_of(stage, self._target):
                return [Kernel([stage])]
        pending.append(epilogue)
        return kernels or [Kernel([bare])]

    def _is_tiny(self, stage: Stage) -> bool:
        return _points(stage) <= self._tiny and not stage.is_open

    def _region_from(self, first: Stage, pending: list[Step]) -> Kernel:
        stages, tilings = [first], self._tilings_with([Tiling()], first)

        def join(stage: Stage) -> bool:
            nonlocal tilings
            if (
                stage.blockwise
                or isinstance(stage.core, GroupedProduct)
                or self._in_several_launches(stage)
            ):
                return False
            longer = self._tilings_with(tilings, stage)
            is_linked = any(
                x.memory in tiling.spans for tiling in tilings[:1] for x, _ in uses(stage)
            )
            # One block can run any tiny stages, one after another.
            fits = (bool(longer) and is_linked) or all(map(self._is_tiny, (*stages, stage)))
            if not fits or len(_buffers([Kernel([*stages, stage])])) > _MOST_BUFFERS:
                return False
            stages.append(stage)
            tilings = longer
            return True

        if tilings or self._is_tiny(first):
            take_stages(pending, join)
        for stage in stages:
            if isinstance(stage.core, Product):
                stage.core = as_reduction(stage.core)
        return Region(stages, self._tiles(tilings)) if stages[1:] else Kernel(stages)

    def _tilings_with(self, tilings: list[Tiling], stage: Stage) -> list[Tiling]:
        """None are left if a block would have too much to do."""
        is_scatter = not stage.core and stage.rank < len(stage.extents)
        is_transpose = not self._is_tiny(stage) and find_transpose(Geometry(stage), self._target)
        if is_scatter or is_transpose or self._is_large_product(stage):
            return []
        longer = [own for tiling in tilings for own in tiling.extensions(stage)]
        # An open length is cut into single positions, so that it leaves no rest.
        longer = [x for x in longer if not is_open(x.length) or _tile_multiple(x) == 1]
        del longer[_MOST_TILINGS:]
        if not longer:
            return []
        stages, blocks = longer[0].stages, math.prod(map(_most_tiles, _crossing(longer)))
        # A stage by itself could do no better than a block for each result of a reduction.
        is_by_rows = all(math.prod(x.extents[: x.rank]) <= blocks for x in stages if x.core)
        has_rows = is_by_rows and any(x.core for x in stages)
        enough = self._target.multiprocessors // 2 if has_rows else busy_blocks(self._target)
        return (
            longer
            if max(map(_points, stages)) <= 4 * self._tiny * blocks or blocks >= enough
            else []
        )

    def _tiles(self, tilings: list[Tiling]) -> list[TileLoop]:
        tiles: list[tuple[Tiling, int]] = []
        points = max(map(_points, tilings[0].stages)) if tilings else 0
        wanted = min(max(points // busy_blocks(self._target), THREADS), self._tiny)
        for tiling in sorted(_crossing(tilings), key=lambda own: not is_open(own.length)):
            if is_open(tiling.length):
                points //= typical(tiling.length)
                tiles.append((tiling, 1))
            elif points > wanted:
                tile_multiple, points = _tile_multiple(tiling), points // tiling.length
                tiles.append(
                    (
                        tiling,
                        min(
                            tile_multiple * max(wanted // (points * tile_multiple), 1),
                            tiling.length,
                        ),
                    )
                )
                if tiles[-1][1] > 1:
                    break
        room = self._target.cache_bytes
        for buffer, lengths in self._uses.tiles(tiles).items():
            buffer.tile = lengths
            if not is_open(buffer.nbytes) and buffer.nbytes + 16 <= room:
                room -= buffer.nbytes + 16
            else:
                buffer.tile = None
        return [tiling.loop(tile) for tiling, tile in tiles]

    def _bundled(self, steps: list[Step]) -> list[Step]:
        """Small kernels wait until they are needed, and all that are needed then go together."""
        result: list[Step] = []
        waiting: list[Kernel] = []

        def launch(parts: list[Kernel]) -> None:
            stages = [stage for part in parts for stage in part.stages]
            result.extend([Bundle(stages, parts=parts)] if parts[1:] else parts)
            waiting[:] = [x for x in waiting if x not in parts]

        for step in steps:
            launch([x for x in waiting if not isinstance(step, Kernel) or conflict(x, step)])
            if isinstance(step, Kernel) and self._is_small(step):
                buffers = _buffers([*waiting, step])
                shared = sum(x.nbytes + 16 for x in buffers if x.tile)
                is_full = len(buffers) > _MOST_BUFFERS or shared > self._target.cache_bytes
                if is_full or len(waiting) == _MOST_PARTS:
                    launch(list(waiting))
                waiting.append(step)
            else:
                result.append(step)
        launch(list(waiting))
        return result

    def _is_small(self, kernel: Kernel) -> bool:
        most = 16 * self._target.task_work
        is_light = (_points(x) <= most and not isinstance(x.core, Product) for x in kernel.stages)
        return type(kernel) in (Kernel, Region) and all(is_light)


def form_launches(steps: list[Step], external: Set[Buffer], target: Target) -> list[Step]:
    return _Launches(steps, external, target).group(steps)


def multiply_adds(schedule: Schedule, target: Target) -> Counter[str]:
    """Those of a step's products, by what makes them. An open length counts as a typical one."""
    counts = Counter[str]()

    def count(steps: list[Step], times: int) -> None:
        for step in steps:
            for body in step.bodies if isinstance(step, Nested) else ():
                count(body, times * typical(step.count) if isinstance(step, Repeat) else times)
            for stage in step.stages if isinstance(step, Kernel) else ():
                core = stage.core
                if isinstance(core, Product) or (isinstance(core, Reduction) and core.is_dot):
                    cores = "tensor cores" if unit_of(stage, target) else "ordinary cores"
                    maker = "cuBLAS" if isinstance(step, LibraryCall) else "generated"
                    parts = stage.extents[0] if isinstance(step, SplitProduct) else 1
                    counts[f"{cores}, {maker}"] += times * typical(stage.points) // parts

    count(schedule.steps, 1)
    return counts
