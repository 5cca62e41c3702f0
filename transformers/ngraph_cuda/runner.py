"""Running the steps of a schedule.

A run of steps that needs nothing from the host is a segment. It is launched kernel by kernel the
first time, which also lets cuBLAS set itself up, and is a CUDA graph from then on. Kernels read the
open lengths on the device, so a segment serves all calls that fit its binding.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from ngraph.ir import Collective
from ngraph.ir.lengths import is_open, value_of
from ngraph.schedule import ir
from ngraph.schedule.ir import Buffer, Kernel, Step
from ngraph.util.dtypes import BOOL
from ngraph_cuda.binding import Binding
from ngraph_cuda.cublas import Cublas
from ngraph_cuda.drivers import Driver
from ngraph_cuda.drivers.base import Work
from ngraph_cuda.generate import Generator, Launch
from ngraph_cuda.host import Allreduce, HostStep
from ngraph_cuda.schedule import LibraryCall
from ngraph_cuda.source import THREADS
from ngraph_cuda.status import FAILURE_BYTES, failure_in

# A graph holds every launch of a loop. A longer loop is driven by the host.
_MOST_CAPTURED = 2**16
# The graphs that a loop of open length keeps.
_MOST_LOOP_GRAPHS = 128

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


def _open_numbers(step: Step) -> list[int]:
    """The open counts and strides of the loops in `step`, which its launches depend on."""
    loops = [x for x in ir.all_steps([step]) if isinstance(x, ir.Repeat)]
    strides = [x.step_of.strides[0] for loop in loops for x in loop.slices if x.step_of]
    return list(dict.fromkeys(filter(is_open, [*(loop.count for loop in loops), *strides])))


def _is_static(step: Step) -> bool:
    return not _open_numbers(step) and _launch_count(step, ()) <= _MOST_CAPTURED


def _has_checks(step: Step) -> bool:
    return any(isinstance(x, ir.Check) for x in ir.all_steps([step]))


def _in_turn(works: Sequence[Work]) -> Work:
    def run() -> None:
        for work in works:
            work()

    return works[0] if len(works) == 1 else run


class _Segment:
    """`launched` has the steps that have run before, if at other addresses."""

    def __init__(self, driver: Driver, work: Work, steps: list[Step], launched: set[Step]) -> None:
        self._driver, self._work, self._steps, self._launched = driver, work, steps, launched
        self._graph: Work | None = None

    def __call__(self) -> None:
        if self._graph is None and self._launched.issuperset(self._steps):
            self._graph = self._driver.capture(self._work)
        if self._graph is None:
            self._work()
            self._launched.update(self._steps)
        else:
            self._graph()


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
        launched: set[Step],
        watch: Callable[[Kernel, Work], Work] | None = None,
    ) -> None:
        self._driver, self._generator, self.binding = driver, generator, binding
        self._addresses, self._options, self._watch = binding.addresses, options, watch
        self._staged_flag, self._staged_status = driver.pinned(1), driver.pinned(FAILURE_BYTES)
        self._find, self._steps, self._launched = find, steps, launched
        self.checks = generator.checks
        # Those of the current call.
        self._lengths: Sequence[int] = ()
        self._whole = self._sequence(steps, may_capture=watch is None)

    def run(self, lengths: Sequence[int]) -> None:
        self._lengths = lengths
        self._whole()

    def run_checks(self, lengths: Sequence[int]) -> None:
        """Launch the steps up to the last index check. `run_rest` launches the others."""
        self._lengths = lengths
        self._halves[0]()

    def run_rest(self) -> None:
        self._halves[1]()

    @functools.cached_property
    def _halves(self) -> list[Work]:
        steps = self._steps
        cut = max((n + 1 for n, step in enumerate(steps) if _has_checks(step)), default=0)
        return [self._sequence(x, self._watch is None) for x in (steps[:cut], steps[cut:])]

    def _sequence(self, steps: Sequence[Step], may_capture: bool) -> Work:
        works: list[Work] = []
        for is_static, group in itertools.groupby(steps, _is_static):
            run = list(group)
            work = _in_turn([self._step(step, may_capture) for step in run])
            is_segment = is_static and may_capture
            works.append(_Segment(self._driver, work, run, self._launched) if is_segment else work)
        return _in_turn(works)

    def _open_loop(self, loop: ir.Repeat, work: Work) -> Work:
        """A graph holds the address of each slice, so it serves one count and its strides."""
        numbers = _open_numbers(loop)
        known: LRUCache[tuple[int, ...], Work] = LRUCache(_MOST_LOOP_GRAPHS)

        def run() -> None:
            key = tuple([value_of(x, self._lengths) for x in numbers])
            if key not in known:
                is_static = 0 < _launch_count(loop, self._lengths) <= _MOST_CAPTURED
                # Lengths that come only once are not worth a capture.
                known[key] = _Segment(self._driver, work, [loop], set()) if is_static else work
            known[key]()

        return run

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
                return HostStep(
                    self._driver, step, self._addresses, self._settle, lambda: self._lengths
                )
            case ir.Repeat([body]):
                # Its addresses change with every step, so the body is no graph of its own.
                work = functools.partial(self._repeat, step, self._sequence(body, False))
                return self._open_loop(step, work) if may_capture and _open_numbers(step) else work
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
        driver, addresses, status = self._driver, self._addresses, self.binding.status_address
        kernel, blocks = self._find(launch.name), self.binding.capacity.grid_of(launch.blocks)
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
        self._driver.download(self._staged_status, self.binding.status_address)
        self._driver.synchronize()
        if self._staged_status.any():
            raise failure_in(self._staged_status, self.checks, self._lengths)

    def _flag(self, buffer: Buffer) -> bool:
        assert buffer.dtype == BOOL
        self._driver.download(self._staged_flag, self._addresses[buffer.memory])
        self._settle()
        return bool(self._staged_flag[0])
