"""The innermost loops of a contraction: one tile of sums, held in registers."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from ngraph.util.dtypes import INT64, DType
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
    """One loop of the sum, and its stride in each factor. An extent of 0 is given with each call."""

    extent: int
    a_stride: int
    b_stride: int


@dataclass(frozen=True)
class Microkernel:
    """`sums (+)= a @ b` for one tile. Strides are in elements.

    So that memory and arithmetic work at the same time, each step can prefetch the next address
    in the list at `%ahead`.
    """

    dtype: DType
    lanes: int
    rows: int
    vectors: int
    row_stride: int
    terms: tuple[Term, ...]
    sums_stride: int
    adds: bool
    prefetches: bool = False

    def call(
        self, code: Code, a: str, b: str, sums: str, ahead: str = "null", count: Value | int = 0
    ) -> None:
        if self not in (made := code.module.made):
            made[self] = self._written(code.module)
        code.call(
            "void", made[self], [*(f"ptr {x}" for x in (a, b, sums, ahead)), code.integer(count)]
        )

    def _written(self, module: Module) -> str:
        code, dtype = Code(module, is_hot=True), self.dtype

        def multiply(a: str, b: str, done: Value, level: int, sums: list[Value]) -> list[Value]:
            if level == len(self.terms):
                if self.prefetches:
                    code.prefetch(
                        code.assign(f"load ptr, ptr {code.offset('%ahead', INT64, done)}")
                    )
                return self._step(code, a, b, sums)
            term, within = self.terms[level], math.prod(t.extent for t in self.terms[level + 1 :])

            def body(k: Value, sums: list[Value]) -> list[Value]:
                pointers = (
                    code.offset(a, dtype, k * term.a_stride),
                    code.offset(b, dtype, k * term.b_stride),
                )
                return multiply(*pointers, done + k * within, level + 1, sums)

            return code.loop(0, term.extent or Value(code, "%count", INT64), 1, body, sums)

        zeros = [code.constant(0, dtype, self.lanes)] * (self.rows * self.vectors)
        for number, total in enumerate(multiply("%a", "%b", code.integer(0), 0, zeros)):
            row, vector = divmod(number, self.vectors)
            place = code.offset("%sums", dtype, row * self.sums_stride + vector * self.lanes)
            code.store(place, code.load(place, dtype, self.lanes) + total if self.adds else total)
        return module.define("tile", "ptr %a, ptr %b, ptr %sums, ptr %ahead, i64 %count", code)

    def _step(self, code: Code, a: str, b: str, sums: list[Value]) -> list[Value]:
        dtype, lanes = self.dtype, self.lanes
        columns = [
            code.load(code.offset(b, dtype, v * lanes), dtype, lanes) for v in range(self.vectors)
        ]
        result: list[Value] = []
        for row in range(self.rows):
            factor = code.load(code.offset(a, dtype, row * self.row_stride), dtype).splat(lanes)
            result += [
                factor.multiply_add(x, total) for x, total in zip(columns, sums[len(result) :])
            ]
        return result
