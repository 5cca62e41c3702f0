"""Convolution and pooling."""

import math
from typing import Any

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.operators.shapes import in_pairs
from ngraph.frontends.onnx.importing.registry import Ints, choice, operator
from ngraph.graph.op import Op
from ngraph.ops.nn import spatial_pooling
from ngraph.ops.nn.convolution import conv_transpose
from ngraph.ops.nn.geometry import Geometry
from ngraph.ops.nn.normalization import vector_norm
from ngraph.ops.numpy_style import along_axis
from ngraph.util.dtypes import INT64


def _halves(total: int, auto_pad: str) -> tuple[int, int]:
    """The padding before and after. An odd element goes after for "SAME_UPPER"."""
    less, more = max(total, 0) // 2, (max(total, 0) + 1) // 2
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def geometry_of(
    x: Op,
    w: Op | None = None,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Geometry:
    """The attributes that these operators share. `w` is the filter, if there is one."""
    choice("auto_pad", auto_pad, "", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    rank, size = x.ndim - 2, tuple(kernel_shape) if w is None else w.shape[2:]
    if kernel_shape and tuple(kernel_shape) != size:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the filters have {size} taps")
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    settings = [size, strides, dilations]
    if any(len(setting) != rank or min(setting) < 1 for setting in settings):
        raise ValueError(f"its kernel, strides and dilations, {settings}, do not fit {x.shape}")
    padding = in_pairs(pads if pads and auto_pad != "VALID" else [0] * 2 * rank, rank)
    geometry = Geometry(size, strides, padding, dilations, bool(ceil_mode))
    if auto_pad.startswith("SAME"):
        axes = zip(x.shape[2:], strides, geometry.spans)
        padding = [_halves((n - 1) // step * step + span - n, auto_pad) for n, step, span in axes]
    return geometry._replace(padding=padding)


def _with_bias(y: Op, bias: Op | None) -> Op:
    return y if bias is None else y + along_axis(bias, 1, y.ndim)


@operator("Conv", passing_to=[geometry_of])
def convolve(x: Op, w: Op, bias: Op | None = None, *, group: int = 1, **window: Any) -> Op:
    if x.shape[1] != group * w.shape[1]:
        raise ValueError(f"{group} groups of {w.shape[1]} channels do not fit the shape {x.shape}")
    _, stride, padding, dilation, _ = geometry_of(x, w, **window)
    return _with_bias(ng.conv(x, w, stride=stride, padding=padding, dilation=dilation), bias)


@operator("ConvTranspose", passing_to=[geometry_of])
def convolve_transposed(
    x: Op,
    w: Op,
    bias: Op | None = None,
    *,
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
    **window: Any,
) -> Op:
    geometry, auto_pad = geometry_of(x, w, **window), window.get("auto_pad", "")
    if auto_pad.startswith("SAME") and not output_shape:
        output_shape = [n * stride for n, stride in zip(x.shape[2:], geometry.stride)]
    lengths, extras = geometry.input_lengths(x), output_padding or [0] * (x.ndim - 2)
    padding = [(a, b - extra) for (a, b), extra in zip(geometry.padding, extras, strict=True)]
    for n, wanted in enumerate(output_shape[-len(lengths) :]):
        before, _ = _halves(lengths[n] + extras[n] - wanted, auto_pad)
        padding[n] = before, lengths[n] - before - wanted
    return _with_bias(conv_transpose(x, w, geometry._replace(padding=padding), group), bias)


@operator("MaxPool", passing_to=[geometry_of])
def max_pool(x: Op, *, storage_order: int = 0, call: Call, **window: Any) -> Op | list[Op]:
    choice("storage_order", storage_order, 0, 1)
    if not any(call.node.outputs[1:]):
        return spatial_pooling.max_pool_nd(x, geometry_of(x, **window))
    y, indices = spatial_pooling.max_pool_with_indices(x, geometry_of(x, **window))
    starts = ng.arange(x.shape[0] * x.shape[1], INT64) * math.prod(x.shape[2:])
    indices = indices + starts.reshape(*x.shape[:2], *[1] * (x.ndim - 2))
    if storage_order:
        column_major = ng.arange(x.size, INT64).reshape(*x.shape[:2], *x.shape[:1:-1])
        indices = column_major.transpose(0, 1, *range(x.ndim - 1, 1, -1)).ravel()[indices]
    return [y, indices]


@operator("MaxUnpool", passing_to=[geometry_of])
def max_unpool(x: Op, indices: Op, shape: Ints | None = None, **window: Any) -> Op:
    geometry = geometry_of(x, **window)
    space = [n - sum(pair) for n, pair in zip(geometry.input_lengths(x), geometry.padding)]
    return spatial_pooling.max_unpool(x, indices, shape or [*x.shape[:2], *space])


@operator("AveragePool", passing_to=[geometry_of])
def average_pool(x: Op, *, count_include_pad: int = 0, **window: Any) -> Op:
    geometry = geometry_of(x, **window)
    if max(geometry.dilation) > 1:
        # In ONNX's reference, what `ceil_mode` adds counts as padding, but only for these windows.
        geometry = geometry._replace(padding=geometry.margins, ceil_mode=False)
    return spatial_pooling.avg_pool_nd(x, geometry, bool(count_include_pad))


@operator("LpPool", passing_to=[geometry_of])
def lp_pool(x: Op, *, p: int = 2, **window: Any) -> Op:
    return spatial_pooling.lp_pool(x, geometry_of(x, **window), p)


def _space(x: Op) -> dict[str, Any]:
    return {"axis": tuple(range(2, x.ndim)), "keepdims": True}


operator("GlobalAveragePool")(lambda x: ng.mean(x, **_space(x)))
operator("GlobalMaxPool")(lambda x: ng.max(x, **_space(x)))
operator("GlobalLpPool")(lambda x, *, p=2: vector_norm(x, p, **_space(x)))
