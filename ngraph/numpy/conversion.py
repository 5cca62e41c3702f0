"""From arrays, numbers and lists to ops, and the dtypes and devices that functions are given."""

from typing import Any

import numpy as np

from ngraph.graph.op import Op
from ngraph.graph.storage import as_dtype, operand, positional_constant
from ngraph.graph.traced_lengths import OpenNumber
from ngraph.ops.elementwise.base import cast
from ngraph.ops.numpy_style import stack
from ngraph.util import trees

__all__ = ["array", "asarray"]

# An op is on no device until a transformer runs it.
DEVICE = "cpu"


def require_device(device: Any) -> None:
    if device not in (None, DEVICE):
        raise ValueError(f"there is no device {device!r}: a transformer decides where ops run")


def asarray(obj: Any, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None) -> Op:
    """`obj` as an op. Arrays are copied, and lists may hold ops."""
    require_device(device)
    is_same = isinstance(obj, Op) and (dtype is None or as_dtype(dtype) == obj.dtype)
    if copy is False and not is_same:
        raise ValueError("an op cannot share memory with anything else, so `copy=False` fails")
    if isinstance(obj, list | tuple) and any(isinstance(x, Op) for x in trees.flatten(obj)[0]):
        obj = stack([asarray(item) for item in obj])
    if isinstance(obj, Op | OpenNumber) or hasattr(obj, "_rows"):
        op = operand(obj)
        return cast(op, op.dtype if dtype is None else dtype)
    if dtype is not None and not hasattr(obj, "dtype"):
        obj = np.asarray(obj, as_dtype(dtype))
    op = positional_constant(obj)
    return op if dtype is None else cast(op, dtype)


def array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Op:
    """`asarray`, with at least `ndmin` axes."""
    op = asarray(object, dtype, copy=copy)
    return op[(None,) * (ndmin - op.ndim)] if ndmin > op.ndim else op
