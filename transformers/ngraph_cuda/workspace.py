"""The memory that the computations of one transformer share, as its calls take turns."""

from contextlib import AbstractContextManager
from typing import Any

from ngraph.util.caches import caches
from ngraph_cuda.drivers import Driver

# It grows by this share more than it must, as each move costs every step its CUDA graph.
_HEADROOM = 8


class Workspace:
    """An arena on the device, and pinned memory for arguments and results to pass through."""

    def __init__(self, driver: Driver, lock: AbstractContextManager[Any]) -> None:
        self._driver, self._lock = driver, lock
        # Counts how often it has moved, which makes addresses out of date.
        self.moves = 0
        # Set while a step runs. A call from inside it, as by a signal handler, gets new memory.
        self.is_busy = False
        self.clear_cache()
        caches.add(self)

    def clear_cache(self) -> None:
        with self._lock:
            self.device: Any = None
            self.host: Any = ()
            self._device_bytes = 0
            self.moves += 1

    def reserve(self, device_bytes: int, host_bytes: int) -> None:
        if device_bytes > self._device_bytes:
            # The old memory goes first, as the device may not hold both.
            self.device, self._device_bytes = None, 0
            self.moves += 1
            size = device_bytes + device_bytes // _HEADROOM
            size = size if 2 * size < self._driver.total_bytes else device_bytes
            self.device, self._device_bytes = self._driver.allocate(size), size
        if host_bytes > len(self.host):
            self.host = self._driver.pinned(host_bytes + host_bytes // _HEADROOM)
            self.moves += 1
