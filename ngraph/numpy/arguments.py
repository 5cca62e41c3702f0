"""Checks of the arguments that several of NumPy's functions take: axes, counts and sizes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ngraph.graph.context import overriding
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.origins import is_concrete
from ngraph.graph.storage import lists_integers
from ngraph.ir.lengths import is_open
from ngraph.numpy.conversion import asarray
from ngraph.ops.alignment import positional_operand
from ngraph.ops.promotion import comparand, of_python_numbers
from ngraph.util.dtypes import INT64, Array, is_float, is_integer


def reduced_over(x: Op, axis: Any, keepdims: bool) -> dict[str, Any]:
    """The keywords that give NumPy's `axis` and `keepdims` to a reduction in `ops`."""
    if keepdims and not x.is_positional:
        raise axes_error(
            "`keepdims` is for positional ops", [x], "leave it out, as names broadcast"
        )
    return {"over": axis, "keepdims": True} if keepdims else {"over": axis}


def unnamed(verb: str, x: Any) -> Op:
    """`asarray`, for a function that has no meaning on named axes."""
    return positional_operand(verb, asarray(x))


def sought(x: Any, among: Op) -> Op:
    """`asarray`, for values to look for. Python's integers keep their order among integers."""
    if is_integer(among.dtype) and lists_integers(x):
        numbers = np.array(x, object).ravel().tolist()
        if numbers and all(0 <= n < 2**64 for n in numbers):
            return asarray(x, of_python_numbers(numbers))
        return asarray(comparand(x))
    return asarray(x)


def compared(x: Any, y: Any) -> tuple[Op, Op]:
    """Both as ops. A Python float takes the dtype of the floats that it is compared with."""
    first, second = sought(x, asarray(y)), sought(y, asarray(x))
    if type(x) is float and is_float(second.dtype):
        return asarray(x, second.dtype), second
    return first, asarray(y, first.dtype) if type(y) is float and is_float(first.dtype) else second


def vector(role: str, x: Any) -> Op:
    op = asarray(x)
    if op.ndim != 1:
        raise axes_error(f"{role} must have one axis", [op], "flatten it, or map with ng.vmap")
    return op


def integers(role: str, x: Any) -> Op:
    op = asarray(x, INT64 if isinstance(x, list | tuple) and not x else None)
    if not is_integer(op.dtype):
        raise value_error(f"{role} must be integers, not {op.dtype}", [op], "cast them")
    return op


def whole_number(role: str, n: Any) -> int:
    """A count from 0 up. An open length stays open."""
    if not hasattr(n, "__index__") or n < 0:
        fix = "give a Python integer; under ng.jit, take it from a shape or a static argument"
        raise value_error(f"{role} must be a whole number from 0 up, not {n!r}", [], fix)
    return n if is_open(n) else int(n)


def require_of_values(x: Op, test: Callable[[Array], Any], problem: str, fix: str) -> None:
    """Refuse `x` if it has a value already, and that fails `test`."""
    if is_concrete(x) and not np.all(test(np.asarray(x))):
        raise value_error(problem, [x], fix)


def keeping_values(x: Op) -> AbstractContextManager[None]:
    """Inside, what is computed from a constant of a trace has a value too."""
    return overriding(trace=None) if not x.is_traced and is_concrete(x) else nullcontext()


def result_size(
    verb: str, size: Any, x: Op, measure: Callable[[Op], Op], name: str = "size"
) -> int:
    """The length of a result that depends on `x`: `size`, or else the value of `measure(x)`."""
    if size is not None:
        return whole_number(f"the `{name}` of {verb}", size)
    if not is_concrete(x):
        problem = f"the length of the result of {verb} depends on values that are not known yet"
        fix = f"give that length as `{name}=`, to the function of ngraph.numpy and not NumPy's"
        raise value_error(problem, [], fix)
    with keeping_values(x):
        return int(measure(x))
