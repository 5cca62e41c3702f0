"""The stages and the kernel of a `Blockwise` node.

Blocks have a size that depends on the shape alone, and sinks add them up in order, so results do
not depend on the threads.
"""

import math
from collections.abc import Sequence

import numpy as np

from ngraph.ir import Shape
from ngraph.ir.affine import identity_index
from ngraph.ir.lengths import is_open, typical
from ngraph.ir.scalar_functions import neutral_element
from ngraph.schedule import costs
from ngraph.schedule.ir import (
    Apply,
    BlockwiseKernel,
    Buffer,
    Literal,
    Load,
    Reduction,
    Stage,
    Step,
    Store,
    TileLoop,
)
from ngraph.schedule.rewrites.blockwise import Blockwise
from ngraph.schedule.target import Target


def _is_wide(buffer: Buffer, owner: Blockwise) -> bool:
    return buffer.shape == owner.shape and buffer.node not in owner.labels


def mark_stages(stages: Sequence[Stage], owner: Blockwise) -> list[Stage]:
    """Label the dims of a body's stages, and make its sinks accumulate. Give the first values."""
    own = {store.buffer for stage in stages for store in stage.stores}
    starts = []
    for stage in stages:
        dims: dict[int, int] = {}
        for access in (x for x in stage.accesses if x.buffer in own):
            labels = owner.labels.get(access.buffer.node, range(len(owner.shape)))
            pairs = zip(labels, access.index)
            dims |= {label: i.dims[0] for label, i in pairs if label is not None and i.terms}
            if _is_wide(access.buffer, owner):
                access.buffer.pinned()
        stage.blockwise = owner, tuple(map(dims.get, range(len(owner.shape))))
        for store in (x for x in stage.stores if x.buffer.node in owner.labels):
            function = stage.core.function if isinstance(stage.core, Reduction) else "add"
            buffer, dtype = store.buffer, store.dtype
            so_far = Load(dtype, (), buffer, store.index)
            total = Apply(dtype, (so_far, *store.args), function)
            stage.stores = [Store(dtype, (total,), buffer, store.index)]
            neutral = Literal(dtype, (), np.asarray(neutral_element(function, dtype), dtype))
            start = Store(dtype, (neutral,), buffer, identity_index(buffer.shape))
            starts.append(Stage(buffer.shape, len(buffer.shape), None, [start]))
    return starts


def _block(length: int, most: int, multiple: int) -> int:
    """A divisor of `length` if one is near `most`, as a short last block needs more code."""
    if is_open(length):
        return most
    near = range(most, most // 2, -multiple)
    return min(next((n for n in near if length % n == 0), most), length)


def take_blockwise(first: Stage, pending: list[Step]) -> list[Stage]:
    """`first`, and the other stages of its `Blockwise` node from the end of `pending`."""
    assert first.blockwise is not None
    stages = [first]
    while (
        pending
        and isinstance(x := pending[-1], Stage)
        and x.blockwise
        and x.blockwise[0] is first.blockwise[0]
    ):
        stages.append(x)
        pending.pop()
    return stages


def _sides(shape: Shape, target: Target) -> list[int]:
    # Large blocks pack less, and small ones follow the edge of a band more closely.
    limits = costs.Costs(target)
    keys = min(typical(shape[-2]) // costs.BLOCKS_IN_A_BAND, limits.block_keys)
    keys = max(keys - keys % limits.block_queries, limits.block_queries)
    queries = _block(shape[-1], limits.block_queries, 2 * target.vector_bytes // 4)
    return [_block(shape[-2], keys, 2), queries]


def blockwise_kernel(
    stages: list[Stage], target: Target, sides: tuple[int, int] | None = None
) -> BlockwiseKernel:
    """`sides` are the most keys and queries of a block, if the back end chooses them."""
    marks = [stage.blockwise for stage in stages if stage.blockwise]
    owner: Blockwise = marks[0][0]
    shape, limits = owner.shape, costs.Costs(target)
    key, query = len(shape) - 2, len(shape) - 1
    given = [most if is_open(n) else min(n, most) for n, most in zip(shape[key:], sides or ())]
    tiles = [1] * key + (given or _sides(shape, target))
    kept = [set(labels) for labels in owner.labels.values()]
    sweep = key if any(query in own for own in kept) else query

    # A stage that needs a finished sum waits for a later sweep.
    ready: dict[Buffer, int] = {}
    phases: dict[Stage, int] = {}
    for stage in stages:
        stored = {store.buffer.memory for store in stage.stores}
        read = {x.buffer.memory for x in stage.accesses} - stored
        phases[stage] = max((ready.get(x, 0) for x in read), default=0)
        is_sink = any(store.buffer.node in owner.labels for store in stage.stores)
        ready |= dict.fromkeys(stored, phases[stage] + is_sink)
    dims = {stage: own for stage, (_, own) in zip(stages, marks)}
    stages = sorted(stages, key=lambda x: (phases[x], dims[x][sweep] is not None))
    for buffer in {x.buffer for stage in stages for x in stage.stores if _is_wide(x.buffer, owner)}:
        buffer.tile = dict(enumerate(tiles))
        if len({phases[x] for x in stages if any(a.buffer is buffer for a in x.accesses)}) > 1:
            del buffer.tile[sweep]

    loops = [TileLoop([dims[x][d] for x in stages], shape[d], n) for d, n in enumerate(tiles)]
    shared = [d for d in range(len(shape)) if d != sweep and all(d in own for own in kept)]
    return BlockwiseKernel(
        stages,
        [loops[dim] for dim in shared],
        parallel=is_open(*shape)
        or math.prod(shape) * costs.TRANSCENDENTAL_WORK >= limits.parallel_work,
        serial=[loop for dim, loop in enumerate(loops) if dim != sweep and dim not in shared],
        sweep=loops[sweep],
        phases=[phases[stage] for stage in stages],
        keys=loops[key],
        queries=loops[query],
        band=owner.band,
    )
