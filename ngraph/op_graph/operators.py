"""Python's operators and NumPy's methods on ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from ngraph import op_graph
from ngraph.op_graph.context import building

if TYPE_CHECKING:
    from ngraph.op_graph.op import Op


def _function(path: str) -> Callable[..., Op]:
    # Op families are built on `Op`, so they are looked up when called.
    family, name = path.split(".")
    function: Callable[..., Op] = getattr(getattr(op_graph, family), name)
    return function


def _method(path: str) -> Callable[..., Op]:
    def method(*args: Any, **kwargs: Any) -> Op:
        return _function(path)(*args, **kwargs)

    method.__doc__ = f"`ng.{path.split('.')[1]}` of this op."
    return method


def _binary(path: str) -> tuple[Callable[[Any, Any], Op], Callable[[Any, Any], Op]]:
    def forward(x: Any, y: Any) -> Op:
        # A scalar times IndexedSlices stays sparse, which that class sees to.
        if hasattr(type(y), "_rows") and path.endswith("multiply"):
            return NotImplemented  # type: ignore[no-any-return]
        return _function(path)(x, y)

    return forward, (lambda y, x: _function(path)(x, y))


class Operators:
    # Makes `array * op` defer to the op.
    __array_ufunc__ = None

    __add__, __radd__ = _binary("arithmetic.add")
    __sub__, __rsub__ = _binary("arithmetic.subtract")
    __mul__, __rmul__ = _binary("arithmetic.multiply")
    __truediv__, __rtruediv__ = _binary("arithmetic.divide")
    __floordiv__, __rfloordiv__ = _binary("arithmetic.floordivide")
    __mod__, __rmod__ = _binary("arithmetic.mod")
    __pow__, __rpow__ = _binary("arithmetic.power")
    __and__, __rand__ = _binary("logic.bitwise_and")
    __or__, __ror__ = _binary("logic.bitwise_or")
    __lt__ = _method("logic.less")
    __le__ = _method("logic.less_equal")
    __gt__ = _method("logic.greater")
    __ge__ = _method("logic.greater_equal")
    __invert__ = _method("logic.invert")
    __neg__ = _method("arithmetic.negative")
    __abs__ = _method("arithmetic.absolute")
    __matmul__, __rmatmul__ = _binary("einsum.matmul")
    __getitem__ = _method("subscripts.subscript")
    squeeze = _method("numpy_style.squeeze")
    swapaxes = _method("numpy_style.swapaxes")
    cumsum = _method("cumulative.cumsum")
    clip = _method("arithmetic.clip")
    dot = _method("einsum.dot")
    var = _method("statistics.var")
    std = _method("statistics.std")
    astype = _method("elementwise.cast")
    sum = _method("reductions.sum")
    prod = _method("reductions.prod")
    max = _method("reductions.max")
    min = _method("reductions.min")
    argmax = _method("reductions.argmax")
    argmin = _method("reductions.argmin")
    mean = _method("statistics.mean")

    def reshape(self, *shape: Any) -> Op:
        """`ng.reshape` of this op. The lengths may be given one by one."""
        return _function("numpy_style.reshape")(self, shape[0] if len(shape) == 1 else shape)

    def ravel(self) -> Op:
        """This positional op with one axis."""
        return self.reshape(-1)

    flatten = ravel

    def transpose(self, *axes: Any) -> Op:
        """`ng.transpose` of this op. The positions may be given one by one."""
        return _function("numpy_style.transpose")(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Op:
        """This op with its axes in reverse order."""
        return self.transpose()

    def __len__(self: Any) -> int:
        if not self.axes:
            raise TypeError(f"{self!r} has no axis to give a length")
        return len(self.axes[0])

    def __setitem__(self, item: Any, value: Any) -> NoReturn:
        raise TypeError(
            f"the items of {self!r} cannot be set\nFix: write a slice of storage with "
            "ng.assign(x[item], value), or make a changed copy with ng.put or ng.where."
        )

    def __pos__(self: Any) -> Op:
        return _function("storage.mention")(self)

    def __eq__(self, other: object) -> Op:  # type: ignore[override]
        return self._compared(other, equal=True)

    def __ne__(self, other: object) -> Op:  # type: ignore[override]
        return self._compared(other, equal=False)

    def _compared(self, other: object, equal: bool) -> Op:
        if other is None or isinstance(other, str):
            return NotImplemented  # type: ignore[no-any-return]
        return _function("logic.LazyComparison")(self, other, equal=equal)

    __hash__ = object.__hash__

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
