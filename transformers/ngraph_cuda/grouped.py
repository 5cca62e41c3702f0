"""A product for each group of rows. Each block reads where its group starts and ends."""

import math
from collections.abc import Callable, Sequence

from ngraph.ir.lengths import typical
from ngraph.schedule.geometry import Geometry
from ngraph.schedule.ir import GroupedProduct, Stage
from ngraph_cuda.point import Point
from ngraph_cuda.source import Body

# The rows and the columns that a block takes at a time.
_SIDE = 64


def emit_grouped(
    body: Body, stage: Stage, block: str, emit: Callable[[Point, Sequence[int]], object]
) -> int:
    """`emit` writes a part of the product for one block. Gives the number of blocks."""
    core, extents = stage.core, list(stage.extents)
    assert isinstance(core, GroupedProduct)
    dims = [dim for dim in range(stage.rank) if dim != core.groups]
    # There are blocks for a group of twice the mean size. They take a larger one in turns.
    usual = -(-2 * typical(extents[core.rows]) // typical(extents[core.groups]))
    counts = [-(-(usual if dim == core.rows else extents[dim]) // _SIDE) for dim in dims]
    total = math.prod(counts) * extents[core.groups]
    group, *numbers = body.digits(block, [extents[core.groups], *counts])
    origin = Point(body, Geometry(stage), {core.groups: group})
    extents[core.groups] = 1
    start, stop = (body.let("I", f"I({x})") for x in origin.evaluate(core.args[2:]))
    for dim, number in zip(dims, numbers):
        if dim != core.rows:
            first = body.let("I", f"{number} * {_SIDE}")
            origin.position[dim], origin.units[dim] = first, _SIDE
            extents[dim] = body.tile_length(extents[dim], first, _SIDE)
    if core.rows not in dims:
        # An empty group still stores its zeros.
        origin.position[core.rows] = start
        extents[core.rows] = body.part(f"{stop} - {start}", max(usual, 2))
        emit(origin, extents)
        return total
    at = dims.index(core.rows)
    with body.loop(f"{start} + {numbers[at]} * {_SIDE}", stop, counts[at] * _SIDE) as first:
        origin.position[core.rows] = first
        extents[core.rows] = body.part(f"f_min<I>({stop} - {first}, {_SIDE})", _SIDE)
        emit(origin, extents)
    return total
