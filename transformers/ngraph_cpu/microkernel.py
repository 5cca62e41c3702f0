"""The innermost loops of a contraction: one tile of sums, held in registers."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ngraph.schedule.target import MatrixUnit, Target
from ngraph.util.dtypes import INT64, DType
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Code, Module, Value


@functools.lru_cache(1024)
def register_tile(
    rows: int, vectors: int, target: Target, a_along: Literal["rows", "terms"] | None = None
) -> tuple[float, int, int]:
    """The fewest cycles that cover a result, and the rows and vectors of the tile that does it.

    `a_along` says which neighbours of `a` lie side by side, so that a load may take several.
    """
    unit, lanes = target.vector_unit, target.vector_bytes // 4

    def for_a(height: int) -> tuple[float, int]:
        """The loads in a step, and the registers that they hold."""
        if not unit.by_lane:
            # A factor that is copied to all lanes is used at once.
            return height, 1
        if a_along == "rows":
            return -(-height // lanes), max(-(-height // lanes), 2)
        return (height / lanes, height) if a_along == "terms" else (height, 2)

    def cycles(tile: tuple[int, int]) -> float:
        height = tile[0]

        def step(width: int) -> float:
            busiest = height * width / unit.multiply_adds, (for_a(height)[0] + width) / unit.loads
            return max(*busiest, unit.latency) + (height + 2 * width) / 16

        panels, rest = divmod(vectors, tile[1])
        return -(-rows // height) * (panels * step(tile[1]) + (step(rest) if rest else 0))

    tiles = itertools.product(range(1, min(rows, 14) + 1), range(1, min(vectors, 4) + 1))
    fitting = (x for x in tiles if (x[0] + 1) * x[1] + for_a(x[0])[1] <= target.registers)
    return min((cycles(tile), *tile) for tile in fitting)


class Term(NamedTuple):
    """One loop of the sum, and its stride in each factor. For an extent of 0, a call gives one."""

    extent: int
    a_stride: int
    b_stride: int


@dataclass(frozen=True)
class Microkernel:
    """`sums (+)= a @ b` for one tile. Strides are in elements.

    So that memory and arithmetic work at the same time, a step can prefetch the address at its
    own place in the list at `%ahead`.
    """

    dtype: DType
    lanes: int
    rows: int
    vectors: int
    row_stride: int
    terms: tuple[Term, ...]
    sums_stride: int
    adds: bool
    # The steps in one turn of the innermost loop, and from one prefetch to the next, if any.
    unroll: int = 1
    prefetch_period: int = 0
    # Those that `a` and `b` are stored in, where they are narrower.
    stored: tuple[DType, DType] | None = None
    by_lane: bool = False
    # With this, each element of `a` and `b` is a pair of its narrow factors.
    unit: MatrixUnit | None = None

    def call(
        self, code: Code, a: str, b: str, sums: str, ahead: str = "null", count: Value | int = 0
    ) -> None:
        if self not in (made := code.module.made):
            made[self] = self._written(code.module)
        code.call(
            "void",
            made[self],
            [*(f"ptr {x}" for x in ("%table", a, b, sums, ahead)), code.integer(count)],
        )

    def _written(self, module: Module) -> str:
        code, dtype = Code(module, is_hot=True), self.dtype
        a_dtype, b_dtype = self.stored or (dtype, dtype)

        def multiply(a: str, b: str, done: Value, level: int, sums: list[Value]) -> list[Value]:
            term, within = self.terms[level], math.prod(t.extent for t in self.terms[level + 1 :])

            def steps(k: Value, sums: list[Value], count: int = 1) -> list[Value]:
                rows = code.offset(a, a_dtype, k * term.a_stride)
                columns = code.offset(b, b_dtype, k * term.b_stride)
                if self.terms[level + 1 :]:
                    return multiply(rows, columns, done + k * within, level + 1, sums)
                for n, factors in enumerate(self._factors(code, rows, term.a_stride, count)):
                    if self.prefetch_period and n % self.prefetch_period == 0:
                        entry = code.offset("%ahead", INT64, done + k + n)
                        code.prefetch(code.assign(f"load ptr, ptr {entry}"))
                    own = code.offset(columns, b_dtype, n * term.b_stride)
                    sums = self._step(code, factors, own, sums)
                return sums

            count = 1 if self.terms[level + 1 :] else self.unroll
            if not term.extent:
                end = Value(code, "%count", INT64)
                if count == 1:
                    return code.loop(0, end, 1, steps, sums)
                start = end - end.binary("urem", count)
                sums = code.loop_if_any(0, start, count, lambda k, own: steps(k, own, count), sums)
                return code.loop_if_any(start, end, 1, steps, sums)
            if whole := term.extent - term.extent % count:
                sums = code.loop(0, whole, count, lambda k, own: steps(k, own, count), sums)
            if self.by_lane and count > 1:
                # A core this wide would spend much of a short loop on its counting.
                return steps(code.integer(whole), sums, term.extent - whole)
            return code.loop(whole, term.extent, 1, steps, sums) if whole < term.extent else sums

        zeros = [code.constant(0, dtype, self.lanes)] * (self.rows * self.vectors)
        for number, total in enumerate(multiply("%a", "%b", code.integer(0), 0, zeros)):
            row, vector = divmod(number, self.vectors)
            place = code.offset("%sums", dtype, row * self.sums_stride + vector * self.lanes)
            code.store(place, code.load(place, dtype, self.lanes) + total if self.adds else total)
        return module.define(
            "tile", "ptr %table, ptr %a, ptr %b, ptr %sums, ptr %ahead, i64 %count", code
        )

    def _step(self, code: Code, factors: Iterable[Value], b: str, sums: list[Value]) -> list[Value]:
        dtype, lanes = self.dtype, self.lanes
        _, b_dtype = self.stored or (dtype, dtype)
        columns = [
            cast(code.load(code.offset(b, b_dtype, v * lanes), b_dtype, lanes), dtype)
            for v in range(self.vectors)
        ]
        result: list[Value] = []
        for factor in factors:
            own = zip(columns, sums[len(result) :])
            if self.unit is None:
                result += [factor.multiply_add(x, total) for x, total in own]
            else:
                result += [dot(self.unit, factor, x, total) for x, total in own]
        return result

    def _factors(self, code: Code, a: str, stride: int, steps: int) -> Iterator[Iterator[Value]]:
        """For each step, each row's factor in all lanes. They are loaded as they are asked for.

        LLVM folds the copy from a lane into the multiply-adds that use it.
        """
        lanes, stored = self.lanes, self.stored[0] if self.stored else self.dtype

        def load(step: int, row: int, width: int) -> Value:
            place = code.offset(a, stored, step * stride + row * self.row_stride)
            loaded = cast(code.load(place, stored, width), self.dtype)
            return _as_narrow(loaded) if self.unit and width > 1 else loaded

        def from_neighbouring_rows(step: int) -> Iterator[Value]:
            for first in range(0, self.rows, lanes):
                # The last load overlaps the one before it.
                several = load(step, start := min(first, self.rows - lanes), lanes)
                yield from (several.shuffle([n] * lanes) for n in range(first - start, lanes))

        for step in range(steps):
            if self.by_lane and self.row_stride == 1 and self.rows >= lanes:
                yield from_neighbouring_rows(step)
            elif self.by_lane and stride == 1 and steps % lanes == 0:
                if step % lanes == 0:
                    terms = [load(step, row, lanes) for row in range(self.rows)]
                yield (x.shuffle([step % lanes] * lanes) for x in terms)
            else:
                yield (load(step, row, 1).splat(lanes) for row in range(self.rows))


def _as_narrow(x: Value) -> Value:
    """The same bits. LLVM 22 dots by a lane only of what it sees made as a bfloat16 vector."""
    code, count = x.code, 2 * x.width
    narrow = f"<{count} x bfloat>"
    given = f"{narrow} {code.assign(f'bitcast {x} to {narrow}')}"
    kept = code.call(narrow, f"llvm.arithmetic.fence.v{count}bf16", [given])
    return x.derive(f"bitcast {narrow} {kept} to {x.type}")


def dot(unit: MatrixUnit, a: Value, b: Value, sums: Value) -> Value:
    """`sums` plus the products of the narrow floats that the lanes of `a` and `b` hold."""
    code, narrow = sums.code, f"<{sums.width * unit.terms} x bfloat>"
    factors = [f"{narrow} {code.assign(f'bitcast {x} to {narrow}')}" for x in (b, a)]
    return Value(
        code, code.call(sums.type, unit.instruction, [sums, *factors]), sums.dtype, sums.width
    )
