"""Python's operators and NumPy's methods on ops.

Most are only declared here, as ops are built on this class. `ngraph.ops.methods` implements those
that build ops, `ngraph.transformers.looks` those that give values, and `ngraph.dispatch` the rest.
"""

from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar

OpT = TypeVar("OpT")


class Operators(Generic[OpT]):
    __add__: Callable[..., OpT]
    __radd__: Callable[..., OpT]
    __sub__: Callable[..., OpT]
    __rsub__: Callable[..., OpT]
    __mul__: Callable[..., OpT]
    __rmul__: Callable[..., OpT]
    __truediv__: Callable[..., OpT]
    __rtruediv__: Callable[..., OpT]
    __floordiv__: Callable[..., OpT]
    __rfloordiv__: Callable[..., OpT]
    __mod__: Callable[..., OpT]
    __rmod__: Callable[..., OpT]
    __divmod__: Callable[..., tuple[OpT, OpT]]
    __rdivmod__: Callable[..., tuple[OpT, OpT]]
    __pow__: Callable[..., OpT]
    __rpow__: Callable[..., OpT]
    __and__: Callable[..., OpT]
    __rand__: Callable[..., OpT]
    __or__: Callable[..., OpT]
    __ror__: Callable[..., OpT]
    __xor__: Callable[..., OpT]
    __rxor__: Callable[..., OpT]
    __lshift__: Callable[..., OpT]
    __rlshift__: Callable[..., OpT]
    __rshift__: Callable[..., OpT]
    __rrshift__: Callable[..., OpT]
    __matmul__: Callable[..., OpT]
    __rmatmul__: Callable[..., OpT]
    __lt__: Callable[..., OpT]
    __le__: Callable[..., OpT]
    __gt__: Callable[..., OpT]
    __ge__: Callable[..., OpT]
    __getitem__: Callable[..., OpT]
    __invert__: Callable[..., OpT]
    __neg__: Callable[..., OpT]
    __pos__: Callable[..., OpT]
    __abs__: Callable[..., OpT]
    __eq__: Callable[..., OpT]  # type: ignore[assignment]
    __ne__: Callable[..., OpT]  # type: ignore[assignment]
    argmax: Callable[..., OpT]
    argmin: Callable[..., OpT]
    astype: Callable[..., OpT]
    clip: Callable[..., OpT]
    cumsum: Callable[..., OpT]
    dot: Callable[..., OpT]
    flatten: Callable[..., OpT]
    max: Callable[..., OpT]
    mean: Callable[..., OpT]
    min: Callable[..., OpT]
    prod: Callable[..., OpT]
    ravel: Callable[..., OpT]
    reshape: Callable[..., OpT]
    squeeze: Callable[..., OpT]
    std: Callable[..., OpT]
    sum: Callable[..., OpT]
    swapaxes: Callable[..., OpT]
    transpose: Callable[..., OpT]
    var: Callable[..., OpT]
    T: OpT

    __array__: Callable[..., Any]
    __dlpack__: Callable[..., Any]
    __dlpack_device__: Callable[..., Any]
    __bool__: Callable[..., bool]
    __float__: Callable[..., float]
    __int__: Callable[..., int]
    __complex__: Callable[..., complex]
    __contains__: Callable[..., bool]
    __round__: Callable[..., Any]
    __reduce_ex__: Callable[..., Any]
    __index__: Callable[..., int]
    __str__: Callable[..., str]
    __repr__: Callable[..., str]
    __format__: Callable[..., str]
    item: Callable[..., Any]
    tolist: Callable[..., Any]

    __array_namespace__: Callable[..., Any]
    __array_ufunc__: Callable[..., Any]
    __array_function__: Callable[..., Any]
    all: Callable[..., OpT]
    any: Callable[..., OpT]
    argsort: Callable[..., OpT]
    copy: Callable[..., OpT]
    cumprod: Callable[..., OpT]
    diagonal: Callable[..., OpT]
    repeat: Callable[..., OpT]
    round: Callable[..., OpT]
    take: Callable[..., OpT]
    to_device: Callable[..., OpT]
    trace: Callable[..., OpT]
    nonzero: Callable[..., tuple[OpT, ...]]
    at: Any
    device: str
    mT: OpT

    def __len__(self: Any) -> int:
        if not self.axes:
            raise TypeError(f"{self!r} has no axis to give a length")
        return len(self.axes[0])

    def __setitem__(self, item: Any, value: Any) -> NoReturn:
        raise TypeError(
            f"the items of {self!r} cannot be set\nFix: write a slice of storage with "
            "ng.assign(x[item], value), or make a changed copy with `x.at[item].set(value)`."
        )
