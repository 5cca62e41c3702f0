"""Memory for generated code."""

import ctypes
import itertools
import mmap
from typing import Any

import numpy as np

from ngraph.util import system
from ngraph.util.dtypes import Array
from ngraph_cpu.plan import Tensor

_guarded_ends = itertools.cycle((True, True, False))


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


def allocate_guarded(nbytes: int) -> Array:
    """Bytes that hold NaN as floats, and touch an inaccessible page at one end."""
    page = mmap.PAGESIZE
    inner = -(-nbytes // page) * page
    raw = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    raw[:] = 0xFF
    for start in (0, page + inner):
        system.forbid_access(address_of(raw) + start, page)
    start = page + (inner - nbytes) * next(_guarded_ends)
    return raw[start : start + nbytes]


def as_tensor(memory: Any, buffer: Tensor) -> Array:
    """Bytes as an array with the shape and layout of `buffer`."""
    strides = [stride * buffer.dtype.itemsize for stride in buffer.strides]
    return np.ndarray(
        buffer.shape, buffer.dtype, memory, strides=strides if buffer.nbytes else None
    )


def tensor_at(address: int, buffer: Tensor) -> Array:
    span = sum((length - 1) * stride for length, stride in zip(buffer.shape, buffer.strides)) + 1
    return as_tensor(
        (ctypes.c_char * (max(span, 0) * buffer.dtype.itemsize)).from_address(address), buffer
    )
