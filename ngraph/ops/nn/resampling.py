"""Reading an op between its elements, as in resizing and warping images."""

import itertools
import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops.alignment import numbered_like, opened
from ngraph.ops.elementwise.arithmetic import add, clip, multiply
from ngraph.ops.elementwise.base import cast, ones_like, widened
from ngraph.ops.elementwise.functions import floor, round
from ngraph.ops.elementwise.logic import where
from ngraph.ops.indexing.gather import arange, gathered
from ngraph.ops.numpy_style import along_axis, array, moveaxis
from ngraph.ops.views import broadcast, cast_axes, regroup
from ngraph.util.checks import one_of
from ngraph.util.dtypes import INT64, Array


def _cubic_kernel(distance: Any, a: float, where: Any) -> Any:
    """The kernel of Keys (1981), for arrays or ops."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return where(distance <= 1, near, where(distance < 2, far, 0))


def repeated(x: Op, axis: int, times: int) -> Op:
    """Each element `times` over along `axis`: a view, which is quicker than a gather."""
    y = opened(x)
    pair = y.axes[axis] + InternalAxis(times)
    y = regroup(broadcast(y, y.axes + pair[1]), pair, InternalAxis(*pair, rule=operator.mul))
    return numbered_like(y, x)


def take_clipped(x: Op, axis: int, positions: Array) -> Op:
    """`x` at whole `positions` along `axis`. Those outside read the nearer end."""
    length = len(x.axes[axis])
    positions, times = positions.clip(0, length - 1).astype(INT64), len(positions) // length
    if np.array_equal(positions, np.arange(length).repeat(times)):
        return repeated(x, axis, times)
    y, indices = opened(x), opened(array(positions))
    return numbered_like(gathered(y, y.axes[axis], indices), x)


def interpolate(
    x: Op,
    axis: int,
    positions: Array,
    mode: str = "linear",
    cubic_a: float = -0.75,
    cutoff: float = 1,
    repeat_edges: bool = True,
) -> Op:
    """The floats `x` at fractional `positions` along `axis`, by a "linear" or "cubic" kernel.

    A `cutoff` below 1 widens the kernel, against aliasing. Unless it may `repeat_edges`, taps
    outside `x` give their weight to the others.
    """
    one_of("linear", "cubic")("mode", mode)
    radius = math.ceil((1 if mode == "linear" else 2) / cutoff)
    taps = np.floor(positions).astype(INT64) + np.arange(1 - radius, radius + 1)[:, None]
    distance = abs(taps - positions) * cutoff
    weights = np.maximum(1 - distance, 0)
    if mode == "cubic":
        weights = _cubic_kernel(distance, cubic_a, np.where)
    if not repeat_edges:
        weights = weights * ((taps >= 0) & (taps < len(x.axes[axis])))
    totals = weights.sum(axis=0)
    axes = opened(x).axes
    axes = Axes(InternalAxis(len(positions)) if a == axes[axis] else a for a in axes)
    terms = [
        cast_axes(take_clipped(x, axis, tap), axes) * cast_axes(array(weight, x.dtype), axes[axis])
        for tap, weight in zip(taps, weights / np.where(totals, totals, 1))
        if weight.any()
    ]
    return numbered_like(broadcast(reduce(add, terms), axes), x)


def _reflected(x: Op, low: float, high: float) -> Op:
    width = high - low
    return high - abs((x - low) % (2 * width) - width) if width else x * 0


def _grid_taps(x: Op, length: int, mode: str, padding: str, corners: bool) -> list[tuple[Op, Op]]:
    """The positions along one axis that the coordinate `x` takes from, with their weights."""
    low, high = (0, length - 1) if corners else (-0.5, length - 0.5)
    x = low + (x + 1) / 2 * (high - low)
    below = floor(x)
    if mode == "nearest":
        taps = [(round(x), ones_like(x))]
    elif mode == "linear":
        taps = [(below, below + 1 - x), (below + 1, x - below)]
    else:
        taps = [(below + n, _cubic_kernel(abs(x - below - n), -0.75, where)) for n in range(-1, 3)]
    if padding == "zeros":
        taps = [(tap, where((tap >= 0) & (tap < length), weight, 0)) for tap, weight in taps]
    elif padding == "reflection":
        taps = [(_reflected(tap, low, high), weight) for tap, weight in taps]
    return [(cast(clip(tap, 0, length - 1), INT64), weight) for tap, weight in taps]


def grid_sample(
    x: Op, grid: Op, mode: str = "linear", padding_mode: str = "zeros", align_corners: bool = False
) -> Op:
    """`(batch, channels, *space)` at the points `grid`: coordinates in -1..1, last axis first."""
    one_of("nearest", "linear", "cubic")("mode", mode)
    one_of("zeros", "border", "reflection")("padding_mode", padding_mode)
    grid = widened(grid)[..., ::-1]
    taps = [
        _grid_taps(grid[..., n], length, mode, padding_mode, align_corners)
        for n, length in enumerate(x.shape[2:])
    ]
    batch, pixels = along_axis(arange(x.shape[0], INT64), 0, grid.ndim - 1), moveaxis(x, 1, -1)
    terms = []
    for corner in itertools.product(*taps):
        positions, weights = zip(*corner)
        terms.append(pixels[(batch, *positions)] * reduce(multiply, weights)[..., None])
    return cast(moveaxis(reduce(add, terms), -1, 1), x.dtype)
