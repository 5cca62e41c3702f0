"""What a driver does. Work goes to one stream, and is done only after `synchronize`.

A second stream is for uploads that need not wait for the work before them.
"""

import gc
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from ngraph.util.dtypes import Array
from ngraph.util.launch import local_rank
from ngraph_cuda.drivers.pool import Memory, Pool
from ngraph_cuda.errors import DeviceError, cannot_start

Owner = TypeVar("Owner")
Work = Callable[[], None]


@dataclass(eq=False)
class Event:
    """`wait` blocks until the stream has done all that came before the latest `record`."""

    record: Work
    wait: Work


class Driver(ABC):
    """Use it in a `with` block, which makes the device's primary context current."""

    name: str
    bus_id: str
    # As in 90 for sm_90.
    capability: int
    multiprocessors: int
    total_bytes: int
    stream: int

    def __init__(self, device: int | None, devices: int) -> None:
        if device is None:
            device = local_rank() % max(devices, 1)
        if not 0 <= device < devices:
            cause = f"there is no device {device}, as the driver finds {devices}"
            raise cannot_start(cause, "give a lower `device`")
        self.device = device
        self._lock, self._process, self._depth = threading.RLock(), os.getpid(), 0
        self._unused: deque[Work] = deque()
        self.pool = Pool(self)

    def __enter__(self) -> Self:
        if os.getpid() != self._process:
            raise DeviceError(
                "CUDA cannot be used in a forked process once its parent has used it\n"
                "Fix: start processes with multiprocessing's method 'spawn'."
            )
        self._lock.acquire()
        try:
            if not self._depth:
                self._push_context()
        except BaseException:
            self._lock.release()
            raise
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        try:
            if not self._depth:
                try:
                    self._release_unused()
                finally:
                    self._pop_context()
        finally:
            self._lock.release()

    def owned_by(self, owner: Owner, release: Work) -> Owner:
        """Python may collect `owner` in any thread or during a capture, so `release` runs later."""
        weakref.finalize(owner, self._unused.append, release).atexit = False
        return owner

    def _release_unused(self) -> None:
        while count := len(self._unused):
            # A step that nobody waited for may still use them.
            self.synchronize_device()
            for _ in range(count):
                self._unused.popleft()()

    def allocate(self, nbytes: int) -> Memory:
        self._release_unused()
        if (memory := self._allocate(max(nbytes, 1))) is None:
            gc.collect()
            self.pool.clear_cache()
            self._release_unused()
            memory = self._allocate(max(nbytes, 1))
        if memory is None:
            raise MemoryError(
                f"{self.name} has no room for {nbytes / 2**20:,.0f} MiB: "
                f"{self.free_bytes() >> 20:,} of its {self.total_bytes >> 20:,} MiB are free\n"
                "Fix: use a smaller batch or model, or free memory that other code holds."
            )
        return memory

    def capture(self, work: Work) -> Work:
        """A quicker way to do `work` again, with the same addresses. This does not do it yet."""
        return work

    @abstractmethod
    def _push_context(self) -> None: ...

    @abstractmethod
    def _pop_context(self) -> None: ...

    @abstractmethod
    def _allocate(self, nbytes: int) -> Memory | None:
        """None if there is no room."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def pinned(self, nbytes: int) -> Array:
        """Bytes on the host that the device can copy without waiting."""

    @abstractmethod
    def upload(self, address: int, data: Array) -> None:
        """`data` is a run of bytes, as for `download`."""

    @abstractmethod
    def upload_ahead(self, address: int, data: Array) -> None:
        """An upload that overlaps the work before it. Later work waits for it."""

    @abstractmethod
    def download(self, data: Array, address: int) -> None: ...

    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int) -> None: ...

    @abstractmethod
    def load(self, cubin: bytes) -> Callable[[str], Any]:
        """A function that finds kernels by name. They live as long as it does."""

    @abstractmethod
    def launch(self, kernel: Any, blocks: int, threads: int, addresses: Sequence[int]) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def synchronize_device(self) -> None:
        """Wait for all streams, with those of other libraries."""

    @abstractmethod
    def event(self) -> Event: ...

    @abstractmethod
    def wait_for(self, stream: int) -> None:
        """Until another library's stream is done. 1 stands for the default one."""

    @abstractmethod
    def seconds(self, work: Work) -> float:
        """Do `work`, and give the time that the device took."""
