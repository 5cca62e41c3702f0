"""The device memory of a compiled step, and the passage of arguments and results."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ngraph.schedule import ir
from ngraph.schedule.ir import Buffer, Schedule
from ngraph.transformers import Cell
from ngraph.util.dtypes import Array
from ngraph_cuda.arrays import DeviceArray
from ngraph_cuda.drivers import Driver
from ngraph_cuda.foreign import Foreign

STATUS_BYTES = 16
_ALIGNMENT = 256


class Binding:
    """Arguments, the status and results lie in a row, so one copy each way moves them.

    With `separately`, each temporary is allocated by itself, for tools that watch for overruns.
    """

    def __init__(
        self, driver: Driver, schedule: Schedule, state: Sequence[Cell], separately: bool
    ) -> None:
        self._driver = driver
        self.addresses: dict[Buffer, int] = {}
        self._held: list[object] = []
        inward, outward = ([x.nbytes for x in xs] for xs in (schedule.arguments, schedule.results))
        sizes = [*inward, STATUS_BYTES, *outward]
        *starts, end = np.cumsum([0, *(-(-n // _ALIGNMENT) * _ALIGNMENT for n in sizes)]).tolist()
        self._start, host = self._allocate(end), driver.pinned(end)
        self._held.append(host)
        pieces = [(self._start + at, host[at : at + n]) for at, n in zip(starts, sizes)]
        count = len(schedule.arguments)
        self._incoming, self._outgoing = host[: starts[count] + STATUS_BYTES], host[starts[count] :]
        self.status_address, self.status = pieces[count]
        self._arguments = list(map(self._staged, schedule.arguments, pieces))
        self._results = list(map(self._staged, schedule.results, pieces[count + 1 :]))
        self._argument_pieces = pieces[:count]
        for buffer, cell in zip(schedule.state, state):
            if isinstance(cell.array, np.ndarray):
                cell.array = cast(Any, DeviceArray(driver, cell.array))
            self._hold(buffer, cast(DeviceArray, cell.array))
        arena = 0 if separately else self._allocate(schedule.arena_bytes)
        for buffer, offset in schedule.offsets.items():
            self.addresses[buffer] = self._allocate(buffer.nbytes) if separately else arena + offset
        for buffer in {x.memory for step in ir.all_steps(schedule.steps) for x, _ in ir.uses(step)}:
            if buffer.data is not None and buffer not in self.addresses:
                self._hold(buffer, DeviceArray(driver, buffer.data))

    def _allocate(self, nbytes: int) -> int:
        self._held.append(memory := self._driver.allocate(nbytes))
        return memory.address

    def _hold(self, buffer: Buffer, array: DeviceArray) -> None:
        self._held.append(array)
        self.addresses[buffer] = array.address

    def _staged(self, buffer: Buffer, piece: tuple[int, Array]) -> Array:
        self.addresses[buffer], staged = piece
        return staged.view(buffer.dtype).reshape(buffer.shape)

    def send(self, arguments: Sequence[Array | Foreign]) -> None:
        driver = self._driver
        self.status[:] = 0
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
