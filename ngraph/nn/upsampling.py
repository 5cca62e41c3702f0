"""Resizing sequences, images and volumes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import length_of
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.storage import operand
from ngraph.nn.functions.dims import each_axis
from ngraph.nn.functions.pooling import spatial_layout
from ngraph.nn.stateless import Stateless
from ngraph.ops.elementwise.base import cast, to_float, widened
from ngraph.ops.nn import resampling
from ngraph.ops.nn.spatial_pooling import adaptive_avg_pool
from ngraph.util import checks

__all__ = ["Upsample"]

# How many axes each mode resizes.
_SMOOTH = {"linear": [1], "bilinear": [2], "bicubic": [2], "trilinear": [3]}
_RANKS = {mode: [1, 2, 3] for mode in ("nearest", "nearest-exact", "area")} | _SMOOTH


def _resized_along(
    x: Op, axis: int, size: int, step: float, mode: str, corners: bool, antialias: bool
) -> Op:
    """`x` with `size` elements along `axis`, which lie `step` apart unless `corners` align."""
    length, outputs = len(x.axes[axis]), np.arange(size)
    if mode not in _SMOOTH:
        if mode == "nearest" and x.ndim == 4 and size in (length, 2 * length):
            # For images, PyTorch then disregards a scale factor.
            step = length / size
        # PyTorch works in float32, which decides the ties of rounding.
        places = (outputs + 0.5 * (mode == "nearest-exact")).astype(np.float32) * np.float32(step)
        return resampling.take_clipped(x, axis, np.floor(places))
    if size == length and mode != "bicubic":
        return x
    if corners:
        step = (length - 1) / (size - 1) if size > 1 else 0
    places = outputs * step if corners and not antialias else (outputs + 0.5) * step - 0.5
    kernel = "cubic" if mode == "bicubic" else "linear"
    if antialias:
        return resampling.interpolate(x, axis, places, kernel, -0.5, 1 / max(step, 1), False)
    return resampling.interpolate(x, axis, places, kernel)


def _require_fit(x: Op, mode: str, align_corners: bool | None, antialias: bool) -> None:
    checks.one_of(*_RANKS)("interpolate's mode", mode)
    if x.ndim - 2 not in _RANKS[mode]:
        fix = f"give a batch axis, the channels and {' or '.join(map(str, _RANKS[mode]))} more"
        raise axes_error(f"cannot interpolate {x.ndim} axes by {mode!r}", {"input": x}, fix)
    if align_corners is not None and mode not in _SMOOTH:
        raise ValueError(f"interpolate takes no align_corners with mode={mode!r}")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"interpolate takes no antialias with mode={mode!r}")


def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Op:
    """`(batch, channels, *space)` resized to `size`, or by `scale_factor`."""
    x = to_float(input) if mode in (*_SMOOTH, "area") else operand(input)
    _require_fit(x, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate needs either size or scale_factor, and not both")
    if size is not None and recompute_scale_factor:
        raise ValueError("interpolate takes no recompute_scale_factor with a size")
    rank = x.ndim - 2
    sizes = each_axis("interpolate's size", size, rank, checks.optional(checks.positive_count))
    scales = each_axis("scale_factor", scale_factor, rank, checks.optional(checks.positive))
    return resized(
        x, sizes, scales, mode, bool(align_corners), antialias, bool(recompute_scale_factor)
    )


def resized(
    x: Op,
    sizes: Sequence[Any],
    scales: Sequence[Any],
    mode: str,
    corners: bool = False,
    antialias: bool = False,
    recompute: bool = False,
) -> Op:
    """Each axis of space has a size, a scale or both. A scale sets the step unless `recompute`."""
    layout = spatial_layout("interpolate", x, x.ndim - 2)
    y = widened(layout.x) if mode in _SMOOTH else layout.x
    for axis, count, scale in zip(range(2, x.ndim), sizes, scales):
        is_repeat = mode.startswith("nearest") and scale is not None and scale.is_integer()
        if is_repeat and (count is None or count == length_of(y.axes[axis]) * int(scale)):
            # This needs no length, so it leaves an open one open.
            y = resampling.repeated(y, axis, int(scale))
            continue
        length = int(length_of(y.axes[axis]))
        count = int(count or math.floor(length * scale))
        if not count:
            raise ValueError(f"a scale_factor of {scale} leaves nothing of a length of {length}")
        step = length / count if scale is None or recompute else 1 / scale
        if mode == "area":
            y = adaptive_avg_pool(y, [count] + [None] * (x.ndim - 1 - axis))
        else:
            y = _resized_along(y, axis, count, step, mode, corners, antialias)
    return layout.restored(cast(y, x.dtype))


class Upsample(Stateless, function=interpolate):
    """`(batch, channels, *space)` resized to `size`, or by `scale_factor`."""

    size: Any = None
    scale_factor: Any = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None
