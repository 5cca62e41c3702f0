"""The code of one task of a convolution by Winograd's algorithm.

A task transforms some patches and the other factor, makes one matrix product for each pixel of a
patch, and transforms the sums back, all in its scratch memory.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ngraph.ir.lengths import is_open, typical
from ngraph.schedule import costs
from ngraph.schedule.ir import Load, Reduced
from ngraph.schedule.target import Target
from ngraph.schedule.winograd import TAPS, Convolution
from ngraph.util.alignment import aligned
from ngraph.util.dtypes import FLOAT32
from ngraph_cpu.blocking import ceil_div, even_part, unrolling
from ngraph_cpu.code import Value, bound_of, digits
from ngraph_cpu.microkernel import Microkernel, Term, register_tile
from ngraph_cpu.nests import nest
from ngraph_cpu.point import Frame, Point
from ngraph_cpu.prefetch import CACHE_LINE
from ngraph_cpu.winograd_transforms import Matrix, both_ways, matrices


class _Matrices(NamedTuple):
    """One for each pixel of a patch, in scratch memory."""

    start: str
    # Between the matrices, and between the rows of one.
    spacing: int
    pitch: int


class _Patch(NamedTuple):
    """One at the edge overlaps its neighbour, which has its first `skips` rows and columns."""

    corner: Point
    skips: Sequence[Value]


def _spacing(elements: int) -> int:
    """An odd number of lines, so that the matrices share no sets of the cache."""
    return (aligned(4 * elements) | CACHE_LINE) // 4


class Winograd:
    """What a convolution and a filter's gradient share.

    `sums = a @ b`, where `a` comes from the image. A task has `rows` by `block` of the sums.
    """

    rows: int
    depth: int
    # The tasks in a row that share `b`.
    run = 1

    def __init__(self, frame: Frame, own: Convolution, target: Target) -> None:
        self.frame, self.code, self.own, self.target = frame, frame.code, own, target
        self.extents, self.lanes = frame.stage.extents, target.lanes(FLOAT32)
        self.matrices, self.pixels = matrices(own.side), (own.side + 2) ** 2
        self.channels, self.columns = self.extents[own.channel], self.extents[own.column]
        self.counts = [self.extents[dim] for dim in own.batch]
        self.counts += [ceil_div(self.extents[dim], own.side) for dim in own.space]
        self.patches = math.prod(self.counts)
        self.groups = [self.extents[dim] for dim in own.groups]
        points = math.prod(self.extents)
        self.parallel = is_open(points) or points >= costs.Costs(target).parallel_work
        self.least_tasks = ceil_div(target.threads if self.parallel else 1, math.prod(self.groups))
        self.row_blocks = self.block = 1
        self._plan()
        self.tasks = math.prod(self.groups) * ceil_div(self.columns, self.block) * self.row_blocks
        _, self.height, vectors = register_tile(self.rows, self.block // self.lanes, target)
        self.panel, self.room = vectors * self.lanes, ceil_div(self.rows, self.height) * self.height
        self._shapes = [self._shape_of_a(), (self.depth, self.block), (self.room, self.block)]
        self._sizes = [4 * self.pixels * _spacing(math.prod(shape)) for shape in self._shapes]
        self.scratch_bytes = sum(self._sizes)

    def _plan(self) -> None:
        raise NotImplementedError

    def _shape_of_a(self) -> tuple[int, int]:
        raise NotImplementedError

    def _run(self, origin: Point, row_block: Value, width: int, is_new: Value | None) -> None:
        raise NotImplementedError

    def _block_of(self, length: int, most: int) -> int:
        return even_part(ceil_div(length, self.lanes), most // self.lanes) * self.lanes

    def emit(self, task: Value, scratch: str, is_new: Value | None = None) -> None:
        """Where `is_new` is false, `scratch` still holds this task's `b`."""
        code, own = self.code, self.own
        self.a, self.b, self.sums = (
            _Matrices(
                code.offset(scratch, FLOAT32, sum(self._sizes[:n]) // 4),
                _spacing(math.prod(shape)),
                shape[1],
            )
            for n, shape in enumerate(self._shapes)
        )
        bases = [*self.groups, ceil_div(self.columns, self.block), self.row_blocks]
        *groups, column_block, row_block = digits(task, bases)
        origin = Point(self.frame, dict(zip(own.groups, groups)))
        origin = origin.moved(own.column, column_block * self.block)
        code.for_part(
            column_block,
            self.columns,
            self.block,
            lambda n: self._run(origin, row_block, n, is_new),
        )

    def _patch(self, origin: Point, number: Value) -> _Patch:
        own, skips = self.own, []
        for dim, position in zip(own.batch + own.space, digits(number, self.counts)):
            if dim in own.space:
                start = position * own.side
                position = start.intrinsic("smin", self.extents[dim] - own.side)
                skips.append(start - position)
            origin = origin.moved(dim, position)
        return _Patch(origin, skips)

    def _place(self, x: _Matrices, i: Value, j: Value, within: Value) -> str:
        return self.code.offset(
            x.start, FLOAT32, (i * (self.own.side + 2) + j) * x.spacing + within
        )

    def _transform_into(
        self,
        x: _Matrices,
        row: Value,
        start: Point,
        loop: tuple[int, int],
        matrix: Matrix,
        load: Callable[[Point, Value, Value], Value],
    ) -> None:
        """Fill a row of each matrix of `x`, with vectors along `loop`."""
        first = start.position.get(loop[0], 0)

        def vector(p: Point, _: list[Value]) -> None:
            within = row * x.pitch + (p.position[loop[0]] - first)

            def store(i: Value, j: Value, value: Value) -> None:
                # Stale values in the spare lanes could be subnormal, which is slow.
                self.code.store(self._place(x, i, j, within), value.padded(self.lanes))

            both_ways(self.code, matrix, False, p.width, lambda i, j: load(p, i, j), store)

        nest(start, [loop], self.lanes, vector)

    def _tap(self, dim: int, position: Value) -> Value:
        """The gradient of an image meets the taps in reverse."""
        is_reversed = any(index.step(dim) < 0 for index in self.own.image.index)
        return self.code.integer(TAPS - 1) - position if is_reversed else position

    def _transform_image(self, patch: _Patch, row: Value, channels: int) -> None:
        own, corner = self.own, patch.corner
        for dim in own.taps:
            corner = corner.moved(dim, self._tap(dim, self.code.integer(0)))

        def load(p: Point, i: Value, j: Value) -> Value:
            return _loaded(own.image, p, own.space, i, j)

        self._transform_into(
            self.a, row, corner, (own.channel, channels), self.matrices.image, load
        )

    def _multiply(
        self, rows: Value | int, width: int, strides: tuple[int, int], adds: bool
    ) -> None:
        """`strides` are those of `a`, along its rows and along the sum."""
        code, most = self.code, self.target.reduction_block
        depth = even_part(self.depth, min(most, costs.WINOGRAD_DEPTH))

        def product(pixel: Value, first: int, column: Value, columns: int) -> None:
            term = Term(min(depth, self.depth - first), strides[1], self.b.pitch)
            vectors, is_later = ceil_div(columns, self.lanes), adds or first > 0
            unroll = unrolling(self.frame.stage, self.target)
            kernel = Microkernel(
                FLOAT32,
                self.lanes,
                self.height,
                vectors,
                strides[0],
                (term,),
                self.block,
                is_later,
                unroll,
                by_lane=self.target.vector_unit.by_lane,
            )

            def tile(row: Value, _: list[Value]) -> None:
                distances = [
                    row * strides[0] + first * strides[1],
                    column + first * self.b.pitch,
                    row * self.block + column,
                ]
                a, b, sums = (
                    code.offset(x.start, FLOAT32, pixel * x.spacing + distance)
                    for x, distance in zip((self.a, self.b, self.sums), distances)
                )
                kernel.call(code, a, b, sums)

            code.loop(0, rows, self.height, tile)

        def pixel(number: Value, _: list[Value]) -> None:
            for first in range(0, self.depth, depth):
                code.in_parts(width, self.panel, functools.partial(product, number, first))

        code.loop(0, self.pixels, 1, pixel)

    def _store(
        self, corner: Point, row: Value, width: int, dims: Sequence[int], skips: Sequence[Value]
    ) -> None:
        """Transform a row of the sums back to the results along `dims`, and run the epilogue."""
        code, own, stage = self.code, self.own, self.frame.stage
        matrix = self.matrices.taps if own.is_filter_gradient else self.matrices.results
        side, pitch = len(matrix[0]), ceil_div(width, self.lanes) * self.lanes
        results = code.allocate("patch", FLOAT32, side * side * pitch)

        def place(i: Value, j: Value, column: Value) -> str:
            return code.offset(results, FLOAT32, (i * side + j) * pitch + column)

        def vector(column: Value, _: list[Value]) -> None:
            def load(i: Value, j: Value) -> Value:
                at = self._place(self.sums, i, j, row * self.block + column)
                return code.load(at, FLOAT32, self.lanes)

            both_ways(
                code,
                matrix,
                True,
                self.lanes,
                load,
                lambda i, j, x: code.store(place(i, j, column), x),
            )

        def pixel(i: Value, j: Value) -> None:
            def finish(p: Point, _: list[Value]) -> None:
                at = place(i, j, p.position[own.column] - corner.position[own.column])
                total = self._mended(p, code.load(at, FLOAT32, p.width))
                p.known.update({x: total for x in stage.expressions if isinstance(x, Reduced)})
                p.store_all()

            p = corner
            for dim, n in zip(dims, (i, j)):
                p = p.moved(dim, self._tap(dim, n) if dim in own.taps else n)
            nest(p, [(own.column, width)], self.lanes, finish, stage.stores)

        code.loop(0, pitch, self.lanes, vector)
        code.loop(
            skips[0], side, 1, lambda i, _: code.loop(skips[1], side, 1, lambda j, _: pixel(i, j))
        )

    def _mended(self, p: Point, total: Value) -> Value:
        """The transforms spread NaN and infinities over a patch, so those are summed directly."""
        stage, own = self.frame.stage, self.own

        def add(q: Point, carried: list[Value]) -> list[Value]:
            a, b = (x.splat(p.width) for x in q.evaluate([own.image, own.other]))
            return [a.multiply_add(b, carried[0])]

        def directly() -> Value:
            return nest(
                p, list(enumerate(stage.extents))[stage.rank :], 1, add, (), [total.like(0)]
            )[0]

        return self.code.rarely((total - total).compare("ne", 0), total, directly)


def _loaded(load: Load, p: Point, dims: Sequence[int], i: Value, j: Value) -> Value:
    return p.moved(dims[0], i).moved(dims[1], j).evaluate([load])[0]


class _Images(Winograd):
    """Rows are patches, and the sum is over channels."""

    def _plan(self) -> None:
        cache, size = self.target.cache_bytes, 4 * self.pixels
        self.depth = self.channels
        fitting = costs.WINOGRAD_FILTER_CACHES * cache // (size * self.channels)
        self.block = self._block_of(self.columns, max(fitting, 4 * self.lanes))
        rows = max(cache // (size * (self.channels + self.block)), costs.WINOGRAD_PATCHES)
        rows = min(rows, costs.Costs(self.target).tile_rows)
        patches = typical(self.patches)
        if patches <= 4 * rows:
            rows = even_part(patches, rows + rows // 2)
        while ceil_div(patches, rows) * ceil_div(self.columns, self.block) < self.least_tasks:
            if self.block > 2 * self.lanes:
                self.block = self._block_of(self.columns, self.block - self.lanes)
            elif rows > 1:
                rows //= 2
            else:
                break
        self.rows = rows
        self.row_blocks = self.run = ceil_div(self.patches, self.rows)

    def _shape_of_a(self) -> tuple[int, int]:
        # Rows that lay a multiple of the page apart would share one set of the cache.
        return self.room, _spacing(self.channels + self.lanes - 1)

    def _run(self, origin: Point, row_block: Value, width: int, is_new: Value | None) -> None:
        code, own = self.code, self.own

        def tap(p: Point, i: Value, j: Value) -> Value:
            return _loaded(own.other, p, own.taps, *map(self._tap, own.taps, (i, j)))

        def filter_row(row: Value, _: list[Value]) -> None:
            start, loop = origin.moved(own.channel, row), (own.column, width)
            self._transform_into(self.b, row, start, loop, self.matrices.taps, tap)

        def transform_filter() -> None:
            code.loop(0, self.channels, 1, filter_row)

        def store(row: Value, _: list[Value]) -> None:
            patch = self._patch(origin, first + row)
            self._store(patch.corner, row, width, own.space, patch.skips)

        def transform(row: Value, _: list[Value]) -> None:
            self._transform_image(self._patch(origin, first + row), row, self.channels)

        if is_new is None:
            transform_filter()
        else:
            code.branch(is_new, transform_filter)
        first = row_block * self.rows
        count = (code.integer(self.patches) - first).intrinsic("smin", self.rows)
        code.loop(0, count, 1, transform)
        self._multiply(count, width, (self.a.pitch, 1), adds=False)
        code.loop(0, count, 1, store)


class _FilterGradient(Winograd):
    """Rows are channels, and the sum is over patches."""

    def _plan(self) -> None:
        self.depth = min(costs.WINOGRAD_TERMS, self.target.reduction_block)
        if not is_open(self.patches):
            self.depth = even_part(self.patches, self.depth)
        side = math.isqrt(costs.WINOGRAD_SUM_CACHES * self.target.cache_bytes // (4 * self.pixels))
        self.block, rows = (self._block_of(n, side) for n in (self.columns, self.channels))
        while ceil_div(self.channels, rows) * ceil_div(self.columns, self.block) < self.least_tasks:
            if self.block > max(rows, self.lanes):
                self.block = self._block_of(self.columns, self.block - self.lanes)
            elif rows > self.lanes:
                rows = self._block_of(self.channels, rows - self.lanes)
            elif rows > 1:
                rows //= 2
            else:
                break
        self.rows = min(rows, self.channels)
        self.row_blocks = ceil_div(self.channels, self.rows)

    def _shape_of_a(self) -> tuple[int, int]:
        return self.depth, ceil_div(self.room, self.lanes) * self.lanes

    def _run(self, origin: Point, row_block: Value, width: int, is_new: Value | None) -> None:
        start = origin.moved(self.own.channel, row_block * self.rows)
        self.code.for_part(
            row_block, self.channels, self.rows, lambda n: self._sum(start, n, width)
        )

    def _sum(self, origin: Point, channels: int, width: int) -> None:
        code, own = self.code, self.own
        adds = self.depth < bound_of(self.patches)
        is_ragged = self.patches % self.depth or any(self.extents[d] % own.side for d in own.space)

        def transform(number: Value, row: Value) -> None:
            # Beyond the last patch, that one comes again with a cotangent of 0.
            patch = self._patch(origin, number.intrinsic("smin", self.patches - 1))

            def cotangent(p: Point, i: Value, j: Value) -> Value:
                x = _loaded(own.other, p, own.space, i, j)
                if not is_ragged:
                    return x
                is_repeated = (
                    (i < patch.skips[0]) | (j < patch.skips[1]) | (number > self.patches - 1)
                )
                return x.where(is_repeated, 0)

            self._transform_image(patch, row, channels)
            loop = own.column, width
            self._transform_into(self.b, row, patch.corner, loop, self.matrices.results, cotangent)

        def some_patches(first: Value, _: list[Value]) -> None:
            code.loop(0, self.depth, 1, lambda row, _: transform(first + row, row))
            self._multiply(channels, width, (1, self.a.pitch), adds)

        def store(row: Value, _: list[Value]) -> None:
            self._store(origin.moved(own.channel, row), row, width, own.taps, [code.integer(0)] * 2)

        if adds:
            code.fill(self.sums.start, code.constant(0, FLOAT32, self.lanes), self._sizes[2] // 4)
        code.loop(0, self.patches, self.depth, some_patches)
        code.loop(0, channels, 1, store)


def winograd(frame: Frame, own: Convolution, target: Target) -> Winograd:
    return (_FilterGradient if own.is_filter_gradient else _Images)(frame, own, target)
