"""Arrays on a GPU, as DLPack and the CUDA array interface describe them."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from ngraph.util.dtypes import DType, dtype_named

# DLPack's kinds of device, and its kinds of number.
CPU, CUDA, CUDA_MANAGED = 1, 2, 13
BFLOAT, _COMPLEX = 4, 5
_KINDS = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    BFLOAT: "bfloat{}",
    _COMPLEX: "complex{}",
    6: "bool",
}
_DEFAULT_STREAM = 1
_ON_THE_HOST = np.ndarray, np.generic, int, float, complex, type


class Description(NamedTuple):
    address: int
    shape: tuple[int, ...]
    # In bytes; None for row-major.
    strides: tuple[int, ...] | None
    # None for a kind of array that NumPy has no dtype for.
    dtype: DType | None
    # The stream to wait for, unless the owner has arranged that.
    stream: int | None
    owner: object


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


def tensor_in(capsule: object) -> DLTensor:
    """It is only borrowed, so collecting the capsule frees it."""
    signature = ctypes.PYFUNCTYPE(POINTER(DLTensor), ctypes.py_object, ctypes.c_char_p)
    pointer_in = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    tensor: DLTensor = pointer_in(capsule, b"dltensor").contents
    return tensor


def dlpack_device(value: Any) -> tuple[int | None, int]:
    """The kind of device and its number. The kind is None if DLPack cannot export `value`."""
    try:
        return value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (None, 0)
    except BufferError:
        # As for an array that JAX has spread over several devices.
        return None, 0


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, _ON_THE_HOST):
        return False
    if (kind := dlpack_device(value)[0]) is None:
        return hasattr(value, "__cuda_array_interface__")
    return kind in (CUDA, CUDA_MANAGED)


def described(value: Any, stream: int | None = None) -> Description:
    """An array that `is_on_gpu`. With DLPack, its owner makes `stream` wait until it is ready."""
    if dlpack_device(value)[0] is None:
        return _from_interface(value)
    # PyTorch exports no tensor that it tracks.
    value = value.detach() if getattr(value, "requires_grad", False) else value
    x = tensor_in(capsule := value.__dlpack__(stream=stream))
    is_known = x.code in _KINDS and x.lanes == 1 and (x.code != _COMPLEX or x.bits >= 64)
    dtype = dtype_named(_KINDS[x.code].format(x.bits)) if is_known else None
    strides = tuple(n * x.bits // 8 for n in x.strides[: x.ndim]) if x.strides else None
    address = (x.data or 0) + x.byte_offset
    return Description(address, tuple(x.shape[: x.ndim]), strides, dtype, None, capsule)


def _from_interface(value: Any) -> Description:
    fields = value.__cuda_array_interface__
    return Description(
        int(fields["data"][0]),
        tuple(fields["shape"]),
        fields.get("strides"),
        None if fields.get("mask") is not None else np.dtype(fields["typestr"]),
        fields.get("stream") or _DEFAULT_STREAM,
        value,
    )


def shape_and_dtype(value: Any) -> tuple[tuple[int, ...], Any]:
    """Of an array that `is_on_gpu`. Attributes come first, as an export may wait for the device."""
    x = value if hasattr(value, "shape") and hasattr(value, "dtype") else described(value)
    if x.dtype is None:
        raise ValueError(
            "an argument on the GPU is masked, or has an unsupported dtype\n"
            "Fix: give a plain array of floats, complex numbers, integers or bools."
        )
    return tuple(x.shape), x.dtype
