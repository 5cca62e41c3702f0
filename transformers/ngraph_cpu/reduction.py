"""Loop nests for reductions, and for the contractions that have no rows or no columns."""

import itertools
import math
from collections.abc import Sequence

from ngraph.ir.lengths import is_open
from ngraph.ir.scalar_functions import neutral_element
from ngraph.schedule.geometry import size_of
from ngraph.schedule.ir import Load, Reduced, Reduction, subexpressions
from ngraph.schedule.layout import operation_count
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT32, FLOAT64, is_float, is_half
from ngraph_cpu import scalar
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Value, bound_of
from ngraph_cpu.nests import Loops, blocks, cut_of, nest
from ngraph_cpu.point import Point
from ngraph_cpu.prefetch import CACHE_LINE, is_far

# Terms in a run: the rows that the hardware can prefetch side by side, or, where a tile reuses what
# it loads, as many as float32 sums well.
_STREAMED_RUN, _TILED_RUN = 4, 64
# The sums in memory that one pass over the rows serves, and the terms of a run that is unrolled.
_BLOCK, _UNROLLED = 4096, 9
# The most positions of a register tile, and those along a dim that it does not cover.
_TILE, _TILE_SIDE = 9, 4


def emit_reduction(point: Point, extents: Sequence[int], target: Target) -> None:
    """The loops of a stage with a `Reduction`, over `extents` from `point` on."""
    _Loops(point, extents, target).emit(point)


