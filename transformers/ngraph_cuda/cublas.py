"""cuBLAS, through ctypes."""

import ctypes
import os
from collections.abc import Mapping
from ctypes import c_int, c_longlong, c_size_t, c_void_p

from ngraph.schedule.ir import Buffer
from ngraph.util.dtypes import FLOAT32, FLOAT64
from ngraph_cuda.drivers import Driver
from ngraph_cuda.errors import DeviceError, needing_extra, out_of_memory
from ngraph_cuda.gemm import Gemm

_WORKSPACE_BYTES = 2**25
_MATRIX = [c_void_p, c_int, c_int, c_longlong]
_SIGNATURES = {
    "cublasCreate_v2": [c_void_p],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetMathMode": [c_void_p, c_int],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasGemmStridedBatchedEx": [
        *(c_void_p, *[c_int] * 5),
        *(c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX),
        *[c_int] * 3,
    ],
}
_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_TF32 = 68, 70, 77
# Without this mode, the parts of a split sum may be added in the 16 bits of the result.
_NO_NARROW_SUMS = 16
_DEFAULT_ALGORITHM, _ALLOCATION_FAILED = -1, 3


def library_path() -> str:
    if path := os.environ.get("NGRAPH_CUBLAS"):
        return path
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return str(load_nvidia_dynamic_lib("cublas").abs_path)


class Cublas:
    """A handle on the driver's stream. With a workspace of its own, its calls can be captured."""

    def __init__(self, driver: Driver) -> None:
        with needing_extra("cuBLAS", "cuda"):
            self._library = ctypes.CDLL(library_path())
        for name, signature in _SIGNATURES.items():
            getattr(self._library, name).argtypes = signature
        self._handle = c_void_p()
        self._workspace = driver.allocate(_WORKSPACE_BYTES)
        self._call("cublasCreate_v2", ctypes.byref(self._handle))
        self._call("cublasSetMathMode", self._handle, _NO_NARROW_SUMS)
        # In this order, as setting the stream resets the workspace.
        self._call("cublasSetStream_v2", self._handle, driver.stream)
        self._call("cublasSetWorkspace_v2", self._handle, self._workspace.address, _WORKSPACE_BYTES)

    def _call(self, name: str, *arguments: object) -> None:
        status = getattr(self._library, name)(*arguments)
        if status == _ALLOCATION_FAILED:
            raise out_of_memory("cuBLAS")
        if status:
            raise DeviceError(f"{name} failed with status {status}")

    def multiply(self, gemm: Gemm, addresses: Mapping[Buffer, int], tf32: bool) -> None:
        dtype = gemm.left.buffer.dtype
        scalar = ctypes.c_double if dtype == FLOAT64 else ctypes.c_float
        compute = {FLOAT64: _COMPUTE_64F, FLOAT32: _COMPUTE_TF32 if tf32 else _COMPUTE_32F}
        left, right, result = (
            (
                addresses[x.buffer.memory] + x.offset * x.buffer.dtype.itemsize,
                *(_TYPES[x.buffer.dtype.name], x.pitch, x.batch_stride),
            )
            for x in gemm[:3]
        )
        self._call(
            "cublasGemmStridedBatchedEx",
            self._handle,
            *(gemm.left.is_transposed, gemm.right.is_transposed, gemm.m, gemm.n, gemm.k),
            *(ctypes.byref(scalar(1)), *left, *right, ctypes.byref(scalar(0)), *result),
            *(gemm.count, compute.get(dtype, _COMPUTE_32F), _DEFAULT_ALGORITHM),
        )
