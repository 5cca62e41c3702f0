"""Elementwise stages whose tensors lie differently. Square tiles pass through shared memory, so
that neighbouring threads touch neighbouring memory on both sides."""

from collections.abc import Callable
from typing import NamedTuple

from ngraph.ir.lengths import typical
from ngraph.schedule.geometry import Geometry, size_of
from ngraph.schedule.ir import Access, Load, Store
from ngraph.schedule.target import Target
from ngraph_cuda.point import Point
from ngraph_cuda.source import SCRATCH, THREADS, WARP, Loops, type_name

# The spare column spreads a tile's columns over the banks.
_TILE_ELEMENTS = WARP * (WARP + 1)
# Two tiles of float32. A launch may also hold the shared memory of regions.
_ROOM = 8 * _TILE_ELEMENTS


class Transpose(NamedTuple):
    """The accesses `staged` run along the loop `down`, and the others along `across`."""

    outer: Loops
    down: tuple[int, int]
    across: tuple[int, int]
    staged: list[Access]

    @property
    def counts(self) -> list[int]:
        return [size_of(self.outer), *(-(-n // WARP) for _, n in (self.down, self.across))]


def find_transpose(geometry: Geometry, target: Target) -> Transpose | None:
    stage, least = geometry.stage, min(WARP // 2, target.task_work // 8)
    loops = geometry.merged((dim, stage.extents[dim]) for dim in stage.order)
    if stage.rank < len(stage.extents) or stage.core or not loops or typical(loops[-1][1]) < least:
        return None
    crossing = {
        x: address
        for x, address in geometry.addresses.items()
        if not (x.is_indirect or (isinstance(x, Load) and x.guards))
        if abs(address.step(loops[-1][0])) > 1
    }
    for down in (loop for loop in loops[:-1] if typical(loop[1]) >= least):
        staged = [x for x, address in crossing.items() if abs(address.step(down[0])) == 1]
        while sum(max(x.dtype.itemsize, 2) for x in staged) * _TILE_ELEMENTS > _ROOM:
            staged.pop()
        if staged:
            return Transpose([x for x in loops[:-1] if x != down], down, loops[-1], staged)
    return None


def emit_transpose(origin: Point, own: Transpose, number: str) -> None:
    """The tile of this number."""
    body, tiles, used = origin.body, {}, 0
    # The widest come first, so that all are aligned.
    for x in sorted(own.staged, key=lambda x: -x.dtype.itemsize):
        tiles[x] = body.let("auto", f"({type_name(x.dtype)} (*)[{WARP + 1}])({SCRATCH} + {used})")
        used += _TILE_ELEMENTS * x.dtype.itemsize
    body.reserve_scratch(used)
    which, *corner = body.digits(number, own.counts)
    plane = origin.at(which, own.outer)

    def each(is_down: bool, work: Callable[[Point, str], None]) -> None:
        with body.loop(0, WARP, THREADS // WARP, unroll=WARP * WARP // THREADS) as first:
            within = [f"thread % {WARP}", f"thread / {WARP} + {first}"][:: 1 if is_down else -1]
            row, column = (body.let("I", f"{n} * {WARP} + {x}") for n, x in zip(corner, within))
            with body.block(f"if ({row} < {own.down[1]} && {column} < {own.across[1]})"):
                point = plane.at(row, [own.down]).at(column, [own.across])
                work(point, f"[{within[0]}][{within[1]}]")
        body.add("__syncthreads();")

    loads = [x for x in own.staged if isinstance(x, Load)]
    stores = [x for x in own.staged if isinstance(x, Store)]

    def read(point: Point, at: str) -> None:
        for x in loads:
            body.add(f"{tiles[x]}{at} = {point.element(x)};")

    def compute(point: Point, at: str) -> None:
        point.known |= {(x, 0): f"{tiles[x]}{at}" for x in loads}
        for x in stores:
            body.add(f"{tiles[x]}{at} = {point.evaluate(x.args)[0]};")
        point.store_all([x for x in origin.geometry.stage.stores if x not in stores])

    def write(point: Point, at: str) -> None:
        for x in stores:
            body.add(f"{point.element(x)} = {tiles[x]}{at};")

    if loads:
        each(True, read)
    each(False, compute)
    if stores:
        each(True, write)
