"""Resizing and warping images, and padding them with their own elements."""

from collections.abc import Sequence
from typing import Any

import ngraph.numpy as xp
from ngraph.frontends.torch.operators.backward import pulled_back
from ngraph.frontends.torch.registry import DECOMPOSED, operator
from ngraph.graph.op import Op
from ngraph.nn import shapes
from ngraph.nn.upsampling import resized
from ngraph.ops.nn import resampling
from ngraph.util.dtypes import is_float

# By ATen's numbers.
_KERNELS = ("linear", "nearest", "cubic")
_PADDINGS = ("zeros", "border", "reflection")


def _define_resizing(name: str, mode: str) -> None:
    is_smooth = not mode.startswith("nearest")

    @operator(f"{name}.default")
    def resize(x: Op, sizes: Sequence[int | None], *rest: Any) -> Op:
        corners, *scales = rest if is_smooth else (False, *rest)
        if is_smooth and not is_float(x.dtype):
            raise NotImplementedError(f"an input of {x.dtype} is not supported")
        scales = [float(scale) if scale and scale > 0 else None for scale in scales]
        return resized(x, sizes, scales, mode, corners, antialias=name.endswith("_aa"))

    @operator(f"{name}.vec")
    def resize_by_either(x: Op, sizes: Sequence[int] | None, *rest: Any) -> Op:
        *corners, scales = rest
        missing = [None] * (x.ndim - 2)
        return resize(x, sizes or missing, *corners, *(scales or missing))

    @operator(f"{name}_backward")
    def resize_backward(cotangent: Op, sizes: Any, shape: Sequence[int], *rest: Any) -> Op:
        image = xp.zeros(shape, cotangent.dtype)
        return pulled_back(lambda x: resize(x, sizes, *rest), cotangent, image)[0]


def _define_padding(name: str, mode: str) -> None:
    @operator(name)
    def pad(x: Op, counts: Sequence[int]) -> Op:
        return shapes.pad(x, counts, mode)

    @operator(f"{name}_backward")
    def pad_backward(cotangent: Op, x: Op, counts: Sequence[int]) -> Op:
        return pulled_back(lambda x: pad(x, counts), cotangent, x)[0]


for _rank, _mode in enumerate(["linear", "bilinear", "trilinear"], 1):
    _define_resizing(f"upsample_{_mode}{_rank}d", _mode)
    _define_resizing(f"upsample_nearest{_rank}d", "nearest")
    _define_resizing(f"_upsample_nearest_exact{_rank}d", "nearest-exact")
    _define_padding(f"reflection_pad{_rank}d", "reflect")
    _define_padding(f"replication_pad{_rank}d", "replicate")
_define_resizing("upsample_bicubic2d", "bicubic")
_define_resizing("_upsample_bicubic2d_aa", "bicubic")
_define_resizing("_upsample_bilinear2d_aa", "bilinear")


@operator("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Op, grid: Op, kernel: int, padding: int, corners: bool) -> Op:
    return resampling.grid_sample(x, grid, _KERNELS[kernel], _PADDINGS[padding], corners)


@operator("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sample_backward(cotangent: Op, x: Op, grid: Op, *rest: Any) -> list[Op]:
    *settings, _wanted = rest
    return pulled_back(lambda *xs: grid_sample(*xs, *settings), cotangent, x, grid)


# Circular padding writes to slices, and the backward pass of that needs this.
DECOMPOSED.append("new_empty_strided")
