"""Piecewise linear functions and polynomials."""

from typing import Any

from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops import promotion
from ngraph.ops.alignment import numbered_like, positional_operand
from ngraph.ops.elementwise.arithmetic import maximum, minimum
from ngraph.ops.elementwise.base import cast, chain, typed, zeros_like
from ngraph.ops.elementwise.logic import isnan, where
from ngraph.ops.indexing.gather import arange, gathered
from ngraph.ops.indexing.sorting import argsort
from ngraph.ops.numpy_style import concatenate
from ngraph.ops.selection.searching import searchsorted
from ngraph.ops.views import cast_axes, positional
from ngraph.util.dtypes import FLOAT64, INT64


def _table(knots: Op, values: Op) -> list[Op]:
    if knots.ndim != 1 or knots.axes.lengths != values.axes.lengths or knots.size == 0:
        fix = "give two vectors of one length, which is not 0"
        raise axes_error("cannot interpolate", {"xp": knots, "fp": values}, fix)
    return [cast(positional(vector), FLOAT64) for vector in (knots, values)]


def interpolate(x: Op, knots: Op, values: Op, left: Any = None, right: Any = None) -> Op:
    """In float64, the broken line through `values` at the rising `knots`, at each element of `x`.

    Beyond the knots it is `left` and `right`, by default the nearest value.
    """
    x, (knots, values) = cast(x, FLOAT64), _table(knots, values)
    axis = InternalAxis(knots.axes[0])

    def at(vector: Op, positions: Op) -> Op:
        return numbered_like(gathered(cast_axes(vector, axis), axis, positions), x)

    # Measuring from the last knot that is not beyond `x` is exact at every knot.
    anchor = maximum(searchsorted(knots, x, is_right=True) - 1, 0)
    high = minimum(anchor + 1, knots.size - 1)
    low = maximum(high - 1, 0)
    width, start, end = at(knots, high) - at(knots, low), at(values, low), at(values, high)
    y = at(values, anchor) + chain(where(width, (end - start) / width, 0), x - at(knots, anchor))
    # Next to an infinite value, the line is infinite too.
    y = where(isnan(y) & (x > at(knots, anchor)), start + end, y)
    y = where(x < knots[0], values[0] if left is None else typed(left, FLOAT64), y)
    y = where(x > knots[-1], values[-1] if right is None else typed(right, FLOAT64), y)
    return where(isnan(x), x, y)


def interpolate_periodic(x: Op, knots: Op, values: Op, period: Any) -> Op:
    """`interpolate` on a circle of length `period`, where the knots may come in any order."""
    if not isinstance(period, Op) and period == 0:
        raise value_error("cannot interpolate with a period of 0", [], "give another, or None")
    (knots, values), period = _table(knots, values), abs(period)
    order = argsort(knots % period)
    knots, values = (knots % period)[order], values[order]
    knots = concatenate([knots[-1:] - period, knots, knots[:1] + period])
    values = concatenate([values[-1:], values, values[:1]])
    return interpolate(cast(x, FLOAT64) % period, knots, values)


def polyval(coefficients: Op, x: Op) -> Op:
    """A polynomial by Horner's rule. The coefficient of the highest power comes first."""
    if not coefficients.ndim:
        raise axes_error("cannot take polyval", [coefficients], "give a vector of coefficients")
    y, coefficients = zeros_like(x), positional(coefficients)
    for n in range(coefficients.shape[0]):
        y = y * x + coefficients[n]
    return y


def vandermonde(x: Op, columns: int | None, increasing: bool) -> Op:
    """A row of powers for each element of a vector, by default as many as it has elements."""
    x = positional_operand("vander", x)
    if x.ndim != 1 or (columns is not None and columns < 0):
        raise axes_error("cannot take vander", [x], "give a vector, and 0 columns or more")
    powers = arange(x.size if columns is None else columns, INT64)
    dtype = promotion.promote([x, powers], "numpy")
    return cast(x, dtype)[:, None] ** cast(powers if increasing else powers[::-1], dtype)
