"""A tiled product with its epilogue. Factors are read through their views, as windows are.

A block sums one tile of the result. It keeps two slabs of each factor in shared memory, and fetches
the next into registers while it multiplies one, so that a slab costs one barrier.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ngraph.ir.lengths import typical
from ngraph.schedule.geometry import size_of
from ngraph.schedule.ir import Load, Product
from ngraph_cuda.point import WIDEST_ACCESS, Point
from ngraph_cuda.source import SCRATCH, THREADS, Body, Loops, type_name

# Shared memory for a product by itself, and for one beside the blocks of attention.
MOST_SCRATCH, SHARED_SCRATCH = 44 * 1024, 20 * 1024
# More would not stay in registers.
_MOST_FETCHES = 8


@dataclass(frozen=True)
class Factor:
    load: Load
    # The dims of the result that the other factor lacks.
    loops: Loops
    # Whether its neighbours in memory are terms, and how many of them one access takes.
    is_along_terms: bool
    width: int

    @property
    def pack_type(self) -> str:
        """Pairs of 16-bit floats move as words, or each would take a register."""
        if self.load.dtype.itemsize == 2 and self.width > 1:
            return f"Pack<u32, {self.width // 2}>"
        return f"Pack<{type_name(self.load.dtype)}, {self.width}>"


# The rows and the columns of a block's tile.
Tile = tuple[int, int]


class ProductCode(ABC):
    """The part of a stage over `extents` from `origin` on. Without `block`, one block does it."""

    # The terms in a slab.
    depth: int

    def __init__(self, origin: Point, extents: Sequence[int], block: str | None) -> None:
        self.body, self.geometry = body, geometry = origin.body, origin.geometry
        stage = geometry.stage
        assert isinstance(stage.core, Product)
        self.dtype = stage.core.dtype
        a, b = sorted(stage.core.factors, key=lambda x: stage.order[-1] in x.dims)
        loops = geometry.merged((d, extents[d]) for d in stage.order if d < stage.rank)
        batch = [x for x in loops if x[0] in a.dims & b.dims]
        own = (
            [x for x in loops if x[0] not in b.dims],
            [x for x in loops if x[0] in b.dims - a.dims],
        )
        reduced = sorted(range(stage.rank, len(extents)), key=lambda d: -abs(a.address.step(d)))
        self.terms = geometry.merged((dim, extents[dim]) for dim in reduced)
        probe = Point(Body(body.target), geometry, origin.position, origin.units).at("0", batch)
        self.factors = [self._factor(probe, *x) for x in zip((a, b), own)]

        def counts(tile: Tile) -> list[int]:
            return [size_of(batch), *(-(-size_of(x) // n) for x, n in zip(own, tile))]

        def cost(tile: Tile) -> float:
            fetches = sum(map(self._fetches, self.factors, tile))
            at_once = 1 if block is None else body.target.multiprocessors
            tiles = typical(math.prod(counts(tile)))
            return float(max(tiles, at_once) * self.slab_cycles(tile, fetches))

        def fits(tile: Tile) -> bool:
            room = SHARED_SCRATCH if block is None else MOST_SCRATCH
            is_held = max(map(self._fetches, self.factors, tile)) <= _MOST_FETCHES
            return is_held and self.scratch_bytes(tile) <= room

        self.tile = min(filter(fits, self.tiles()), key=cost)
        body.reserve_scratch(self.scratch_bytes(self.tile))
        self.blocks = math.prod(counts(self.tile))

        def sum_tile(number: str) -> None:
            which, *places = body.digits(number, counts(self.tile))
            self.origin = origin.at(which, batch)
            self.firsts = [body.let("I", f"{x} * {n}") for x, n in zip(places, self.tile)]
            self._sum()
            self.store()

        if block is not None:
            sum_tile(block)
            return
        with body.loop(0, self.blocks) as number:
            sum_tile(number)

    @abstractmethod
    def tiles(self) -> Iterable[Tile]: ...

    @abstractmethod
    def slab_cycles(self, tile: Tile, fetches: int) -> float:
        """An estimate for one slab, of which each thread makes `fetches` accesses."""

    @abstractmethod
    def slab_shape(self, factor: Factor, side: int) -> tuple[int, int]:
        """Its last length has spare elements, which spread a column over the banks."""

    @abstractmethod
    def put(self, factor: Factor, slab: str, term: str, row: str, pack: str) -> None: ...

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def multiply(self, slabs: Sequence[str], first_term: str) -> None: ...

    @abstractmethod
    def store(self) -> None: ...

    def _factor(self, probe: Point, load: Load, loops: Loops) -> Factor:
        is_along_terms = any(abs(load.address.step(dim)) == 1 for dim, _ in self.terms[-1:])
        along, across = (self.terms, loops) if is_along_terms else (loops, self.terms)
        width = WIDEST_ACCESS // load.dtype.itemsize if along else 1
        while width > 1 and (
            along[-1][1] % width
            or probe.at("0", across).at("0", along, width).pack_length(load) < width
        ):
            width //= 2
        return Factor(load, loops, is_along_terms, width)

    def _fetches(self, factor: Factor, side: int) -> int:
        return -(-side * self.depth // factor.width // THREADS)

    def _slab_bytes(self, factor: Factor, side: int) -> int:
        lines, pitch = self.slab_shape(factor, side)
        return lines * pitch * factor.load.dtype.itemsize

    def scratch_bytes(self, tile: Tile) -> int:
        return 2 * sum(map(self._slab_bytes, self.factors, tile))

    def _places(self, factor: Factor, side: int) -> list[tuple[str, str, str]]:
        """For each access of a thread: whether it has one, and its term and row in the slab."""
        count, width = side * self.depth // factor.width, factor.width
        run = (self.depth if factor.is_along_terms else side) // width
        places = []
        for first in range(0, count, THREADS):
            line, within = f"(thread + {first}) / {run}", f"thread % {run} * {width}"
            exists = f"thread < {count - first}" if count - first < THREADS else "true"
            term, row = (within, line) if factor.is_along_terms else (line, within)
            places.append((exists, term, row))
        return places

    def _fetch(self, registers: list[list[str]], first_term: str) -> None:
        body = self.body
        for factor, side, first, own in zip(self.factors, self.tile, self.firsts, registers):
            widths = (1, factor.width) if factor.is_along_terms else (factor.width, 1)
            pack = factor.pack_type
            for (exists, term, row), register in zip(self._places(factor, side), own):
                # Rows beyond the end repeat the last, and are not stored. Such terms are zeros.
                row = body.let(
                    "I", f"f_min<I>({first} + {row}, {size_of(factor.loops) - widths[0]})"
                )
                term = body.let("I", f"{first_term} + {term}")
                point = self.origin.at(f"{row} / {widths[0]}", factor.loops, widths[0])
                point = point.at(f"{term} / {widths[1]}", self.terms, widths[1])
                value = f"*(const {pack}*)&{point.element(factor.load)}"
                is_there = f"{exists} && {term} < {size_of(self.terms)}"
                body.add(f"{register} = {is_there} ? {value} : {pack}{{}};")

    def _slabs(self, which: str) -> list[str]:
        slabs, start = [], 0
        for factor, side in zip(self.factors, self.tile):
            size, (_, pitch) = self._slab_bytes(factor, side), self.slab_shape(factor, side)
            type_ = f"({type_name(factor.load.dtype)} (*)[{pitch}])"
            slabs.append(
                self.body.let("auto", f"{type_}({SCRATCH} + {start} + ({which}) * {size})")
            )
            start += 2 * size
        return slabs

    def _put(self, registers: list[list[str]], which: str) -> None:
        for factor, side, slab, own in zip(self.factors, self.tile, self._slabs(which), registers):
            for (exists, term, row), register in zip(self._places(factor, side), own):
                with self.body.block(f"if ({exists})"):
                    self.put(factor, slab, term, row, register)

    def _sum(self) -> None:
        body, terms = self.body, size_of(self.terms)
        self.begin()
        registers = [
            [body.let(x.pack_type, "{}") for _ in range(self._fetches(x, side))]
            for x, side in zip(self.factors, self.tile)
        ]
        # The first turn only fetches, so that there is one copy of that code.
        with body.loop(-self.depth, terms, self.depth, unroll=1) as first:
            following = body.let("I", f"{first} + {self.depth}")
            which = body.let("I", f"{following} / {self.depth} % 2")
            with body.block(f"if ({following} < {terms})"):
                self._fetch(registers, following)
            with body.block(f"if ({first} >= 0)"):
                self.multiply(self._slabs(f"1 - {which}"), first)
            with body.block(f"if ({following} < {terms})"):
                self._put(registers, which)
            body.add("__syncthreads();")

    def finish(self, row: str, column: str, sums: Sequence[str]) -> None:
        """Run the epilogue on neighbouring sums, from this place in the tile on."""
        body, (a, b) = self.body, self.factors
        row, column = (body.let("I", f"{x} + {y}") for x, y in zip(self.firsts, (row, column)))
        with body.block(f"if ({row} < {size_of(a.loops)} && {column} < {size_of(b.loops)})"):
            point = self.origin.at(row, a.loops).at(f"{column} / {len(sums)}", b.loops, len(sums))
            point.set_reduced(sums)
            point.store_all()

    def store_width(self) -> int:
        return self.origin.widest(self.geometry.stage.stores, self.factors[1].loops)
