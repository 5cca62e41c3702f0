"""Averages, spreads and quantiles. On named axes, the default is all axes but `N` and `REC`."""

from collections.abc import Callable
from typing import Any

from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.numpy.arguments import reduced_over, require_of_values
from ngraph.numpy.conversion import asarray
from ngraph.ops.alignment import chosen_axes
from ngraph.ops.elementwise.base import cast, to_float
from ngraph.ops.numpy_style import moveaxis
from ngraph.ops.promotion import promote
from ngraph.ops.reductions import skipping_nan, statistics
from ngraph.ops.selection import quantiles
from ngraph.util.dtypes import FLOAT64, is_inexact

__all__ = [
    "average",
    "mean",
    "median",
    "nanmean",
    "nanstd",
    "nanvar",
    "percentile",
    "quantile",
    "std",
    "var",
]


def _floats(x: Any, dtype: Any) -> Op:
    op = asarray(x, dtype)
    if dtype is not None and not is_inexact(op.dtype):
        raise value_error(f"cannot average in {op.dtype}", [], "give a float dtype")
    return to_float(op)


def mean(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Op:
    """The arithmetic mean."""
    op = _floats(x, dtype)
    return statistics.mean(op, **reduced_over(op, axis, keepdims))


def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Op:
    """`mean`, without NaN."""
    op = _floats(a, dtype)
    return skipping_nan.nanmean(op, **reduced_over(op, axis, keepdims))


def _spread(name: str, reduce: Callable[..., Op], doc: str) -> Callable[..., Op]:
    def function(
        x: Any,
        /,
        axis: Any = None,
        dtype: Any = None,
        *,
        correction: float = 0,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Op:
        if correction and ddof:
            raise value_error(f"{name} takes `correction` or `ddof`, not both", [], "give one")
        op = _floats(x, dtype)
        return reduce(op, ddof=correction or ddof, **reduced_over(op, axis, keepdims))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


var = _spread("var", statistics.var, "The variance. `correction`, or `ddof`, lowers the divisor.")
std = _spread("std", statistics.std, "The root of `var`.")
nanvar = _spread("nanvar", skipping_nan.nanvar, "`var`, without NaN.")
nanstd = _spread("nanstd", skipping_nan.nanstd, "`std`, without NaN.")


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The weighted mean; with `returned`, also the sum of the weights.

    `weights` has the shape of `a`, or that of its axes `axis`.
    """
    x = asarray(a)
    w = asarray(1, to_float(x).dtype) if weights is None else asarray(weights)
    if weights is not None and x.is_positional and w.shape != x.shape:
        over = chosen_axes("average", x, () if axis is None else axis)
        if w.shape != over.lengths or not over:
            fix = "give weights of the same shape, or an `axis` that has theirs"
            raise axes_error("cannot average", {"values": x, "weights": w}, fix)
        w = moveaxis(w[(..., *[None] * (x.ndim - w.ndim))], range(w.ndim), axis)
    # NumPy averages integers in float64, whatever the weights are.
    x = to_float(x)
    result, total = statistics.weighted_mean(x, w, **reduced_over(x, axis, keepdims))
    return (result, total) if returned else result


def _quantile(a: Any, q: Any, whole: int, axis: Any, method: str, keepdims: bool) -> Op:
    x, levels = asarray(a), asarray(q)
    problem = f"a quantile lies outside the range from 0 to {whole}"
    require_of_values(levels, lambda q: (q >= 0) & (q <= whole), problem, "give one within it")
    if quantiles.interpolates(method):
        x = to_float(x)
        is_weak = type(q) in (int, float) or getattr(q, "is_weak", False) or not x.is_positional
        x = x if is_weak else cast(x, promote([x, levels], "quotient"))
    levels = cast(levels, FLOAT64) / whole
    return quantiles.quantile(x, levels, method=method, **reduced_over(x, axis, keepdims))


def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Op:
    """The quantiles `q`, from 0 to 1, whose axes come first.

    `method` is "linear", "lower", "higher", "nearest" or "midpoint".
    """
    return _quantile(a, q, 1, axis, method, keepdims)


def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Op:
    """`quantile`, with `q` from 0 to 100."""
    return _quantile(a, q, 100, axis, method, keepdims)


def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Op:
    """The middle element, or the mean of the middle two."""
    return quantile(a, 0.5, axis, keepdims=keepdims)
