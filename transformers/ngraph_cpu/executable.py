"""A compiled step with its memory, and the Python function that calls it."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ngraph.compiler.ir import Program
from ngraph.compiler.kernels import Target, make_schedule, summary
from ngraph.compiler.kernels.ir import Buffer, Check, HostCall
from ngraph.compiler.kernels.memory import aligned
from ngraph.transformers import Cell
from ngraph.transformers.memory import require_memory
from ngraph.transformers.profile import KernelTime, Profile
from ngraph.util.dtypes import Array
from ngraph_cpu import runtime
from ngraph_cpu.allocation import address_of, allocate, allocate_guarded, as_tensor, tensor_at
from ngraph_cpu.generate import Generator
from ngraph_cpu.machine import Library, Machine

# Up to this size, copying an argument or a result is quicker than finding its address.
_SMALL_BYTES = 2**14


def _carry_out(
    steps: Sequence[Check | HostCall], slots: Mapping[Buffer, int], table: Array, number: int
) -> None:
    def tensor(buffer: Buffer) -> Array:
        return tensor_at(int(table[slots[buffer.memory]]), buffer)

    step = steps[number]
    if isinstance(step, Check):
        step.primitive.enforce(tensor(step.indices))
        return
    values = step.primitive.function(*(tensor(buffer).copy() for buffer in step.inputs))
    for buffer, value in zip(step.outputs, values, strict=True):
        tensor(buffer)[...] = value


class Placements:
    """Counts how often a transformer's state has moved, which makes tables out of date."""

    moves = 0


class CPUExecutable:
    """`schedule` is the kernel IR, and `llvm_ir` the code generated from it."""

    def __init__(
        self,
        program: Program,
        machine: Machine,
        target: Target,
        guard_pages: bool,
        placements: Placements,
        is_timed: bool = False,
    ) -> None:
        self._program, self._target = program, target
        self.schedule = schedule = make_schedule(program, target)
        generator = Generator(schedule, target, machine.has_fma, is_timed)
        self._threads = target.threads if generator.is_parallel else 1
        self._scratch_pitch = aligned(generator.scratch_bytes)
        borders = [*schedule.arguments, *schedule.state, *schedule.results]
        require_memory(
            schedule.arena_bytes
            + self._scratch_pitch * self._threads
            + sum(x.nbytes for x in borders),
            [x.node for x in (*borders, *schedule.offsets)],
        )
        self.llvm_ir = generator.text(machine.function_attributes)
        self._machine = machine
        self._slots, self._host_steps = generator.slots, generator.host_steps
        self._guard_pages, self._placements = guard_pages, placements

    def bind(self, state: Sequence[Cell]) -> Callable[..., Sequence[Array]]:
        return _Binding(self, state).generate_call()

    def profile(self, state: Sequence[Cell], arguments: Sequence[Array], repeats: int) -> Profile:
        timed = CPUExecutable(self._program, self._machine, self._target, False, Placements(), True)
        binding, kernels = _Binding(timed, state), timed.schedule.kernels
        call, counters = binding.generate_call(), np.zeros((repeats + 1, len(kernels), 2), np.int64)
        for own in counters:
            binding._table[runtime.COUNTERS_SLOT] = address_of(own)
            call(*arguments)
        # The first step warms the caches.
        typical = np.quantile(counters[1:], 0.5, axis=0, method="lower").tolist()
        return Profile(
            KernelTime(
                summary.title(kernel),
                calls,
                nanoseconds / 1e9,
                calls * summary.flops(kernel),
                calls * summary.traffic(kernel),
                summary.sources(kernel),
            )
            for kernel, (nanoseconds, calls) in zip(kernels, typical)
        )


