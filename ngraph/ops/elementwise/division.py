"""Division that rounds towards zero, as in C."""

from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import cast
from ngraph.ops.elementwise.logic import not_equal, where
from ngraph.util.dtypes import is_float


def trunc_divide(x: Op, y: Op) -> Op:
    """`x / y` without its fraction, in the dtype of `x // y`."""
    floor = x // y
    return floor + cast(not_equal(x % y, 0) & not_equal(x < 0, y < 0), floor.dtype)


def fmod(x: Op, y: Op) -> Op:
    """The remainder of `trunc_divide`, which has the sign of `x`."""
    if not (is_float(x.dtype) or is_float(y.dtype)):
        return x - trunc_divide(x, y) * y
    size = abs(x) % abs(y)
    return where(x < 0, -size, size)
