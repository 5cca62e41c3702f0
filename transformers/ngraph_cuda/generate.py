"""The CUDA C++ of a schedule. Its kernels take addresses, and then any open lengths.

The first is that of the step's status. Once that shows a failed index check, they do nothing.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ngraph.ir import Requirement
from ngraph.ir.lengths import is_open, value_of
from ngraph.ir.polynomials import Symbol
from ngraph.schedule import ir
from ngraph.schedule.geometry import Geometry
from ngraph.schedule.ir import Buffer, Kernel, Schedule
from ngraph_cuda.point import Point
from ngraph_cuda.product import ProductCode
from ngraph_cuda.schedule import Bundle, LibraryCall, Region
from ngraph_cuda.source import THREADS, Body, type_name
from ngraph_cuda.stages import BUSY_BLOCKS, StageCode

_PRELUDE = Path(__file__).with_name("prelude.cuh").read_text("utf-8")
# Below this, a position and the distance to the next add up within 32 bits.
_NARROW = 2**30


class Launch(NamedTuple):
    name: str
    blocks: int
    buffers: list[Buffer]


def _reach(stage: ir.Stage) -> list[int]:
    """Bounds on the positions and addresses that a stage computes."""
    extents, geometry = stage.extents, Geometry(stage)
    counts = [math.prod(extents[: stage.rank]), math.prod(extents[stage.rank :])]
    sizes = [math.prod(x.buffer.shape) for x in stage.accesses]
    sums = [
        abs(x.offset) + sum(abs(step) * extents[dim] for dim, step in x.terms if dim >= 0)
        for x in geometry.affines
    ]
    lengths = [length for x in stage.expressions for _, length in getattr(x, "guards", ())]
    return counts + sizes + sums + lengths


class Generator:
    """Positions that are open have 32 bits, unless it `is_wide`."""

    def __init__(
        self, schedule: Schedule, symbols: Sequence[Symbol] = (), is_wide: bool = False
    ) -> None:
        self.symbols, self._is_wide = symbols, is_wide
        self._open_reach: set[int] = set()
        self._names: dict[tuple[str, str], str] = {}
        self.launches: dict[ir.Step, Launch] = {}
        self.checks: list[ir.Check] = []
        for step in ir.all_steps(schedule.steps):
            if isinstance(step, Kernel) and not isinstance(step, LibraryCall):
                self._kernel(step)
            elif isinstance(step, ir.Check) and step.indices.nbytes:
                self._check(step)

    @property
    def source(self) -> str:
        # Told that two blocks at a time are enough, the compiler does not spill to fit in more.
        head = f'extern "C" __global__ void __launch_bounds__({THREADS}, 2)'
        kernels = [
            f"{head} {name}({given}) {{\n{body}\n}}\n"
            for (given, body), name in self._names.items()
        ]
        return "\n".join([_PRELUDE, *kernels])

    def suits(self, lengths: Sequence[int]) -> bool:
        return self._is_wide or all(abs(value_of(x, lengths)) < _NARROW for x in self._open_reach)

    def _begin(self, buffers: list[Buffer], reach: list[int]) -> Body:
        self._open_reach.update(filter(is_open, reach))
        is_narrow = all(not self._is_wide if is_open(x) else x < _NARROW for x in reach)
        body = Body()
        body.arrays = {buffer: f"x{n}" for n, buffer in enumerate(buffers)}
        body.add("using I = i32; using U = u32;" if is_narrow else "using I = i64; using U = u64;")
        for symbol in self.symbols:
            body.add(f"const I L{symbol.position} = I(length{symbol.position});")
        body.add("const I thread = threadIdx.x;")
        body.add("if (status[0]) return;")
        return body

    def _define(self, step: ir.Step, body: Body, buffers: list[Buffer], blocks: int) -> None:
        """Equal kernels are compiled once."""
        written = {x.memory for x, writes in ir.uses(step) if writes}
        # With `__restrict__`, a read of what another thread wrote could move past a barrier.
        forms = {True: "{}* {}", False: "const {}* __restrict__ {}"}
        given = [forms[x in written].format(type_name(x.dtype), body.arrays[x]) for x in buffers]
        given += [f"u64 length{symbol.position}" for symbol in self.symbols]
        key = ", ".join(["u64* status", *given]), "\n".join(body.declarations + body.lines)
        self.launches[step] = Launch(
            self._names.setdefault(key, f"kernel{len(self._names)}"), blocks, buffers
        )

    def _check(self, step: ir.Check) -> None:
        memory, check = step.indices.memory, step.primitive
        count = math.prod(memory.shape)
        blocks = BUSY_BLOCKS if is_open(count) else min(-(-count // THREADS), BUSY_BLOCKS)
        self.checks.append(step)
        body = self._begin([memory], [count, *filter(is_open, [check.length])])
        with body.loop(f"blockIdx.x * {THREADS} + thread", count, blocks * THREADS) as n:
            index = body.let("f64", f"cast<f64>(x0[{n}])")
            least = -check.length * check.wraps - 1
            with body.block(f"if (!({index} > {least} && {index} < {check.length}))"):
                # A message names the place of a broken requirement, and the value of an index.
                found = n if isinstance(check, Requirement) else f"x0[{n}]"
                body.add(f"*({type_name(memory.dtype)}*)&status[1] = {found};")
                body.add(f"status[0] = {len(self.checks)};")
        self._define(step, body, [memory], blocks)

    def _kernel(self, kernel: Kernel) -> None:
        used = dict.fromkeys(x.memory for x, _ in ir.uses(kernel))
        buffers = [x for x in used if x.tile is None]
        body = self._begin(buffers, [x for stage in kernel.stages for x in _reach(stage)])
        body.arrays |= {x: body.shared(x.dtype, math.prod(x.stored_shape)) for x in used if x.tile}
        blocks = 0
        for part in kernel.parts if isinstance(kernel, Bundle) else [kernel]:
            head = len(body.lines)
            with body.block():
                count = _emit(body, part, body.let("I", f"blockIdx.x - {blocks}"))
            blocks += count
            if isinstance(kernel, Bundle):
                body.lines[head] = f"  {'else ' * (blocks != count)}if (blockIdx.x < {blocks}) {{"
        self._define(kernel, body, buffers, blocks)


def _emit(body: Body, kernel: Kernel, block: str) -> int:
    """Write what the block numbered `block` does, and return the number of blocks."""
    first = kernel.stages[0]
    if isinstance(first.core, ir.Product):
        return ProductCode(Point(body, Geometry(first)), block).blocks
    if not isinstance(kernel, Region):
        return StageCode(Point(body, Geometry(first)), first.extents, block).blocks
    counts = [loop.count for loop in kernel.loops]
    numbers = body.digits(block, counts)
    for x in dict.fromkeys(x.memory for x, _ in ir.uses(kernel)):
        if x.tile is not None:
            starts = [
                f"{n} * {length * x.strides[dim]}"
                for n, (dim, length) in zip(numbers, x.tile.items())
            ]
            body.tile_starts[x] = body.let("I", " + ".join(starts))

    def tiles(lengths: list[int]) -> None:
        for position, stage in enumerate(kernel.stages):
            origin, extents = Point(body, Geometry(stage)), list(stage.extents)
            for loop, number, length in zip(kernel.loops, numbers, lengths):
                dim, tile = loop.dims[position], loop.tile
                assert dim is not None
                scale = extents[dim] // loop.length
                origin.units[dim], extents[dim] = tile * scale, length * scale
                origin.position[dim] = body.let("I", f"{number} * {tile * scale}")
            if position:
                body.add("__syncthreads();")
            StageCode(origin, extents, None)

    lengths = [loop.tile for loop in kernel.loops]
    if kernel.loops and (rest := kernel.loops[-1].length % lengths[-1]):
        with body.block(f"if ({numbers[-1]} < {counts[-1] - 1})"):
            tiles(lengths)
        with body.block("else"):
            tiles([*lengths[:-1], rest])
    else:
        tiles(lengths)
    return math.prod(counts)
