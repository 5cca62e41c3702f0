"""Products with few results and a sum of open length, as a weight's gradient has.

Blocks take equal parts of that length, which may be empty, and a reduction adds the parts.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ngraph.ir.affine import Affine
from ngraph.ir.lengths import is_open, typical
from ngraph.schedule import ir
from ngraph.schedule.geometry import Geometry
from ngraph.schedule.target import Target
from ngraph_cuda.point import Point
from ngraph_cuda.source import Body

_TILE_RESULTS, _MOST_PARTS = 64 * 64, 128


@dataclass(eq=False)
class SplitProduct(ir.Kernel):
    """The first dim of its stage counts the parts of the dim `summed`."""

    summed: int = field(kw_only=True)


def parts_of_open_sum(stage: ir.Stage, target: Target) -> int:
    results = math.prod(stage.extents[: stage.rank])
    if is_open(results) or not is_open(*stage.extents[stage.rank :]):
        return 1
    return max(
        min(2 * target.threads // -(-results // _TILE_RESULTS), _MOST_PARTS, target.task_work // 4),
        1,
    )


def split_product(bare: ir.Stage, parts: int) -> tuple[SplitProduct, ir.Stage]:
    """`bare` only stores its sums. Gives the product by parts, and the stage that adds them."""
    assert bare.core is not None
    [store], rank, dtype = bare.stores, bare.rank, bare.core.dtype
    sums, kept = store.buffer, bare.extents[:rank]
    assert sums.order is not None
    order = (0, *(dim + 1 for dim in sums.order))
    partial = ir.Buffer(sums.node, (parts, *kept), dtype, order, is_copy=True)
    later = [Affine.of(dim + 1) for dim in range(len(bare.extents))]
    factors = (
        dataclasses.replace(x, index=tuple(i.at(later) for i in x.index))
        for x in bare.core.args
        if isinstance(x, ir.Load)
    )
    product = ir.Stage(
        (parts, *bare.extents),
        rank + 1,
        ir.Product(dtype, tuple(factors)),
        [ir.Store(dtype, store.args, partial, (Affine.of(0), *later[:rank]))],
        (0, *(dim + 1 for dim in bare.order)),
        bare.sources,
    )
    part = ir.Load(dtype, (), partial, (Affine.of(rank), *store.index))
    core = ir.Reduction(dtype, (part,), "add")
    total = ir.Stage((*kept, parts), rank, core, [store], (rank, *sums.order), bare.sources)
    summed = next(d for d in range(rank + 1, len(product.extents)) if is_open(product.extents[d]))
    return SplitProduct([product], summed=summed), total


def emit_split(
    body: Body, kernel: SplitProduct, block: str, emit: Callable[[Point, Sequence[int], str], int]
) -> int:
    [stage] = kernel.stages
    extents, dim = list(stage.extents), kernel.summed
    parts, length = extents[0], extents[dim]
    part, size = body.let("I", f"{block} % {parts}"), -(-length // parts)
    start = body.let("I", f"f_min<I>({part} * {size}, {length})")
    extents[0], extents[dim] = (
        1,
        body.part(f"f_min<I>({length} - {start}, {size})", max(typical(size), 2)),
    )
    origin = Point(body, Geometry(stage), {0: part, dim: start})
    return parts * emit(origin, extents, body.let("I", f"{block} / {parts}"))
