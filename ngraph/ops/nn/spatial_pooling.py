"""Pooling over an op's last axes, with PyTorch's options."""

import math
from collections.abc import Sequence
from typing import Any

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import filled
from ngraph.ops.alignment import numbered_like, opened
from ngraph.ops.elementwise.arithmetic import maximum, minimum
from ngraph.ops.elementwise.base import cast, rounded_once
from ngraph.ops.elementwise.logic import where
from ngraph.ops.indexing.gather import arange, gathered, put
from ngraph.ops.nn.geometry import Geometry
from ngraph.ops.nn.normalization import vector_norm
from ngraph.ops.nn.pooling import (
    at_first_max,
    first_max,
    max_pooled,
    pooled,
    unfold,
    window_max,
    window_sum,
)
from ngraph.ops.nn.windows import Window
from ngraph.ops.numpy_style import full
from ngraph.ops.reductions.basic import SUM, reduce_over
from ngraph.ops.reductions.statistics import average, count
from ngraph.ops.slicing import pad
from ngraph.ops.views import broadcast, regroup
from ngraph.util.dtypes import INT64


def _settings(x: Op, geometry: Geometry) -> tuple[Any, ...]:
    """The arguments of `pooled`."""
    space = x.axes[-len(geometry.size) :]
    return x, space, geometry.size, geometry.stride, geometry.margins, geometry.dilation


def _row_major_positions(space: Axes) -> Op:
    flat = space.flatten(force=True)
    return regroup(arange(flat, INT64), flat, space)


def _first_max_position(x: Op, windows: Sequence[Window]) -> Op:
    y, positions = window_max(x, windows), _row_major_positions(Axes(w.source for w in windows))
    return broadcast(at_first_max(unfold(positions, windows), y, y.inputs[0]), y.axes)


def max_pool_nd(x: Op, geometry: Geometry) -> Op:
    """The maximum of each window."""
    return max_pooled(*_settings(x, geometry))


def max_pool_with_indices(x: Op, geometry: Geometry) -> tuple[Op, Op]:
    """The first maximum of each window, and its row-major position in the pooled axes."""
    indices = pooled(_first_max_position, *_settings(opened(x), geometry))
    return max_pool_nd(x, geometry), numbered_like(indices, x)


def max_unpool(x: Op, indices: Op, shape: Sequence[int]) -> Op:
    """Zeros of `shape`, with `x` at the row-major positions `indices`."""
    return put(full([math.prod(shape)], 0, x.dtype), 0, indices, x).reshape(shape)


@rounded_once
def avg_pool_nd(
    x: Op, geometry: Geometry, count_include_pad: bool = True, divisor: int | None = None
) -> Op:
    """The mean of each window. What `ceil_mode` adds to the padding never counts."""
    total = pooled(window_sum, *_settings(x, geometry))
    if divisor is not None or (count_include_pad and not geometry.ceil_mode):
        return total / (divisor or math.prod(geometry.size))
    counted = filled(1, x.axes[-len(geometry.size) :], x.dtype)
    if count_include_pad:
        # Padding that counts is like more input.
        counted = filled(1, pad(counted, geometry.padding).axes, x.dtype)
        beyond = [(0, max(m[1] - p[1], 0)) for m, p in zip(geometry.margins, geometry.padding)]
        geometry = geometry._replace(padding=beyond, ceil_mode=False)
    return broadcast(
        total / maximum(pooled(window_sum, *_settings(counted, geometry)), 1), total.axes
    )


def patches(x: Op, geometry: Geometry) -> Op:
    """What the windows see, with zeros as padding: the axes of their places, then of their taps."""
    return numbered_like(pooled(unfold, *_settings(opened(x), geometry)), x)


def lp_pool(x: Op, geometry: Geometry, p: float = 2) -> Op:
    """The `p`-norm of each window."""

    def window_norm(x: Op, windows: Sequence[Window]) -> Op:
        return vector_norm(unfold(x, windows), p, over=[w.tap for w in windows])

    return numbered_like(pooled(window_norm, *_settings(opened(x), geometry)), x)


def _in_bins(x: Op, axis: Axis, out: Axis, tap: Axis) -> tuple[Op, Op | None]:
    """`x` with `out` bins of `tap` elements in place of `axis`, and which of those count.

    Uneven bins overlap, and the shorter ones repeat their last element.
    """
    if _divides(out, axis):
        return regroup(x, axis, [out, tap]), None
    length, bins = count(Axes(axis), INT64), len(out)
    places = arange(out, INT64) * length // bins + arange(tap, INT64)
    last = ((arange(out, INT64) + 1) * length - 1) // bins
    return gathered(x, axis, minimum(places, last)), places <= last


def _divides(out: Axis, axis: Axis) -> bool:
    return len(out) == 1 or (axis.length is not None and axis.length % len(out) == 0)


def _bins(x: Op, sizes: Sequence[int | None]) -> list[tuple[Axis, Axis, Axis]]:
    """The arguments of `_in_bins` for each of the last axes that has a size."""

    def along(axis: Axis, bins: int) -> tuple[Axis, Axis, Axis]:
        out = InternalAxis(bins)
        spare = 0 if _divides(out, axis) else 2
        return axis, out, InternalAxis(axis, rule=lambda length: length // bins + spare)

    return [along(axis, n) for axis, n in zip(x.axes[-len(sizes) :], sizes) if n is not None]


@rounded_once
def adaptive_avg_pool(x: Op, sizes: Sequence[int | None]) -> Op:
    """The means of `sizes` bins along the last axes. None keeps an axis as it is."""
    y = opened(x)
    taps = Axes()
    for axis, out, tap in _bins(y, sizes):
        y, counts = _in_bins(y, axis, out, tap)
        if counts is None:
            taps += tap
        else:
            scale = reduce_over(SUM, cast(counts, y.dtype), Axes(tap))
            total = reduce_over(SUM, where(counts, y, 0), Axes(tap))
            y = broadcast(total / scale, y.axes - tap)
    return numbered_like(average(y, taps), x)


def adaptive_max_pool(x: Op, sizes: Sequence[int | None]) -> tuple[Op, Op]:
    """As `adaptive_avg_pool`, with the two results of `max_pool_with_indices`."""
    seen = opened(x)
    positions, bins = _row_major_positions(seen.axes[-len(sizes) :]), _bins(seen, sizes)
    for axes in bins:
        seen, positions = _in_bins(seen, *axes)[0], _in_bins(positions, *axes)[0]
    if not bins:
        return x, numbered_like(broadcast(positions, seen.axes), x)
    y = first_max(seen, Axes(tap for _, _, tap in bins))
    indices = broadcast(at_first_max(positions, y, seen), y.axes)
    return numbered_like(y, x), numbered_like(indices, x)
