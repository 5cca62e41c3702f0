"""Pooling of `(batch, channels, *space)` with PyTorch's options.

What `max_pool` and `avg_pool` cannot do is a reduction over stacked taps.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import maximum
from ngraph.ops.elementwise.base import cast, widened
from ngraph.ops.elementwise.logic import equal, isnan
from ngraph.ops.indexing.gather import arange, put, take_along_axis
from ngraph.ops.nn.geometry import Geometry
from ngraph.ops.nn.normalization import vector_norm
from ngraph.ops.nn.pooling import avg_pool, max_pool
from ngraph.ops.numpy_style import full, padded, stack
from ngraph.util.dtypes import INT64, extremes


def _taps(x: Op, geometry: Geometry, fill: Any = None) -> Op:
    """Along a new first axis, what each tap of the windows sees."""
    x = padded(x, geometry.margins(x), fill)
    lengths = x.shape[-len(geometry.size) :]
    slices = [
        [slice(start, start + n - span + 1, stride) for start in range(0, span, gap)]
        for n, span, stride, gap in zip(lengths, geometry.spans, geometry.stride, geometry.dilation)
    ]
    return stack([x[(..., *items)] for items in itertools.product(*slices)])


def _directly(pool: Callable[..., Op], x: Op, geometry: Geometry) -> Op | None:
    """The result of `pool`, unless windows are dilated or may hold nothing but padding."""
    margins = geometry.margins(x)
    if max(geometry.dilation) > 1 or any(max(m) >= n for m, n in zip(margins, geometry.size)):
        return None
    return pool(x, dict(enumerate(geometry.size, 2)), list(geometry.stride), margins)


def max_pool_with_indices(x: Op, geometry: Geometry) -> tuple[Op, Op]:
    """The first maximum of each window, and its position in `x.ravel()`."""
    taps = _taps(x, geometry, extremes(x.dtype)[0])
    is_inside = _taps(full(x.shape, True, bool), geometry)
    is_greatest = (equal(taps, taps.max(axis=0)) | isnan(taps)) & is_inside
    winner = cast(is_greatest, np.int8).argmax(axis=0, keepdims=True)
    positions = _taps(arange(x.size, INT64).reshape(x.shape), geometry)
    return take_along_axis(taps, winner, 0)[0], take_along_axis(positions, winner, 0)[0]


def max_pool_nd(x: Op, geometry: Geometry) -> Op:
    """The maximum of each window."""
    y = _directly(max_pool, x, geometry)
    return max_pool_with_indices(x, geometry)[0] if y is None else y


def max_unpool(x: Op, indices: Op, shape: Sequence[int]) -> Op:
    """Zeros of `shape`, with `x` at the `indices` that `max_pool_with_indices` gave."""
    return put(full([math.prod(shape)], 0, x.dtype), 0, indices, x).reshape(shape)


def avg_pool_nd(x: Op, geometry: Geometry, count_include_pad: bool = True) -> Op:
    """The mean of each window. What `ceil_mode` adds to the padding never counts."""
    if count_include_pad:
        margins = geometry.margins(x)
        beyond = [max(end - after, 0) for (_, end), (_, after) in zip(margins, geometry.padding)]
        x = padded(x, [(before, end - n) for (before, end), n in zip(margins, beyond)])
        geometry = geometry._replace(padding=[(0, n) for n in beyond], ceil_mode=False)
    if (y := _directly(avg_pool, x, geometry)) is not None:
        return y
    wide = widened(x)
    counts = _taps(full(x.shape[2:], 1, wide.dtype), geometry).sum(axis=0)
    return cast(_taps(wide, geometry).sum(axis=0) / maximum(counts, 1), x.dtype)


def lp_pool(x: Op, geometry: Geometry, p: float = 2) -> Op:
    """The `p`-norm of each window."""
    return vector_norm(_taps(x, geometry), p, axis=0)
