"""Contractions, in tiles that stay in registers.

Vectors lie along one dim of the result, the *columns*, which only one factor has. The other
factor gives the *rows*. A task takes a block of columns and some row tiles. It packs its part of
the first factor into narrow panels, sums each tile in registers, and runs the stage's stores on
the sums while they are still in the first-level cache.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ngraph.compiler.affine import Affine, row_major_strides
from ngraph.compiler.kernels import Target
from ngraph.compiler.kernels.ir import Buffer, Folded, Load, Stage, Store
from ngraph.compiler.kernels.memory import aligned
from ngraph.util.dtypes import DType
from ngraph_cpu.code import Code, Module, Value
from ngraph_cpu.nests import Loops, emit_elementwise, nest
from ngraph_cpu.point import Frame, Point

# Multiply-adds cost about this much less than the operations that `Target.task_work` counts.
_CHEAPER = 4


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _even_part(length: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `length`."""
    return _ceil_div(length, _ceil_div(length, max(most, 1)))


def _size(loops: Loops) -> int:
    return math.prod(extent for _, extent in loops)


def _register_tile(rows: int, vectors: int, registers: int) -> tuple[int, int]:
    """The rows and vectors of the tile that covers a result in the fewest cycles."""

    def cycles(tile: tuple[int, int]) -> float:
        def step(width: int) -> float:
            # Two multiply-adds or loads a cycle, and four cycles from one to the next.
            return max(tile[0] * width / 2, (tile[0] + width) / 2, 4) + (tile[0] + 2 * width) / 16

        panels, rest = divmod(vectors, tile[1])
        return _ceil_div(rows, tile[0]) * (panels * step(tile[1]) + (step(rest) if rest else 0))

    tiles = [
        (height, width)
        for width in range(1, min(vectors, 4) + 1)
        for height in range(1, min(rows, 12, (registers - 1) // width - 1) + 1)
    ]
    return min(tiles, key=cycles)


@dataclass(frozen=True)
class _Microkernel:
    """`sums (+)= a @ panel` for one tile. Strides are in elements."""

    dtype: DType
    lanes: int
    rows: int
    vectors: int
    row_stride: int
    # The extent of each loop of the sum, and its stride in `a`.
    terms: tuple[tuple[int, int], ...]
    sums_stride: int
    adds: bool

    def define(self, module: Module) -> str:
        code, dtype = Code(module), self.dtype
        panel_strides = row_major_strides([*(n for n, _ in self.terms), self.vectors * self.lanes])

        def multiply(a: str, panel: str, level: int, sums: list[Value]) -> list[Value]:
            if level < len(self.terms):
                extent, stride = self.terms[level]

                def body(k: Value, sums: list[Value]) -> list[Value]:
                    inner = code.offset(panel, dtype, k * panel_strides[level])
                    return multiply(code.offset(a, dtype, k * stride), inner, level + 1, sums)

                return code.loop(0, extent, 1, body, sums)
            columns = [
                code.load(code.offset(panel, dtype, v * self.lanes), dtype, self.lanes)
                for v in range(self.vectors)
            ]
            result: list[Value] = []
            for row in range(self.rows):
                factor = code.load(code.offset(a, dtype, row * self.row_stride), dtype).splat(
                    self.lanes
                )
                result += [
                    factor.multiply_add(x, total) for x, total in zip(columns, sums[len(result) :])
                ]
            return result

        zeros = [code.constant(0, dtype, self.lanes)] * (self.rows * self.vectors)
        for number, total in enumerate(multiply("%a", "%panel", 0, zeros)):
            row, vector = divmod(number, self.vectors)
            place = code.offset("%sums", dtype, row * self.sums_stride + vector * self.lanes)
            code.store(place, code.load(place, dtype, self.lanes) + total if self.adds else total)
        return module.define("tile", "ptr %a, ptr %panel, ptr %sums", code)


class Contraction:
    """The code of one task of a `Product` stage, given the task's number and its scratch memory."""

    def __init__(
        self, code: Code, stage: Stage, pointers: Mapping[Buffer, str], target: Target
    ) -> None:
        assert stage.core is not None
        self.code, self.target, self.dtype = code, target, stage.core.dtype
        self.frame = Frame(code, stage, pointers)
        self.lanes = target.lanes(self.dtype)
        self._name_dims(stage)
        self._choose_blocks()

    def _name_dims(self, stage: Stage) -> None:
        assert stage.core is not None
        frame = self.frame
        loops = frame.merged((dim, stage.extents[dim]) for dim in stage.order if dim < stage.rank)
        self.columns = loops.pop()
        factors = [x for x in stage.core.args if isinstance(x, Load)]
        self.a, self.b = sorted(factors, key=lambda x: self.columns[0] in frame.dims[x])
        self.row_loops = [loop for loop in loops if loop[0] not in frame.dims[self.b]]
        self.batch_loops = [loop for loop in loops if loop not in self.row_loops]
        # Where windows cancel out, no dim may be left to this factor alone.
        self.rows = max(
            reversed(self.row_loops),
            key=lambda loop: min(loop[1], 24),
            default=(len(stage.extents), 1),
        )
        self.row_loops = [loop for loop in self.row_loops if loop != self.rows]
        folded = sorted(
            range(stage.rank, len(stage.extents)),
            key=lambda d: -abs(frame.addresses[self.a].step(d)),
        )
        self.terms = frame.merged((dim, stage.extents[dim]) for dim in folded)

    def _choose_blocks(self) -> None:
        target, columns, itemsize = self.target, self.columns[1], self.dtype.itemsize
        self.height, vectors = _register_tile(
            self.rows[1], _ceil_div(columns, self.lanes), target.registers
        )
        self.panel = vectors * self.lanes
        # One loop of the sum is cut into blocks. Those outside it take a block per position.
        self.cut = next(
            n
            for n in range(len(self.terms))
            if _size(self.terms[n + 1 :]) <= target.reduction_block
        )
        within = _size(self.terms[self.cut + 1 :])
        self.cut_length = _even_part(self.terms[self.cut][1], target.reduction_block // within)
        self.depth = self.cut_length * within
        self.adds = self.depth < _size(self.terms)

        batches, panels = _size(self.batch_loops), _ceil_div(columns, self.panel)
        self.row_tiles = _size(self.row_loops) * _ceil_div(self.rows[1], self.height)
        work = math.prod(self.frame.stage.extents) // _CHEAPER
        wanted = min(work // target.task_work, 4 * target.threads) if target.threads > 1 else 1
        wanted = _ceil_div(max(wanted, 1), batches)
        fitting = target.cache_bytes // (self.depth * self.panel * itemsize)
        # Cutting columns makes each task read all of `a`; cutting rows makes each pack all of `b`.
        square = math.sqrt(panels * self.panel * self.row_tiles * self.height / wanted)
        per_block = _even_part(
            panels, min(fitting, max(round(square / self.panel), _ceil_div(panels, wanted)))
        )
        self.block = per_block * self.panel
        self.column_blocks = _ceil_div(panels, per_block)
        most_tiles = _ceil_div(self.row_tiles, _ceil_div(wanted, self.column_blocks))
        if self.adds:
            most_tiles = min(
                most_tiles, 2 * target.cache_bytes // (self.height * self.block * itemsize)
            )
        self.tiles_per_task = _even_part(self.row_tiles, most_tiles)
        self.row_blocks = _ceil_div(self.row_tiles, self.tiles_per_task)
        self.tasks = batches * self.column_blocks * self.row_blocks
        self.parallel = work >= 2 * target.task_work

        # Terms that lie far apart would fall into few cache sets, so they are moved together first.
        self.packs_rows = (
            per_block > 1
            and abs(self.frame.addresses[self.a].step(self.terms[-1][0])) * itemsize > 256
        )
        tile_sums = self.height * self.block
        sizes = [
            self.depth * self.block,
            self.depth * self.height,
            tile_sums * (self.tiles_per_task if self.adds else 1),
        ]
        self._scratch_sizes = [aligned(size * itemsize) for size in sizes]
        self.scratch_bytes = sum(self._scratch_sizes)

    def emit(self, task: Value, scratch: str) -> None:
        code = self.code
        self.packed, self.packed_rows, self.sums = (
            code.assign(f"getelementptr i8, ptr {scratch}, i64 {sum(self._scratch_sizes[:n])}")
            for n in range(3)
        )
        *batch, column_block, row_block = _digits(
            task, [*(n for _, n in self.batch_loops), self.column_blocks, self.row_blocks]
        )
        point = Point(self.frame).moved(self.columns[0], column_block * self.block)
        for (dim, _), position in zip(self.batch_loops, batch):
            point = point.moved(dim, position)
        self.first_tile = row_block * self.tiles_per_task
        self.last_tile = (self.first_tile + self.tiles_per_task).intrinsic("smin", self.row_tiles)
        last_width = self.columns[1] - (self.column_blocks - 1) * self.block
        if self.column_blocks == 1 or last_width == self.block:
            self._column_block(point, last_width)
        else:
            code.branch(
                column_block < self.column_blocks - 1,
                lambda: self._column_block(point, self.block),
                lambda: self._column_block(point, last_width),
            )

    def _column_block(self, point: Point, width: int) -> None:
        code = self.code
        if not self.adds:
            self._sum_block(point, self.terms, width)
            return
        zeros = code.constant(0, self.dtype, self.lanes)
        count = self.tiles_per_task * self.height * self.block
        code.loop(
            0,
            count,
            self.lanes,
            lambda i, _: code.store(code.offset(self.sums, self.dtype, i), zeros),
        )
        dim, inner = self.terms[self.cut][0], self.terms[self.cut + 1 :]

        def block(p: Point, _: list[Value]) -> None:
            self._sum_block(Point(self.frame, p.position), [(dim, p.width), *inner], width)

        nest(point, self.terms[: self.cut + 1], self.cut_length, block)
        self._each_tile(
            point, lambda corner, sums, skip: self._store_tile(corner, sums, skip, width)
        )

    def _each_tile(self, point: Point, body: Callable[[Point, str, Value], None]) -> None:
        """Call `body(corner, sums, rows to skip)`. A short last tile overlaps the one before."""
        dim, extent = self.rows

        def tile(number: Value, _: list[Value]) -> None:
            *outer, along = _digits(
                number, [*(n for _, n in self.row_loops), _ceil_div(extent, self.height)]
            )
            start = along * self.height
            shifted = start.intrinsic("smin", extent - self.height)
            corner = point
            for (outer_dim, _extent), position in zip(self.row_loops, outer):
                corner = corner.moved(outer_dim, position)
            place = (number - self.first_tile) * (self.height * self.block) if self.adds else 0
            body(
                corner.moved(dim, shifted),
                self.code.offset(self.sums, self.dtype, place),
                start - shifted,
            )

        self.code.loop(self.first_tile, self.last_tile, 1, tile)

    def _each_panel(self, width: int, body: Callable[[Value, int], None]) -> None:
        """Call `body(first column, columns)`."""
        whole = width - width % self.panel
        if whole:
            self.code.loop(0, whole, self.panel, lambda column, _: body(column, self.panel))
        if whole < width:
            body(self.code.integer(whole), width - whole)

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

    def _sum_block(self, point: Point, terms: Loops, width: int) -> None:
        code, dtype, depth = self.code, self.dtype, _size(terms)

        def pack_panel(column: Value, columns: int) -> None:
            pitch = _ceil_div(columns, self.lanes) * self.lanes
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
            self._pack(
                point.moved(self.columns[0], column),
                self.b,
                [*terms, (self.columns[0], columns)],
                pitch,
                place,
            )

        def sum_tile(corner: Point, sums: str, skip: Value) -> None:
            address, a = self.frame.addresses[self.a], corner.pointer(self.a)
            row_stride, strides = (
                address.step(self.rows[0]),
                tuple((n, address.step(dim)) for dim, n in terms),
            )
            if self.packs_rows:
                self._pack(
                    corner,
                    self.a,
                    [*terms, (self.rows[0], self.height)],
                    self.height,
                    self.packed_rows,
                )
                a, row_stride, strides = self.packed_rows, 1, ((depth, self.height),)

            def sum_panel(column: Value, columns: int) -> None:
                vectors = _ceil_div(columns, self.lanes)
                kernel = _Microkernel(
                    dtype,
                    self.lanes,
                    self.height,
                    vectors,
                    row_stride,
                    strides,
                    self.block,
                    self.adds,
                )
                pointers = (
                    a,
                    code.offset(self.packed, dtype, column * depth),
                    code.offset(sums, dtype, column),
                )
                code.call(
                    "void", kernel.define(code.module), [f"ptr {pointer}" for pointer in pointers]
                )

            self._each_panel(width, sum_panel)
            if not self.adds:
                self._store_tile(corner, sums, skip, width)

        self._each_panel(width, pack_panel)
        self._each_tile(point, sum_tile)

    def _store_tile(self, corner: Point, sums: str, skip: Value, width: int) -> None:
        code, stage, dim = self.code, self.frame.stage, self.columns[0]
        results = [expr for expr in stage.expressions if isinstance(expr, Folded)]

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

        code.loop(skip, self.height, 1, row)


def _digits(number: Value, bases: Sequence[int]) -> list[Value]:
    """`number` in a mixed radix, most significant first."""
    digits = []
    for base in reversed(bases[1:]):
        digits.append(number.binary("urem", base))
        number = number.binary("udiv", base)
    return [number, *reversed(digits)]
