"""Derivatives and integrals of samples along an axis."""

from typing import Any

from ngraph.graph.axes import Axes, Axis, length_of
from ngraph.graph.errors import axes_error, lengths_differ, value_error
from ngraph.graph.op import Op
from ngraph.ops import promotion
from ngraph.ops.alignment import one_axis
from ngraph.ops.elementwise.base import cast, operands_of, to_float, typed, widened
from ngraph.ops.numpy_style import concatenate
from ngraph.ops.reductions import basic
from ngraph.ops.slicing import tensor_slice
from ngraph.ops.views import cast_role
from ngraph.util.dtypes import INT64, computed_in, is_inexact


def _part(x: Op, axis: Axis, start: int | None, stop: int | None) -> Op:
    """A slice along `axis`. What lacks that axis is the same all along it."""
    return tensor_slice(x, [slice(start, stop) if a == axis else slice(None) for a in x.axes])


def _steps(x: Op, axis: Axis) -> Op:
    return _part(x, axis, 1, None) - _part(x, axis, None, -1)


def _laid_along(vector: Op, y: Op, axis: Axis) -> Op:
    """`vector`, so that it broadcasts along this axis of `y`."""
    if y.is_positional:
        return vector[(slice(None), *[None] * (y.ndim - 1 - y.axes.index(axis)))]
    return cast_role(vector, axis)


def _gaps(verb: str, coordinates: Op, y: Op, axis: Axis) -> Op:
    """The distances between the samples of `y`. Integers are subtracted before they are rounded."""
    x = _laid_along(coordinates, y, axis) if coordinates.ndim == 1 else coordinates
    if axis not in x.axes or lengths_differ(x.axes & axis, Axes(axis)):
        fix = "give one coordinate for each sample along the axis"
        raise axes_error(f"cannot take {verb}", {"samples": y, "coordinates": coordinates}, fix)
    return _steps(widened(x) if is_inexact(x.dtype) else cast(x, INT64), axis)


def gradient(y: Op, spacing: Op, axis: Any, edge_order: int = 1) -> Op:
    """Central differences of second order, and one-sided ones of `edge_order` at the ends.

    `spacing` is the distance between samples, or a vector of their coordinates.
    """
    y, own = to_float(y), one_axis("gradient", y, axis, None)
    if edge_order not in (1, 2):
        raise value_error(f"there is no edge_order {edge_order!r}", [], "give 1 or 2")
    if length_of(own) <= edge_order or spacing.ndim > 1:
        fix = f"give {edge_order + 1} samples or more, and a number or a vector as their spacing"
        raise axes_error("cannot take gradient", {"samples": y, "spacing": spacing}, fix)
    wide = widened(y)
    gaps = cast(_gaps("gradient", spacing, y, own) if spacing.ndim else spacing, wide.dtype)
    slopes = _steps(wide, own) / gaps
    before, after = _part(gaps, own, None, -1), _part(gaps, own, 1, None)
    bends = _steps(slopes, own) / (before + after)
    if spacing.ndim:
        inner = _part(slopes, own, None, -1) + before * bends
    else:
        inner = (_part(wide, own, 2, None) - _part(wide, own, None, -2)) / (2 * gaps)
    first, last = _part(slopes, own, None, 1), _part(slopes, own, -1, None)
    if edge_order == 2:
        first = first - _part(before * bends, own, None, 1)
        last = last + _part(after * bends, own, -1, None)
    along = y.axes.index(own) if y.is_positional else own
    return cast(concatenate([first, inner, last], along), y.dtype)


def trapezoid(y: Op, coordinates: Op | None, spacing: Any, axis: Any) -> Op:
    """The integral by the trapezoidal rule, over `coordinates` or else in steps of `spacing`."""
    own = one_axis("trapezoid", y, axis, None)
    given = operands_of("trapezoid", y, spacing) if coordinates is None else [y, coordinates]
    dtype = promotion.promote(given, "quotient")
    gaps = given[1] if coordinates is None else _gaps("trapezoid", coordinates, y, own)
    y, gaps = cast(y, computed_in(dtype)), typed(gaps, computed_in(dtype))
    areas = gaps * (_part(y, own, 1, None) + _part(y, own, None, -1)) / 2
    return cast(basic.sum(areas, own), dtype)
