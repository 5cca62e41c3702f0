"""Quantized tensors of 8 bits and more. They are computed in wider types, so they save no time."""

from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.frontends.onnx.importing.operators.sliding_windows import convolve, geometry_of
from ngraph.frontends.onnx.importing.registry import Setting, Type, operator
from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import widened
from ngraph.ops.nn import quantization
from ngraph.ops.numpy_style import along_axis, array
from ngraph.util.dtypes import FLOAT32, FLOAT64, INT32


def _broadcast(setting: Op, x: Op, axis: int, block_size: int = 0) -> Op:
    """A scale or a zero point for the tensor, for each slice or for each block, to go with `x`."""
    if setting.size == 1:
        return setting.reshape(())
    if block_size:
        return ng.take(setting, axis, array(np.arange(x.shape[axis]) // block_size))
    return along_axis(setting, axis, x.ndim) if setting.ndim == 1 else setting


def _steps(x: Op, zero: Op | None, axis: int) -> Op:
    return quantization.to_steps(x, array(0) if zero is None else _broadcast(zero, x, axis))


@operator("QuantizeLinear")
def quantize(
    x: Op,
    scale: Setting,
    zero: Op | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Type | None = None,
    precision: Type | None = None,
    saturate: int = 1,
) -> Op:
    working = scale.dtype if precision is None else precision
    if zero is None:
        zero = array(0, np.uint8 if output_dtype is None else output_dtype)
    scale, zero = (_broadcast(setting, x, axis, block_size) for setting in (scale, zero))
    return quantization.quantize(ng.cast(x, working), ng.cast(scale, working), zero)


@operator("DequantizeLinear")
def dequantize(
    x: Op,
    scale: Setting,
    zero: Op | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Type | None = None,
) -> Op:
    zero = array(0) if zero is None else _broadcast(zero, x, axis, block_size)
    y = quantization.dequantize(x, _broadcast(scale, x, axis, block_size), zero)
    return ng.cast(y, scale.dtype if output_dtype is None else output_dtype)


@operator("MatMulInteger")
def multiply_integers(a: Op, b: Op, a_zero: Op | None = None, b_zero: Op | None = None) -> Op:
    return _steps(a, a_zero, -2) @ _steps(b, b_zero, -1)


@operator("ConvInteger", passing_to=[convolve, geometry_of])
def convolve_integers(
    x: Op, w: Op, x_zero: Op | None = None, w_zero: Op | None = None, **window: Any
) -> Op:
    # Every sum that fits in int32 is exact in float64.
    x, w = ng.cast(_steps(x, x_zero, 1), FLOAT64), ng.cast(_steps(w, w_zero, 0), FLOAT64)
    return ng.cast(convolve(x, w, **window), INT32)


@operator("QLinearMatMul")
def multiply_quantized(
    a: Op,
    a_scale: Setting,
    a_zero: Op,
    b: Op,
    b_scale: Setting,
    b_zero: Op,
    scale: Setting,
    zero: Op,
) -> Op:
    factor = widened(_broadcast(a_scale, a, -2)) * _broadcast(b_scale, b, -1) / scale
    sums = multiply_integers(a, b, a_zero, b_zero)
    return quantization.to_integers(ng.cast(sums, FLOAT32) * factor, zero)


@operator("QLinearConv", passing_to=[convolve, geometry_of])
def convolve_quantized(
    x: Op,
    x_scale: Setting,
    x_zero: Op,
    w: Op,
    w_scale: Setting,
    w_zero: Op,
    scale: Setting,
    zero: Op,
    bias: Op | None = None,
    **window: Any,
) -> Op:
    factor = x_scale * _broadcast(w_scale, x, 1) / scale
    sums = convolve_integers(x, w, x_zero, w_zero, **window)
    sums = sums if bias is None else sums + along_axis(bias, 1, x.ndim)
    return quantization.to_integers(ng.cast(sums, FLOAT32) * factor, zero)
