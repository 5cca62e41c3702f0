"""Arguments that another library holds on the device, by DLPack or the CUDA array interface."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from ngraph.ir.affine import row_major_strides
from ngraph.transformers.arguments import Parameter
from ngraph.util.dtypes import Array, DType, dtype_named
from ngraph_cuda import arrays
from ngraph_cuda.drivers import Driver

_CUDA, _CUDA_MANAGED, _DEFAULT_STREAM = 2, 13, 1
_KINDS = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 6: "bool"}


class Foreign(NamedTuple):
    address: int
    shape: tuple[int, ...]
    # In bytes; None for row-major.
    strides: tuple[int, ...] | None
    dtype: DType | None
    # The stream to wait for, unless the owner has arranged that.
    stream: int | None
    owner: object
    driver: Driver

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        assert self.dtype is not None
        with self.driver:
            return np.asarray(arrays.read(self.driver, self.address, self.shape, self.dtype), dtype)


class _DLTensor(ctypes.Structure):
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


_open_capsule = ctypes.PYFUNCTYPE(POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _from_dlpack(value: Any, driver: Driver) -> Foreign:
    # The owner adds a wait to the stream, which would ruin a capture by another thread.
    with driver:
        capsule = value.__dlpack__(stream=driver.stream)
    # The capsule is only borrowed, so collecting it frees the tensor.
    x = _open_capsule(capsule, b"dltensor").contents
    is_known = x.code in _KINDS and x.lanes == 1
    dtype = dtype_named(_KINDS[x.code].format(x.bits)) if is_known else None
    strides = tuple(n * x.bits // 8 for n in x.strides[: x.ndim]) if x.strides else None
    return Foreign(
        (x.data or 0) + x.byte_offset,
        tuple(x.shape[: x.ndim]),
        strides,
        dtype,
        None,
        capsule,
        driver,
    )


def _from_interface(value: Any, interface: dict[str, Any], driver: Driver) -> Foreign:
    dtype = None if interface.get("mask") is not None else np.dtype(interface["typestr"])
    stream = interface.get("stream") or _DEFAULT_STREAM
    return Foreign(
        int(interface["data"][0]),
        tuple(interface["shape"]),
        interface.get("strides"),
        dtype,
        stream,
        value,
        driver,
    )


def _is_row_major(x: Foreign, itemsize: int) -> bool:
    found = zip(x.strides or (), row_major_strides(x.shape), x.shape)
    return 0 in x.shape or all(have == want * itemsize or n == 1 for have, want, n in found)


def on_device(value: Any, parameter: Parameter, driver: Driver) -> Foreign | None:
    """None if `value` is on the host."""
    kind, device = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (None, 0)
    if kind in (_CUDA, _CUDA_MANAGED):
        if kind == _CUDA and device != driver.device:
            raise ValueError(
                f"the value for {parameter.label} is on device {device}, not {driver.device}\n"
                "Fix: move it, or give the transformer that `device`."
            )
        x = _from_dlpack(value, driver)
    elif (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        x = _from_interface(value, interface, driver)
    else:
        return None
    if x.dtype is None or (x.shape, x.dtype) != (parameter.shape_for(x.shape), parameter.dtype):
        problem = f"is {x.dtype or 'an unsupported array'}{list(x.shape)}"
    elif not _is_row_major(x, x.dtype.itemsize):
        problem = "is not contiguous"
    else:
        return x
    raise ValueError(
        f"the value for {parameter.label} is on the GPU, and {problem}\n"
        f"Fix: make it a contiguous {parameter.dtype}{list(parameter.shape)}; "
        "only arrays on the host are converted."
    )
