"""The CUDA C++ of a schedule. Its kernels take only addresses.

The first is that of the step's status: two words for a failed index check, after which kernels do
nothing, and then the open lengths. Where those decide the number of blocks, any grid will do.
"""

import functools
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
from ngraph.schedule.target import Target
from ngraph_cuda.blockwise import emit_blockwise
from ngraph_cuda.grouped import emit_grouped
from ngraph_cuda.open_sums import SplitProduct, emit_split
from ngraph_cuda.point import Point
from ngraph_cuda.scalar_product import ScalarProduct
from ngraph_cuda.scans import SplitScan, scan_launches
from ngraph_cuda.scatters import SortedScatter, scatter_launches
from ngraph_cuda.schedule import Bundle, LibraryCall, Region, unit_of
from ngraph_cuda.source import SCRATCH, THREADS, Body, Emitter, type_name
from ngraph_cuda.stages import StageCode
from ngraph_cuda.target import TARGET, busy_blocks
from ngraph_cuda.tensor_product import TensorProduct

_PRELUDE, _TENSOR_CORES = (
    Path(__file__).with_name(name).read_text("utf-8")
    for name in ("prelude.cuh", "tensor_cores.cuh")
)
# The word of the status that holds the first open length.
FIRST_LENGTH = 2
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


def _after_checks(steps: list[ir.Step]) -> set[ir.Step]:
    """The steps that may run after a check has failed. In a loop with one, all may."""
    flat = list(ir.all_steps(steps))

    def can_fail(step: ir.Step) -> bool:
        is_loop = isinstance(step, ir.Repeat | ir.RepeatWhile)
        return any(isinstance(x, ir.Check) for x in (ir.all_steps([step]) if is_loop else [step]))

    return set(flat[next((n + 1 for n, step in enumerate(flat) if can_fail(step)), len(flat)) :])


