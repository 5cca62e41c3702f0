"""Resize, one axis at a time with taps that are worked out on the host; and GridSample."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.operators.common import along, constant, moved, position
from ngraph.frontends.onnx.importing.registry import Ints, Known, choice, operator
from ngraph.graph.op import Op
from ngraph.util.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, computed_in, is_float

_ROUNDINGS = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _sources(
    mode: str, length: int, count: int, scale: float, region: Sequence[float], dtype: DType
) -> Array:
    """Where in the input each of `count` outputs lies."""
    steps, (start, end) = np.arange(count, dtype=dtype), region
    centres = (steps + 0.5) / scale - 0.5
    corners = steps * (length - 1) / max(count - 1, 1)
    spread = corners if count > 1 else steps + (length - 1) / 2
    choices: dict[str, Array] = {
        "half_pixel": centres,
        "half_pixel_symmetric": centres + (length - count / scale) / 2,
        "pytorch_half_pixel": centres if count > 1 else steps,
        "align_corners": corners,
        "asymmetric": steps / scale,
        "tf_half_pixel_for_nn": (steps + 0.5) / scale,
        "tf_crop_and_resize": start * (length - 1) + (end - start) * spread,
    }
    choice("coordinate_transformation_mode", mode, *choices)
    return choices[mode]


def _cubic(distance: Any, a: float, where: Any) -> Any:
    """The kernel of Keys (1981), for arrays or ops."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return where(distance <= 1, near, where(distance < 2, far, 0))


def _interpolated(x: Op, axis: int, places: Array, weights: Array) -> Op:
    """`places` and `weights` have a row for each tap."""
    terms = [
        ng.take(x, axis, constant(own)) * along(constant(weight, x.dtype), axis, x.ndim)
        for own, weight in zip(places.clip(0, x.shape[axis] - 1), weights)
        if weight.any()
    ]
    return reduce(ng.add, terms)


def _picked(x: Op, axis: int, places: Array) -> Op:
    length = x.shape[axis]
    places, times = places.clip(0, length - 1).astype(INT64), len(places) // length
    if not np.array_equal(places, np.arange(length).repeat(times)):
        return ng.take(x, axis, constant(places))
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    repeated = ng.broadcast_to(ng.expand_dims(x, axis + 1), (*before, length, times, *after))
    return repeated.reshape(*before, length * times, *after)


