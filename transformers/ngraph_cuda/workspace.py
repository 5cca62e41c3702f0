"""The memory that the computations of one transformer share, as its calls take turns."""

from contextlib import AbstractContextManager
from typing import Any

from ngraph.util.caches import caches
from ngraph.util.dtypes import Array
from ngraph_cuda.drivers import Driver, Memory
from ngraph_cuda.drivers.pool import size_class

# It grows by this share more than it must, as each move costs every step its CUDA graph.
_HEADROOM = 8


class Staging:
    """Memory for arguments and results to pass through. No CUDA graph holds its addresses."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._device_bytes = driver, 0
        self._host: Any = ()
        self._device: Memory | None = None

    def on_host(self, nbytes: int) -> Array:
        if nbytes > len(self._host):
            self._host = self._driver.pinned(size_class(nbytes))
        host: Array = self._host
        return host

    def on_device(self, nbytes: int) -> int:
        if self._device is None or nbytes > self._device_bytes:
            self._device, self._device_bytes = None, size_class(nbytes)
            self._device = self._driver.allocate(self._device_bytes)
        return self._device.address


class Workspace:
    """An arena on the device, and two staging areas."""

    def __init__(self, driver: Driver, lock: AbstractContextManager[Any]) -> None:
        self._driver, self._lock = driver, lock
        # How often it has moved, which makes addresses out of date, and has been emptied.
        self.moves = self.clearings = 0
        # Set while a step runs. A call from inside it, as by a signal handler, gets new memory.
        self.is_busy = False
        self.clear_cache()
        caches.add(self)

    def clear_cache(self) -> None:
        with self._lock:
            self.device: Any = None
            self._device_bytes = 0
            # The first is free. The latest step that was not waited for may still use the second.
            self.staging = [Staging(self._driver), Staging(self._driver)]
            self.moves += 1
            self.clearings += 1

    def available_bytes(self) -> int:
        """How large the arena could be."""
        return self._driver.free_bytes() + self._device_bytes

    def reserve(self, nbytes: int) -> None:
        if nbytes > self._device_bytes:
            size = nbytes + nbytes // _HEADROOM
            size = size if 2 * size < self.available_bytes() else nbytes
            # The old memory goes first, as the device may not hold both.
            self.device, self._device_bytes = None, 0
            self.moves += 1
            self.device, self._device_bytes = self._driver.allocate(size), size
