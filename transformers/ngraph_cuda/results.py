"""Results that stay on the device."""

import math
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from ngraph.util.device_arrays import BFLOAT, CPU, CUDA, tensor_in
from ngraph.util.dtypes import Array, DType, complex_of, is_bfloat16
from ngraph_cuda import arrays
from ngraph_cuda.backlog import Backlog, Outcome
from ngraph_cuda.drivers import Driver


class DeviceResult:
    """A row-major array with memory of its own. Reading or exporting it waits for the device."""

    def __init__(
        self,
        driver: Driver,
        shape: tuple[int, ...],
        dtype: DType,
        backlog: Backlog,
        outcome: Outcome,
    ) -> None:
        self._driver, self._backlog, self._outcome = driver, backlog, outcome
        self._shape, self._dtype = shape, dtype
        self._nbytes = math.prod(shape) * dtype.itemsize
        self._block = driver.pool.lend(self._nbytes, self)
        self._address = self._block.memory.address

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError(f"{self!r} has no dims, and so no length")
        return self._shape[0]

    def item(self) -> Any:
        return np.asarray(self).item()

    def __format__(self, form: str) -> str:
        return format(np.asarray(self), form) if form else repr(self)

    def _from_pairs(self) -> "DeviceResult":
        self._shape, self._dtype = self.shape[:-1], complex_of(self.dtype)
        return self

    def _require_passed(self) -> None:
        self._backlog.require_passed(self._outcome)

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} on GPU {self._driver.device}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"{self!r} cannot reach the host without a copy")
        with self._driver as driver:
            self._require_passed()
            return np.asarray(arrays.read(driver, self._address, self.shape, self.dtype), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles are NumPy arrays, as an address would outlive its memory."""
        return np.asarray, (np.asarray(self),)

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __complex__(self) -> complex:
        return complex(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __eq__(self, other: object) -> Any:
        """By value, as Python's own answer would be a silent False."""
        return operator.eq(np.asarray(self), other)

    def __ne__(self, other: object) -> Any:
        return operator.ne(np.asarray(self), other)

    def __lt__(self, other: Any) -> Any:
        return np.asarray(self) < other

    def __le__(self, other: Any) -> Any:
        return np.asarray(self) <= other

    def __gt__(self, other: Any) -> Any:
        return np.asarray(self) > other

    def __ge__(self, other: Any) -> Any:
        return np.asarray(self) >= other

    def _exported(self, dtype: DType) -> dict[str, Any]:
        """The fields that the array interfaces share. After this, any stream may use the array."""
        with self._driver as driver:
            self._require_passed()
            driver.synchronize()
        self._block.is_exported = True
        data = self._address, False
        return {"shape": self.shape, "typestr": dtype.str, "data": data, "version": 3}

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if is_bfloat16(self.dtype):
            raise AttributeError("the CUDA array interface has no bfloat16\nFix: use DLPack.")
        fields = self._exported(self.dtype) | {"strides": None, "stream": None}
        return fields if self._nbytes else fields | {"data": (0, False)}

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self._driver.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device == (CPU, 0) and copy is not False:
            return np.asarray(self).__dlpack__(max_version=max_version)
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"{self!r} cannot be shared with DLPack's device {dl_device}")
        if copy:
            return self._copy().__dlpack__()
        # NumPy makes the capsule, with a deleter in C, and never reads from the address.
        dtype = np.dtype(np.uint16) if is_bfloat16(self.dtype) else self.dtype
        stand_in = SimpleNamespace(__array_interface__=self._exported(dtype), owner=self)
        tensor = tensor_in(capsule := np.asarray(stand_in).__dlpack__())
        tensor.device[:] = self.__dlpack_device__()
        if is_bfloat16(self.dtype):
            tensor.code = BFLOAT
        return capsule

    def _copy(self) -> "DeviceResult":
        with self._driver as driver:
            new = DeviceResult(driver, self.shape, self.dtype, self._backlog, self._outcome)
            new._fill_from(self._address)
        return new

    def _fill_from(self, address: int) -> None:
        if self._nbytes:
            self._driver.copy(self._address, address, self._nbytes)
