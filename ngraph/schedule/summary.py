"""What a kernel does, in words and in figures."""

import math
from collections.abc import Sequence

from ngraph.ir.lengths import value_of
from ngraph.schedule.ir import (
    Apply,
    BlockwiseKernel,
    GroupedProduct,
    Kernel,
    Product,
    Reduction,
    Stage,
    Store,
    subexpressions,
)
from ngraph.util.source import Source


def _kind(stage: Stage) -> str:
    if isinstance(stage.core, Reduction):
        if stage.core.is_dot:
            return "dot"
        return (
            "cumsum"
            if stage.core.running
            else {"add": "sum", "mul": "prod"}.get(stage.core.function, stage.core.function)
        )
    if isinstance(stage.core, GroupedProduct):
        return "grouped"
    if stage.core:
        return "contract" if isinstance(stage.core, Product) else "sort"
    if any(store.is_indirect for store in stage.stores):
        return "scatter"
    if any(x.is_indirect for x in stage.accesses):
        return "gather"
    return "map" if any(isinstance(x, Apply) for x in stage.expressions) else "copy"


def title(kernel: Kernel) -> str:
    """Its stages, and the loops of the largest from the outermost in, with reduced ones last."""
    stage = max(kernel.stages, key=lambda stage: math.prod(stage.extents))
    loops = [
        "x".join(
            str(stage.extents[dim]) for dim in stage.order if (dim >= stage.rank) == reductions
        )
        for reductions in (False, True)
    ]
    kinds = ["blockwise"] * isinstance(kernel, BlockwiseKernel) + list(map(_kind, kernel.stages))
    kinds = ["winograd"] if kernel.is_winograd else kinds
    return f"{'+'.join(kinds)} {' over '.join(filter(None, loops))}".rstrip()


def flops(kernel: Kernel, lengths: Sequence[int] = ()) -> int:
    """Each scalar function counts as one."""
    total = 0
    for stage in kernel.stages:
        points = stage.points
        outer = sum(isinstance(x, Apply) for x in subexpressions(stage.stores))
        total += outer * (math.prod(stage.extents[: stage.rank]) if stage.core else points)
        if stage.core:
            inner = sum(isinstance(x, Apply) for x in subexpressions([stage.core]))
            total += points * (inner + len(stage.core.args))
    return value_of(total, lengths)


def traffic(kernel: Kernel, lengths: Sequence[int] = ()) -> int:
    """The bytes of the buffers that it reads and writes, apart from its own scratch memory."""
    sizes: dict[object, int] = {}
    for stage in kernel.stages:
        for x in stage.accesses:
            if x.buffer.memory.tile is None:
                key = x.buffer.memory, isinstance(x, Store)
                reached = value_of(math.prod(stage.extents), lengths) * x.dtype.itemsize
                sizes[key] = min(value_of(x.buffer.nbytes, lengths), sizes.get(key, 0) + reached)
    return sum(sizes.values())


def sources(kernel: Kernel) -> tuple[Source, ...]:
    return tuple(sorted({source for stage in kernel.stages for source in stage.sources}))
