"""The function that runs one task of a kernel."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from ngraph.schedule import ir
from ngraph.schedule.ir import Buffer, Kernel
from ngraph.schedule.target import Target
from ngraph.schedule.tiling import Span, span_of
from ngraph.util.alignment import aligned
from ngraph.util.dtypes import INT32, INT64
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Code, Module, Value
from ngraph_cpu.contraction import Contraction
from ngraph_cpu.nests import emit_scatter_shard, emit_stage
from ngraph_cpu.point import Frame, Point
from ngraph_cpu.prefetch import CACHE_LINE, Runs, is_far
from ngraph_cpu.runtime import LAUNCHES_SLOT

_BYTE = np.dtype(np.uint8)
_PARAMETERS = "ptr %table, ptr %slots, i64 %task, ptr %scratch"


def step_position(loop: ir.Repeat, count: Value) -> Value:
    return count.code.integer(loop.count - 1) - count if loop.reverse else count


class KernelFunction:
    """`%slots` says where `%table` has the address of each of `buffers`.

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
        self.buffers = list(
            dict.fromkeys(self._wholes.get(x, x).memory for x in used if x.tile is None)
        )
        self._pointers: dict[Buffer, str] = {}
        for number, buffer in enumerate(self.buffers):
            slot = cast(code.load(code.offset("%slots", INT32, number), INT32), INT64)
            self._pointers[buffer] = code.assign(
                f"load ptr, ptr {code.offset('%table', INT64, slot)}"
            )
        # The first line of a worker's scratch memory says what it has packed last.
        self._private_bytes, self.reuses_packing = CACHE_LINE, False
        for buffer in used:
            if buffer.tile is not None:
                [(dim, length)] = buffer.tile.items()
                self._place_in_scratch(buffer, dim, length)
        self.scratch_bytes, self.tasks, self.parallel = self._private_bytes, 1, kernel.parallel
        [first, *_] = kernel.stages
        if isinstance(first.core, ir.Product) and not kernel.dims:
            contraction = Contraction(
                Point(Frame(code, first, self._pointers)), first.extents, target
            )
            self.reuses_packing = (
                contraction.packs_b and not contraction.adds and contraction.row_blocks > 1
            )
            is_new = self._is_new(contraction.row_blocks) if self.reuses_packing else None
            contraction.emit(self._task, code.offset("%scratch", _BYTE, CACHE_LINE), is_new)
            self.tasks, self.parallel = contraction.tasks, contraction.parallel
            self.scratch_bytes += contraction.scratch_bytes
        elif kernel.shards > 1:
            self.tasks = kernel.shards
            emit_scatter_shard(
                Point(Frame(code, first, self._pointers)), self._task, self.tasks, target
            )
        else:
            self._tiles()
        self.name = module.define("kernel", _PARAMETERS, code)

    def _is_new(self, run: int) -> Value:
        """Whether this worker's last task was in another launch, or another `run` of tasks."""
        code = self._code
        launches = code.load(code.offset("%table", INT64, LAUNCHES_SLOT), INT64)
        last, own = code.load("%scratch", INT64), (launches << 24) + self._task.binary("udiv", run)
        code.store("%scratch", own)
        return last.compare("ne", own)

    def _place_in_scratch(self, buffer: Buffer, dim: int, length: int) -> None:
        start = self._code.offset("%scratch", _BYTE, self._private_bytes)
        # Moved back, so that positions in the whole buffer land in this tile.
        back = self._task * (-length * buffer.strides[dim])
        self._pointers[buffer] = self._code.offset(start, buffer.dtype, back)
        self._private_bytes += aligned(buffer.nbytes)

    def _tiles(self) -> None:
        kernel = self._kernel
        whole, rest = divmod(kernel.length, kernel.tile)
        self.tasks = whole + bool(rest)
        if rest and whole:
            self._code.branch(
                self._task < whole, lambda: self._tile(kernel.tile), lambda: self._tile(rest)
            )
        else:
            self._tile(rest or kernel.tile)

    def _tile(self, length: int) -> None:
        code, loop = self._code, self._loop
        if loop is None:
            self._stages(length)
            return

        def step(count: Value, _: list[Value]) -> None:
            for part, whole in self._wholes.items():
                distance = step_position(loop, count) * whole.strides[0]
                self._pointers[part] = code.offset(
                    self._pointers[whole.memory], part.dtype, distance
                )
            self._stages(length)

        code.loop(0, loop.count, 1, step)

    def _stages(self, length: int) -> None:
        kernel = self._kernel
        for number, stage in enumerate(kernel.stages):
            point, extents = Point(Frame(self._code, stage, self._pointers)), list(stage.extents)
            if length < kernel.length:
                dim = kernel.dims[number]
                scale = extents[dim] // kernel.length
                point = point.moved(dim, self._task * (kernel.tile * scale))
                extents[dim] = length * scale
            if isinstance(stage.core, ir.Product):
                self._contract(point, extents, list(self._needed_after(number, length)))
            else:
                emit_stage(point, extents, self._target)

    def _needed_after(self, number: int, length: int) -> Iterator[Runs]:
        """The far memory that stages first touch between this product and the next."""
        kernel, count = self._kernel, len(self._kernel.stages)
        seen = {x.memory for stage in kernel.stages[: number + 1] for x, _ in ir.uses(stage)}
        for position in range(number + 1, number + count if self._loop else count):
            if position == count:
                seen = set()
            stage, dim = kernel.stages[position % count], kernel.dims[position % count]
            if isinstance(stage.core, ir.Product):
                return
            for access in stage.accesses:
                memory, span = access.buffer.memory, span_of(access, stage, dim)
                if span and memory not in seen and is_far(memory, self._target):
                    seen.add(memory)
                    yield self._runs_of(memory, span, length, is_next_step=position >= count)

    def _runs_of(self, memory: Buffer, span: Span, length: int, is_next_step: bool) -> Runs:
        code, stride = self._code, memory.strides[span.dim]
        unit, pitch = stride * span.length // self._kernel.length, stride * memory.shape[span.dim]
        first = self._task * (self._kernel.tile * unit)
        if is_next_step and self._loop and memory in self._wholes:
            first += self._wholes[memory].strides[0] * (-1 if self._loop.reverse else 1)
        pointer = self._pointers[memory]
        return Runs(
            lambda n: code.offset(pointer, memory.dtype, first + n * pitch),
            math.prod(memory.shape) // pitch,
            length * unit * memory.dtype.itemsize,
        )

    def _contract(self, origin: Point, extents: list[int], later: list[Runs]) -> None:
        contraction = Contraction(
            origin, extents, dataclasses.replace(self._target, threads=1), later
        )
        scratch = self._code.offset("%scratch", _BYTE, self._private_bytes)
        self._code.loop(0, contraction.tasks, 1, lambda task, _: contraction.emit(task, scratch))
        self.scratch_bytes = max(
            self.scratch_bytes, self._private_bytes + contraction.scratch_bytes
        )
