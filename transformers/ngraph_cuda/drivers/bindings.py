"""The driver through NVIDIA's cuda-bindings."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.util.collector import collector_paused
from ngraph.util.dtypes import Array
from ngraph_cuda import errors
from ngraph_cuda.drivers.base import Driver, Event, Work
from ngraph_cuda.drivers.pool import Memory

with errors.needing_extra("cuda-bindings", "cuda"):
    from cuda.bindings import driver as cuda

_LEAST_VERSION = 13000
_UNTIMED = int(cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)


def _checked(outcome: tuple[Any, ...]) -> Any:
    status, *results = outcome
    if status:
        if status == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise errors.out_of_memory("the CUDA driver")
        raise errors.DeviceError(f"the CUDA driver reports {status.name}")
    return results[0] if len(results) == 1 else results


class BindingsDriver(Driver):
    def __init__(self, device: int | None) -> None:
        try:
            _checked(cuda.cuInit(0))
        except errors.DeviceError as error:
            raise errors.no_device(error) from None
        except RuntimeError as error:
            raise errors.no_driver(error) from None
        if (version := _checked(cuda.cuDriverGetVersion())) < _LEAST_VERSION:
            cause = f"the NVIDIA driver is for CUDA {version // 1000}, not 13"
            raise errors.cannot_start(cause, "install version 580 or later")
        super().__init__(device, _checked(cuda.cuDeviceGetCount()))
        handle, attributes = _checked(cuda.cuDeviceGet(self.device)), cuda.CUdevice_attribute
        major, minor, self.multiprocessors = (
            _checked(
                cuda.cuDeviceGetAttribute(
                    getattr(attributes, f"CU_DEVICE_ATTRIBUTE_{name}"), handle
                )
            )
            for name in (
                "COMPUTE_CAPABILITY_MAJOR",
                "COMPUTE_CAPABILITY_MINOR",
                "MULTIPROCESSOR_COUNT",
            )
        )
        self.capability = 10 * major + minor
        self.name, self.bus_id = (
            _checked(ask(256, handle)).partition(b"\0")[0].decode()
            for ask in (cuda.cuDeviceGetName, cuda.cuDeviceGetPCIBusId)
        )
        self.total_bytes = _checked(cuda.cuDeviceTotalMem(handle))
        try:
            self._context = _checked(cuda.cuDevicePrimaryCtxRetain(handle))
        except errors.DeviceError as error:
            raise errors.no_device(error) from None
        with self:
            flags = int(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)
            self._stream, self._copy_stream = (
                _checked(cuda.cuStreamCreate(flags)) for _ in range(2)
            )
            self._arrival = _checked(cuda.cuEventCreate(_UNTIMED))
            self.stream = int(self._stream)
            self._events = [_checked(cuda.cuEventCreate(0)) for _ in range(2)]

    def _push_context(self) -> None:
        _checked(cuda.cuCtxPushCurrent(self._context))

    def _pop_context(self) -> None:
        _checked(cuda.cuCtxPopCurrent())

    def _allocate(self, nbytes: int) -> Memory | None:
        outcome = cuda.cuMemAlloc(nbytes)
        if outcome[0] == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            return None
        address = int(_checked(outcome))
        return self.owned_by(Memory(address), lambda: cuda.cuMemFree(address))

    def free_bytes(self) -> int:
        return int(_checked(cuda.cuMemGetInfo())[0])

    def pinned(self, nbytes: int) -> Array:
        address = int(_checked(cuda.cuMemHostAlloc(nbytes, 0)))
        memory: Any = (ctypes.c_char * nbytes).from_address(address)
        return np.frombuffer(self.owned_by(memory, lambda: cuda.cuMemFreeHost(address)), np.uint8)

    def upload(self, address: int, data: Array) -> None:
        _checked(cuda.cuMemcpyHtoDAsync(address, data, data.nbytes, self._stream))

    def upload_ahead(self, address: int, data: Array) -> None:
        _checked(cuda.cuMemcpyHtoDAsync(address, data, data.nbytes, self._copy_stream))
        _checked(cuda.cuEventRecord(self._arrival, self._copy_stream))
        _checked(cuda.cuStreamWaitEvent(self._stream, self._arrival, 0))

    def download(self, data: Array, address: int) -> None:
        _checked(cuda.cuMemcpyDtoHAsync(data, address, data.nbytes, self._stream))

    def copy(self, target: int, source: int, nbytes: int) -> None:
        _checked(cuda.cuMemcpyDtoDAsync(target, source, nbytes, self._stream))

    def load(self, cubin: bytes) -> Callable[[str], Any]:
        module = _checked(cuda.cuModuleLoadData(cubin))
        return self.owned_by(
            lambda name: _checked(cuda.cuModuleGetFunction(module, name.encode())),
            lambda: cuda.cuModuleUnload(module),
        )

    def launch(self, kernel: Any, blocks: int, threads: int, addresses: Sequence[int]) -> None:
        parameters = tuple(addresses), (ctypes.c_void_p,) * len(addresses)
        _checked(
            cuda.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, self._stream, parameters, 0)
        )

    def synchronize(self) -> None:
        _checked(cuda.cuStreamSynchronize(self._stream))

    def synchronize_device(self) -> None:
        _checked(cuda.cuCtxSynchronize())

    def event(self) -> Event:
        event = _checked(cuda.cuEventCreate(_UNTIMED))
        return self.owned_by(
            Event(
                lambda: _checked(cuda.cuEventRecord(event, self._stream)),
                lambda: _checked(cuda.cuEventSynchronize(event)),
            ),
            lambda: cuda.cuEventDestroy(event),
        )

    def wait_for(self, stream: int) -> None:
        _checked(cuda.cuStreamSynchronize(cuda.CUstream(stream)))

    def seconds(self, work: Work) -> float:
        start, end = self._events
        _checked(cuda.cuEventRecord(start, self._stream))
        work()
        _checked(cuda.cuEventRecord(end, self._stream))
        self.synchronize()
        return float(_checked(cuda.cuEventElapsedTime(start, end))) / 1000

    def capture(self, work: Work) -> Work:
        mode = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        # Collecting another library's array frees device memory, which a capture forbids.
        with collector_paused():
            _checked(cuda.cuStreamBeginCapture(self._stream, mode))
            try:
                work()
            finally:
                outcome = cuda.cuStreamEndCapture(self._stream)
        graph = _checked(outcome)
        try:
            ready = _checked(cuda.cuGraphInstantiate(graph, 0))
        finally:
            cuda.cuGraphDestroy(graph)
        return self.owned_by(
            lambda: _checked(cuda.cuGraphLaunch(ready, self._stream)),
            lambda: cuda.cuGraphExecDestroy(ready),
        )


DRIVER = BindingsDriver
