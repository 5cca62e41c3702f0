"""The driver through PyCUDA, which has no graphs: every step launches its kernels one by one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.util.dtypes import Array
from ngraph_cuda.drivers.base import Driver, Event, Work
from ngraph_cuda.drivers.pool import Memory
from ngraph_cuda.errors import needing_extra, no_device, no_driver, out_of_memory

with needing_extra("PyCUDA", "pycuda"):
    import pycuda  # noqa: F401
try:
    import pycuda.driver as cuda
except ImportError as error:
    raise no_driver(error) from None

_NON_BLOCKING = 1


class PyCUDADriver(Driver):
    def __init__(self, device: int | None) -> None:
        try:
            cuda.init()
            super().__init__(device, cuda.Device.count())
            handle = cuda.Device(self.device)
            self._context = handle.retain_primary_context()
        except cuda.Error as error:
            raise no_device(error) from None
        major, minor = handle.compute_capability()
        self.capability = 10 * major + minor
        self.name, self.total_bytes = handle.name(), handle.total_memory()
        self.multiprocessors = handle.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT)
        self.bus_id = handle.pci_bus_id()
        with self:
            self._stream, self._copy_stream = cuda.Stream(_NON_BLOCKING), cuda.Stream(_NON_BLOCKING)
            self._arrival = cuda.Event(cuda.event_flags.DISABLE_TIMING)
            self.stream = int(self._stream.handle)
            self._events = cuda.Event(), cuda.Event()

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        if isinstance(failure[1], cuda.MemoryError):
            raise out_of_memory("the CUDA driver") from failure[1]

    def _push_context(self) -> None:
        self._context.push()

    def _pop_context(self) -> None:
        self._context.pop()

    def _allocate(self, nbytes: int) -> Memory | None:
        try:
            allocation = cuda.mem_alloc(nbytes)
        except cuda.MemoryError:
            return None
        return self.owned_by(Memory(int(allocation)), allocation.free)

    def free_bytes(self) -> int:
        return int(cuda.mem_get_info()[0])

    def pinned(self, nbytes: int) -> Array:
        array: Array = cuda.pagelocked_empty(nbytes, np.uint8)
        return self.owned_by(array, array.base.free)  # type: ignore[union-attr]

    def upload(self, address: int, data: Array) -> None:
        cuda.memcpy_htod_async(address, data, self._stream)

    def upload_ahead(self, address: int, data: Array) -> None:
        cuda.memcpy_htod_async(address, data, self._copy_stream)
        self._arrival.record(self._copy_stream)
        self._stream.wait_for_event(self._arrival)

    def download(self, data: Array, address: int) -> None:
        cuda.memcpy_dtoh_async(data, address, self._stream)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        cuda.memcpy_dtod_async(target, source, nbytes, self._stream)

    def load(self, cubin: bytes) -> Callable[[str], Any]:
        held = [cuda.module_from_buffer(cubin)]
        return self.owned_by(lambda name: held[0].get_function(name), held.clear)

    def launch(self, kernel: Any, blocks: int, threads: int, addresses: Sequence[int]) -> None:
        kernel.prepare("P" * len(addresses))
        kernel.prepared_async_call((blocks, 1), (threads, 1, 1), self._stream, *addresses)

    def synchronize(self) -> None:
        self._stream.synchronize()

    def synchronize_device(self) -> None:
        self._context.synchronize()

    def event(self) -> Event:
        held = [cuda.Event(cuda.event_flags.DISABLE_TIMING)]
        event = Event(lambda: held[0].record(self._stream), lambda: held[0].synchronize())
        return self.owned_by(event, held.clear)

    def wait_for(self, stream: int) -> None:
        # PyCUDA cannot name a stream that it did not make.
        self.synchronize_device()

    def seconds(self, work: Work) -> float:
        start, end = self._events
        start.record(self._stream)
        work()
        end.record(self._stream)
        self.synchronize()
        return float(start.time_till(end)) / 1000


DRIVER = PyCUDADriver
