"""The code of one task of a contraction.

A task packs its part of `b` into narrow panels, sums each tile in registers, and runs the stage's
stores on the sums while they are still in the first-level cache.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ngraph.ir.affine import row_major_strides
from ngraph.ir.lengths import is_open, typical
from ngraph.schedule import costs
from ngraph.schedule.geometry import size_of
from ngraph.schedule.ir import Access, Load, Reduced
from ngraph.schedule.target import Target
from ngraph.util.alignment import aligned
from ngraph.util.dtypes import INT64, DType
from ngraph_cpu.blocking import Blocking, ceil_div
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Value, digits
from ngraph_cpu.microkernel import Microkernel, Term
from ngraph_cpu.nests import Loops, blocks, nest
from ngraph_cpu.packing import Copier, Pairs, half_of
from ngraph_cpu.point import Point
from ngraph_cpu.prefetch import Runs, list_lines, share_of


class _Tile(NamedTuple):
    """A short last tile overlaps the one before it, and does not store the first `skip` rows."""

    number: Value
    corner: Point
    sums: str
    skip: Value
    stop: Value | int


class _Rows(NamedTuple):
    """Where a tile's part of `a` is, and its strides along the rows and each loop of the sum."""

    start: str
    dtype: DType
    height: int
    stride: int
    strides: Sequence[int]


