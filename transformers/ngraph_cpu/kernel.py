"""The function that runs one task of a kernel."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ngraph.ir.lengths import is_open
from ngraph.schedule import ir
from ngraph.schedule.ir import Buffer, Kernel, TileLoop
from ngraph.schedule.target import Target
from ngraph.schedule.tiling import Span, span_of
from ngraph.schedule.winograd import as_winograd
from ngraph.util.alignment import aligned
from ngraph.util.dtypes import INT32, INT64
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Code, Module, Value, digits
from ngraph_cpu.contraction import Contraction
from ngraph_cpu.nests import emit_scatter_shard, emit_stage
from ngraph_cpu.point import Frame, Point
from ngraph_cpu.prefetch import CACHE_LINE, Runs, is_far
from ngraph_cpu.reduction import emit_reduction
from ngraph_cpu.runtime import SCRATCH_SLOT
from ngraph_cpu.sorting import emit_sort
from ngraph_cpu.winograd import Winograd, winograd

_BYTE = np.dtype(np.uint8)
_PARAMETERS = "ptr %table, ptr %slots, i64 %task, ptr %scratch"


def step_position(loop: ir.Repeat, count: Value) -> Value:
    return count.code.integer(loop.count - 1) - count if loop.reverse else count


def launch_counter(code: Code) -> str:
    """It lies in the scratch memory, as all computations that share that must count together."""
    scratch = code.assign(f"load ptr, ptr {code.offset('%table', INT64, SCRATCH_SLOT)}")
    return code.offset(scratch, INT64, 1)


def buffers_of(kernel: Kernel, loop: ir.Repeat | None) -> list[Buffer]:
    """The memory whose addresses a kernel is given. With `loop`, that of all the steps."""
    wholes = {x: x.step_of for x in (loop.slices if loop else ()) if x.step_of}
    used = (buffer.memory for buffer, _ in ir.uses(kernel))
    return list(dict.fromkeys(wholes.get(x, x).memory for x in used if x.tile is None))


class _Extent(NamedTuple):
    """The parts of a loop that one tile covers."""

    loop: TileLoop
    start: Value
    length: int


class KernelFunction:
    """`%slots` says where `%table` has the address of each of `buffers_of` the kernel.

    With `loop`, a task makes all the steps of that.
    """

    def __init__(
        self, module: Module, kernel: Kernel, target: Target, loop: ir.Repeat | None = None
    ) -> None:
        self._code = code = Code(module)
        self._kernel, self._target, self._loop = kernel, target, loop
        self._task = Value(code, "%task", INT64)
        used = dict.fromkeys(buffer.memory for buffer, _ in ir.uses(kernel))
        self._wholes = {
            x: x.step_of for x in (loop.slices if loop else ()) if x in used and x.step_of
        }
        self._pointers: dict[Buffer, str] = {}
        for number, buffer in enumerate(buffers_of(kernel, loop)):
            slot = cast(code.load(code.offset("%slots", INT32, number), INT32), INT64)
            self._pointers[buffer] = code.assign(
                f"load ptr, ptr {code.offset('%table', INT64, slot)}"
            )
        # The first line of a worker's scratch memory says what it has packed last.
        self._private_bytes, self.reuses_packing = CACHE_LINE, False
        self._private: dict[Buffer, str] = {}
        for buffer in (x for x in used if x.tile is not None):
            self._private[buffer] = code.offset("%scratch", _BYTE, self._private_bytes)
            self._private_bytes += aligned(buffer.nbytes)
        # The scratch memory that each stage needs. With open lengths, any may be the most.
        self.scratch_sizes = [self._private_bytes]
        self.tasks, self.parallel = 1, kernel.parallel
        [first, *_] = kernel.stages
        if isinstance(first.core, ir.Product) and type(kernel) is Kernel and not kernel.loops:
            frame = Frame(code, first, self._pointers)
            own: Winograd | Contraction
            if convolution := as_winograd(first, target):
                own = winograd(frame, convolution, target)
            else:
                own = Contraction(Point(frame), first.extents, target)
            self.reuses_packing = is_open(own.run) or own.run > 1
            is_new = self._is_new(own.run) if self.reuses_packing else None
            own.emit(self._task, code.offset("%scratch", _BYTE, CACHE_LINE), is_new)
            self.tasks, self.parallel = own.tasks, own.parallel
            self.scratch_sizes.append(self._private_bytes + own.scratch_bytes)
        elif kernel.shards > 1:
            self.tasks = kernel.shards
            emit_scatter_shard(
                Point(Frame(code, first, self._pointers)), self._task, self.tasks, target
            )
        else:
            self.tasks = math.prod(loop.count for loop in kernel.loops)
            numbers = digits(self._task, [loop.count for loop in kernel.loops])
            self._each_length(list(zip(kernel.loops, numbers)), [], self._tile)
        self.name = module.define("kernel", _PARAMETERS, code)

    def _is_new(self, run: int) -> Value:
        """Whether this worker's last task was in another launch, or another `run` of tasks."""
        code = self._code
        launches = code.load(launch_counter(code), INT64)
        last, own = code.load("%scratch", INT64), (launches << 24) + self._task.binary("udiv", run)
        code.store("%scratch", own)
        return last.compare("ne", own)

    def _each_length(
        self,
        numbers: Sequence[tuple[TileLoop, Value]],
        tile: list[_Extent],
        body: Callable[[list[_Extent]], None],
    ) -> None:
        """Extend `tile` by the loops' tiles of these numbers. A short one has code of its own."""
        if not numbers:
            return body(tile)
        (loop, number), *others = numbers
        start = number * loop.tile
        return self._code.for_part(
            number,
            loop.length,
            loop.tile,
            lambda length: self._each_length(others, [*tile, _Extent(loop, start, length)], body),
        )

    def _tile(self, tile: list[_Extent]) -> None:
        code, loop = self._code, self._loop

        def stages() -> None:
            for number in range(len(self._kernel.stages)):
                self._stage(number, tile)

        def step(count: Value, _: list[Value]) -> None:
            assert loop is not None
            for part, whole in self._wholes.items():
                distance = step_position(loop, count) * whole.strides[0]
                self._pointers[part] = code.offset(
                    self._pointers[whole.memory], part.dtype, distance
                )
            stages()

        if isinstance(self._kernel, ir.BlockwiseKernel):
            self._sweeps(self._kernel, tile)
        elif loop is None:
            stages()
        else:
            code.loop(0, loop.count, 1, step)

    def _each_tile(
        self, loops: Sequence[TileLoop], tile: list[_Extent], body: Callable[[list[_Extent]], None]
    ) -> None:
        def one(number: Value, _: list[Value]) -> None:
            numbers = digits(number, [loop.count for loop in loops])
            self._each_length(list(zip(loops, numbers)), tile, body)

        self._code.loop(0, math.prod(loop.count for loop in loops), 1, one)

    def _sweeps(self, kernel: ir.BlockwiseKernel, outer: list[_Extent]) -> None:
        def block(numbers: list[int], tile: list[_Extent]) -> None:
            keys, queries = (
                next(x for x in tile if x.loop is loop) for loop in (kernel.keys, kernel.queries)
            )
            distance, (low, high) = keys.start - queries.start, kernel.band
            is_needed = (distance > low - keys.length) & (distance < high + queries.length)

            def stages() -> None:
                for number in numbers:
                    self._stage(number, tile)

            self._code.branch(is_needed, stages)

        def phases(tile: list[_Extent]) -> None:
            for (_, is_swept), group in itertools.groupby(
                range(len(kernel.stages)),
                lambda n: (kernel.phases[n], kernel.sweep.dims[n] is not None),
            ):
                if is_swept:
                    self._each_tile([kernel.sweep], tile, functools.partial(block, list(group)))
                else:
                    for number in group:
                        self._stage(number, tile)

        self._each_tile(kernel.serial, outer, phases)

    def _stage(self, number: int, tile: Sequence[_Extent]) -> None:
        stage = self._kernel.stages[number]
        pointers, extents, origin = dict(self._pointers), list(stage.extents), {}
        for loop, start, length in tile:
            if (dim := loop.dims[number]) is not None and length != loop.length:
                scale = extents[dim] // loop.length
                origin[dim], extents[dim] = start * scale, length * scale
        for access in stage.accesses:
            if (memory := access.buffer.memory).tile is not None and memory not in pointers:
                # Moved back, so that positions in the whole buffer land in this tile.
                back = self._code.integer(0)
                for own in memory.tile:
                    for dim, step in access.index[own].terms:
                        if dim in origin:
                            back -= origin[dim] * (step * memory.strides[own])
                pointers[memory] = self._code.offset(self._private[memory], memory.dtype, back)
        point = Point(Frame(self._code, stage, pointers), origin)
        if isinstance(stage.core, ir.Product):
            self._contract(point, extents, list(self._needed_after(number, tile)))
        elif isinstance(stage.core, ir.Reduction):
            emit_reduction(point, extents, self._target)
        elif isinstance(stage.core, ir.Ordering):
            needed = emit_sort(
                point,
                extents,
                self._code.offset("%scratch", _BYTE, self._private_bytes),
                self._target,
            )
            self.scratch_sizes.append(self._private_bytes + needed)
        else:
            emit_stage(point, extents, self._target)

    def _needed_after(self, number: int, tile: Sequence[_Extent]) -> Iterator[Runs]:
        """The far memory that stages first touch between this product and the next."""
        kernel, count = self._kernel, len(self._kernel.stages)
        seen = {x.memory for stage in kernel.stages[: number + 1] for x, _ in ir.uses(stage)}
        if len(tile) != 1:
            return
        for position in range(number + 1, number + count if self._loop else count):
            if position == count:
                seen = set()
            stage, dim = kernel.stages[position % count], tile[0].loop.dims[position % count]
            if isinstance(stage.core, ir.Product) or dim is None:
                return
            for access in stage.accesses:
                memory, span = access.buffer.memory, span_of(access, stage, dim)
                if span and memory not in seen and is_far(memory, self._target):
                    seen.add(memory)
                    yield self._runs_of(memory, span, tile[0], is_next_step=position >= count)

    def _runs_of(self, memory: Buffer, span: Span, extent: _Extent, is_next_step: bool) -> Runs:
        code, stride = self._code, memory.strides[span.dim]
        unit, pitch = stride * span.length // extent.loop.length, stride * memory.shape[span.dim]
        first = extent.start * unit
        if is_next_step and self._loop and memory in self._wholes:
            first += self._wholes[memory].strides[0] * (-1 if self._loop.reverse else 1)
        pointer = self._pointers[memory]
        return Runs(
            lambda n: code.offset(pointer, memory.dtype, first + n * pitch),
            math.prod(memory.shape) // pitch,
            extent.length * unit * memory.dtype.itemsize,
        )

    def _contract(self, origin: Point, extents: list[int], later: list[Runs]) -> None:
        contraction = Contraction(
            origin, extents, dataclasses.replace(self._target, threads=1), later
        )
        scratch = self._code.offset("%scratch", _BYTE, self._private_bytes)
        self._code.loop(0, contraction.tasks, 1, lambda task, _: contraction.emit(task, scratch))
        self.scratch_sizes.append(self._private_bytes + contraction.scratch_bytes)