class Generator:
    """Positions that are open have 32 bits, unless it `is_wide`."""

    def __init__(
        self,
        schedule: Schedule,
        symbols: Sequence[Symbol] = (),
        is_wide: bool = False,
        target: Target = TARGET,
    ) -> None:
        self.symbols, self._is_wide, self._target = symbols, is_wide, target
        self._open_reach: set[int] = set()
        self._names: dict[tuple[int, str, str], str] = {}
        self._uses_tensor_cores, self._after_checks = False, _after_checks(schedule.steps)
        self.launches: dict[ir.Step, list[Launch]] = {}
        self.checks: list[ir.Check] = []
        for step in ir.all_steps(schedule.steps):
            if isinstance(step, Kernel) and not isinstance(step, LibraryCall):
                self._kernel(step)
            elif isinstance(step, ir.Check) and step.indices.nbytes:
                self._check(step)

    @property
    def source(self) -> str:
        kernels = [
            f'extern "C" __global__ void __launch_bounds__({THREADS}, {resident}) '
            f"{name}({given}) {{\n{body}\n}}\n"
            for (resident, given, body), name in self._names.items()
        ]
        return "\n".join([_PRELUDE, *[_TENSOR_CORES] * self._uses_tensor_cores, *kernels])

    def suits(self, lengths: Sequence[int]) -> bool:
        return self._is_wide or all(abs(value_of(x, lengths)) < _NARROW for x in self._open_reach)

    def _launch(self, step: ir.Step, used: list[Buffer], reach: list[int], emit: Emitter) -> None:
        """Equal kernels are compiled once."""
        body, buffers = Body(self._target), [x for x in used if x.tile is None]
        body.arrays = {buffer: f"x{n}" for n, buffer in enumerate(buffers)}
        body.arrays |= {x: body.shared(x.dtype, math.prod(x.stored_shape)) for x in used if x.tile}
        with body.block():
            blocks = emit(body, "block")
            if is_open(blocks) and body.declarations:
                body.add("__syncthreads();")
        if is_open(blocks):
            body.lines[0] = f"  for (I block = blockIdx.x; block < {blocks}; block += gridDim.x) {{"
        else:
            body.lines.insert(0, "  const I block = blockIdx.x;")
        if body.scratch_bytes:
            body.declarations.append(
                f"  __shared__ __align__(128) u8 {SCRATCH}[{body.scratch_bytes}];"
            )

        written = {x.memory for x, writes in ir.uses(step) if writes}
        # With `__restrict__`, a read of what another thread wrote could move past a barrier.
        forms = {True: "{}* {}", False: "const {}* __restrict__ {}"}
        given = [forms[x in written].format(type_name(x.dtype), body.arrays[x]) for x in buffers]
        text = "\n".join([*body.declarations, *self._head(step, reach), *body.lines])
        # Told that few blocks at a time are enough, the compiler does not spill to fit in more.
        resident = 1 if body.needs_all_registers or isinstance(step, ir.BlockwiseKernel) else 2
        key = resident, ", ".join(["u64* status", *given]), text
        self._uses_tensor_cores |= body.uses_tensor_cores
        name = self._names.setdefault(key, f"kernel{len(self._names)}")
        self.launches.setdefault(step, []).append(Launch(name, blocks, buffers))

    def _head(self, step: ir.Step, reach: list[int]) -> list[str]:
        self._open_reach.update(filter(is_open, reach))
        is_narrow = all(not self._is_wide if is_open(x) else x < _NARROW for x in reach)
        lines = ["using I = i32; using U = u32;" if is_narrow else "using I = i64; using U = u64;"]
        for position in (symbol.position for symbol in self.symbols):
            lines.append(f"const I L{position} = I(status[{FIRST_LENGTH + position}]);")
        lines.append("const I thread = threadIdx.x;")
        lines += ["if (status[0]) return;"] * (step in self._after_checks)
        return [f"  {line}" for line in lines]

    def _check(self, step: ir.Check) -> None:
        memory, check = step.indices.memory, step.primitive
        count, busy = math.prod(memory.shape), busy_blocks(self._target)
        self.checks.append(step)

        def emit(body: Body, block: str) -> int:
            blocks = -(-count // THREADS) if is_open(count) else min(-(-count // THREADS), busy)
            with body.loop(f"{block} * {THREADS} + thread", count, blocks * THREADS) as n:
                index = body.let("f64", f"cast<f64>(x0[{n}])")
                least = -check.length * check.wraps - 1
                with body.block(f"if (!({index} > {least} && {index} < {check.length}))"):
                    # A message names the place of a broken requirement, and the value of an index.
                    found = n if isinstance(check, Requirement) else f"x0[{n}]"
                    body.add(f"*({type_name(memory.dtype)}*)&status[1] = {found};")
                    body.add(f"status[0] = {len(self.checks)};")
            return blocks

        self._launch(step, [memory], [count, *filter(is_open, [check.length])], emit)

    def _kernel(self, kernel: Kernel) -> None:
        used = list(dict.fromkeys(x.memory for x, _ in ir.uses(kernel)))
        reach = [x for stage in kernel.stages for x in _reach(stage)]
        reach += [math.prod(x.shape) for x in kernel.scratch]
        emitters: list[Emitter] = [functools.partial(_emit, kernel)]
        if isinstance(kernel, SortedScatter):
            emitters = scatter_launches(kernel)
            reach.append(kernel.stages[0].points // kernel.chunk + 1)
        elif isinstance(kernel, SplitScan):
            emitters = scan_launches(kernel)
        for emit in emitters:
            self._launch(kernel, used, reach, emit)


def _emit_stage(origin: Point, extents: Sequence[int], block: str | None = None) -> int:
    stage = origin.geometry.stage
    if not isinstance(stage.core, ir.Product):
        return StageCode(origin, extents, block).emit()
    if unit := unit_of(stage, origin.body.target):
        return TensorProduct(origin, extents, block, unit).blocks
    return ScalarProduct(origin, extents, block).blocks


def _emit(kernel: Kernel, body: Body, block: str) -> int:
    if isinstance(kernel, Bundle):
        return _emit_bundle(kernel, body, block)
    if isinstance(kernel, Region):
        return _emit_region(kernel, body, block)
    if isinstance(kernel, ir.BlockwiseKernel):
        return emit_blockwise(body, kernel, block, _emit_stage)
    if isinstance(kernel, SplitProduct):
        return emit_split(body, kernel, block, _emit_stage)
    [stage] = kernel.stages
    if isinstance(stage.core, ir.GroupedProduct):
        return emit_grouped(body, stage, block, _emit_stage)
    return _emit_stage(Point(body, Geometry(stage)), stage.extents, block)


def _emit_bundle(bundle: Bundle, body: Body, block: str) -> int:
    blocks = 0
    for n, part in enumerate(bundle.parts):
        head = len(body.lines)
        with body.block():
            blocks += _emit(part, body, body.let("I", f"{block} - {blocks}"))
        body.lines[head] = f"    {'else ' * (n > 0)}if ({block} < {blocks}) {{"
    return blocks


def _emit_region(kernel: Region, body: Body, block: str) -> int:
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
            _emit_stage(origin, extents)

    lengths = [loop.tile for loop in kernel.loops]
    if kernel.loops and (rest := kernel.loops[-1].length % lengths[-1]):
        with body.block(f"if ({numbers[-1]} < {counts[-1] - 1})"):
            tiles(lengths)
        with body.block("else"):
            tiles([*lengths[:-1], rest])
    else:
        tiles(lengths)
    return math.prod(counts)
