"""Calling a step: finding room for the call, moving its arrays, and waiting for it or not."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, TypeVar

from cachetools import LRUCache

from ngraph.ir import IndexOutsideAxis
from ngraph.schedule import ir
from ngraph.schedule.ir import Buffer, Schedule
from ngraph.transformers.memory import require_memory
from ngraph.util.dtypes import Array
from ngraph_cuda.arrays import DeviceArray
from ngraph_cuda.backlog import Backlog, Outcome
from ngraph_cuda.binding import Binding, Layout
from ngraph_cuda.capacity import MOST_LENGTHS, Capacity, Needs
from ngraph_cuda.drivers import Driver
from ngraph_cuda.foreign import Foreign
from ngraph_cuda.results import DeviceResult
from ngraph_cuda.runner import Runner
from ngraph_cuda.status import FAILURE_BYTES, failure_in, fresh_status
from ngraph_cuda.transfers import Transfers
from ngraph_cuda.workspace import Workspace

T = TypeVar("T")


def _late_failure(
    checks: Sequence[ir.Check], lengths: Sequence[int], early_culprits: Set[str], status: Array
) -> Exception:
    """In its final form, as the computation that raises it may be another one."""
    error = failure_in(status, checks, lengths)
    return error.reported(early_culprits) if isinstance(error, IndexOutsideAxis) else error


@dataclass(eq=False)
class BoundStep:
    """What `Executable.bind` gives. `make_runner` is also told whether positions need 64 bits."""

    driver: Driver
    schedule: Schedule
    arrays: Mapping[Buffer, DeviceArray]
    workspace: Workspace
    backlog: Backlog
    needs: Needs
    make_runner: Callable[[Binding, bool], Runner]
    early_culprits: Set[str]
    separately: bool

    def __post_init__(self) -> None:
        self._binding: Binding | None = None
        self._runners: dict[bool, Runner] = {}
        self._transfers: LRUCache[Any, Transfers] = LRUCache(MOST_LENGTHS)
        # How often the workspace had been emptied when this was last bound.
        self._clearings = self.workspace.clearings

    def __call__(self, *arguments: Any) -> list[Array]:
        return self._call(self._run_and_wait, arguments)

    def on_device(self, *arguments: Any) -> list[DeviceResult]:
        """The same call, but its results stay on the device, and it does not wait for them."""
        return self._call(self._enqueue, arguments)

    def reserve(self) -> None:
        """For a step without open lengths, fail now rather than at its first call."""
        self._sparingly(self._prepare, (), [None] * len(self.schedule.arguments))

    def _call(self, run: Callable[..., T], arguments: Sequence[Any]) -> T:
        workspace, count = self.workspace, len(self.schedule.arguments)
        lengths = arguments[count] if len(arguments) > count else ()
        if is_nested := workspace.is_busy:
            workspace.clear_cache()
        with self.driver as driver:
            workspace.is_busy = True
            try:
                results = run(arguments[:count], lengths)
                if is_nested:
                    # The step around this one goes on without asking.
                    self.backlog.settle()
                return results
            except BaseException:
                # What was launched still uses this call's memory.
                driver.synchronize_device()
                raise
            finally:
                workspace.is_busy = False

    def _run_and_wait(self, arguments: Sequence[Any], lengths: Sequence[int]) -> list[Array]:
        driver = self.driver
        runner, transfers = self._sparingly(self._prepare, lengths, arguments)
        # The name keeps the memory alive, should a call from inside the step replace it.
        _arena = self.workspace.device
        inward, outward = transfers.inward, transfers.outward
        host = self.workspace.staging[0].on_host(max(inward.nbytes, outward.nbytes))
        transfers.stage(arguments, host)
        self._require_no_failure(arguments)
        for address, start, stop in inward.copies:
            driver.upload(address, host[start:stop])
        transfers.copy_on_device(driver, arguments)
        runner.run(lengths)
        for address, start, stop in outward.copies:
            driver.download(host[start:stop], address)
        driver.synchronize()
        status, *results = outward.views(host)
        if status[:FAILURE_BYTES].any():
            raise failure_in(status, runner.checks, lengths)
        return [x.copy() for x in results]

    def _enqueue(self, arguments: Sequence[Any], lengths: Sequence[int]) -> list[DeviceResult]:
        driver, backlog = self.driver, self.backlog
        runner, transfers, outcome, results = self._sparingly(
            self._prepare_results, lengths, arguments
        )
        _arena, areas, inward = self.workspace.device, self.workspace.staging, transfers.inward
        host, staged = areas[0].on_host(inward.nbytes), areas[0].on_device(inward.nbytes)
        transfers.stage(arguments, host)
        driver.upload_ahead(staged, host[: inward.nbytes])
        self._require_no_failure(arguments)
        for address, start, stop in inward.copies:
            driver.copy(address, staged + start, stop - start)
        transfers.copy_on_device(driver, arguments)
        runner.run_checks(lengths)
        backlog.add(outcome, runner.binding.status_address)
        try:
            runner.run_rest()
        except BaseException:
            # A step on the host raises a failed check itself, and once is enough.
            backlog.open = None
            raise
        for result, piece in zip(results, transfers.results):
            result._fill_from(piece.address)
        areas.reverse()
        if any(isinstance(x, Foreign) and _may_change(x) for x in arguments):
            backlog.settle()
        return results

    def _require_no_failure(self, arguments: Sequence[Any]) -> None:
        self.backlog.settle()
        for x in arguments:
            if isinstance(x, Foreign) and isinstance(x.owner, DeviceResult):
                x.owner._require_passed()

    def _prepare_results(
        self, lengths: Sequence[int], arguments: Sequence[Any], is_tight: bool
    ) -> tuple[Runner, Transfers, Outcome, list[DeviceResult]]:
        runner, transfers = self._prepare(lengths, arguments, is_tight)
        self.workspace.staging[0].on_device(transfers.inward.nbytes)
        outcome = Outcome(
            functools.partial(_late_failure, runner.checks, lengths, self.early_culprits)
        )
        results = [
            DeviceResult(self.driver, x.shape, x.dtype, self.backlog, outcome)
            for x in transfers.results
        ]
        return runner, transfers, outcome, results

    def _sparingly(
        self, prepare: Callable[..., T], lengths: Sequence[int], arguments: Sequence[Any]
    ) -> T:
        """Room that is kept for other calls must not make this one fail."""
        with contextlib.suppress(MemoryError):
            return prepare(lengths, arguments, False)
        self.workspace.clear_cache()
        return prepare(lengths, arguments, True)

    def _prepare(
        self, lengths: Sequence[int], arguments: Sequence[Any], is_tight: bool
    ) -> tuple[Runner, Transfers]:
        needs, is_wide = self.needs.at(lengths)
        binding = self._binding
        if binding is None or binding.moves != self.workspace.moves or not self._fits(needs):
            layout = self._layout(needs, fresh_status(lengths).nbytes, is_tight)
            self._runners, self._transfers = {}, LRUCache(MOST_LENGTHS)
            binding = self._binding = Binding(self.driver, layout, self.arrays, self.workspace)
            self._clearings = self.workspace.clearings
        if is_wide not in self._runners:
            self._runners[is_wide] = self.make_runner(binding, is_wide)
        key = lengths, tuple([isinstance(x, Foreign) for x in arguments])
        if (transfers := self._transfers.get(key)) is None:
            transfers = self._transfers[key] = Transfers(self.schedule, binding, *key)
        return self._runners[is_wide], transfers

    def _fits(self, needs: Capacity) -> bool:
        """Guard pages show an overrun only where a buffer has no room to spare."""
        assert self._binding is not None
        capacity = self._binding.capacity
        return capacity == needs if self.separately else capacity.holds(needs)

    def _layout(self, needs: Capacity, status_bytes: int, is_tight: bool) -> Layout:
        def layout_for(capacity: Capacity) -> Layout:
            return Layout(self.schedule, capacity, status_bytes, self.separately)

        if any(needs) and not (is_tight or self.separately):
            # Emptying the workspace is meant to free the room of earlier calls.
            is_kept = self._clearings == self.workspace.clearings
            old = self._binding.capacity if self._binding and is_kept else None
            available = self.workspace.available_bytes()
            for capacity, share in self.needs.grown(old, needs):
                if (layout := layout_for(capacity)).total_bytes <= share * available:
                    return layout
        layout = layout_for(needs)
        needed = layout.total_bytes + sum(x.nbytes for x in self.schedule.state)
        require_memory(needed, list, (self.driver.name, self.driver.total_bytes))
        return layout


def _may_change(x: Foreign) -> bool:
    """Whether another library can write or free an argument once the call has returned."""
    return not isinstance(x.owner, DeviceResult) or x.owner._block.is_exported
