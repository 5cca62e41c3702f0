"""The dtype of a result, given its operands: ops, and numbers that have no dtype of their own."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.context import building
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
    computed_in,
    extremes,
    is_bfloat16,
    is_complex,
    is_float,
    is_half,
    is_inexact,
    is_integer,
    real_of,
)
from ngraph.util.source import running_modules, warn

# The modules that hand a promoted result to the user. Others, as for an `eps`, cast it back.
_PASSING_ON = {
    "ngraph.dispatch",
    "ngraph.numpy.elementwise",
    "ngraph.numpy.searching",
    "ngraph.ops.elementwise.arithmetic",
    "ngraph.ops.elementwise.base",
    "ngraph.ops.elementwise.formulas",
    "ngraph.ops.elementwise.logic",
    "ngraph.ops.methods",
    "ngraph.ops.promotion",
}


def is_positional(operands: Sequence[Any]) -> bool:
    """Whether NumPy's rules hold. A scalar goes along with whatever has axes."""
    ops = [x for x in operands if isinstance(x, Op)]
    deciding = [x for x in ops if x.axes] or [x for x in ops if not x.is_weak] or ops
    return any(x.is_positional for x in deciding)


def is_weak(operands: Sequence[Any]) -> bool:
    """Whether a result of these stands for a Python number, as they all do."""
    return is_positional(operands) and all(not isinstance(x, Op) or x.is_weak for x in operands)


def is_rounded_number(x: Any) -> bool:
    """Whether `x` is a float32 op that still has the digits of the Python numbers it came from."""
    return isinstance(x, Op) and "number" in x.params


def are_plain_numbers(operands: Sequence[Any]) -> bool:
    """Whether these are all Python numbers, and would give float32 for want of any dtype."""
    ops = [x for x in operands if isinstance(x, Op)]
    fixed = [x for x in ops if not x.is_weak]
    return not ops or (bool(fixed) and all(is_rounded_number(x) and not x.axes for x in fixed))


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


def of_python_numbers(numbers: Sequence[Any]) -> DType:
    """NumPy's default dtype for these, but uint64 for integers that only it holds."""
    if not all(isinstance(n, int) for n in numbers) or all(isinstance(n, bool) for n in numbers):
        return np.result_type(*(type(n)() for n in numbers))
    return UINT64 if min(numbers) >= 0 and max(numbers) >= 2**63 else INT64


def are_numpy_scalars(operands: Sequence[Any]) -> bool:
    """Whether NumPy scalars alone decide the dtype of a result of these."""
    fixed = [x for x in operands if isinstance(x, Op) and not x.is_weak]
    return bool(fixed) and all(x._is_numpy_scalar for x in fixed)


def warn_if_widened(operands: Sequence[Any], result: DType) -> None:
    """Say so, once in a trace, if only a NumPy scalar gives a tensor of floats more digits."""
    ops = [x for x in operands if isinstance(x, Op) and not x.is_weak]
    scalars, others = ([x for x in ops if x._is_numpy_scalar == flag] for flag in (True, False))
    if not scalars or not any(x.axes and is_inexact(x.dtype) for x in others):
        return
    own = promote(others, "closed")
    warned = set() if building.trace is None else building.trace.warned
    is_wider = real_of(own).itemsize < real_of(result).itemsize
    if is_wider and "widened" not in warned and running_modules() <= _PASSING_ON:
        warned.add("widened")
        warn(
            f"a NumPy {scalars[0].dtype} scalar promotes a {own} tensor to {result}, as in NumPy, "
            f"and with it all that follows\nFix: to stay in {own}, make the scalar a Python "
            f"number, with `float()` or `.item()`. If {result} is meant, cast the tensor first."
        )


def comparand(x: Any) -> Any:
    """An integer beyond all dtypes compares with tensors of integers as an infinity does."""
    if isinstance(x, int) and not -(2**63) <= x < 2**64:
        return math.inf if x > 0 else -math.inf
    return x


def comparable(operands: Sequence[Any]) -> DType:
    """The dtype to compare in. Integers are never rounded to float32 for the sake of a number."""
    dtypes, numbers = _split(operands)
    if any(map(is_float, dtypes)) and any(map(is_integer, dtypes)):
        return np.result_type(*map(computed_in, dtypes))
    if not dtypes or any(map(is_inexact, dtypes)):
        return promote(operands, "closed")
    dtype: DType = np.result_type(*dtypes, *numbers)
    if is_integer(dtype):
        low, high = extremes(dtype)
        traced = any(isinstance(x, Op) and x.is_weak for x in operands)
        if traced or not all(low <= number <= high for number in numbers):
            return INT64 if all(_is_in(n, -(2**63), 2**63) for n in numbers) else FLOAT64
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


def position_dtype(length: int | None) -> DType:
    """int32, unless an axis of this length has positions beyond that."""
    return INT64 if length is not None and length > 2**31 else INT32


def truth_dtype(operands: Sequence[Any]) -> DType:
    return BOOL if is_positional(operands) else FLOAT32
