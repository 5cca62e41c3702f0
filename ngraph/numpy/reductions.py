"""Reductions and running totals. On named axes, the default is all axes but `N` and `REC`."""

from collections.abc import Callable
from typing import Any, Protocol

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.numpy.arguments import reduced_over, whole_number
from ngraph.numpy.conversion import asarray
from ngraph.ops.alignment import chosen_axes, flattened_unless, one_axis
from ngraph.ops.elementwise.base import cast, typed
from ngraph.ops.numpy_style import broadcast_to, concatenate, padded
from ngraph.ops.rearranging import differences
from ngraph.ops.reductions import basic, cumulative, running_products, skipping_nan, truth
from ngraph.ops.views import broadcast

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "diff",
    "max",
    "min",
    "nanmax",
    "nanmin",
    "nansum",
    "prod",
    "ptp",
    "sum",
]


class _Reducing(Protocol):
    def __call__(self, x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Op: ...


def _reducing(name: str, reduce: Callable[..., Op], doc: str, takes_empty: bool) -> _Reducing:
    def function(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Op:
        op = asarray(x)
        result = reduce(op, **reduced_over(op, axis, keepdims))
        over = op.axes.feature_axes() if axis is None else chosen_axes(name, op, axis)
        if not takes_empty and 0 in over.lengths:
            raise axes_error(f"{name} of no elements", [op], "reduce an axis that is not empty")
        return result

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


all = _reducing("all", truth.all_of, "Whether every element is nonzero.", takes_empty=True)
any = _reducing("any", truth.any_of, "Whether some element is nonzero.", takes_empty=True)
count_nonzero = _reducing(
    "count_nonzero", truth.count_nonzero, "How many elements are nonzero.", takes_empty=True
)
max = amax = _reducing("max", basic.max, "The greatest element, or NaN.", takes_empty=False)
min = amin = _reducing("min", basic.min, "The least element, or NaN.", takes_empty=False)
nanmax = _reducing("nanmax", skipping_nan.nanmax, "`max`, without NaN.", takes_empty=False)
nanmin = _reducing("nanmin", skipping_nan.nanmin, "`min`, without NaN.", takes_empty=False)
argmax = _reducing("argmax", basic.argmax, "Where the first maximum is.", takes_empty=False)
argmin = _reducing("argmin", basic.argmin, "Where the first minimum is.", takes_empty=False)


def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Op:
    """The greatest element less the least."""
    x = asarray(a)
    return max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)


def sum(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Op:
    """The sum. Integers are summed in 64 bits unless `dtype` is given."""
    op = asarray(x, dtype)
    return basic.sum(op, dtype=dtype, **reduced_over(op, axis, keepdims))


def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Op:
    """`sum`, without NaN."""
    return sum(skipping_nan.nan_replaced(asarray(a), 0), axis, dtype, keepdims=keepdims)


def prod(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Op:
    """The product. Integers are multiplied in 64 bits unless `dtype` is given."""
    op = asarray(x, dtype)
    return basic.prod(op, dtype=dtype, **reduced_over(op, axis, keepdims))


def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Op:
    """The running sum along `axis`, by default of the flattened `a`."""
    return asarray(cumulative.cumsum(asarray(a, dtype), axis), dtype)


def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Op:
    """The running product along `axis`, by default of the flattened `a`."""
    return asarray(running_products.cumprod(asarray(a, dtype), axis), dtype)


def _running(run: Callable[..., Op], x: Op, axis: Any, dtype: Any, initial: int | None) -> Op:
    if axis is None and x.ndim > 1:
        raise axes_error("a running total needs an `axis`", [x], "give one, or flatten first")
    x, own = flattened_unless("a running total", x, x.axes[0] if axis is None and x.ndim else axis)
    result = run(x, own, dtype)
    if initial is None:
        return result
    return padded(result, [(int(axis == own), 0) for axis in x.axes], typed(initial, result.dtype))


def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Op:
    """The running sum along `axis`; with `include_initial`, after a 0."""
    return _running(cumsum, asarray(x), axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Op:
    """The running product along `axis`; with `include_initial`, after a 1."""
    return _running(cumprod, asarray(x), axis, dtype, 1 if include_initial else None)


def diff(x: Any, /, n: int = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Op:
    """Differences of neighbours, `n` times over, after joining on `prepend` and `append`."""
    op = asarray(x)
    own = one_axis("diff", op, axis, None)
    if not whole_number("the order of diff", n):
        return op
    dim, unit = op.axes.index(own), Axes([Axis(1, a.name) if a == own else a for a in op.axes])
    parts = [asarray(given) for given in (prepend, op, append) if given is not None]
    if op.is_positional:
        op = concatenate([p if p.ndim else broadcast_to(p, unit.lengths) for p in parts], dim)
    else:
        op = concatenate([p if p.ndim else broadcast(cast(p, op.dtype), unit) for p in parts], own)
    for _ in range(n):
        op = differences(op, op.axes[dim])
    return op
