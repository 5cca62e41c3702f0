"""Products on a multiprocessor's ordinary cores."""

import itertools
from collections.abc import Iterable, Sequence

from ngraph.ir.lengths import is_open
from ngraph.schedule.geometry import size_of
from ngraph_cuda.point import WIDEST_ACCESS
from ngraph_cuda.product import Factor, ProductCode, Tile
from ngraph_cuda.source import type_name

# The threads of a block form a square with this side.
_SIDE = 16
# A long sum is made in runs of so many terms, which keeps its rounding error small.
_RUN = 256


class ScalarProduct(ProductCode):
    """Each thread keeps up to 4 by 4 sums, and makes them with fused multiply-adds."""

    depth = 16

    def tiles(self) -> Iterable[Tile]:
        return [(_SIDE * m, _SIDE * n) for m in (1, 2, 4) for n in (1, 2, 4)]

    def slab_cycles(self, tile: Tile, fetches: int) -> float:
        m, n = (side // _SIDE for side in tile)
        return m * n + m + n + fetches

    def slab_shape(self, factor: Factor, side: int) -> tuple[int, int]:
        return self.depth, side + 4

    def put(self, factor: Factor, slab: str, term: str, row: str, pack: str) -> None:
        if not factor.is_along_terms:
            self.body.add(f"*({factor.pack_type}*)&{slab}[{term}][{row}] = {pack};")
            return
        for lane in range(factor.width):
            self.body.add(f"{slab}[{term} + {lane}][{row}] = {pack}.at[{lane}];")

    def begin(self) -> None:
        body, self._shares = self.body, [side // _SIDE for side in self.tile]
        # Where each thread's part of the tile starts.
        self._own = [body.let("I", f"thread {x} {_SIDE} * {n}") for x, n in zip("/%", self._shares)]
        is_long = is_open(terms := size_of(self.terms)) or terms > 2 * _RUN
        self._sums = body.fresh()
        self._running = body.fresh() if is_long else self._sums
        lengths = "".join(f"[{n}]" for n in self._shares)
        for name in dict.fromkeys([self._sums, self._running]):
            body.add(f"{type_name(self.dtype)} {name}{lengths} = {{}};")

    def _read(self, row: str, start: str, count: int) -> list[str]:
        length = min(count, WIDEST_ACCESS // self.dtype.itemsize)
        type_ = f"Pack<{type_name(self.dtype)}, {length}>"
        packs = [
            self.body.let(type_, f"*(const {type_}*)&{row}[{start} + {n}]")
            for n in range(0, count, length)
        ]
        return [f"{pack}.at[{n}]" for pack in packs for n in range(length)]

    def multiply(self, slabs: Sequence[str], first_term: str) -> None:
        body, running = self.body, self._running
        places = [f"[{m}][{n}]" for m, n in itertools.product(*map(range, self._shares))]
        with body.loop(0, self.depth, unroll=self.depth) as term:
            rows = (f"{slab}[{term}]" for slab in slabs)
            left, right = map(self._read, rows, self._own, self._shares)
            for at, (x, y) in zip(places, itertools.product(left, right)):
                body.add(f"{running}{at} = multiply_add({x}, {y}, {running}{at});")
        if running != self._sums:
            end = f"{first_term} + {self.depth}"
            with body.block(f"if (({end}) % {_RUN} == 0 || {end} >= {size_of(self.terms)})"):
                for at in places:
                    body.add(f"{self._sums}{at} += {running}{at}, {running}{at} = 0;")

    def store(self) -> None:
        rows, columns = self._shares
        width = min(self.store_width(), columns)
        with (
            self.body.loop(0, rows, unroll=rows) as m,
            self.body.loop(0, columns, width, unroll=columns // width) as n,
        ):
            sums = [f"{self._sums}[{m}][{n} + {lane}]" for lane in range(width)]
            self.finish(f"{self._own[0]} + {m}", f"{self._own[1]} + {n}", sums)
