"""Linear layers, convolutions, and the patches that those see."""

import math
from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import ngraph.numpy as xp
from ngraph.frontends.torch.operators.backward import pulled_back
from ngraph.frontends.torch.registry import operator
from ngraph.graph.op import Op
from ngraph.nn.functions.convolution import TRANSPOSES, convolved, geometry_of
from ngraph.nn.linear import linear as dense
from ngraph.ops.nn.spatial_pooling import patches
from ngraph.util.dtypes import is_inexact


@operator("linear")
def linear(x: Op, weight: Op, bias: Op | None) -> Op:
    is_layer = weight.ndim == 2 and is_inexact(weight.dtype)
    if is_layer and (bias is None or bias.shape == weight.shape[:1]):
        return dense(x, weight, bias)
    y: Op = xp.matmul(x, weight.T)
    return y if bias is None else y + bias


@operator("convolution")
def convolution(
    x: Op,
    weight: Op,
    bias: Op | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Op:
    if not is_inexact(x.dtype):
        raise NotImplementedError(f"an input of {x.dtype} is not supported")
    dims = weight.ndim - 2
    if transposed:
        return TRANSPOSES[dims](x, weight, bias, stride, padding, output_padding, groups, dilation)
    return convolved(dims, x, weight, bias, (stride, padding, dilation), groups, "zeros")


@operator("convolution_backward")
def convolution_backward(cotangent: Op, x: Op, weight: Op, _: Any, *rest: Any) -> list[Op]:
    *settings, _wanted = rest
    bias = xp.zeros(cotangent.shape[1], weight.dtype)
    return pulled_back(lambda *xs: convolution(*xs, *settings), cotangent, x, weight, bias)


@operator("_trilinear")
def trilinear(a: Op, b: Op, c: Op, *dims: Any) -> Op:
    """The sum of a product, whose factors lack the dims that they list. `bilinear` is one."""
    *lacking, summed, _ = dims
    labels = range(a.ndim + len(lacking[0]))

    def without(left_out: Sequence[int]) -> str:
        return "".join(ascii_letters[n] for n in labels if n not in left_out)

    y: Op = xp.einsum(f"{','.join(map(without, lacking))}->{without(summed)}", a, b, c)
    return y


@operator("im2col")
def im2col(x: Op, size: Sequence[int], dilation: Any, padding: Any, stride: Any) -> Op:
    seen = patches(x, geometry_of("Unfold", size, stride, padding, dilation))
    *batch, channels, rows, columns, height, width = seen.shape
    seen = xp.moveaxis(seen, (-2, -1), (-4, -3))
    return seen.reshape(*batch, channels * height * width, rows * columns)


@operator("col2im")
def col2im(columns: Op, shape: Sequence[int], size: Sequence[int], *settings: Any) -> Op:
    *batch, taps, _ = columns.shape
    image = xp.zeros((*batch, taps // math.prod(size), *shape), columns.dtype)
    return pulled_back(lambda x: im2col(x, size, *settings), columns, image)[0]