class _Loops:
    def __init__(self, point: Point, extents: Sequence[int], target: Target) -> None:
        frame, stage = point.frame, point.frame.stage
        assert isinstance(stage.core, Reduction)
        self.frame, self.code, self.core, self.target = frame, frame.code, stage.core, target
        self.outer = frame.merged((d, extents[d]) for d in stage.order if d < stage.rank)
        self.terms = [(d, extents[d]) for d in stage.order if d >= stage.rank and extents[d] > 1]
        self.is_across = not self.terms or stage.order[-1] < stage.rank or self.core.running
        widens = is_float(self.core.dtype) and self.core.function in ("add", "mul")
        self.wide = FLOAT64 if widens else self.core.dtype
        self.neutral = neutral_element(self.core.function, self.wide)
        # Like any contraction, it sums runs of terms in its own dtype.
        self.is_fused = widens and self.core.is_dot and bool(self.terms)
        if not self.is_across and bound_of(size_of(self.terms)) > 4 * target.reduction_block:
            self.is_fused = False
        self.dtype = self.core.dtype if self.is_fused else self.wide

    def emit(self, point: Point) -> None:
        lanes, inner = self.target.lanes(FLOAT32), self.frame.merged(self.terms)
        operations = operation_count(self.frame.stage.expressions)
        # Several accumulators hide the latency of a step, unless the operand already does.
        width = lanes * (2 if operations < 16 else 1)
        if not self.is_across:
            if self.is_fused:
                width, inner = 4 * lanes, self.terms
            longest = min(bound_of(inner[-1][1]), width)
            self._in_registers(point, inner, 2 ** math.ceil(math.log2(longest)))
            return
        if operations < 8:
            width = lanes * self.target.registers // 4
        is_long = size_of(self.terms) > _TILED_RUN and not self.core.running
        if self.is_fused or (is_long and self.outer and self.outer[-1][1] > width):
            self._in_memory(point, width)
        else:
            self._in_registers(point, inner, width)

    def _combine(self, x: Value, y: Value) -> Value:
        return scalar.apply(self.core.function, [x, y], self.dtype)

    def _accumulate(self, p: Point, totals: Sequence[Value]) -> list[Value]:
        def widened(x: Value, like: Value) -> Value:
            x = cast(x, self.dtype).splat(p.width)
            if p.mask is not None and not self.is_across:
                x = x.like(self.neutral).where(p.mask, x)
            return x.padded(like.width, self.neutral)

        if self.is_fused:
            a, b = (widened(x, totals[0]) for x in p.evaluate(self.core.args[0].args))
            return [a.multiply_add(b, totals[0])]
        pairs = zip(totals, p.evaluate(self.core.args))
        return [self._combine(total, widened(term, total)) for total, term in pairs]

    def _finish(self, p: Point, totals: Sequence[Value]) -> None:
        for expr in self.frame.stage.expressions:
            if isinstance(expr, Reduced):
                p.known[expr] = cast(totals[expr.position], self.core.dtype)
        p.store_all()

    def _in_registers(self, point: Point, inner: Loops, width: int) -> None:
        """Each result, or each vector of them, goes through all its terms."""

        def step(p: Point, totals: list[Value]) -> list[Value]:
            totals = self._accumulate(p, totals)
            if self.core.running:
                self._finish(p, totals)
            return totals

        def halved(total: Value) -> Value:
            lanes, half = range(total.width), total.width // 2
            return self._combine(total.shuffle(lanes[:half]), total.shuffle(lanes[half:]))

        def one_result(p: Point, _: list[Value]) -> None:
            start = self.code.constant(
                self.neutral, self.dtype, p.width if self.is_across else width
            )
            starts = [start] * len(self.core.args)
            totals = nest(p, inner, 1 if self.is_across else width, step, self.core.args, starts)
            while totals[0].width > p.width:
                totals = list(map(halved, totals))
            if not self.core.running:
                self._finish(p, totals)

        nest(point, self.outer, width if self.is_across else 1, one_result)

    def _reusing_dims(self) -> list[int]:
        """The dims along which a vector of one factor stays the same, from the innermost out."""
        stage = self.frame.stage
        loads = [x for x in subexpressions([self.core]) if isinstance(x, Load)]
        vectors = [x for x in loads if self.is_fused and stage.order[-1] in x.dims]
        dims = [dim for dim in stage.order[-2::-1] if dim < stage.rank]
        return [dim for dim in dims if any(dim not in x.dims for x in vectors)]

    def _in_memory(self, point: Point, width: int) -> None:
        """Runs of terms go through a block of results, so that whole rows are read in order."""
        *outer, vector = self.outer or [(self.frame.stage.order[-1], 1)]
        reusing = set(self._reusing_dims()) - {dim for dim, n in outer if is_open(n)}
        tile: list[tuple[int, int]] = []
        for dim, extent in reversed(outer):
            if dim in reusing and size_of(tile) * extent <= _TILE:
                tile.insert(0, (dim, extent))
        cut = [loop for loop in outer if loop[0] in reusing and not tile][-1:]
        outer = [loop for loop in outer if loop not in tile + cut]
        run = _TILED_RUN if reusing else _STREAMED_RUN * (1 if self.is_fused else 2)

        def with_tile(p: Point, tile: Loops) -> None:
            own = self.target.lanes(self.dtype) if tile else width
            most = max(_BLOCK // (size_of(tile) * len(self.core.args) * own), 1) * own
            blocks(p, [vector], most, lambda q, n: self._block(q, tile, (vector[0], n), own, run))

        if cut:
            blocks(point, outer + cut, _TILE_SIDE, lambda p, n: with_tile(p, [(cut[0][0], n)]))
        else:
            blocks(point, outer, 1, lambda p, _: with_tile(p, tile))

    def _prefetch_next_run(self, p: Point, run: int) -> None:
        """16-bit rows go by faster than the hardware finds them. For wider ones it does better."""
        for load, address in self.frame.addresses.items():
            is_streamed = p.along is not None and address.step(p.along) == 1 and not load.args
            if is_streamed and is_half(load.dtype) and is_far(load.buffer.memory, self.target):
                ahead = run * address.step(self.terms[-1][0])
                for start in range(0, p.width, CACHE_LINE // load.dtype.itemsize):
                    self.code.prefetch(self.code.offset(p.pointer(load), load.dtype, ahead + start))

    def _block(
        self, corner: Point, tile: Loops, vector: tuple[int, int], width: int, run: int
    ) -> None:
        code, terms, count = self.code, self.terms, len(self.core.args)
        (dim, length), most = vector, bound_of(size_of(terms))
        is_one_run = most <= run
        held = self.dtype if is_one_run or most <= self.target.reduction_block else self.wide
        if is_open(length):
            # The last vector is then a whole one.
            length = -(-int(bound_of(length)) // width) * width
        size = -(-count * size_of(tile) * length // width) * width
        memory = code.allocate("totals", held, size)

        def places(p: Point, position: Value | int) -> list[str]:
            column = p.position[dim] - corner.position[dim]
            first = code.offset(memory, held, column + code.integer(position) * (count * length))
            return [code.offset(first, held, n * length) for n in range(count)]

        def step(p: Point, totals: list[Value]) -> list[Value]:
            if self.is_fused and not tile:
                self._prefetch_next_run(p, run)
            result: list[Value] = []
            for own in _positions(p, tile):
                result += self._accumulate(own, totals[len(result) : len(result) + count])
            return result

        def add_run(p: Point, loops: Loops) -> None:
            pointers = [x for n in range(size_of(tile)) for x in places(p, n)]
            if self.is_fused:
                totals = [code.constant(0, self.dtype, p.width)] * len(pointers)
            else:
                totals = [code.load(x, held, p.width) for x in pointers]
            if is_one_run and not is_open(size_of(loops)) and size_of(loops) <= _UNROLLED:
                for own in _positions(p, loops):
                    totals = step(own, totals)
            else:
                totals = nest(p, loops, 1, step, (), totals)
            for pointer, total in zip(pointers, totals):
                if self.is_fused and not is_one_run:
                    total = code.load(pointer, held, p.width) + cast(total, held)
                code.store(pointer, total)

        if not (self.is_fused and is_one_run):
            code.fill(memory, code.constant(self.neutral, held, width), size)
        cut = cut_of(terms, run)

        def one_run(p: Point, extent: int) -> None:
            loops = [(terms[cut][0], extent), *terms[cut + 1 :]]
            nest(p, [vector], width, lambda q, _: add_run(q, loops))

        blocks(corner, terms[: cut + 1], run // size_of(terms[cut + 1 :]), one_run)

        def store(p: Point, _: list[Value]) -> None:
            position = code.integer(0)
            for own, extent in tile:
                position = position * extent + (p.position[own] - corner.position.get(own, 0))
            self._finish(p, [code.load(x, held, p.width, p.mask) for x in places(p, position)])

        nest(corner, [*tile, vector], self.target.lanes(FLOAT32), store, self.frame.stage.stores)


def _positions(point: Point, loops: Loops) -> list[Point]:
    """Each position of `loops` from `point` on, for code that is written out."""
    points = [point]
    for dim, extent in loops:
        points = [p.moved(dim, n) for p, n in itertools.product(points, range(extent))]
    return points
