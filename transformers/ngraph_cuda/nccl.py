"""NCCL, through ctypes."""

import ctypes
import functools
import os
import socket
from ctypes import c_int, c_size_t, c_void_p
from typing import Any

from ngraph.util.extras import install_hint
from ngraph.util.source import warn
from ngraph_cuda.drivers import Driver
from ngraph_cuda.errors import DeviceError

# In the order of NCCL's enumerations.
DTYPES = ("int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64")
_OPERATIONS = ("sum", "product", "max", "min")
_INSTALL = install_hint("nccl")


class _UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


def _load() -> ctypes.CDLL:
    if not (path := os.environ.get("NGRAPH_NCCL")):
        from cuda.pathfinder import load_nvidia_dynamic_lib

        path = str(load_nvidia_dynamic_lib("nccl").abs_path)
    library = ctypes.CDLL(path)
    library.ncclCommInitRank.argtypes = [c_void_p, c_int, _UniqueId, c_int]
    library.ncclAllReduce.argtypes = [*[c_void_p] * 2, c_size_t, *[c_int] * 2, *[c_void_p] * 2]
    library.ncclGetErrorString.restype = ctypes.c_char_p
    return library


class Nccl:
    """A communicator of all ranks, on the driver's stream."""

    def __init__(self, library: ctypes.CDLL, driver: Driver, world: Any) -> None:
        self._library, self._stream = library, driver.stream
        self._communicator, own = c_void_p(), _UniqueId()
        if not world.rank:
            self._call("ncclGetUniqueId", ctypes.byref(own))
        first = _UniqueId.from_buffer_copy(world.shared(bytes(own))[0])
        place = ctypes.byref(self._communicator)
        self._call("ncclCommInitRank", place, world.size, first, world.rank)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            cause = self._library.ncclGetErrorString(status).decode()
            fix = "set NCCL_DEBUG=WARN to see why, or give the transformer `nccl=False`"
            raise DeviceError(f"{name} failed: {cause}\nFix: {fix}.")

    def allreduce(self, source: int, target: int, count: int, dtype: str, operation: str) -> None:
        how = DTYPES.index(dtype), _OPERATIONS.index(operation)
        self._call("ncclAllReduce", source, target, count, *how, self._communicator, self._stream)


@functools.cache
def nccl_for(driver: Driver, world: Any, wanted: bool | None) -> Nccl | None:
    """None if the ranks are to use MPI. All of them call this together, and decide alike."""
    library, failure = None, ""
    try:
        library = None if wanted is False else _load()
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        failure = f"NCCL cannot be loaded on rank {world.rank} ({cause})"
    devices, wishes, failures = zip(
        *world.shared(((socket.gethostname(), driver.bus_id), wanted, failure))
    )
    failure, is_required = next(filter(None, failures), ""), True in wishes
    if len(set(devices)) < world.size:
        if is_required:
            raise DeviceError("NCCL needs a device for each rank\nFix: start fewer ranks.")
        return None
    if False in wishes or (world.size == 1 and not is_required):
        return None
    if failure and is_required:
        raise ImportError(f"{failure}\nFix: {_INSTALL}")
    if failure:
        warn(f"{failure}, so sums go through the host\nFix: {_INSTALL}, or give `nccl=False`.")
        return None
    assert library is not None
    return Nccl(library, driver, world)
