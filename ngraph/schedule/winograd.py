"""Finding the products that are 3 by 3 convolutions, where Winograd's algorithm is quicker.

That algorithm takes patches of `side + 2` pixels each way, and needs one multiplication for each
pixel where a direct convolution needs 9 for each of `side * side` results. A filter's gradient is
the same with taps and results exchanged.
"""

import math
from typing import NamedTuple

from ngraph.ir.lengths import is_open
from ngraph.schedule import costs
from ngraph.schedule.ir import Load, Product, Stage
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT32

TAPS = 3


class Convolution(NamedTuple):
    """The dims of a stage, by their roles."""

    image: Load
    # The filter; or, for a filter's gradient, the cotangent.
    other: Load
    is_filter_gradient: bool
    space: tuple[int, ...]
    taps: tuple[int, ...]
    # Those of `image`, and those of `other`.
    channel: int
    column: int
    # Dims that count images, and dims that the results and both factors have.
    batch: tuple[int, ...]
    groups: tuple[int, ...]
    side: int = 0


def _roles(stage: Stage, image: Load, other: Load) -> Convolution | None:
    sliding = [[d for d, step in i.terms if abs(step) == 1] for i in image.index]
    windows = [(a, b) for a, b in (x for x in sliding if len(x) == 2) if a < stage.rank <= b]
    if len(windows) != 2:
        return None
    kept, summed = zip(*windows)
    is_gradient = any(stage.extents[dim] != TAPS for dim in summed)
    space, taps = (summed, kept) if is_gradient else (kept, summed)
    steps = [step for i in image.index for dim, step in i.terms if dim in space]
    if steps != [1, 1] or any(stage.extents[dim] != TAPS for dim in taps):
        return None
    rest = [dim for dim in range(len(stage.extents)) if dim not in kept + summed]
    columns = [dim for dim in rest if dim not in image.dims]
    rows = [dim for dim in rest if dim not in other.dims]
    terms = [dim for dim in rest if dim >= stage.rank]
    channels, batch = (rows, terms) if is_gradient else (terms, rows)
    if len(channels) != 1 or len(columns) != 1 or other.dims & set(kept):
        return None
    # A factor that is broadcast gives a dim two roles.
    if len({*columns, *rows, *terms}) < len(columns + rows + terms):
        return None
    groups = tuple(dim for dim in rest if dim not in columns + rows + terms)
    return Convolution(
        image, other, is_gradient, space, taps, channels[0], columns[0], (*batch,), groups
    )


def _cycles(stage: Stage, own: Convolution, side: int, target: Target) -> float:
    """For one group, times the lanes. A side of 0 stands for the direct way."""
    extents, lanes, rate = stage.extents, target.lanes(FLOAT32), target.vector_unit.multiply_adds
    channels, columns = extents[own.channel], -(-extents[own.column] // lanes) * lanes
    images = math.prod(extents[dim] for dim in own.batch)
    if not side:
        return (
            images * math.prod(extents[d] for d in own.space + own.taps) * channels * columns / rate
        )
    patches = images * math.prod(-(-extents[dim] // side) for dim in own.space)
    transformed = patches * (-(-channels // lanes) * lanes + columns) + channels * columns
    products = patches * channels * columns / rate
    return (side + 2) ** 2 * (products + costs.WINOGRAD_TRANSFORM_CYCLES * transformed)


def as_winograd(stage: Stage, target: Target) -> Convolution | None:
    """The choice depends on shapes alone, so results do not depend on the threads."""
    if not (target.winograd and isinstance(stage.core, Product) and stage.core.dtype == FLOAT32):
        return None
    first, second = stage.core.factors
    if (own := _roles(stage, first, second) or _roles(stage, second, first)) is None:
        return None
    fixed = [n for dim, n in enumerate(stage.extents) if dim not in own.batch]
    if is_open(*fixed) or first.dtype != FLOAT32 or second.dtype != FLOAT32:
        return None
    shortest = min(stage.extents[dim] for dim in own.space)
    cycles, side = min((_cycles(stage, own, n, target), n) for n in (2, 4) if n <= shortest)
    gain = _cycles(stage, own, 0, target) / cycles
    return own._replace(side=side) if gain >= costs.Costs(target).winograd_gain else None