def _targets(
    lengths: Sequence[int], scales: Array | None, sizes: Sequence[int] | None, policy: str
) -> list[tuple[int, float]]:
    """The new length and the scale of each axis."""
    choice("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    if not sizes:
        if scales is None or scales.shape != (len(lengths),) or not (scales > 0).all():
            raise ValueError(f"it needs sizes, or {len(lengths)} scales above 0")
        return [(int(np.float32(s) * np.float32(n)), float(s)) for n, s in zip(lengths, scales)]
    ratios = [size / n for size, n in zip(sizes, lengths, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, ratios))
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [(int(scale * n + 0.5), scale) for n in lengths]


@operator("Resize")
def resize(
    x: Op,
    roi: Known | None = None,
    scales: Known | None = None,
    sizes: Ints | None = None,
    *,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    call: Call,
) -> Op:
    choice("mode", mode, "nearest", "linear", "cubic")
    choice("nearest_mode", nearest_mode, *_ROUNDINGS)
    transformation, is_old = coordinate_transformation_mode, call.node.opset < 11
    if is_old:
        roi, scales, transformation = None, roi, "asymmetric"
    axes = [position(axis, x.ndim) for axis in axes] or range(x.ndim)
    targets = _targets([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    crops = transformation == "tf_crop_and_resize"
    regions = roi.reshape(2, len(axes)).T.tolist() if crops and roi is not None else None
    y = (
        x
        if mode == "nearest"
        else ng.cast(x, computed_in(x.dtype if is_float(x.dtype) else FLOAT32))
    )
    outside = []
    for n, (axis, (count, scale)) in enumerate(zip(axes, targets)):
        length, region = x.shape[axis], regions[n] if regions else [0, 1]
        if count == length and scale == 1 and region == [0, 1]:
            continue
        # Runtimes work in float32, which decides the ties of rounding.
        precision = FLOAT32 if mode == "nearest" else FLOAT64
        sources = _sources(transformation, length, count, scale, region, precision)
        if crops:
            outside.append(along(constant((sources < 0) | (sources > length - 1)), axis, x.ndim))
        if mode == "nearest":
            rounding = ("ceil" if scale < 1 else "floor") if is_old else nearest_mode
            y = _picked(y, axis, _ROUNDINGS[rounding](sources))  # type: ignore[operator]
            continue
        squeeze = min(scale, 1) if antialias else 1
        reach = math.ceil((1 if mode == "linear" else 2) / squeeze)
        places = np.floor(sources).astype(INT64) + np.arange(1 - reach, reach + 1)[:, None]
        distance = abs(places - sources) * squeeze
        weights = np.maximum(1 - distance, 0)
        if mode == "cubic":
            weights = _cubic(distance, cubic_coeff_a, np.where)
        if exclude_outside:
            weights = weights * ((places >= 0) & (places < length))
        totals = weights.sum(axis=0)
        y = _interpolated(y, axis, places, weights / np.where(totals, totals, 1))
    for mask in outside:
        y = ng.where(mask, constant(extrapolation_value, y.dtype), y)
    return ng.cast(y if is_float(x.dtype) or mode == "nearest" else ng.round(y), x.dtype)


@operator("Upsample")
def upsample(x: Op, scales: Known, *, mode: str = "nearest", call: Call) -> Op:
    if call.node.opset >= 10:
        raise ValueError("opset 10 replaced it by Resize")
    return resize(x, scales, mode=mode, call=call)


def _reflected(x: Op, low: float, high: float) -> Op:
    width = high - low
    return high - abs((x - low) % (2 * width) - width) if width else x * 0


def _grid_taps(
    place: Op, length: int, mode: str, padding: str, aligned: int
) -> list[tuple[Op, Op]]:
    """The positions along one axis that a point takes from, with their weights."""
    low, high = (0, length - 1) if aligned else (-0.5, length - 0.5)
    place = low + (place + 1) / 2 * (high - low)
    if mode == "nearest":
        taps = [(ng.round(place), ng.ones_like(place))]
    elif mode == "linear":
        below = ng.floor(place)
        taps = [(below, below + 1 - place), (below + 1, place - below)]
    else:
        near = [ng.floor(place) + n for n in range(-1, 3)]
        taps = [(own, _cubic(abs(place - own), -0.75, ng.where)) for own in near]
    if padding == "zeros":
        taps = [(own, ng.where((own >= 0) & (own < length), w, 0)) for own, w in taps]
    elif padding == "reflection":
        taps = [(_reflected(own, low, high), w) for own, w in taps]
    return [(ng.cast(ng.clip(own, 0, length - 1), INT64), w) for own, w in taps]


@operator("GridSample")
def grid_sample(
    x: Op, grid: Op, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Op:
    choice("mode", mode, "nearest", "linear", "bilinear", "cubic", "bicubic")
    choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    # The grid lists the last axis first.
    grid, mode = ng.cast(grid, computed_in(grid.dtype))[..., ::-1], mode.removeprefix("bi")
    taps = [
        _grid_taps(grid[..., n], length, mode, padding_mode, align_corners)
        for n, length in enumerate(x.shape[2:])
    ]
    batch, pixels = along(ng.arange(len(x), INT64), 0, grid.ndim - 1), moved(x, 1, -1)
    terms = []
    for corner in itertools.product(*taps):
        places, weights = zip(*corner)
        terms.append(pixels[(batch, *places)] * reduce(ng.multiply, weights)[..., None])
    return ng.cast(moved(reduce(ng.add, terms), -1, 1), x.dtype)
