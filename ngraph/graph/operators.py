"""Python's operators and NumPy's methods on ops.

Those that build ops are only declared here, as ops are built on this class. `ngraph.ops.methods`
implements them.
"""

from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar

from ngraph.graph.context import building

OpT = TypeVar("OpT")


class Operators(Generic[OpT]):
    # Makes `array * op` defer to the op.
    __array_ufunc__ = None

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
    __pow__: Callable[..., OpT]
    __rpow__: Callable[..., OpT]
    __and__: Callable[..., OpT]
    __rand__: Callable[..., OpT]
    __or__: Callable[..., OpT]
    __ror__: Callable[..., OpT]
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

    def __len__(self: Any) -> int:
        if not self.axes:
            raise TypeError(f"{self!r} has no axis to give a length")
        return len(self.axes[0])

    def __setitem__(self, item: Any, value: Any) -> NoReturn:
        raise TypeError(
            f"the items of {self!r} cannot be set\nFix: write a slice of storage with "
            "ng.assign(x[item], value), or make a changed copy with ng.put or ng.where."
        )

    def __bool__(self) -> bool:
        if building.trace is not None:
            self._refuse_value("bool()")
        return True

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._refuse_value("np.asarray()")

    def __float__(self) -> NoReturn:
        self._refuse_value("float()")

    def __int__(self) -> NoReturn:
        self._refuse_value("int()")

    def _refuse_value(self, conversion: str) -> NoReturn:
        fix = (
            "branch with ng.cond or ng.where, or make the value a static argument of ng.jit"
            if getattr(self, "is_traced", False) or building.trace
            else "compile it with a transformer and call the computation"
        )
        raise TypeError(
            f"{conversion} needs a value, but {self!r} has none until it runs\nFix: {fix}."
        )
