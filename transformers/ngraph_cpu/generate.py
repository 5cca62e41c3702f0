"""The LLVM module of a schedule: a function for each kernel, and `step`, which runs them in order.

The code holds no addresses. Each buffer has a slot in a table that `step` is given.
"""

import functools
import math
from collections.abc import Hashable, Sequence

import numpy as np

from ngraph.ir import Collective
from ngraph.ir.lengths import is_open, typical
from ngraph.schedule import costs, ir
from ngraph.schedule.ir import Buffer, Kernel, Schedule, Step
from ngraph.schedule.layout import exact_work_of
from ngraph.schedule.signature import signature
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT64, INT32, INT64
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Code, Module, Value, bound_of
from ngraph_cpu.collectives import CollectiveCode
from ngraph_cpu.kernel import KernelFunction, buffers_of, launch_counter, step_position
from ngraph_cpu.runtime import (
    COLLECTIVES_SLOT,
    COUNTERS_SLOT,
    FIRST_BUFFER_SLOT,
    RAISED,
    SCRATCH_SLOT,
)

_BYTE = np.dtype(np.uint8)
# The scalar operations, some tenths of a second's worth, that a thread does without a poll.
_PATIENCE = 2**31


class Generator:
    """With `is_timed`, `step` adds to a pair of counters for each kernel: nanoseconds and calls."""

    def __init__(
        self, schedule: Schedule, target: Target, has_fma: bool, is_timed: bool = False
    ) -> None:
        self._target = target
        self._counters = {kernel: 2 * n for n, kernel in enumerate(schedule.kernels) if is_timed}
        self._module = Module(has_fma)
        self._code = Code(self._module)
        self._functions: dict[Hashable, KernelFunction] = {}
        self.slots: dict[Buffer, int] = {}
        # The steps that `step` may ask the host to carry out, by number.
        self.host_steps: list[ir.Check | ir.HostCall] = []
        self.scratch_sizes: set[int] = set()
        self.is_parallel = False
        self._unpolled = 0
        self._scratch = self._code.assign(
            f"load ptr, ptr {self._code.offset('%table', INT64, SCRATCH_SLOT)}"
        )
        self._emit(schedule.steps)

    def text(self, attributes: str) -> str:
        step = f"define i32 @step(ptr %table) #0 {self._code.text('ret i32 0')}"
        return f"{step}\n{self._module.text(attributes)}"

    def _slot(self, buffer: Buffer) -> int:
        return self.slots.setdefault(buffer.memory, FIRST_BUFFER_SLOT + len(self.slots))

    def _address(self, buffer: Buffer) -> str:
        return self._code.assign(
            f"load ptr, ptr {self._code.offset('%table', INT64, self._slot(buffer))}"
        )

    def _flag(self, buffer: Buffer) -> Value:
        return self._code.load(self._address(buffer), _BYTE).compare("ne", 0)

    def _emit(self, steps: Sequence[Step]) -> None:
        code = self._code
        pending: dict[Buffer, CollectiveCode] = {}
        for step in steps:
            if pending:
                # MPI moves data only while it is being called.
                request, oldest = next(iter(pending.items()))
                oldest.make_progress(self._address(request))
            match step:
                case Kernel():
                    self._run(step, None)
                case ir.Repeat([[Kernel(spans_steps=True) as kernel]]):
                    self._run(kernel, step)
                case ir.Check():
                    self._check(step)
                case ir.HostCall(Collective() as primitive):
                    self._collective(step, primitive, pending)
                case ir.HostCall():
                    self._ask_host(step)
                case ir.Repeat():
                    self._repeat(step)
                case ir.RepeatWhile():
                    with code.while_true(lambda: self._flag(step.outputs[0])):  # noqa: B023
                        self._iteration(step)
                case ir.Branch(bodies):
                    sides = [functools.partial(self._emit, body) for body in bodies]
                    code.branch(self._flag(step.inputs[0]), *sides)

    def _call_runtime(self, function: str, argument: int) -> None:
        """Call a function of the runtime that may raise a Python exception."""
        code = self._code
        status = Value(
            code, code.call("i32", function, ["ptr %table", code.integer(argument)]), INT32
        )
        code.return_if(status.compare("ne", 0), f"i32 {RAISED}")

    def _ask_host(self, step: ir.Check | ir.HostCall) -> None:
        for buffer, _ in ir.uses(step):
            self._slot(buffer)
        self._call_runtime("ngraph_ask_host", len(self.host_steps))
        self.host_steps.append(step)

    def _collective(
        self, step: ir.HostCall, primitive: Collective, pending: dict[Buffer, CollectiveCode]
    ) -> None:
        """`pending` holds the requests that have been started and not waited for."""
        code = self._code
        inputs, outputs = (list(map(self._address, own)) for own in (step.inputs, step.outputs))
        if primitive.is_wait:
            pending.pop(step.inputs[0].memory).wait(inputs[0])
            return
        rows = code.assign(f"load ptr, ptr {code.offset('%table', INT64, COLLECTIVES_SLOT)}")
        mpi = CollectiveCode(code, rows, len(self.host_steps))
        mpi.agree(lambda: self._ask_host(step))
        if primitive.name == "allreduce":
            mpi.start_allreduce(inputs[0], *outputs)
            pending[step.outputs[1].memory] = mpi
        else:
            mpi.gather(inputs[0], inputs[1], inputs[2], outputs[0])

    def _check(self, step: ir.Check) -> None:
        code, indices, check = self._code, step.indices, step.primitive
        if not indices.nbytes:
            return
        start = self._address(indices)
        dtype = _BYTE if indices.dtype.kind == "b" else indices.dtype

        end = cast(code.integer(check.length), FLOAT64)

        def test(i: Value, carried: list[Value]) -> list[Value]:
            index = cast(code.load(code.offset(start, dtype, i), dtype), FLOAT64)
            return [carried[0] & (index > end * -check.wraps - 1) & (index < end)]

        [valid] = code.loop(
            0, math.prod(indices.shape), 1, test, [code.constant(True, np.dtype(bool))]
        )
        code.branch(valid ^ True, lambda: self._ask_host(step))

    def _iteration(self, step: ir.Nested) -> None:
        self._emit(step.bodies[0])
        kernels = [inner for inner in ir.all_steps(step.bodies[0]) if isinstance(inner, Kernel)]
        work = sum(math.prod(stage.extents) + 100 for kernel in kernels for stage in kernel.stages)
        self._call_runtime("ngraph_poll", work + 100)

    def _repeat(self, step: ir.Repeat) -> None:
        code = self._code

        def body(count: Value, _: list[Value]) -> None:
            position = step_position(step, count)
            for part in step.slices:
                assert part.step_of is not None
                address = code.offset(
                    self._address(part.step_of), part.dtype, position * part.step_of.strides[0]
                )
                code.emit(
                    f"store ptr {address}, ptr {code.offset('%table', INT64, self._slot(part))}"
                )
            self._iteration(step)

        code.loop(0, step.count, 1, body)

    def _run(self, kernel: Kernel, loop: ir.Repeat | None) -> None:
        if kernel not in self._counters:
            self._launch(kernel, loop)
            return
        code = self._code
        start = Value(code, code.call("i64", "ngraph_nanoseconds", []), INT64)
        self._launch(kernel, loop)
        elapsed = Value(code, code.call("i64", "ngraph_nanoseconds", []), INT64) - start
        counters = code.assign(f"load ptr, ptr {code.offset('%table', INT64, COUNTERS_SLOT)}")
        for n, amount in enumerate(
            (elapsed, code.integer(loop.count if loop else 1)), self._counters[kernel]
        ):
            place = code.offset(counters, INT64, n)
            code.store(place, code.load(place, INT64) + amount)

    def _launch(self, kernel: Kernel, loop: ir.Repeat | None) -> None:
        key = kernel if loop else signature(kernel)
        if (function := self._functions.get(key)) is None:
            function = KernelFunction(self._module, kernel, self._target, loop)
            self._functions[key] = function
        buffers = buffers_of(kernel, loop)
        self.scratch_sizes.update(function.scratch_sizes)
        listed = ", ".join(f"i32 {self._slot(buffer)}" for buffer in buffers)
        slots = f"ptr {self._module.constant(f'[{len(buffers)} x i32] [{listed}]')}"
        threads = self._target.threads if function.parallel else 1
        threads = threads if is_open(function.tasks) else min(threads, function.tasks)
        self.is_parallel |= threads > 1
        if function.reuses_packing:
            launches = launch_counter(self._code)
            self._code.store(launches, self._code.load(launches, INT64) + 1)
        cost = sum(map(exact_work_of, kernel.stages)) * (loop.count if loop else 1)
        self._run_tasks(function.name, slots, function.tasks, threads, cost)
        if loop or is_open(cost):
            self._call_runtime("ngraph_poll", cost)

    def _run_tasks(self, function: str, slots: str, tasks: int, threads: int, cost: int) -> None:
        code = self._code

        def launch(first: Value, stop: Value) -> None:
            arguments: list[Value | str] = ["ptr %table", slots, f"ptr @{function}", first, stop]
            workers = code.integer(threads)
            if is_open(cost, tasks) and threads > 1:
                is_small = code.integer(cost) < costs.Costs(self._target).parallel_work
                workers = workers.intrinsic("smin", stop - first).where(is_small, 1)
            code.call("void", "ngraph_launch", [*arguments, workers])

        # A kernel that takes long runs in rounds, between which Ctrl-C can act.
        per_round = max(typical(tasks) * _PATIENCE // max(typical(cost), 1), 2) * threads
        if tasks == 1:
            code.call("void", function, ["ptr %table", slots, "i64 0", f"ptr {self._scratch}"])
        elif bound_of(tasks) <= per_round:
            launch(code.integer(0), code.integer(tasks))
        else:

            def one_round(first: Value, _: list[Value]) -> None:
                launch(first, (first + per_round).intrinsic("smin", tasks))
                is_last = first > tasks - per_round - 1
                code.branch(is_last ^ True, lambda: self._call_runtime("ngraph_poll", _PATIENCE))

            code.loop(0, tasks, per_round, one_round)
        self._unpolled += 0 if is_open(cost) else cost
        if self._unpolled > _PATIENCE * self._target.threads:
            self._unpolled = 0
            self._call_runtime("ngraph_poll", _PATIENCE)
