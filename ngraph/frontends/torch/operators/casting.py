"""Operands in the dtypes that PyTorch computes in."""

from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import wrapped
from ngraph.util.dtypes import BOOL, DType, computed_in, is_complex, is_integer


def converted(x: Any, dtype: DType) -> Op:
    """A tensor or a number in `dtype`. Integers wrap, and real dtypes drop imaginary parts."""
    if type(x) is int and is_integer(dtype):
        x = np.asarray(x).astype(dtype).item()
    if isinstance(x, Op) and x.is_weak and is_integer(x.dtype):
        x = wrapped(x, dtype)
    if isinstance(x, Op) and is_complex(x.dtype) and not is_complex(dtype):
        x = x != 0 if dtype == BOOL else x.real
    return ng.positional(ng.cast(x, dtype))


def working(x: Any, dtype: DType) -> Op:
    """An operand for a result of `dtype`. 16-bit floats widen, so scalars keep their digits."""
    return converted(converted(x, dtype) if getattr(x, "ndim", 0) else x, computed_in(dtype))


def scaled(x: Op, factor: Any) -> Op:
    return x if is_number(factor, 1) else x * converted(factor, x.dtype)


def is_number(x: Any, value: int) -> bool:
    """Whether `x` is this fixed number. It asks nothing of an open length."""
    return type(x) in (bool, int, float, complex) and x == value