class Contraction(Blocking):
    """The part of a stage that covers `extents` from `origin` on.

    Meanwhile it prefetches `later`, the memory that the stages after it need.
    """

    def __init__(
        self, origin: Point, extents: Sequence[int], target: Target, later: Sequence[Runs] = ()
    ) -> None:
        super().__init__(origin.frame, extents, target)
        self.code, self.origin = origin.frame.code, origin
        self.later = later
        # Whether an open sum is one block in this call. All tiles then share one place for sums.
        self._is_short: Value | None = None
        prefetches = self.listed or self.lists_a or self.lists_b or later
        sizes = [
            self.depth * self.block * self.packs_b,
            self.depth * self.height * self.strip * self.packs_a,
            self.height * self.block * (self.most_tiles if self.adds else 1),
        ]
        self._scratch_sizes = [aligned(size * self.dtype.itemsize) for size in sizes]
        # One address for each step of a tile's sums.
        self._steps = self.depth * self.block // self.panel if prefetches else 0
        self.scratch_bytes = sum(self._scratch_sizes) + aligned(8 * self._steps)

    def emit(self, task: Value, scratch: str, is_new: Value | None = None) -> None:
        """Where `is_new` is false, `scratch` still holds this task's part of `b`."""
        code, self.task, self._is_new = self.code, task, is_new
        self.packed, self.packed_rows, self.sums, self.ahead = (
            code.assign(f"getelementptr i8, ptr {scratch}, i64 {sum(self._scratch_sizes[:n])}")
            for n in range(4)
        )
        if self._steps:
            idle = Value(code, code.assign(f"ptrtoint ptr {self.sums} to i64"), INT64)
            idle = idle.splat(8)
            code.loop(
                0, self._steps, 8, lambda i, _: code.store(code.offset(self.ahead, INT64, i), idle)
            )
        *batch, column_block, row_block = digits(
            task, [*(n for _, n in self.batch_loops), self.column_blocks, self.row_blocks]
        )
        point = self.origin.moved(self.columns[0], column_block * self.block)
        for (dim, _), position in zip(self.batch_loops, batch):
            point = point.moved(dim, position)
        self.first_tile = row_block * self.tiles_per_task
        self.last_tile = (self.first_tile + self.tiles_per_task).intrinsic("smin", self.row_tiles)
        # The rows that the tiles start from, and that they end before.
        self.first_row, self.row_end = code.integer(0), code.integer(self.rows[1])
        run = self._group if self.ragged == self.rows[0] else self._column_block
        code.for_part(column_block, self.columns[1], self.block, lambda width: run(point, width))

    def _bounds(self, point: Point) -> list[Value]:
        assert self.frame.stage.core is not None
        return Point(self.frame, point.position).evaluate(self.frame.stage.core.args[2:])

    def _group(self, point: Point, width: int) -> None:
        """The rows of a grouped product, as many at a time as there is room for."""
        start, self.row_end = self._bounds(point)

        def some_rows(first: Value, _: list[Value]) -> None:
            tiles = (self.row_end - first + (self.height - 1)).binary("udiv", self.height)
            self.first_row, self.last_tile = first, tiles.intrinsic("smin", self.tiles_per_task)
            self._column_block(point, width)

        self.code.loop_if_any(start, self.row_end, self.tiles_per_task * self.height, some_rows)

    def _column_block(self, point: Point, width: int) -> None:
        code = self.code
        if not self.adds:
            self._sum_block(point, self.terms, width, is_last=True)
            return
        (dim, extent), inner = self.terms[self.cut], self.terms[self.cut + 1 :]
        if is_open(extent) and self.cut == 0 and self.ragged is None:
            self._is_short = code.integer(extent) < self.cut_length + 1
            code.branch(self._is_short ^ True, lambda: self._clear_sums(self.tiles_per_task))
        else:
            self._clear_sums(self.tiles_per_task)

        def block(p: Point, length: int) -> None:
            self._sum_block(p, [(dim, length), *inner], width)

        def ragged_block(first: Value, _: list[Value]) -> None:
            length = code.part((stop - first).intrinsic("smin", self.depth), self.depth)
            block(point.moved(dim, first), length)

        if self.ragged == dim:
            first, stop = self._bounds(point)
            code.loop_if_any(first, stop, self.depth, ragged_block)
        elif self.cut == 0:
            # The epilogue follows each tile's last block, while that is in the cache.
            last = (extent - 1) // self.cut_length * self.cut_length
            rest = extent - last
            if is_open(extent):
                code.loop_if_any(
                    0,
                    last,
                    self.cut_length,
                    lambda at, _: block(point.moved(dim, at), self.cut_length),
                )
                rest = code.part(code.integer(rest), self.cut_length)
            else:
                blocks(point, [(dim, last)], self.cut_length, block)
            self._sum_block(point.moved(dim, last), [(dim, rest), *inner], width, is_last=True)
            return
        else:
            blocks(point, self.terms[: self.cut + 1], self.cut_length, block)
        self._each_tile(point, lambda tile: self._store_tile(tile, width))

    def _clear_sums(self, tiles: int) -> None:
        zeros = self.code.constant(0, self.dtype, self.lanes)
        self.code.fill(self.sums, zeros, tiles * self.height * self.block)

    def _tile_at(self, point: Point, number: Value) -> _Tile:
        dim, extent = self.rows
        *outer, along = digits(
            number, [*(n for _, n in self.row_loops), ceil_div(extent, self.height)]
        )
        start = along * self.height + self.first_row
        shifted = start.intrinsic("smin", extent - self.height)
        if is_open(extent):
            shifted = shifted.intrinsic("smax", 0)
        for (outer_dim, _), position in zip(self.row_loops, outer):
            point = point.moved(outer_dim, position)
        within = number - self.first_tile
        place = within if self._is_short is None else within.where(self._is_short, 0)
        sums = self.code.offset(
            self.sums, self.dtype, place * (self.height * self.block) if self.adds else 0
        )
        stop = (
            (self.row_end - shifted).intrinsic("smin", self.height)
            if self.ragged == dim or is_open(extent)
            else self.height
        )
        return _Tile(within, point.moved(dim, shifted), sums, start - shifted, stop)

    def _each_tile(self, point: Point, body: Callable[[_Tile], None]) -> None:
        loop = self.code.loop_if_any if is_open(self.row_tiles) else self.code.loop
        loop(self.first_tile, self.last_tile, 1, lambda n, _: body(self._tile_at(point, n)))

    def _copy(self, factor: Load, source: str, place: str, loops: Sequence[Term]) -> None:
        copier = Copier(self.code, factor, self.target)
        if self.unit is None:
            copier.copy(source, place, loops, self.dtype)
        else:
            copier.copy_pairs(source, place, loops, self._paired_terms)

    def _term_loops(self, factor: Load, terms: Loops, pitch: int) -> list[Term]:
        """For a copy of `factor` whose terms lie `pitch` apart."""
        strides = row_major_strides([*(n for _, n in terms), pitch])
        address = self.frame.addresses[factor]
        loops = [Term(n, address.step(dim), stride) for (dim, n), stride in zip(terms, strides)]
        return loops if self.unit is None else [*loops[:-1], Pairs(*loops[-1])]

    def _pack_columns(self, point: Point, terms: Loops, width: int) -> None:
        code, depth = self.code, size_of(terms)
        step = self.frame.addresses[self.b].step(self.columns[0])
        if is_open(width):
            self._each_panel(width, functools.partial(self._pack_panel, point, terms))
            return
        panels, rest = divmod(width, self.panel)
        if panels:
            loops = self._term_loops(self.b, terms, self.panel)
            # Either way, `b` is read in the order of its memory.
            across = Term(panels, step * self.panel, depth * self.panel)
            loops.insert(len(loops) if step == 1 else 0, across)
            self._copy(
                self.b, point.pointer(self.b), self.packed, [*loops, Term(self.panel, step, 1)]
            )
        if rest:
            self._pack_panel(point, terms, code.integer(width - rest), rest)

    def _each_panel(self, width: int, body: Callable[[Value, int], None]) -> None:
        """Call `body(first column, columns)`. An open width is cut as its greatest would be."""
        code = self.code

        def open_panel(column: Value, most: int) -> None:
            rest = code.integer(width) - column
            code.branch(
                rest > 0, lambda: body(column, code.part(rest.intrinsic("smin", most), most))
            )

        code.in_parts(typical(width), self.panel, open_panel if is_open(width) else body)

    def _pack_panel(self, point: Point, terms: Loops, column: Value, columns: int) -> None:
        code, dtype, depth = self.code, self.dtype, size_of(terms)
        pitch = ceil_div(typical(columns), self.lanes) * self.lanes
        place = code.offset(self.packed, dtype, column * depth)

        def clear() -> None:
            # Stale values in the spare lanes could be subnormal, which is slow.
            code.fill(place, code.constant(0, dtype, self.lanes), depth * pitch)

        if is_open(columns):
            code.branch(code.integer(columns) < pitch, clear)
        elif columns < pitch:
            clear()
        source = point.moved(self.columns[0], column).pointer(self.b)
        across = Term(columns, self.frame.addresses[self.b].step(self.columns[0]), 1)
        self._copy(self.b, source, place, [*self._term_loops(self.b, terms, pitch), across])

    def _pack_strip(self, point: Point, tile: _Tile, terms: Loops) -> None:
        """The rows of `strip` tiles, which lie side by side, so that each line is read once."""
        code, dtype, size = self.code, self.dtype, size_of(terms) * self.height
        numbers = (tile.number + self.first_tile + n for n in range(self.strip))
        tiles = [self._tile_at(point, n.intrinsic("smin", self.last_tile - 1)) for n in numbers]
        sources = [own.corner.pointer(self.a) for own in tiles]

        def copy(loops: Sequence[Term], read: Value, written: Value) -> None:
            if loops:
                extent, a, b = loops[0]
                code.loop(0, extent, 1, lambda k, _: copy(loops[1:], read + k * a, written + k * b))
                return
            for n, source in enumerate(sources):
                own = self.a.dtype
                rows = cast(code.load(code.offset(source, own, read), own, self.height), dtype)
                code.store(code.offset(self.packed_rows, dtype, written + n * size), rows)

        copy(_joined(self._term_loops(self.a, terms, self.height)), *[code.integer(0)] * 2)

    def _rows_of(self, point: Point, tile: _Tile, terms: Loops) -> _Rows:
        code, address = self.code, self.frame.addresses[self.a]
        source, step = tile.corner.pointer(self.a), address.step(self.rows[0])
        if not self.packs_a:
            return _Rows(source, self.dtype, self.height, step, [address.step(d) for d, _ in terms])
        loops, place = self._term_loops(self.a, terms, self.height), self.packed_rows
        if self.a.dtype != self.dtype and address.step(terms[-1][0]) == 1:
            # It is copied only to be widened, so its rows stay rows.
            loops = self._term_loops(self.a, terms, 1)
            self._copy(self.a, source, place, [Term(self.height, step, self.depth), *loops])
            return _Rows(place, self.dtype, self.height, self.depth, [x.b_stride for x in loops])
        if self.strip > 1:
            within = tile.number.binary("urem", self.strip)
            code.branch(within.compare("eq", 0), lambda: self._pack_strip(point, tile, terms))
            place = code.offset(place, self.dtype, within * (size_of(terms) * self.height))
        else:
            self._copy(self.a, source, place, [*loops, Term(self.height, step, 1)])
        return _Rows(place, self.dtype, self.height, 1, [loop.b_stride for loop in loops])

    def _ahead_of(
        self, point: Point, tile: _Tile, terms: Loops, width: int, is_last: bool
    ) -> list[Runs]:
        """What to prefetch during one tile, the most urgent first."""

        def rows(access: Access, first: int, length: int) -> Runs:
            return Runs(
                lambda n: tile.corner.moved(self.rows[0], n + first).pointer(access),
                self.height,
                length * access.dtype.itemsize,
            )

        wanted = [rows(access, 0, width) for access in self.listed if is_last]
        if self.lists_a and self.strip == 1:
            wanted.append(rows(self.a, self.height, size_of(terms)))
        elif self.lists_a:
            count, within = self.strip * self.height, tile.number.binary("urem", self.strip)
            ahead = tile.corner.moved(
                self.rows[0], (self.code.integer(self.strip) - within) * self.height
            )
            wanted.append(
                share_of(
                    self._box(ahead, self.a, (self.rows[0], count), terms[0]), within, self.strip
                )
            )
        if self.lists_b and not (is_last and self.adds):
            ahead = (
                point.moved(*terms[0]) if self.adds else point.moved(self.columns[0], self.block)
            )
            box = self._box(ahead, self.b, (self.columns[0], width), terms[0])
            wanted.append(share_of(box, tile.number, self.tiles_per_task))
        overall, tiles = (
            self.task * self.tiles_per_task + tile.number,
            typical(self.tasks) * typical(self.tiles_per_task),
        )
        return wanted + [share_of(runs, overall, tiles) for runs in self.later]

    def _box(self, corner: Point, factor: Load, *sides: tuple[int, int]) -> Runs:
        address = self.frame.addresses[factor]
        (_, length), (dim, count) = sorted(sides, key=lambda side: abs(address.step(side[0])))
        return Runs(
            lambda n: corner.moved(dim, n).pointer(factor), count, length * factor.dtype.itemsize
        )

    def _sum_block(self, point: Point, terms: Loops, width: int, is_last: bool = False) -> None:
        code, address, unpaired = self.code, self.frame.addresses[self.a], terms
        if self.unit is not None:
            # From here on, a term is two neighbours along the last loop, packed into 32 bits.
            dim, self._paired_terms = terms[-1]
            terms = [*terms[:-1], (dim, half_of(code, self._paired_terms + 1))]

        def whole(tile: _Tile) -> None:
            rows = self._rows_of(point, tile, terms)
            depth, period = self._listed_steps(terms), 0
            if wanted := self._ahead_of(point, tile, unpaired, width, is_last):
                steps = depth * ceil_div(typical(width), self.panel)
                most = 1 if depth % self.unroll else self.unroll
                period = list_lines(code, self.ahead, steps, wanted, most)
            self._multiply(point, rows, terms, width, tile.sums, period)

        def row_by_row(tile: _Tile) -> None:
            def row(n: Value, _: list[Value]) -> None:
                start = tile.corner.moved(self.rows[0], n).pointer(self.a)
                rows = _Rows(start, self.a.dtype, 1, 0, [address.step(dim) for dim, _ in terms])
                if self.unit is not None:
                    self._copy(
                        self.a, start, self.packed_rows, loops := self._term_loops(self.a, terms, 1)
                    )
                    rows = _Rows(self.packed_rows, self.dtype, 1, 0, [x.b_stride for x in loops])
                sums = code.offset(tile.sums, self.dtype, n * self.block)
                self._multiply(point, rows, terms, width, sums, 0)

            code.loop(tile.skip, tile.stop, 1, row)

        def sum_tile(tile: _Tile) -> None:
            if is_last and self._is_short is not None:
                code.branch(self._is_short, lambda: self._clear_sums(1))
            if is_open(self.rows[1]):
                is_short = code.integer(self.rows[1]) < self.height
                code.branch(is_short, lambda: row_by_row(tile), lambda: whole(tile))
            else:
                whole(tile)
            if is_last:
                self._store_tile(tile, width)

        def pack() -> None:
            self._pack_columns(point, terms, width)

        if self._is_new is not None:
            code.branch(self._is_new, pack)
        elif self.packs_b:
            pack()
        self._each_tile(point, sum_tile)

    def _listed_steps(self, terms: Loops) -> int:
        """The steps of a panel that its prefetches are spread over. An open block may end early."""
        depth = size_of(terms)
        return min(typical(depth), costs.OPEN_LISTED_STEPS) if is_open(depth) else depth

    def _multiply(
        self, point: Point, rows: _Rows, terms: Loops, width: int, sums: str, period: int
    ) -> None:
        code, dtype, depth = self.code, self.dtype, size_of(terms)

        def sum_panel(column: Value, columns: int) -> None:
            vectors = ceil_div(typical(columns), self.lanes)
            if self.packs_b:
                b = code.offset(self.packed, dtype, column * depth)
                b_strides = row_major_strides([*(n for _, n in terms), vectors * self.lanes])
            else:
                b = point.moved(self.columns[0], column).pointer(self.b)
                b_strides = tuple(self.frame.addresses[self.b].step(dim) for dim, _ in terms)
            first, *inner = _joined(list(map(Term, (n for _, n in terms), rows.strides, b_strides)))
            count = first.extent if is_open(first.extent) else 0
            kernel = Microkernel(
                dtype,
                self.lanes,
                rows.height,
                vectors,
                rows.stride,
                (first._replace(extent=0) if count else first, *inner),
                self.block,
                self.adds,
                self.unroll if rows.height == self.height else 1,
                period,
                (rows.dtype, dtype if self.packs_b else self.b.dtype),
                self.target.vector_unit.by_lane,
                self.unit,
            )
            ahead = code.offset(
                self.ahead, INT64, column.binary("udiv", self.panel) * self._listed_steps(terms)
            )
            kernel.call(code, rows.start, b, code.offset(sums, dtype, column), ahead, count)

        self._each_panel(width, sum_panel)

    def _store_tile(self, tile: _Tile, width: int) -> None:
        code, stage, dim = self.code, self.frame.stage, self.columns[0]
        corner, sums = tile.corner, tile.sums
        results = [expr for expr in stage.expressions if isinstance(expr, Reduced)]

        def row(number: Value, _: list[Value]) -> None:
            start = code.offset(sums, self.dtype, number * self.block - corner.position[dim])

            def store(p: Point, _: list[Value]) -> None:
                total = code.load(
                    code.offset(start, self.dtype, p.position[dim]), self.dtype, p.width
                )
                p.known.update(dict.fromkeys(results, total))
                p.store_all()

            nest(
                corner.moved(self.rows[0], number), [(dim, width)], self.lanes, store, stage.stores
            )

        code.loop(tile.skip, tile.stop, 1, row)


def _joined(terms: Sequence[Term]) -> tuple[Term, ...]:
    """With neighbours merged where one longer loop does for both."""
    result: list[Term] = []
    for term in terms:
        if result and result[-1][1:] == (term.a_stride * term.extent, term.b_stride * term.extent):
            term = term._replace(extent=term.extent * result.pop().extent)
        result.append(term)
    return tuple(result)
