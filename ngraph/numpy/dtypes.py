"""Dtypes, constants, and what the array API asks of a namespace about itself."""

import builtins
from typing import Any

import numpy as np
from numpy import (
    bool,
    bool_,
    complex64,
    complex128,
    complexfloating,
    dtype,
    e,
    euler_gamma,
    float16,
    float32,
    float64,
    floating,
    generic,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    integer,
    nan,
    newaxis,
    number,
    pi,
    signedinteger,
    uint8,
    uint16,
    uint32,
    uint64,
    unsignedinteger,
)  # fmt: skip

from ngraph.graph.op import Op
from ngraph.graph.storage import as_dtype
from ngraph.numpy.conversion import DEVICE, asarray, is_python_number, operands, require_device
from ngraph.ops.elementwise.floats import FloatLimits, float_limits
from ngraph.ops.promotion import promote
from ngraph.util.dtypes import COMPLEX128, FLOAT64, INT64, DType, is_float, is_integer, real_of

__all__ = [
    "__array_api_version__", "__array_namespace_info__", "bool", "bool_", "can_cast", "complex64",
    "complex128", "complexfloating", "dtype", "e", "euler_gamma", "finfo", "float16", "float32",
    "float64", "floating", "generic", "iinfo", "inexact", "inf", "int8", "int16", "int32", "int64",
    "integer", "isdtype", "issubdtype", "nan", "ndarray", "newaxis", "number", "pi",
    "promote_types", "result_type", "signedinteger", "uint8", "uint16", "uint32", "uint64",
    "unsignedinteger",
]  # fmt: skip

__array_api_version__ = "2025.12"
ndarray = Op

# NumPy's letters for each kind of the standard.
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_STANDARD_DTYPES = (
    *(bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64),
    *(float32, float64, complex64, complex128),
)


def _dtype_of(x: Any) -> DType:
    """The dtype that `x` names, or that it has."""
    is_array = hasattr(x, "dtype") and not isinstance(x, type)
    return asarray(x).dtype if is_array else as_dtype(x)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype of arithmetic on these arrays, dtypes and Python numbers."""
    if not arrays_and_dtypes:
        raise ValueError("result_type needs at least one array, dtype or number")
    stand_ins = [
        x if is_python_number(x) or getattr(x, "is_weak", False) else np.zeros((), _dtype_of(x))
        for x in arrays_and_dtypes
    ]
    found = operands(*(asarray(x) if isinstance(x, np.ndarray) else x for x in stand_ins))
    return promote(found, "closed")


def promote_types(type1: Any, type2: Any, /) -> DType:
    """The dtype of arithmetic on these two."""
    return result_type(as_dtype(type1), as_dtype(type2))


def can_cast(from_: Any, to: Any, /) -> builtins.bool:
    """Whether promotion takes the dtype or array `from_` to the dtype `to`."""
    return promote_types(_dtype_of(from_), to) == as_dtype(to)


def finfo(type: Any, /) -> FloatLimits:
    """`bits`, `eps`, `max`, `min`, `smallest_normal` (or `tiny`) and `smallest_subnormal`."""
    if not is_float(found := real_of(_dtype_of(type))):
        raise ValueError(f"finfo takes a floating dtype, not {found}")
    return float_limits(found)


def iinfo(type: Any, /) -> "np.iinfo[Any]":
    """The `bits`, `max` and `min` of an integer dtype."""
    if not is_integer(found := _dtype_of(type)):
        raise ValueError(f"iinfo takes an integer dtype, not {found}")
    return np.iinfo(found)


def isdtype(dtype: Any, kind: Any) -> builtins.bool:
    """Whether `dtype` is `kind`: a dtype, a name such as "real floating", or any of a tuple."""
    dtype = as_dtype(dtype)
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return builtins.bool(dtype == np.dtype(kind))
    if kind not in _KINDS:
        raise ValueError(f"there is no kind of dtype {kind!r}; there are {list(_KINDS)}")
    return ("f" if is_float(dtype) else dtype.kind) in _KINDS[kind]


def issubdtype(arg1: Any, arg2: Any) -> builtins.bool:
    """Whether a dtype is `arg2`, or belongs to that class. bfloat16 counts as `floating`."""
    is_bfloat16 = str(getattr(arg1, "__name__", arg1)) == "bfloat16"
    return (is_bfloat16 and np.issubdtype(floating, arg2)) or np.issubdtype(arg1, arg2)


class __array_namespace_info__:
    """What this namespace can do, for libraries that are written against the array API."""

    def capabilities(self) -> dict[str, Any]:
        """Shapes may depend on data only outside `ng.jit`, so portable code is told to avoid it."""
        return {"boolean indexing": False, "data-dependent shapes": False, "max dimensions": 64}

    def default_device(self) -> str:
        """The one device. A transformer decides where ops run."""
        return DEVICE

    def devices(self) -> tuple[str]:
        """The one device, in a tuple."""
        return (DEVICE,)

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        """The dtypes of Python's numbers, and of indices."""
        require_device(device)
        return {
            "real floating": FLOAT64,
            "complex floating": COMPLEX128,
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes by name, or just those of `kind`."""
        require_device(device)
        found = map(as_dtype, _STANDARD_DTYPES)
        return {one.name: one for one in found if kind is None or isdtype(one, kind)}
