"""Attention and its like: a block keeps a few scores at a time in shared memory."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from ngraph.schedule import costs, ir
from ngraph.schedule.geometry import Geometry
from ngraph.schedule.ir import BlockwiseKernel, Stage, TileLoop
from ngraph.schedule.sweeps import blockwise_kernel
from ngraph.schedule.target import Target
from ngraph_cuda.point import Point
from ngraph_cuda.product import SHARED_SCRATCH
from ngraph_cuda.source import THREADS, Body
from ngraph_cuda.stages import accumulator

_SHARED_BYTES = 48 * 1024
_SIDES = [(64, 64), (32, 64), (32, 32), (16, 32), (16, 16), (8, 8), (4, 4), (2, 2)]


def in_shared_memory(stages: list[Stage], target: Target) -> BlockwiseKernel:
    """With the most keys and queries whose scores fit."""
    most = costs.Costs(target).block_queries
    sums = {accumulator(x.core) for x in stages if isinstance(x.core, ir.Reduction)}
    room = _SHARED_BYTES - SHARED_SCRATCH - THREADS * sum(x.itemsize for x in sums)
    for keys, queries in _SIDES:
        kernel = blockwise_kernel(stages, target, (min(keys, most), min(queries, most)))
        held = {x.memory for x, _ in ir.uses(kernel) if x.memory.tile}
        if sum(-(-x.nbytes // 16) * 16 for x in held) <= room:
            break
    return kernel


def emit_blockwise(
    body: Body, kernel: BlockwiseKernel, block: str, emit: Callable[[Point, Sequence[int]], object]
) -> int:
    """`emit` writes a stage for one block. Gives the number of blocks."""
    assert not any(kernel.phases), "a later phase would need a strip of scores"
    counts = [loop.count for loop in kernel.loops]
    tile: dict[TileLoop, tuple[str, int]] = {}

    def enter(loop: TileLoop, number: str) -> None:
        start = body.let("I", f"{number} * {loop.tile}")
        tile[loop] = start, body.tile_length(loop.length, start, loop.tile)

    def stages(is_swept: bool) -> None:
        for n, stage in enumerate(kernel.stages):
            if (kernel.sweep.dims[n] is not None) == is_swept:
                with body.block():
                    emit(*_part_of(body, stage, n, tile))
                body.add("__syncthreads();")

    for loop, number in zip(kernel.loops, body.digits(block, counts)):
        enter(loop, number)
    with ExitStack() as loops:
        for loop in kernel.serial:
            enter(loop, loops.enter_context(body.loop(0, loop.count, unroll=1)))
        stages(is_swept=False)
        enter(kernel.sweep, loops.enter_context(body.loop(0, kernel.sweep.count, unroll=1)))
        (key, keys), (query, queries) = tile[kernel.keys], tile[kernel.queries]
        distance, (low, high) = body.let("I", f"{key} - {query}"), kernel.band
        with body.block(f"if ({distance} > {low - keys} && {distance} < {high + queries})"):
            stages(is_swept=True)
    return math.prod(counts)


def _part_of(
    body: Body, stage: Stage, number: int, tile: dict[TileLoop, tuple[str, int]]
) -> tuple[Point, list[int]]:
    origin, extents = Point(body, Geometry(stage)), list(stage.extents)
    for loop, (start, length) in tile.items():
        if (dim := loop.dims[number]) is not None:
            origin.position[dim], origin.units[dim], extents[dim] = start, loop.tile, length
    for access in (x for x in stage.accesses if x.buffer.memory.tile):
        # The tile starts where the stage does.
        body.tile_starts[access.buffer.memory] = body.let("I", origin.value_of(access.address))
    return origin, extents
