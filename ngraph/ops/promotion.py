"""The dtype of a result, given its operands: ops, and numbers that have no dtype of their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.op import Op
from ngraph.graph.origins import is_eager
from ngraph.graph.rules import filled
from ngraph.util.dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    DType,
    complex_of,
    extremes,
    is_bfloat16,
    is_complex,
    is_float,
    is_half,
    is_inexact,
    is_integer,
    real_of,
)


def is_positional(operands: Sequence[Any]) -> bool:
    """Whether NumPy's rules hold. A scalar goes along with whatever has axes."""
    ops = [x for x in operands if isinstance(x, Op)]
    deciding = [x for x in ops if x.axes] or [x for x in ops if not x.is_weak] or ops
    return any(x.is_positional for x in deciding)


def is_weak(operands: Sequence[Any]) -> bool:
    """Whether a result of these stands for a Python number, as they all do."""
    return is_positional(operands) and all(not isinstance(x, Op) or x.is_weak for x in operands)


def _split(operands: Sequence[Any]) -> tuple[list[DType], list[Any]]:
    """The dtypes of the typed operands, and a Python number for each other one."""
    dtypes, numbers = [], []
    for x in operands:
        if not isinstance(x, Op):
            numbers.append(x)
        elif x.is_weak:
            numbers.append(x.dtype.type(0).item())
        else:
            dtypes.append(x.dtype)
    return dtypes, numbers


def _beside_names(x: Any) -> Any:
    """A number that was computed from plain arrays does not widen a graph over names."""
    is_number = isinstance(x, Op) and x.dtype == FLOAT64 and not (x.axes or x.is_traced)
    return filled(0, Axes(), FLOAT32) if is_number and is_eager(x) else x


def _widest_float(dtypes: Sequence[DType]) -> DType | None:
    floats = {dtype for dtype in dtypes if is_float(dtype)}
    if sum(map(is_half, floats)) == 2:
        floats.add(FLOAT32)
    return max(floats, key=lambda dtype: dtype.itemsize, default=None)


def _promoted_complex(operands: Sequence[Any], dtypes: Sequence[DType]) -> DType:
    """Complex, with the precision that the real parts would have."""
    reals = [FLOAT32 if is_half(x) else real_of(x) for x in dtypes]
    if is_positional(operands):
        return complex_of(np.result_type(*reals, 1.0))
    return complex_of(_widest_float(reals) or FLOAT32)


def promote(operands: Sequence[Any], integers: str) -> DType:
    """The result's dtype. `integers` says what the function makes of integer operands.

    "closed": integers. "numpy": integers on positional axes only. "never": floats.
    "quotient": floats, and on positional axes float64.
    """
    dtypes, numbers = _split(operands)
    if any(map(is_complex, dtypes)) or any(isinstance(x, complex) for x in numbers):
        return _promoted_complex(operands, dtypes)
    if is_positional(operands) and not any(map(is_bfloat16, dtypes)):
        dtype: DType = np.result_type(*dtypes, *numbers)
        if is_float(dtype) or integers in ("closed", "numpy"):
            return dtype
        if integers == "quotient":
            return FLOAT64
        return np.result_type(*(np.result_type(own, FLOAT16) for own in dtypes or [dtype]))
    dtypes = (
        _split(list(map(_beside_names, operands)))[0]
        if FLOAT64 in dtypes and not is_positional(operands)
        else dtypes
    )
    if (widest := _widest_float(dtypes)) is not None:
        return widest
    whole = all(isinstance(number, int) for number in numbers)
    if integers == "closed" and dtypes and whole and {INT32, INT64}.issuperset(dtypes):
        return INT64 if INT64 in dtypes else INT32
    return FLOAT32


def comparable(operands: Sequence[Any]) -> DType:
    """The dtype to compare in. Integers are never rounded to float32 for the sake of a number."""
    dtypes, numbers = _split(operands)
    if not dtypes or any(map(is_inexact, dtypes)):
        return promote(operands, "closed")
    dtype: DType = np.result_type(*dtypes, *numbers)
    if is_integer(dtype):
        low, high = extremes(dtype)
        traced = any(isinstance(x, Op) and x.is_weak for x in operands)
        if traced or not all(low <= number <= high for number in numbers):
            return INT64 if all(abs(number) < 2**63 for number in numbers) else FLOAT64
    return dtype


def needs_65_bits(operands: Sequence[Any]) -> bool:
    """Whether these are integers, of which one may be negative and one beyond int64."""
    dtypes = [x.dtype for x in operands if isinstance(x, Op)]
    numbers = [x for x in operands if not isinstance(x, Op)]
    if UINT64 in dtypes:
        return any(d.kind == "i" for d in dtypes) or any(_is_in(n, -(2**63), 0) for n in numbers)
    return any(d.kind == "i" for d in dtypes) and any(_is_in(n, 2**63, 2**64) for n in numbers)


def _is_in(number: Any, start: int, stop: int) -> bool:
    return isinstance(number, int) and start <= number < stop


def truth_dtype(operands: Sequence[Any]) -> DType:
    return BOOL if is_positional(operands) else FLOAT32
