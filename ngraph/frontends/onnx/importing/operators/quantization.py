"""Quantized tensors of 8 bits and more. They are computed in wider types, so they save no time."""

from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.frontends.onnx.importing.operators.common import along, constant, widened
from ngraph.frontends.onnx.importing.operators.convolution import convolve
from ngraph.frontends.onnx.importing.registry import Setting, Type, operator
from ngraph.graph.op import Op
from ngraph.util.dtypes import FLOAT32, FLOAT64, INT32


def _spread(setting: Op, x: Op, axis: int, block_size: int = 0) -> Op:
    """A scale or a zero point for the tensor, for each slice or for each block, to go with `x`."""
    if setting.size == 1:
        return setting.reshape(())
    if block_size:
        return ng.take(setting, axis, constant(np.arange(x.shape[axis]) // block_size))
    return along(setting, axis, x.ndim) if setting.ndim == 1 else setting


def _centred(x: Op, zero: Op | None, axis: int, block_size: int = 0) -> Op:
    wide = ng.cast(x, INT32)
    return wide if zero is None else wide - ng.cast(_spread(zero, x, axis, block_size), INT32)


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
    steps = ng.cast(x, working) / ng.cast(_spread(scale, x, axis, block_size), working)
    steps = ng.round(widened(steps))
    if zero is None:
        return ng.cast(steps, np.uint8 if output_dtype is None else output_dtype)
    return ng.cast(steps + _spread(zero, x, axis, block_size), zero.dtype)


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
    steps = ng.cast(_centred(x, zero, axis, block_size), FLOAT32)
    y = steps * _spread(scale, x, axis, block_size)
    return ng.cast(y, scale.dtype if output_dtype is None else output_dtype)


@operator("MatMulInteger")
def multiply_integers(a: Op, b: Op, a_zero: Op | None = None, b_zero: Op | None = None) -> Op:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


@operator("ConvInteger", passing_to=convolve)
def convolve_integers(
    x: Op, w: Op, x_zero: Op | None = None, w_zero: Op | None = None, **geometry: Any
) -> Op:
    # Every sum that fits in int32 is exact in float64.
    sides = (ng.cast(_centred(*own), FLOAT64) for own in [(x, x_zero, 1), (w, w_zero, 0)])
    return ng.cast(convolve(*sides, **geometry), INT32)


def _requantized(sums: Op, scale: Op, zero: Op) -> Op:
    return ng.cast(ng.round(ng.cast(sums, FLOAT32) * scale) + zero, zero.dtype)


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
    factor = widened(_spread(a_scale, a, -2)) * _spread(b_scale, b, -1) / scale
    return _requantized(multiply_integers(a, b, a_zero, b_zero), factor, zero)


@operator("QLinearConv", passing_to=convolve)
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
    **geometry: Any,
) -> Op:
    sums = convolve_integers(x, w, x_zero, w_zero, **geometry)
    sums = sums if bias is None else sums + along(bias, 1, x.ndim)
    return _requantized(sums, x_scale * _spread(w_scale, x, 1) / scale, zero)
