"""The device memory of a compiled step, and the passage of arguments and results."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from ngraph.ir.lengths import value_of
from ngraph.schedule import ir
from ngraph.schedule.ir import Buffer, Schedule
from ngraph.schedule.memory import offsets_in_call
from ngraph.transformers import Cell
from ngraph.transformers.memory import require_memory
from ngraph.util.dtypes import Array
from ngraph_cuda.arrays import DeviceArray
from ngraph_cuda.drivers import Driver
from ngraph_cuda.foreign import Foreign
from ngraph_cuda.generate import FIRST_LENGTH
from ngraph_cuda.workspace import Workspace

_ALIGNMENT = 256


def resident(
    driver: Driver, schedule: Schedule, state: Sequence[Cell]
) -> dict[Buffer, DeviceArray]:
    """The state and the constants, on the device."""
    arrays = {}
    for buffer, cell in zip(schedule.state, state):
        if isinstance(cell.array, np.ndarray):
            cell.array = cast(Any, DeviceArray(driver, cell.array))
        arrays[buffer] = cast(DeviceArray, cell.array)
    for buffer in {x.memory for step in ir.all_steps(schedule.steps) for x, _ in ir.uses(step)}:
        if buffer.data is not None and buffer not in arrays:
            arrays[buffer] = DeviceArray(driver, buffer.data)
    return arrays


class Binding:
    """Arguments, the status and results lie in a row, so one copy each way moves them.

    It holds until the workspace moves. With `separately`, each temporary is allocated by itself,
    for tools that watch for overruns.
    """

    def __init__(
        self,
        driver: Driver,
        schedule: Schedule,
        arrays: Mapping[Buffer, DeviceArray],
        workspace: Workspace,
        lengths: Sequence[int],
        separately: bool,
    ) -> None:
        self._driver, self.lengths = driver, lengths
        self.addresses = {buffer: array.address for buffer, array in arrays.items()}
        self._held: list[object] = [arrays]
        inward, outward = (
            [value_of(x.nbytes, lengths) for x in xs]
            for xs in (schedule.arguments, schedule.results)
        )
        self._fresh_status = np.array([*[0] * FIRST_LENGTH, *lengths], np.int64).view(np.uint8)
        sizes = [*inward, self._fresh_status.size, *outward]
        *starts, end = np.cumsum([0, *(-(-n // _ALIGNMENT) * _ALIGNMENT for n in sizes)]).tolist()
        offsets, arena_bytes = offsets_in_call(schedule, lengths)
        if lengths:
            needed = end + arena_bytes + sum(x.nbytes for x in schedule.state)
            require_memory(needed, list, (driver.name, driver.total_bytes))
        workspace.reserve(end + arena_bytes * (not separately), end)
        self.moves, self._start, host = (
            workspace.moves,
            workspace.device.address,
            workspace.host[:end],
        )
        pieces = [(self._start + at, host[at : at + n]) for at, n in zip(starts, sizes)]
        count = len(schedule.arguments)
        self._incoming, self._outgoing = host[: starts[count] + sizes[count]], host[starts[count] :]
        self.status_address, self.status = pieces[count]
        self._arguments = list(map(self._staged, schedule.arguments, pieces))
        self._results = list(map(self._staged, schedule.results, pieces[count + 1 :]))
        self._argument_pieces = pieces[:count]
        for buffer, offset in offsets.items():
            self.addresses[buffer] = self._start + end + offset
            if separately:
                self._held.append(memory := driver.allocate(value_of(buffer.nbytes, lengths)))
                self.addresses[buffer] = memory.address

    def _staged(self, buffer: Buffer, piece: tuple[int, Array]) -> Array:
        self.addresses[buffer], staged = piece
        return staged.view(buffer.dtype).reshape([value_of(n, self.lengths) for n in buffer.shape])

    def send(self, arguments: Sequence[Array | Foreign]) -> None:
        driver = self._driver
        self.status[:] = self._fresh_status
        is_mixed = any(isinstance(x, Foreign) for x in arguments)
        for x, staged, (address, data) in zip(arguments, self._arguments, self._argument_pieces):
            if not data.size:
                continue
            if isinstance(x, Foreign):
                if x.stream is not None:
                    driver.wait_for(x.stream)
                driver.copy(address, x.address, data.size)
            else:
                staged[...] = x
                if is_mixed:
                    driver.upload(address, data)
        driver.upload(
            *((self.status_address, self.status) if is_mixed else (self._start, self._incoming))
        )

    def receive(self) -> list[Array]:
        """Wait for the step, and give its results. This also brings `status` up to date."""
        self._driver.download(self._outgoing, self.status_address)
        self._driver.synchronize()
        return [x.copy() for x in self._results]
