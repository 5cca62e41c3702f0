"""The operators and methods of ops. Importing this gives them their meaning."""

from collections.abc import Callable
from typing import Any

from ngraph.graph.op import Op
from ngraph.graph.operators import Operators
from ngraph.graph.storage import mention
from ngraph.ops import numpy_style
from ngraph.ops.elementwise import arithmetic, base, bitwise, logic
from ngraph.ops.indexing.subscripts import subscript
from ngraph.ops.keywords import advising
from ngraph.ops.linalg import multiplication
from ngraph.ops.reductions import basic, cumulative, statistics
from ngraph.util.extension import implements

_Binary = Callable[[Any, Any], Op]


def _both_ways(function: _Binary) -> tuple[_Binary, _Binary]:
    return function, (lambda y, x: function(x, y))


def _multiply(x: Any, y: Any) -> Any:
    # A scalar times IndexedSlices stays sparse, which that class sees to.
    return NotImplemented if hasattr(type(y), "_rows") else arithmetic.multiply(x, y)


def _comparison(equal: bool) -> Callable[[Any, Any], Any]:
    def compare(x: Op, y: Any) -> Any:
        if y is None or isinstance(y, str):
            return NotImplemented
        return logic.LazyComparison(x, y, equal)

    return compare


@implements(Operators)
class _Methods:
    __add__, __radd__ = _both_ways(arithmetic.add)
    __sub__, __rsub__ = _both_ways(arithmetic.subtract)
    __mul__, __rmul__ = _multiply, _both_ways(arithmetic.multiply)[1]
    __truediv__, __rtruediv__ = _both_ways(arithmetic.divide)
    __floordiv__, __rfloordiv__ = _both_ways(arithmetic.floordivide)
    __mod__, __rmod__ = _both_ways(arithmetic.mod)
    __pow__, __rpow__ = _both_ways(arithmetic.power)
    __and__, __rand__ = _both_ways(logic.and_operator)
    __or__, __ror__ = _both_ways(logic.or_operator)
    __xor__, __rxor__ = _both_ways(logic.xor_operator)
    __lshift__, __rlshift__ = _both_ways(bitwise.left_shift)
    __rshift__, __rrshift__ = _both_ways(bitwise.right_shift)
    __matmul__, __rmatmul__ = _both_ways(multiplication.matmul)
    __eq__, __ne__ = _comparison(equal=True), _comparison(equal=False)
    __lt__, __le__ = logic.less, logic.less_equal
    __gt__, __ge__ = logic.greater, logic.greater_equal
    __neg__, __pos__, __abs__ = arithmetic.negative, mention, arithmetic.absolute
    __invert__, __getitem__ = logic.invert_operator, subscript
    dot = multiplication.dot
    squeeze, cumsum = advising(numpy_style.squeeze), advising(cumulative.cumsum)
    swapaxes = numpy_style.swapaxes
    sum, prod, max, min = basic.sum, basic.prod, basic.max, basic.min
    argmax, argmin = basic.argmax, basic.argmin
    mean, var, std = statistics.mean, statistics.var, statistics.std
    T = property(numpy_style.transpose, doc="This op with its axes in reverse order.")

    def __divmod__(self: Any, other: Any) -> tuple[Op, Op]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> tuple[Op, Op]:
        return other // self, other % self

    def astype(self, dtype: Any, *, copy: bool = True) -> Op:
        """`ng.cast` of this op."""
        return base.cast(self, dtype)

    def clip(self, low: Any = None, high: Any = None, *, min: Any = None, max: Any = None) -> Op:
        """`ng.clip` of this op. The bounds may have NumPy's names."""
        return arithmetic.clip(self, low if min is None else min, high if max is None else max)

    def reshape(self, *shape: Any) -> Op:
        """`ng.reshape` of this op. The lengths may be given one by one."""
        return numpy_style.reshape(self, shape[0] if len(shape) == 1 else shape)

    def ravel(self) -> Op:
        """This positional op with one axis."""
        return numpy_style.reshape(self, -1)

    flatten = ravel

    def transpose(self, *axes: Any) -> Op:
        """`ng.transpose` of this op. The positions may be given one by one."""
        return numpy_style.transpose(self, axes[0] if len(axes) == 1 else axes or None)
