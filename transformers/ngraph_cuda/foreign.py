"""Arguments that are on the device already."""

from typing import Any, NamedTuple

import numpy as np

from ngraph.ir.affine import row_major_strides
from ngraph.transformers.arguments import Parameter
from ngraph.util.device_arrays import CUDA, Description, described, dlpack_device, is_on_gpu
from ngraph.util.dtypes import Array, DType, stored_type
from ngraph_cuda import arrays
from ngraph_cuda.drivers import Driver
from ngraph_cuda.results import DeviceResult


class Foreign(NamedTuple):
    """A row-major array. Complex numbers are pairs, as back ends see them."""

    address: int
    shape: tuple[int, ...]
    dtype: DType
    # The stream to wait for, unless the owner has arranged that.
    stream: int | None
    owner: object
    driver: Driver

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        with self.driver:
            return np.asarray(arrays.read(self.driver, self.address, self.shape, self.dtype), dtype)


def _is_row_major(x: Description, itemsize: int) -> bool:
    found = zip(x.strides or (), row_major_strides(x.shape), x.shape)
    return 0 in x.shape or all(have == want * itemsize or n == 1 for have, want, n in found)


def on_device(value: Any, parameter: Parameter, driver: Driver) -> Foreign | None:
    """None if `value` is on the host."""
    if not is_on_gpu(value):
        return None
    kind, device = dlpack_device(value)
    if kind == CUDA and device != driver.device:
        raise ValueError(
            f"the value for {parameter.label} is on device {device}, not {driver.device}\n"
            "Fix: move it, or give the transformer that `device`."
        )
    if isinstance(value, DeviceResult) and value._driver is driver:
        # It comes from the same stream, so there is nothing to wait for.
        x = Description(value._address, value.shape, None, value.dtype, None, value)
    else:
        # The owner adds a wait to the stream, which would ruin a capture by another thread.
        with driver:
            x = described(value, driver.stream)
    if x.dtype is None or (x.shape, x.dtype) != (parameter.shape_for(x.shape), parameter.dtype):
        problem = f"is {x.dtype or 'an unsupported array'}{list(x.shape)}"
    elif not _is_row_major(x, x.dtype.itemsize):
        problem = "is not contiguous"
    else:
        return Foreign(x.address, *stored_type(x.shape, x.dtype), x.stream, x.owner, driver)
    raise ValueError(
        f"the value for {parameter.label} is on the GPU, and {problem}\n"
        f"Fix: make it a contiguous {parameter.dtype}{list(parameter.shape)}; "
        "only arrays on the host are converted."
    )
