"""How Python and NumPy take the value of an op. Importing this gives ops those methods."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ngraph.graph.context import building
from ngraph.graph.op import Op
from ngraph.graph.operators import Operators
from ngraph.graph.origins import EFFECT, STATE, TEST, is_concrete, is_eager, origins
from ngraph.graph.storage import STORAGE, mention, positional_constant
from ngraph.transformers.evaluation import StaleValue, evaluate
from ngraph.util.dtypes import Array, is_integer
from ngraph.util.extension import implements
from ngraph.util.scipy_sparse import is_sparse_product

# What to do in a trace, in place of each way of taking a value.
_KEEP_THE_OP = "compute with the op itself, or return it and take its value outside the function"
_IN_A_TRACE = {
    "bool()": "write `&`, `|`, ng.maximum, ng.minimum and ng.while_loop for `and`, `or`, `max`, "
    "`min` and `while`",
    "np.asarray()": "use ngraph.numpy.asarray, which takes ops and lists of them. To index an "
    "array by an op, make the array an op in that way. Call other libraries through ng.callback",
    "an index": "loop with ng.scan or ng.while_loop. To index a list by an op, make the list an op "
    "with ngraph.numpy.asarray",
    "float()": f"{_KEEP_THE_OP}. For the functions of `math`, use those of ngraph.numpy",
    "int()": f"{_KEEP_THE_OP}. `.astype(int)` drops its fraction",
    "round()": "use ngraph.numpy.round",
    "`in`": "use ngraph.numpy.isin",
}


def _can_look(op: Op) -> bool:
    if op.kind is STORAGE and building.trace is not None:
        return building.is_jit_disabled and is_concrete(mention(op))
    return is_concrete(op)


def _refusal(op: Op, conversion: str) -> TypeError:
    if building.trace is not None or (op.is_traced and not origins(op) & EFFECT):
        fix = (
            f"{_IN_A_TRACE.get(conversion, _KEEP_THE_OP)}. To branch on it, use ng.cond or ng.where"
            ". If it comes from a Python number, make "
            "that a static argument of ng.jit. To see it while debugging, run under "
            "ng.disable_jit(), outside any vmap"
        )
    else:
        fix = "compile it with a transformer and call the computation"
        if op.is_positional and origins(op) & EFFECT:
            fix += ". It writes storage; a jitted function does so at once if it is given arrays"
    return TypeError(
        f"{conversion} needs a value, but {op._label()} has none until it runs\nFix: {fix}."
    )


def value_for(op: Op, conversion: str) -> Array:
    """The value of `op`, read-only. `conversion` is what needs it."""
    if not _can_look(op):
        raise _refusal(op, conversion)
    return evaluate([op])[0]


def _number_for(op: Op, conversion: str) -> Any:
    if _can_look(op) and op.size != 1:
        fix = "use `.any()` or `.all()`" if conversion == "bool()" else "reduce it, or index it"
        problem = f"{conversion} needs one element, but {op._label()} has {op.size}"
        raise (ValueError if conversion == "bool()" else TypeError)(f"{problem}\nFix: {fix}.")
    return value_for(op, conversion).item()


class _NoIndex(TypeError, AttributeError):
    """`hasattr(op, "__index__")` is how the library tells positions and lengths from tensors."""


def _index(op: Op) -> Callable[[], int]:
    if op.axes or not is_integer(op.dtype):
        raise _NoIndex(f"{op._label()} is not one integer, so it cannot serve as an index")
    if op.kind is STORAGE or not op.is_positional or not _can_look(op):
        raise _NoIndex(str(_refusal(op, "an index")))
    return functools.partial(_number_for, op, "an index")


@implements(Operators)
class _Looks:
    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Array:
        if is_sparse_product(sys._getframe(1)):
            return np.empty((), object)
        return np.array(value_for(self, "np.asarray()"), dtype, copy=copy is not False)

    def __dlpack__(self: Any, **options: Any) -> Any:
        return np.array(value_for(self, "DLPack")).__dlpack__(**options)

    def __dlpack_device__(self: Any) -> Any:
        return np.empty(0).__dlpack_device__()

    def __bool__(self: Any) -> bool:
        # Legacy programs test graph ops for truth, to tell them from None.
        is_graph = self.kind is STORAGE or not (self.is_positional and is_concrete(self))
        if not self.has_value or (building.trace is None and is_graph and not origins(self) & TEST):
            return True
        return bool(_number_for(self, "bool()"))

    def __contains__(self: Any, value: Any) -> bool:
        if not (self.is_positional and (_can_look(self) or isinstance(value, int | float))):
            return any(row == value for row in self)
        return bool((value_for(self, "`in`") == np.asarray(value)).any())

    def __round__(self: Any, digits: int | None = None) -> Any:
        return round(_number_for(self, "round()"), digits)

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        if is_eager(self) and not origins(self) & STATE and _can_look(self):
            return positional_constant, (np.asarray(self), True)
        return object.__reduce_ex__(self, protocol)

    def __float__(self: Any) -> float:
        return float(_number_for(self, "float()"))

    def __int__(self: Any) -> int:
        return int(_number_for(self, "int()"))

    def __complex__(self: Any) -> complex:
        return complex(_number_for(self, "complex()"))

    __index__ = property(_index)

    def item(self: Any) -> Any:
        """The one element of a concrete op, as a Python number."""
        return _number_for(self, "item()")

    def tolist(self: Any) -> Any:
        """The value of a concrete op, as nested lists."""
        return value_for(self, "tolist()").tolist()

    def __str__(self: Any) -> str:
        return _text(self, str) if _is_shown(self) else self._label()

    def __format__(self: Any, spec: str) -> str:
        return format(_number_for(self, f"the format {spec!r}"), spec) if spec else str(self)

    def __repr__(self: Any) -> str:
        if self.kind is STORAGE or not _is_shown(self):
            return self._label()  # type: ignore[no-any-return]
        if building.trace is None and origins(self) & STATE and not is_eager(self):
            return self._label()  # type: ignore[no-any-return]
        kind = f"dtype={self.dtype}" if self.is_positional else self.signature
        return _text(
            self, lambda x: f"Op({np.array2string(x, separator=', ', prefix='Op(')}, {kind})"
        )


def _text(op: Op, show: Callable[[Array], str]) -> str:
    """Graph programs print ops at any time, so one whose value is gone shows its label."""
    try:
        return show(value_for(op, "print"))
    except StaleValue:
        return f"{op._label()[:-1]}, out of date>"


def _is_shown(op: Op) -> bool:
    is_computed_number = not op.axes and bool(op.inputs)
    return _can_look(op) and (op.is_positional or is_computed_number or building.trace is not None)
