"""Comparisons, truth values and selection."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ngraph.graph.context import building, current_source, overriding
from ngraph.graph.errors import value_error
from ngraph.graph.op import NONE, Kind, Op, next_serial
from ngraph.graph.origins import is_concrete
from ngraph.graph.storage import STORAGE, mention, operand
from ngraph.ir import build
from ngraph.ops import promotion
from ngraph.ops.elementwise import bitwise
from ngraph.ops.elementwise.base import (
    cast,
    combine,
    of_numbers,
    operands_of,
    pointwise,
    typed,
    wrapped,
)
from ngraph.ops.rules import linear
from ngraph.util.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    is_complex,
    is_float,
    is_inexact,
    is_integer,
)

__all__ = [
    "equal",
    "greater",
    "greater_equal",
    "isfinite",
    "isnan",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "not_equal",
    "where",
]

EQUAL = pointwise("equal", "eq", through=NONE)
NOT_EQUAL = pointwise("not_equal", "ne", through=NONE)
LESS = pointwise("less", "lt", through=NONE)
LESS_EQUAL = pointwise("less_equal", "le", through=NONE)
GREATER = pointwise("greater", lambda x, y: build.apply("lt", y, x), through=NONE)
GREATER_EQUAL = pointwise("greater_equal", lambda x, y: build.apply("le", y, x), through=NONE)
AND = pointwise("logical_and", "and", through=NONE)
OR = pointwise("logical_or", "or", through=NONE)


def _compare_across_signs(kind: Kind, operands: list[Any]) -> Op:
    """Integers of one sign are ordered as their bits are. Otherwise the signs decide."""
    sides = [x if isinstance(x, Op) else typed(x, INT64 if x < 0 else UINT64) for x in operands]
    signs = [cast(combine(LESS, [x, typed(0, x.dtype)], BOOL), INT32) for x in sides]
    by_bits = combine(kind, [wrapped(x, UINT64) for x in sides], BOOL)
    by_signs = combine(kind, signs[::-1], BOOL)
    return combine(WHERE, [combine(EQUAL, signs, BOOL), by_bits, by_signs], BOOL)


def _with_same_order(operands: list[Any]) -> list[Any]:
    """Operands that compare as these do, and that no dtype rounds on the way."""
    if all(isinstance(x, int | float) for x in operands):
        x, y = operands
        return [typed(1.0 if x > y else -1.0 if x < y else 0.0 if x == y else np.nan, FLOAT32), 0]
    dtypes = [x.dtype for x in operands if isinstance(x, Op)]
    if not any(map(is_inexact, dtypes)):
        return list(map(promotion.comparand, operands))
    if promotion.are_plain_numbers(operands) and not any(map(is_complex, dtypes)):
        return [typed(x, FLOAT64) if isinstance(x, Op) else x for x in operands]
    return operands


def _compare(kind: Kind, x: Any, y: Any, dtype: DTypeLike | None) -> Op:
    operands = operands_of(kind.name, x, y)
    sides = _with_same_order(operands)
    if promotion.needs_65_bits(sides):
        truth = _compare_across_signs(kind, sides)
    else:
        common = promotion.comparable(sides)
        truth = combine(kind, [typed(x, common) for x in sides], BOOL)
    return cast(truth, promotion.truth_dtype(operands) if dtype is None else dtype)


def equal(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """1 where `x` equals `y`, else 0."""
    return _compare(EQUAL, x, y, dtype)


def not_equal(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """1 where `x` differs from `y`, else 0."""
    return _compare(NOT_EQUAL, x, y, dtype)


def less(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """1 where `x < y`, else 0."""
    return _compare(LESS, x, y, dtype)


def less_equal(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """1 where `x <= y`, else 0."""
    return _compare(LESS_EQUAL, x, y, dtype)


def greater(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """1 where `x > y`, else 0."""
    return _compare(GREATER, x, y, dtype)


def greater_equal(x: Any, y: Any, dtype: DTypeLike | None = None) -> Op:
    """1 where `x >= y`, else 0."""
    return _compare(GREATER_EQUAL, x, y, dtype)


def _read_at(serial: int, x: Any) -> Any:
    """Storage as it was when a comparison was written down, so that a later change shows."""
    if isinstance(x, Op) and x.kind is STORAGE:
        x = mention(x)
        x.serial = serial
    return x


def _compares_values(x: Any) -> bool:
    """Whether `bool()` of a comparison with `x` may be about values."""
    if isinstance(x, Op):
        return x.kind is not STORAGE and x.is_positional and is_concrete(x)
    return isinstance(x, int | float | complex | np.generic | np.ndarray | list | tuple)


class LazyComparison(Op):
    """`x == y` or `x != y`. Any use but `bool()` builds the comparison.

    `bool()` tests identity, unless both sides are concrete and positional, and neither is storage.
    """

    def __init__(self, x: Op, y: Any, equal: bool) -> None:
        self._truth, self._sides = (x is y) == equal, (x, y)
        is_traced = building.trace is not None and (x.is_traced or x.kind is STORAGE)
        self._needs_value = is_traced and isinstance(
            y, int | float | complex | np.generic | np.ndarray
        )
        if building.trace is not None:
            # In a trace a later write must not change what was compared.
            x, y = (mention(side) if isinstance(side, Op) else side for side in (x, y))
        y = y.copy() if isinstance(y, np.ndarray) else y
        self._birth = building.trace, building.metadata, next_serial()
        self._join_scope()
        self._pending = (EQUAL if equal else NOT_EQUAL, x, y, current_source())

    def __bool__(self) -> bool:
        if self._needs_value or all(map(_compares_values, self._sides)):
            return super().__bool__()
        return self._truth

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_pending" not in self.__dict__:
            raise AttributeError(name)
        kind, x, y, source = self._pending
        (trace, metadata, serial), scopes = self._birth, self._scopes
        with overriding(source=source, trace=trace, metadata=metadata):
            built = _compare(kind, _read_at(serial, x), _read_at(serial, y), None)
            del self._pending, self._birth
            super().__init__(built.kind, built.inputs, built.axes, built.dtype)
        self._scopes = scopes
        if building.trace is not trace:
            # A body that is the first to use it takes it from outside.
            self.serial = serial
        return getattr(self, name)


def _logical(kind: Kind, x: Any, y: Any) -> Op:
    operands = operands_of(kind.name, x, y)
    truth = combine(kind, [typed(x, BOOL) for x in operands], BOOL)
    return cast(truth, promotion.truth_dtype(operands))


def logical_and(x: Any, y: Any) -> Op:
    """1 where both are nonzero, else 0."""
    return _logical(AND, x, y)


def logical_or(x: Any, y: Any) -> Op:
    """1 where either is nonzero, else 0."""
    return _logical(OR, x, y)


def logical_xor(x: Any, y: Any) -> Op:
    """1 where just one is nonzero, else 0."""
    return _logical(NOT_EQUAL, x, y)


def logical_not(x: Any) -> Op:
    """1 where `x` is zero, else 0."""
    return equal(x, 0)


def _is_about_bits(symbol: str, *operands: Any) -> bool:
    """Whether the operator works on the bits of positional integers, as NumPy's does."""
    operands = tuple(operands_of(symbol, *operands))
    integers = [x for x in operands if isinstance(x, Op) and is_integer(x.dtype)]
    if integers and not promotion.is_positional(operands):
        raise value_error(f"`{symbol}` combines truth values, not bits", integers, "compare first")
    return bool(integers)


