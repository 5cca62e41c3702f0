"""Arrays in device memory: the storage of a transformer."""

from typing import Any

import numpy as np

from ngraph.util.dtypes import Array, DType
from ngraph_cuda.drivers import Driver
from ngraph_cuda.drivers.base import Work


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def read(driver: Driver, address: int, shape: tuple[int, ...], dtype: DType) -> Array:
    array = np.empty(shape, dtype)
    if array.size:
        driver.download(_bytes_of(array), address)
    driver.synchronize()
    return array


def write(driver: Driver, address: int, array: Array) -> None:
    if array.size:
        data = _bytes_of(np.ascontiguousarray(array))
        driver.upload(address, data)
        driver.synchronize()


class DeviceArray:
    """Row-major and never moved, as CUDA graphs hold its address.

    `before_read` raises the error of a step that was not waited for.
    """

    def __init__(self, driver: Driver, array: Array, before_read: Work = lambda: None) -> None:
        self._before_read = before_read
        self._driver, self.shape, self.dtype = driver, array.shape, array.dtype
        with driver:
            self._memory = driver.allocate(array.nbytes)
            self.address = self._memory.address
            write(driver, self.address, array)

    def copy(self) -> Array:
        with self._driver:
            self._before_read()
            return read(self._driver, self.address, self.shape, self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.copy(), dtype)

    def __setitem__(self, everything: Any, array: Array) -> None:
        assert everything is Ellipsis and (array.shape, array.dtype) == (self.shape, self.dtype)
        with self._driver:
            write(self._driver, self.address, array)