class _Binding:
    """The memory of one executable, and the table that points into it."""

    def __init__(self, executable: CPUExecutable, state: Sequence[Cell]) -> None:
        self._executable = executable
        code = executable._machine.compile(executable.llvm_ir)
        self._library = Library(code, ["step"], runtime.runtime().symbols)
        self._schedule = schedule = executable.schedule
        self._allocate = allocate_guarded if executable._guard_pages else allocate
        self._slots = slots = executable._slots
        self._table = table = np.zeros(runtime.FIRST_BUFFER_SLOT + len(slots), np.uint64)
        self._state = [
            (cell, buffer) for cell, buffer in zip(state, schedule.state) if buffer in slots
        ]
        self._held: dict[Buffer, Array] = {}

        self._host = functools.partial(_carry_out, executable._host_steps, slots, table)
        self._scratch = self._allocate(executable._scratch_pitch * executable._threads)
        table[runtime.HOST_SLOT] = id(self._host)
        table[runtime.SCRATCH_SLOT] = address_of(self._scratch)
        table[runtime.SCRATCH_PITCH_SLOT] = executable._scratch_pitch
        arena = allocate(schedule.arena_bytes)
        for buffer in slots:
            if buffer.data is not None:
                self._place(buffer, self._fresh(buffer))[...] = buffer.data
            elif buffer in schedule.offsets:
                self._place(
                    buffer,
                    self._fresh(buffer)
                    if executable._guard_pages
                    else arena[schedule.offsets[buffer] :],
                )

    def _fresh(self, buffer: Buffer) -> Array:
        return as_tensor(self._allocate(buffer.nbytes), buffer)

    def _place(self, buffer: Buffer, array: Array) -> Array:
        self._held[buffer] = array
        if buffer in self._slots:
            self._table[self._slots[buffer]] = address_of(array)
        return array

    def _refresh(self) -> None:
        """Find the state, converting what another computation has left in another layout."""
        for cell, buffer in self._state:
            array = cell.array
            strides = zip(array.strides, buffer.strides, buffer.shape)
            suits = all(
                have == want * array.itemsize or length < 2 for have, want, length in strides
            )
            # What `allocate` gave is a view, and anything else may be badly aligned.
            if not suits or array.base is None:
                moved = self._fresh(buffer)
                moved[...] = array
                self._executable._placements.moves += 1
                cell.array = moved
            self._place(buffer, cell.array)
        runtime.runtime().grow_pool(self._executable._threads)

    def generate_call(self) -> Callable[..., Sequence[Array]]:
        """Straight-line Python, since a small step takes less time than a loop over arguments."""
        schedule = self._schedule
        step = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(self._library.address("step"))
        scope: dict[str, Any] = {
            "np": np,
            "table": self._table,
            "address": ctypes.c_void_p(address_of(self._table)),
            "step": step,
            "pool": runtime.runtime(),
            "refresh": self._refresh,
            "placements": self._executable._placements,
            "seen": [None],
            "raise_pending": runtime.raise_pending,
        }
        before, returned = [], []
        for n, buffer in enumerate(schedule.arguments):
            if buffer not in self._slots:
                continue
            if self._is_small(buffer):
                scope[f"in{n}"] = self._place(buffer, self._fresh(buffer))
                before.append(f"in{n}[...] = x{n}")
            else:
                before.append(
                    f"if not (x{n}.flags.c_contiguous and x{n}.flags.aligned): x{n} = x{n}.copy()"
                )
                before.append(f"table[{self._slots[buffer]}] = x{n}.ctypes.data")
        for n, buffer in enumerate(schedule.results):
            if self._is_small(buffer):
                scope[f"out{n}"] = self._place(buffer, self._fresh(buffer))
                returned.append(f"out{n}.copy()")
            else:
                scope[f"dtype{n}"] = buffer.dtype
                before.append(f"y{n} = np.empty({tuple(map(int, buffer.shape))}, dtype{n})")
                before.append(f"table[{self._slots[buffer]}] = y{n}.ctypes.data")
                returned.append(f"y{n}")
        lines = [
            f"def call({', '.join(f'x{n}' for n in range(len(schedule.arguments)))}):",
            f"if seen[0] != placements.moves or pool.threads < {self._executable._threads}:",
            " refresh(); seen[0] = placements.moves",
            *before,
            "if step(address): raise_pending(table)",
            f"return [{', '.join(returned)}]",
        ]
        exec("\n ".join(lines), scope)
        call: Callable[..., Sequence[Array]] = scope.pop("call")
        return call

    def _is_small(self, buffer: Buffer) -> bool:
        return buffer.nbytes <= _SMALL_BYTES or self._executable._guard_pages
