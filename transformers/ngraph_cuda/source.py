"""Writing the C++ of one kernel. Nothing in it comes from the user but numbers."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ngraph.ir.lengths import is_open, symbol
from ngraph.schedule.ir import Buffer
from ngraph.schedule.target import Target
from ngraph.util.dtypes import BOOL, FLOAT32, FLOAT64, DType, is_bfloat16, is_half

THREADS, WARP = 256, 32
# The name of the shared bytes that a kernel's stages use in turn.
SCRATCH = "scratch"
# Beyond the positions of a program's own open lengths.
_FIRST_PART = 10_000

Loops = Sequence[tuple[int, int]]


def type_name(dtype: DType) -> str:
    if is_bfloat16(dtype):
        return "bf16"
    return "bool" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"


def literal(number: object, dtype: DType) -> str:
    """By its bits, as NVRTC has no names for infinity and NaN."""
    bits = int(np.asarray(number).astype(dtype).view(f"u{dtype.itemsize}"))
    if dtype == FLOAT32:
        return f"__uint_as_float({bits:#x}u)"
    if dtype == FLOAT64:
        return f"__longlong_as_double(i64({bits:#x}ull))"
    return (
        f"{type_name(dtype)}{{{bits:#x}}}" if is_half(dtype) else f"{type_name(dtype)}({bits}ull)"
    )


class Body:
    """`I` is the type of positions, and `U` its unsigned twin, which divides faster."""

    def __init__(self, target: Target) -> None:
        self.target, self.scratch_bytes, self.uses_tensor_cores = target, 0, False
        self.needs_all_registers = False
        self.lines: list[str] = []
        self.declarations: list[str] = []
        # The array that holds each piece of memory, and where the current tile starts in it.
        self.arrays: dict[Buffer, str] = {}
        self.tile_starts: dict[Buffer, str] = {}
        self._depth, self._count = 1, 0
        self._reduction_memory: dict[DType, str] = {}

    def add(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def let(self, type_: str, value: str) -> str:
        name = self.fresh()
        self.add(f"{type_} {name} = {value};")
        return name

    def shared(self, dtype: DType, *shape: int) -> str:
        name = self.fresh()
        lengths = "".join(f"[{length}]" for length in shape)
        self.declarations.append(f"  __shared__ __align__(16) {type_name(dtype)} {name}{lengths};")
        return name

    def reserve_scratch(self, nbytes: int) -> None:
        """A stage that uses it ends with a barrier."""
        self.scratch_bytes = max(self.scratch_bytes, nbytes)

    def part(self, value: str, most: int) -> int:
        """A value as an open length, whose typical one is `most`. It holds in the current scope."""
        self._count += 1
        length: int = symbol(_FIRST_PART + self._count, 1, most)
        self.add(f"const I {length} = {value};")
        return length

    def tile_length(self, length: int, start: str, tile: int) -> int:
        """Of the tile from `start` on, which may be a short last one."""
        if tile == 1 or not (is_open(length) or length % tile):
            return tile
        if not is_open(length) and length < tile:
            return length
        return self.part(f"f_min<I>({length} - {start}, {tile})", tile)

    def reduction_memory(self, dtype: DType) -> str:
        """An element for each thread."""
        if dtype not in self._reduction_memory:
            self._reduction_memory[dtype] = self.shared(dtype, THREADS)
        return self._reduction_memory[dtype]

    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        self.add(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.add("}")

    @contextmanager
    def loop(
        self, start: str | int, stop: str | int, step: int = 1, unroll: int = 0
    ) -> Iterator[str]:
        name = self.fresh()
        if unroll:
            self.add(f"#pragma unroll {unroll}")
        with self.block(f"for (I {name} = {start}; {name} < {stop}; {name} += {step})"):
            yield name

    def digits(self, number: str, bases: Sequence[int]) -> list[str]:
        """`number` in a mixed radix, most significant first."""
        digits = []
        for n, base in enumerate(bases):
            below = math.prod(bases[n + 1 :])
            digits.append(
                self.let(
                    "I", f"U({number})" + f" / {below}" * (below != 1) + f" % {base}" * (n > 0)
                )
            )
        return digits


# Writes what the block of this number does in one launch, and gives the number of blocks.
Emitter = Callable[[Body, str], int]
