"""Memory that starts on a cache line."""

import itertools
import math

import numpy as np

from ngraph.util.dtypes import Array, DType

ALIGNMENT = 64
_shifts = itertools.cycle(range(0, 4096, 5 * ALIGNMENT))


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def aligned_bytes(nbytes: int) -> Array:
    """Zeros. Large blocks start at varying places in a page, to spread over the cache's sets."""
    shift = next(_shifts) if nbytes > 2**16 else 0
    raw = np.zeros(nbytes + shift + ALIGNMENT, np.uint8)
    start = -int(raw.ctypes.data) % ALIGNMENT + shift
    return raw[start : start + nbytes]


def aligned_zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    return np.ndarray(shape, dtype, aligned_bytes(math.prod(shape) * dtype.itemsize))
