"""The innermost loops of a contraction: one tile of sums, held in registers."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from ngraph.util.dtypes import INT64, DType
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Code, Module, Value


@functools.lru_cache(1024)
def register_tile(rows: int, vectors: int, registers: int) -> tuple[float, int, int]:
    """The fewest cycles that cover a result, and the rows and vectors of the tile that does it."""

    def cycles(tile: tuple[int, int]) -> float:
        def step(width: int) -> float:
            # Two multiply-adds or loads a cycle, and four cycles from one to the next.
            return max(tile[0] * width / 2, (tile[0] + width) / 2, 4) + (tile[0] + 2 * width) / 16

        panels, rest = divmod(vectors, tile[1])
        return -(-rows // tile[0]) * (panels * step(tile[1]) + (step(rest) if rest else 0))

    tiles = [
        (height, width)
        for width in range(1, min(vectors, 4) + 1)
        for height in range(1, min(rows, 14, (registers - 1) // width - 1) + 1)
    ]
    return min((cycles(tile), *tile) for tile in tiles)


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
                for n in range(count):
                    if self.prefetch_period and n % self.prefetch_period == 0:
                        entry = code.offset("%ahead", INT64, done + k + n)
                        code.prefetch(code.assign(f"load ptr, ptr {entry}"))
                    own = code.offset(rows, a_dtype, n * term.a_stride)
                    sums = self._step(
                        code, own, code.offset(columns, b_dtype, n * term.b_stride), sums
                    )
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
            return code.loop(whole, term.extent, 1, steps, sums) if whole < term.extent else sums

        zeros = [code.constant(0, dtype, self.lanes)] * (self.rows * self.vectors)
        for number, total in enumerate(multiply("%a", "%b", code.integer(0), 0, zeros)):
            row, vector = divmod(number, self.vectors)
            place = code.offset("%sums", dtype, row * self.sums_stride + vector * self.lanes)
            code.store(place, code.load(place, dtype, self.lanes) + total if self.adds else total)
        return module.define(
            "tile", "ptr %table, ptr %a, ptr %b, ptr %sums, ptr %ahead, i64 %count", code
        )

    def _step(self, code: Code, a: str, b: str, sums: list[Value]) -> list[Value]:
        dtype, lanes = self.dtype, self.lanes
        a_dtype, b_dtype = self.stored or (dtype, dtype)
        columns = [
            cast(code.load(code.offset(b, b_dtype, v * lanes), b_dtype, lanes), dtype)
            for v in range(self.vectors)
        ]
        result: list[Value] = []
        for row in range(self.rows):
            factor = code.load(code.offset(a, a_dtype, row * self.row_stride), a_dtype)
            factor = cast(factor, dtype).splat(lanes)
            result += [
                factor.multiply_add(x, total) for x, total in zip(columns, sums[len(result) :])
            ]
        return result
