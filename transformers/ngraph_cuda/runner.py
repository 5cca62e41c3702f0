"""Running the steps of a schedule.

A run of steps that needs nothing from the host is a segment. It is launched kernel by kernel the
first time, which also lets cuBLAS set itself up, and is a CUDA graph from then on.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ngraph.ir import Collective, Requirement
from ngraph.ir.lengths import value_of
from ngraph.schedule import ir
from ngraph.schedule.ir import Buffer, Kernel, Step
from ngraph.util.dtypes import BOOL, Array
from ngraph_cuda.binding import Binding
from ngraph_cuda.cublas import Cublas
from ngraph_cuda.drivers import Driver
from ngraph_cuda.drivers.base import Work
from ngraph_cuda.generate import Generator, Launch
from ngraph_cuda.host import Allreduce, HostStep
from ngraph_cuda.schedule import LibraryCall
from ngraph_cuda.source import THREADS

# A graph holds every launch of a loop. A longer loop is driven by the host.
_MOST_CAPTURED = 2**16

_cublas = functools.cache(Cublas)


class Options(NamedTuple):
    tf32: bool
    nccl: bool | None


def _launch_count(step: Step, lengths: Sequence[int]) -> float:
    """Infinite if the host has to take part."""
    if isinstance(step, ir.Repeat):
        return value_of(step.count, lengths) * sum(
            _launch_count(x, lengths) for x in step.bodies[0]
        )
    return 1 if isinstance(step, Kernel | ir.Check) else np.inf


def _in_turn(works: Sequence[Work]) -> Work:
    def run() -> None:
        for work in works:
            work()

    return works[0] if len(works) == 1 else run


class _Segment:
    def __init__(self, driver: Driver, work: Work) -> None:
        self._driver, self._work, self._runs = driver, work, 0

    def __call__(self) -> None:
        if self._runs == 1:
            self._work = self._driver.capture(self._work)
        self._runs += 1
        self._work()


class Runner:
    """`watch` may wrap the launch of each kernel, in which case nothing is captured."""

    def __init__(
        self,
        driver: Driver,
        steps: list[Step],
        generator: Generator,
        find: Callable[[str], Any],
        binding: Binding,
        options: Options,
        watch: Callable[[Kernel, Work], Work] | None = None,
    ) -> None:
        self._driver, self._generator, self._binding = driver, generator, binding
        self._addresses, self._options, self._watch = binding.addresses, options, watch
        self._staged_flag = driver.pinned(1)
        self._find, self._lengths, self.moves = find, binding.lengths, binding.moves
        self._run = self._sequence(steps, may_capture=watch is None)

    def __call__(self, *arguments: Array) -> list[Array]:
        with self._driver:
            try:
                self._binding.send(arguments)
                self._run()
            except BaseException:
                # What was launched still uses this call's memory.
                self._driver.synchronize()
                raise
            results = self._binding.receive()
            self._raise_failed_check()
        return results

    def _raise_failed_check(self) -> None:
        status = self._binding.status
        if status[:8].any():
            check = self._generator.checks[int(status[:8].view(np.uint64)[0]) - 1]
            length = value_of(check.primitive.length, self._lengths)
            found = status[8:16].view(check.indices.dtype)[:1].copy()
            if isinstance(check.primitive, Requirement):
                shape = [value_of(n, self._lengths) for n in check.indices.shape]
                found = (np.arange(math.prod(shape)) == found).reshape(shape)
            dataclasses.replace(check.primitive, length=length).enforce(found)
            raise AssertionError("an index check failed on the device, but not on the host")

    def _sequence(self, steps: Sequence[Step], may_capture: bool) -> Work:
        works: list[Work] = []
        for is_static, run in itertools.groupby(
            steps, lambda x: _launch_count(x, self._lengths) <= _MOST_CAPTURED
        ):
            own = [self._step(step, may_capture) for step in run]
            works += [_Segment(self._driver, _in_turn(own))] if is_static and may_capture else own
        return _in_turn(works)

    def _step(self, step: Step, may_capture: bool) -> Work:
        match step:
            case Kernel():
                work = self._launch(step)
                return self._watch(step, work) if self._watch else work
            case ir.Check():
                return self._launch(step) if step.indices.nbytes else lambda: None
            case ir.HostCall(Collective("wait")):
                # The stream keeps the order.
                return lambda: None
            case ir.HostCall(Collective("allreduce")):
                reduce = Allreduce(self._driver, step, self._addresses, self._settle)
                reduce.wants_nccl = self._options.nccl
                reduce.may_have_failed = bool(self._generator.checks)
                return reduce
            case ir.HostCall():
                return HostStep(self._driver, step, self._addresses, self._settle, self._lengths)
            case ir.Repeat([body]):
                # Its addresses change with every step, so the body is no graph of its own.
                return functools.partial(self._repeat, step, self._sequence(body, False))
            case ir.RepeatWhile([body]):
                return functools.partial(
                    self._repeat_while, step, self._sequence(body, may_capture)
                )
            case ir.Branch(bodies):
                if_true, if_false = (self._sequence(body, may_capture) for body in bodies)
                return lambda: (if_true if self._flag(step.inputs[0]) else if_false)()
        raise AssertionError(f"{step} was not scheduled")

    def _launch(self, step: Step) -> Work:
        driver, addresses = self._driver, self._addresses
        if isinstance(step, LibraryCall):
            multiply = _cublas(driver).multiply
            return functools.partial(multiply, step.gemm, addresses, self._options.tf32)
        return _in_turn([self._launch_one(launch) for launch in self._generator.launches[step]])

    def _launch_one(self, launch: Launch) -> Work:
        driver, addresses, status = self._driver, self._addresses, self._binding.status_address
        kernel, blocks = self._find(launch.name), value_of(launch.blocks, self._lengths)
        return lambda: driver.launch(
            kernel, blocks, THREADS, [status, *(addresses[x] for x in launch.buffers)]
        )

    def _repeat(self, loop: ir.Repeat, body: Work) -> None:
        steps = [
            (
                x,
                self._addresses[whole.memory],
                value_of(whole.strides[0], self._lengths) * x.dtype.itemsize,
            )
            for x in loop.slices
            if (whole := x.step_of)
        ]
        for position in range(value_of(loop.count, self._lengths))[:: -1 if loop.reverse else 1]:
            for part, start, stride in steps:
                self._addresses[part] = start + position * stride
            body()

    def _repeat_while(self, loop: ir.RepeatWhile, body: Work) -> None:
        while self._flag(loop.outputs[0]):
            body()

    def _settle(self) -> None:
        """Wait for the device. After a failed check its memory holds nothing, so that is raised."""
        self._driver.download(self._binding.status, self._binding.status_address)
        self._driver.synchronize()
        self._raise_failed_check()

    def _flag(self, buffer: Buffer) -> bool:
        assert buffer.dtype == BOOL
        self._driver.download(self._staged_flag, self._addresses[buffer.memory])
        self._settle()
        return bool(self._staged_flag[0])