def and_operator(x: Any, y: Any) -> Op:
    return bitwise.bitwise_and(x, y) if _is_about_bits("&", x, y) else logical_and(x, y)


def or_operator(x: Any, y: Any) -> Op:
    return bitwise.bitwise_or(x, y) if _is_about_bits("|", x, y) else logical_or(x, y)


def xor_operator(x: Any, y: Any) -> Op:
    return bitwise.bitwise_xor(x, y) if _is_about_bits("^", x, y) else logical_xor(x, y)


def invert_operator(x: Any) -> Op:
    return bitwise.bitwise_not(x) if _is_about_bits("~", x) else logical_not(x)


def isnan(x: Any) -> Op:
    """1 where `x` is NaN, else 0."""
    x = operand(x)
    return not_equal(x, x)


def isfinite(x: Any) -> Op:
    """1 where `x` is neither infinite nor NaN, else 0."""
    x = operand(x)
    if is_complex(x.dtype):
        return logical_and(isfinite(x.real), isfinite(x.imag))
    return less(abs(x), np.inf) if is_float(x.dtype) else equal(x, x)


def _where_transpose(op: Op, position: int, cotangent: Op) -> Op:
    return where(op.inputs[0], cotangent, 0) if position == 1 else where(op.inputs[0], 0, cotangent)


WHERE = pointwise("where", "select", jvp=linear, transpose=_where_transpose, through=slice(1, None))


def _is_short(x: Any) -> bool:
    """Whether `x` is a Python number that float32 holds exactly."""
    with np.errstate(over="ignore"):
        return isinstance(x, int | float) and float(np.float32(x)) == x


def where(c: Any, x: Any, y: Any) -> Op:
    """`x` where `c` is nonzero, else `y`. The side not taken adds nothing to a derivative."""
    c, x, y = operands_of("where", c, x, y)
    c = typed(c, BOOL)
    sides = [x, y]
    if c.is_positional and not any(isinstance(side, Op) for side in sides):
        dtype = promotion.of_python_numbers(sides)
    elif promotion.are_plain_numbers(sides) and not (c.axes and all(map(_is_short, sides))):
        return of_numbers(functools.partial(where, c), sides)
    else:
        dtype = promotion.promote(sides, "closed")
        promotion.warn_if_widened(sides, dtype)
    op = combine(WHERE, [c, typed(x, dtype), typed(y, dtype)], dtype)
    op.is_weak = (
        op.is_positional and not op.axes and all(not isinstance(s, Op) or s.is_weak for s in sides)
    )
    return op
