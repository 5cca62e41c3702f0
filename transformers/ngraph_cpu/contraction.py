"""The code of one task of a contraction.

A task packs its part of `b` into narrow panels, sums each tile in registers, and runs the stage's
stores on the sums while they are still in the first-level cache.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ngraph.ir.affine import Affine, row_major_strides
from ngraph.schedule.ir import Access, Buffer, Load, Reduced, Stage, Store
from ngraph.schedule.target import Target
from ngraph.util.alignment import aligned
from ngraph.util.dtypes import INT64
from ngraph_cpu.blocking import Blocking, ceil_div
from ngraph_cpu.code import Value, digits
from ngraph_cpu.microkernel import Microkernel, Term
from ngraph_cpu.nests import Loops, blocks, emit_elementwise, nest, size_of
from ngraph_cpu.point import Frame, Point
from ngraph_cpu.prefetch import Runs, list_lines, share_of


class _Tile(NamedTuple):
    """A short last tile overlaps the one before it, and does not store the first `skip` rows."""

    number: Value
    corner: Point
    sums: str
    skip: Value
    stop: Value | int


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
        self.prefetches = bool(self.listed or self.lists_a or later)
        sizes = [
            self.depth * self.block * self.packs_b,
            self.depth * self.height * self.packs_a,
            self.height * self.block * (self.tiles_per_task if self.adds else 1),
        ]
        self._scratch_sizes = [aligned(size * self.dtype.itemsize) for size in sizes]
        # One address for each step of a tile's sums.
        self._steps = self.depth * self.block // self.panel if self.prefetches else 0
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
            self._sum_block(point, self.terms, width)
            return
        zeros = code.constant(0, self.dtype, self.lanes)
        code.fill(self.sums, zeros, self.tiles_per_task * self.height * self.block)
        (dim, extent), inner = self.terms[self.cut], self.terms[self.cut + 1 :]

        def block(p: Point, length: int) -> None:
            self._sum_block(p, [(dim, length), *inner], width)

        def ragged_block(first: Value, _: list[Value]) -> None:
            # A whole block is packed, so one at the end starts early.
            start = first.intrinsic("smin", extent - self.depth)
            used = first - start, (stop - first).intrinsic("smin", self.depth)
            self._sum_block(point.moved(dim, start), [(dim, self.depth)], width, used)

        if self.ragged == dim:
            first, stop = self._bounds(point)
            code.loop_if_any(first, stop, self.depth, ragged_block)
        else:
            blocks(point, self.terms[: self.cut + 1], self.cut_length, block)
        self._each_tile(point, lambda tile: self._store_tile(tile, width))

    def _tile_at(self, point: Point, number: Value) -> _Tile:
        dim, extent = self.rows
        *outer, along = digits(
            number, [*(n for _, n in self.row_loops), ceil_div(extent, self.height)]
        )
        start = along * self.height + self.first_row
        shifted = start.intrinsic("smin", extent - self.height)
        for (outer_dim, _), position in zip(self.row_loops, outer):
            point = point.moved(outer_dim, position)
        within = number - self.first_tile
        sums = self.code.offset(
            self.sums, self.dtype, within * (self.height * self.block) if self.adds else 0
        )
        stop = (
            (self.row_end - shifted).intrinsic("smin", self.height)
            if self.ragged == dim
            else self.height
        )
        return _Tile(within, point.moved(dim, shifted), sums, start - shifted, stop)

    def _each_tile(self, point: Point, body: Callable[[_Tile], None]) -> None:
        self.code.loop(
            self.first_tile, self.last_tile, 1, lambda n, _: body(self._tile_at(point, n))
        )

    def _pack(self, point: Point, factor: Load, loops: Loops, pitch: int, place: str) -> None:
        """Copy a factor over `loops` to `place`. Runs of the last loop lie `pitch` apart."""
        address = self.frame.addresses[factor]
        extents = tuple(extent for _, extent in loops)
        flat = Buffer(factor.buffer.node, (0,), self.dtype).pinned()
        packed = Buffer(factor.buffer.node, (*extents[:-1], pitch), self.dtype).pinned()
        steps = Affine.combine(
            (Affine.of(n), address.step(dim)) for n, (dim, _) in enumerate(loops)
        )
        load = Load(self.dtype, (), flat, (steps,))
        store = Store(self.dtype, (load,), packed, tuple(map(Affine.of, range(len(loops)))))
        frame = Frame(
            self.code,
            Stage(extents, len(loops), None, [store]),
            {flat: point.pointer(factor), packed: place},
        )
        emit_elementwise(Point(frame), [], frame.merged(enumerate(extents)), self.target)

    def _pack_panel(self, point: Point, terms: Loops, column: Value, columns: int) -> None:
        code, dtype, depth = self.code, self.dtype, size_of(terms)
        pitch = ceil_div(columns, self.lanes) * self.lanes
        place = code.offset(self.packed, dtype, column * depth)
        if columns < pitch:
            # Stale values in the spare lanes could be subnormal, which is slow.
            zeros = code.constant(0, dtype, self.lanes)
            code.loop(
                pitch - self.lanes,
                depth * pitch,
                pitch,
                lambda i, _: code.store(code.offset(place, dtype, i), zeros),
            )
        loops = [*terms, (self.columns[0], columns)]
        self._pack(point.moved(self.columns[0], column), self.b, loops, pitch, place)

    def _rows_of(self, tile: _Tile, terms: Loops) -> tuple[str, int, Sequence[int]]:
        """Where a tile's part of `a` is, its stride along the rows, and along each of `terms`."""
        address, dim = self.frame.addresses[self.a], self.rows[0]
        if not self.packs_a:
            return (
                tile.corner.pointer(self.a),
                address.step(dim),
                [address.step(d) for d, _ in terms],
            )
        loops = [*terms, (dim, self.height)]
        self._pack(tile.corner, self.a, loops, self.height, self.packed_rows)
        return self.packed_rows, 1, row_major_strides([n for _, n in loops])

    def _ahead_of(self, tile: _Tile, terms: Loops, width: int) -> list[Runs]:
        """What to prefetch during one tile, the most urgent first."""

        def rows(access: Access, first: int, length: int) -> Runs:
            return Runs(
                lambda n: tile.corner.moved(self.rows[0], n + first).pointer(access),
                self.height,
                length * access.dtype.itemsize,
            )

        overall = self.task * self.tiles_per_task + tile.number
        return [
            *(rows(access, 0, width) for access in self.listed),
            *[rows(self.a, self.height, size_of(terms))] * self.lists_a,
            *(share_of(runs, overall, self.tasks * self.tiles_per_task) for runs in self.later),
        ]

    def _sum_block(
        self, point: Point, terms: Loops, width: int, used: tuple[Value, Value] | None = None
    ) -> None:
        """`used` gives the first term that counts, and how many do."""
        code, dtype, depth = self.code, self.dtype, size_of(terms)

        def sum_tile(tile: _Tile) -> None:
            a, row_stride, a_strides = self._rows_of(tile, terms)
            if self.prefetches:
                steps = depth * ceil_div(width, self.panel)
                list_lines(code, self.ahead, steps, self._ahead_of(tile, terms, width))

            def sum_panel(column: Value, columns: int) -> None:
                vectors = ceil_div(columns, self.lanes)
                if self.packs_b:
                    b = code.offset(self.packed, dtype, column * depth)
                    b_strides = row_major_strides([*(n for _, n in terms), vectors * self.lanes])
                else:
                    b = point.moved(self.columns[0], column).pointer(self.b)
                    b_strides = tuple(self.frame.addresses[self.b].step(dim) for dim, _ in terms)
                loops = _joined(list(map(Term, (n for _, n in terms), a_strides, b_strides)))
                rows = a
                if used:
                    rows = code.offset(a, dtype, used[0] * a_strides[0])
                    b = code.offset(b, dtype, used[0] * b_strides[0])
                    loops = (loops[0]._replace(extent=0),)
                kernel = Microkernel(
                    dtype,
                    self.lanes,
                    self.height,
                    vectors,
                    row_stride,
                    loops,
                    self.block,
                    self.adds,
                    self.prefetches,
                )
                panel = column.binary("udiv", self.panel)
                ahead = code.offset(self.ahead, INT64, panel * depth)
                kernel.call(
                    code,
                    rows,
                    b,
                    code.offset(tile.sums, dtype, column),
                    ahead,
                    used[1] if used else 0,
                )

            code.in_parts(width, self.panel, sum_panel)
            if not self.adds:
                self._store_tile(tile, width)

        def pack() -> None:
            code.in_parts(width, self.panel, lambda *panel: self._pack_panel(point, terms, *panel))

        if self._is_new is not None:
            code.branch(self._is_new, pack)
        elif self.packs_b:
            pack()
        self._each_tile(point, sum_tile)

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
