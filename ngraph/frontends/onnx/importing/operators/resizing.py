"""Resize, one axis at a time at positions that are worked out on the host; and GridSample."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.registry import Ints, Known, choice, operator
from ngraph.graph.op import Op
from ngraph.ops.nn import resampling
from ngraph.ops.numpy_style import along_axis, array
from ngraph.util.dtypes import FLOAT32, FLOAT64, Array, DType, is_float

# ONNX Runtime takes a position this near to halfway for a tie.
_TIE = 1e-6
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - _TIE),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + _TIE),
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
    step = dtype.type(scale)
    offset = length / 2 * (1 - count / (step * length))
    symmetric = offset + (steps.astype(FLOAT64) + 0.5) / step - 0.5
    choices: dict[str, Array] = {
        "half_pixel": centres,
        "half_pixel_symmetric": symmetric.astype(dtype),
        "pytorch_half_pixel": centres if count > 1 else steps,
        "align_corners": corners,
        "asymmetric": steps / scale,
        "tf_half_pixel_for_nn": (steps + 0.5) / scale,
        "tf_crop_and_resize": start * (length - 1) + (end - start) * spread,
    }
    choice("coordinate_transformation_mode", mode, *choices)
    return choices[mode]


def _targets(
    lengths: Sequence[int], scales: Array | None, sizes: Sequence[int] | None, policy: str
) -> list[tuple[int, float]]:
    """The new length and the scale of each axis."""
    choice("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    if not sizes:
        if scales is None or scales.shape != (len(lengths),) or not (scales > 0).all():
            raise ValueError(f"it needs sizes, or {len(lengths)} scales above 0")
        # An axis that keeps its length, as a batch does, stays open.
        return [
            (n if s == 1 else int(np.float32(s) * np.float32(n)), float(s))
            for n, s in zip(lengths, scales)
        ]
    ratios = [
        1.0 if size == n else int(size) / int(n) for size, n in zip(sizes, lengths, strict=True)
    ]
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
    axes = [normalize_axis_index(axis, x.ndim) for axis in axes] or range(x.ndim)
    targets = _targets([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    crops = transformation == "tf_crop_and_resize"
    regions = roi.reshape(2, len(axes)).T.tolist() if crops and roi is not None else None
    y = x if mode == "nearest" else ng.cast(x, FLOAT64 if x.dtype == FLOAT64 else FLOAT32)
    outside = []
    for n, (axis, (count, scale)) in enumerate(zip(axes, targets)):
        length, region = x.shape[axis], regions[n] if regions else [0, 1]
        if count == length and scale == 1 and region == [0, 1]:
            continue
        length, count = int(length), int(count)
        # Runtimes work in float32, which decides the ties of rounding.
        precision = FLOAT32 if mode == "nearest" else FLOAT64
        sources = _sources(transformation, length, count, scale, region, precision)
        if crops:
            outside.append(along_axis(array((sources < 0) | (sources > length - 1)), axis, x.ndim))
        if mode == "nearest":
            rounding = ("ceil" if scale < 1 else "floor") if is_old else nearest_mode
            y = resampling.take_clipped(y, axis, _ROUNDINGS[rounding](sources.astype(FLOAT64)))
        else:
            cutoff, repeat_edges = min(scale, 1) if antialias else 1, not exclude_outside
            y = resampling.interpolate(y, axis, sources, mode, cubic_coeff_a, cutoff, repeat_edges)
    for mask in outside:
        y = ng.where(mask, array(extrapolation_value, y.dtype), y)
    return ng.cast(y if is_float(x.dtype) or mode == "nearest" else ng.round(y), x.dtype)


@operator("Upsample")
def upsample(x: Op, scales: Known, *, mode: str = "nearest", call: Call) -> Op:
    if call.node.opset >= 10:
        raise ValueError("opset 10 replaced it by Resize")
    return resize(x, scales, mode=mode, call=call)


@operator("GridSample")
def grid_sample(
    x: Op, grid: Op, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Op:
    choice("mode", mode, "nearest", "linear", "bilinear", "cubic", "bicubic")
    choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    mode = mode.removeprefix("bi")
    return resampling.grid_sample(x, grid, mode, padding_mode, bool(align_corners))
