"""A tiled product with its epilogue. Factors are read through their views, as windows are.

A block sums one tile of the result. It moves a slab of each factor into shared memory, and fetches
the next slabs into registers while it multiplies these.
"""

import itertools
from typing import NamedTuple

from ngraph.ir.lengths import is_open
from ngraph.schedule.ir import Load, Product
from ngraph_cuda.point import Point
from ngraph_cuda.source import THREADS, Loops, size_of, type_name
from ngraph_cuda.stages import BUSY_BLOCKS

# The threads of a block form a square with this side, and a slab has as many terms.
_SIDE = 16
# A long sum is made in runs of so many terms, which keeps its rounding error small.
_RUN = 256


class _Factor(NamedTuple):
    load: Load
    # The dims of the result that the other factor lacks, and how many of them a thread takes.
    loops: Loops
    per_thread: int

    @property
    def tile(self) -> int:
        return _SIDE * self.per_thread

    @property
    def tiles(self) -> int:
        return -(-size_of(self.loops) // self.tile)


class ProductCode:
    def __init__(self, origin: Point, block: str) -> None:
        self._body, self._geometry = body, geometry = origin.body, origin.geometry
        stage = geometry.stage
        assert isinstance(stage.core, Product)
        self._type = type_name(stage.core.dtype)
        a, b = sorted(stage.core.factors, key=lambda x: stage.order[-1] in x.dims)
        loops = geometry.merged((d, stage.extents[d]) for d in stage.order if d < stage.rank)
        batch = [x for x in loops if x[0] in a.dims & b.dims]
        columns = [x for x in loops if x[0] in b.dims - a.dims]
        rows = [x for x in loops if x[0] not in b.dims]
        reduced = sorted(
            range(stage.rank, len(stage.extents)), key=lambda d: -abs(a.address.step(d))
        )
        self._terms = geometry.merged((dim, stage.extents[dim]) for dim in reduced)

        def cost(factors: tuple[_Factor, _Factor]) -> float:
            x, y = factors
            step = x.per_thread * y.per_thread + 2 * (x.per_thread + y.per_thread)
            return max(size_of(batch) * x.tiles * y.tiles, BUSY_BLOCKS) * step

        shapes = [
            (_Factor(a, rows, m), _Factor(b, columns, n)) for m in (1, 2, 4) for n in (1, 2, 4)
        ]
        self._factors = min(shapes, key=cost)
        counts = [size_of(batch), *(x.tiles for x in self._factors)]
        self.blocks = counts[0] * counts[1] * counts[2]
        which, *tiles = body.digits(block, counts)
        self._origin = origin.at(which, batch)
        self._firsts = [body.let("I", f"{n} * {x.tile}") for n, x in zip(tiles, self._factors)]
        # Where each thread's part of the tile starts.
        self._own = [
            body.let("I", f"thread {operator} {_SIDE} * {x.per_thread}")
            for operator, x in zip("/%", self._factors)
        ]
        self._sums = body.fresh()
        self._sum()
        self._store()

    def _places(self, factor: _Factor) -> list[tuple[str, str]]:
        """The terms and the rows of a slab that a thread moves. Neighbours move neighbours."""
        numbers = [f"(thread + {n * THREADS})" for n in range(factor.per_thread)]
        if abs(factor.load.address.step(self._terms[-1][0])) == 1:
            return [(f"thread % {_SIDE}", f"{n} / {_SIDE}") for n in numbers]
        return [(f"{n} / {factor.tile}", f"thread % {factor.tile}") for n in numbers]

    def _fetch(self, registers: list[list[str]], first_term: str) -> None:
        body, terms = self._body, size_of(self._terms)
        for factor, first, own in zip(self._factors, self._firsts, registers):
            for (term, row), register in zip(self._places(factor), own):
                # Rows beyond the end repeat the last, and are not stored. Such terms are zeros.
                row = body.let("I", f"f_min<I>({first} + {row}, {size_of(factor.loops) - 1})")
                term = body.let("I", f"{first_term} + {term}")
                point = self._origin.at(row, factor.loops).at(term, self._terms)
                body.add(f"{register} = {term} < {terms} ? {point.element(factor.load)} : 0;")

    def _sum(self) -> None:
        body, (a, b) = self._body, self._factors
        is_long = is_open(terms := size_of(self._terms)) or terms > 2 * _RUN
        running = body.fresh() if is_long else self._sums
        for name in dict.fromkeys([self._sums, running]):
            body.add(f"{self._type} {name}[{a.per_thread}][{b.per_thread}] = {{}};")
        places = [f"[{m}][{n}]" for m in range(a.per_thread) for n in range(b.per_thread)]
        # The spare elements spread a column over the banks of shared memory.
        slabs = [body.shared(x.load.dtype, _SIDE, x.tile + 4) for x in self._factors]
        registers = [
            [body.let(self._type, "0") for _ in range(x.per_thread)] for x in self._factors
        ]
        self._fetch(registers, "0")
        with body.loop(0, size_of(self._terms), _SIDE) as first_term:
            for factor, slab, own in zip(self._factors, slabs, registers):
                for (term, row), register in zip(self._places(factor), own):
                    body.add(f"{slab}[{term}][{row}] = {register};")
            body.add("__syncthreads();")
            self._fetch(registers, f"{first_term} + {_SIDE}")
            with body.loop(0, _SIDE, unroll=_SIDE) as term:
                left, right = (
                    self._read(x, f"{slab}[{term}]", start)
                    for x, slab, start in zip(self._factors, slabs, self._own)
                )
                for at, (x, y) in zip(places, itertools.product(left, right)):
                    body.add(f"{running}{at} = multiply_add({x}, {y}, {running}{at});")
            body.add("__syncthreads();")
            if is_long:
                end = f"{first_term} + {_SIDE}"
                with body.block(f"if (({end}) % {_RUN} == 0 || {end} >= {size_of(self._terms)})"):
                    for at in places:
                        body.add(f"{self._sums}{at} += {running}{at}, {running}{at} = 0;")

    def _read(self, factor: _Factor, row: str, start: str) -> list[str]:
        length = min(factor.per_thread, 16 // factor.load.dtype.itemsize)
        type_ = f"Pack<{self._type}, {length}>"
        packs = [
            self._body.let(type_, f"*(const {type_}*)&{row}[{start} + {n}]")
            for n in range(0, factor.per_thread, length)
        ]
        return [f"{pack}.at[{n}]" for pack in packs for n in range(length)]

    def _store(self) -> None:
        body, (a, b) = self._body, self._factors
        width = min(self._origin.widest(self._geometry.stage.stores, b.loops), b.per_thread)
        with (
            body.loop(0, a.per_thread, unroll=a.per_thread) as m,
            body.loop(0, b.per_thread, width, unroll=b.per_thread // width) as n,
        ):
            row, column = (
                body.let("I", " + ".join(parts)) for parts in zip(self._firsts, self._own, (m, n))
            )
            with body.block(f"if ({row} < {size_of(a.loops)} && {column} < {size_of(b.loops)})"):
                point = self._origin.at(row, a.loops).at(f"{column} / {width}", b.loops, width)
                point.set_reduced([f"{self._sums}[{m}][{n} + {lane}]" for lane in range(width)])
                point.store_all()
