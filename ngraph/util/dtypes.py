"""The element types that every back end supports."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
UINT32 = np.dtype(np.uint32)
UINT64 = np.dtype(np.uint64)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

_FLOATS = frozenset({FLOAT16, FLOAT32, FLOAT64})


def dtype_named(name: str) -> DType:
    if name == "bfloat16":
        import ml_dtypes  # takes up to a second to import

        bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def is_half(dtype: DType) -> bool:
    return dtype == FLOAT16 or is_bfloat16(dtype)


def is_float(dtype: DType) -> bool:
    return dtype in _FLOATS or is_bfloat16(dtype)


def precision(dtype: DType) -> int:
    """The significant bits of a float."""
    return 8 if is_bfloat16(dtype) else int(np.finfo(dtype).nmant) + 1


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_inexact(dtype: DType) -> bool:
    return is_float(dtype) or is_complex(dtype)


def is_supported(dtype: DType) -> bool:
    return dtype.kind in "biu" or is_float(dtype) or dtype in (COMPLEX64, COMPLEX128)


def real_of(dtype: DType) -> DType:
    """The dtype of each part of a complex number. Any other stays as it is."""
    return np.dtype(f"f{dtype.itemsize // 2}") if is_complex(dtype) else dtype


def complex_of(dtype: DType) -> DType:
    return COMPLEX128 if real_of(dtype) == FLOAT64 else COMPLEX64


def stored_type(shape: tuple[int, ...], dtype: DType) -> tuple[tuple[int, ...], DType]:
    """The shape and dtype that back ends see: a complex tensor is pairs of reals."""
    return ((*shape, 2), real_of(dtype)) if is_complex(dtype) else (shape, dtype)


def to_pairs(array: Array) -> Array:
    """An array as back ends see it."""
    if not is_complex(array.dtype):
        return array
    return np.asarray(array, order="C")[..., None].view(real_of(array.dtype))


def from_pairs(pairs: Array) -> Array:
    """The complex array that `to_pairs` would turn into this."""
    if pairs.flags.c_contiguous:
        return pairs.view(complex_of(pairs.dtype))[..., 0]
    # NumPy would copy two elements at a time, which takes several times as long.
    array = np.empty(pairs.shape[:-1], complex_of(pairs.dtype))
    array.real, array.imag = pairs[..., 0], pairs[..., 1]
    return array


def computed_in(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` runs in."""
    return FLOAT32 if is_half(dtype) else dtype


def extremes(dtype: DType) -> tuple[float, float]:
    """The least and the greatest value."""
    if is_float(dtype):
        return -np.inf, np.inf
    if dtype == BOOL:
        return False, True
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def convert(array: Array, dtype: DType) -> Array:
    """`astype`, with floats saturating at an integer type's limits and NaN giving 0."""
    if is_complex(array.dtype) and not (is_complex(dtype) or dtype == BOOL):
        raise ValueError(
            f"{dtype} holds only real numbers, not {array.dtype}; give a complex dtype"
        )
    with np.errstate(all="ignore"):
        if not (is_float(array.dtype) and is_integer(dtype)):
            return array.astype(dtype)
        low, high = extremes(dtype)
        wide = array.astype(FLOAT64)
        inside = np.where((wide > low) & (wide < high), wide, 0).astype(dtype)
        clamped = np.where(wide <= low, dtype.type(low), inside)
        return np.where(wide >= high, dtype.type(high), clamped)
