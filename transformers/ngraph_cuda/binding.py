"""The addresses of a compiled step's buffers."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from ngraph.schedule import ir
from ngraph.schedule.ir import Buffer, Schedule
from ngraph.schedule.memory import offsets_with
from ngraph.transformers import Cell
from ngraph_cuda.arrays import DeviceArray
from ngraph_cuda.backlog import Backlog
from ngraph_cuda.capacity import Capacity
from ngraph_cuda.drivers import Driver
from ngraph_cuda.workspace import Workspace

_ALIGNMENT = 256


def padded(nbytes: int) -> int:
    return -(-int(nbytes) // _ALIGNMENT) * _ALIGNMENT


def resident(
    driver: Driver, schedule: Schedule, state: Sequence[Cell], backlog: Backlog
) -> dict[Buffer, DeviceArray]:
    """The state and the constants, on the device."""
    arrays = {}
    for buffer, cell in zip(schedule.state, state):
        if isinstance(cell.array, np.ndarray):
            cell.array = cast(Any, DeviceArray(driver, cell.array, backlog.settle))
        arrays[buffer] = cast(DeviceArray, cell.array)
    for buffer in {x.memory for step in ir.all_steps(schedule.steps) for x, _ in ir.uses(step)}:
        if buffer.data is not None and buffer not in arrays:
            arrays[buffer] = DeviceArray(driver, buffer.data)
    return arrays


class Layout:
    """Offsets in the arena. Arguments, the status and results lie in a row, to be copied together.

    With `separately`, each temporary is allocated by itself, for tools that watch for overruns.
    """

    def __init__(
        self, schedule: Schedule, capacity: Capacity, status_bytes: int, separately: bool
    ) -> None:
        self.capacity = capacity
        ends = [*schedule.arguments, *schedule.results]
        sizes, count = list(map(capacity.bytes_of, ends)), len(schedule.arguments)
        sizes.insert(count, status_bytes)
        *starts, end = itertools.accumulate(map(padded, sizes), initial=0)
        self.status = starts.pop(count)
        self.offsets = dict(zip(ends, starts))
        # cuBLAS may choose its algorithm by alignment, so that must not follow the capacity.
        temporaries, temporary_bytes = offsets_with(
            schedule, lambda x: padded(capacity.bytes_of(x))
        )
        self.separate = list(temporaries) * separately
        if not separately:
            self.offsets |= {x: end + offset for x, offset in temporaries.items()}
        self.total_bytes = end + temporary_bytes
        self.arena_bytes = end if separately else self.total_bytes


class Binding:
    """It holds until the workspace moves, for every call that fits its capacity."""

    def __init__(
        self,
        driver: Driver,
        layout: Layout,
        arrays: Mapping[Buffer, DeviceArray],
        workspace: Workspace,
    ) -> None:
        workspace.reserve(layout.arena_bytes)
        self.capacity, self.moves = layout.capacity, workspace.moves
        start = workspace.device.address
        self._held: dict[Buffer, Any] = dict(arrays)
        self._held |= {x: driver.allocate(self.capacity.bytes_of(x)) for x in layout.separate}
        self.addresses = {x: memory.address for x, memory in self._held.items()}
        self.addresses |= {x: start + offset for x, offset in layout.offsets.items()}
        self.status_address = start + layout.status
