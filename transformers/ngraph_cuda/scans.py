"""Running sums. A warp takes a line, or a part of a long one, 32 terms at a time."""

import functools
from dataclasses import dataclass

from ngraph.ir.lengths import is_open, typical
from ngraph.schedule.geometry import Geometry, size_of
from ngraph.schedule.ir import Buffer, Kernel, Reduction, Stage
from ngraph.schedule.target import Target
from ngraph_cuda.point import Point
from ngraph_cuda.source import THREADS, WARP, Body, Emitter
from ngraph_cuda.stages import StageCode, accumulator, loops_of
from ngraph_cuda.target import busy_blocks

# An open line may be short, so it has few.
_OPEN_PARTS = 64


@dataclass(eq=False)
class SplitScan(Kernel):
    """One launch leaves the sum of each part of each line in its scratch, for the next."""


def split_scan(stage: Stage, target: Target) -> SplitScan | None:
    """None if the stage is no running sum, or has enough lines to fill the device."""
    if not (isinstance(stage.core, Reduction) and stage.core.running):
        return None
    lines, terms = map(size_of, loops_of(Geometry(stage), stage.extents))
    most = _OPEN_PARTS if is_open(terms) else terms // max(target.task_work // 16, 2)
    parts = min(busy_blocks(target) * THREADS // WARP // typical(lines), most)
    if parts < 2 or is_open(lines):
        return None
    node, dtype = stage.stores[0].buffer.node, accumulator(stage.core)
    return SplitScan([stage], scratch=[Buffer(node, (lines, parts), dtype, is_copy=True).pinned()])


def scan_launches(kernel: SplitScan) -> list[Emitter]:
    [stage], [totals] = kernel.stages, kernel.scratch

    def emit(is_first: bool, body: Body, block: str) -> int:
        code = StageCode(Point(body, Geometry(stage)), stage.extents, block)
        code.scan(totals, only_totals=is_first)
        return code.blocks

    return [functools.partial(emit, is_first) for is_first in (True, False)]
