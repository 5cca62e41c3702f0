"""Layers that normalise each example by its own statistics."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.nn import init
from ngraph.nn.layout import BATCH, CHANNELS, Layout, on_axes
from ngraph.nn.module import Module, new_weight, weight_dtype
from ngraph.ops.alignment import positional_operand
from ngraph.ops.elementwise.base import cast, to_float
from ngraph.ops.nn import normalization
from ngraph.util import checks
from ngraph.util.dtypes import computed_in

__all__ = ["GroupNorm", "LayerNorm", "RMSNorm"]


def in_dtype_of(weight: Any, x: Any) -> Op:
    """`x` as floats: those of `weight`, if there is one."""
    x = to_float(x)
    return x if weight is None else cast(x, to_float(positional_operand("scale", weight)).dtype)


def scaled_and_shifted(layer: str, y: Op, axes: Axes, weight: Any, bias: Any) -> Op:
    if weight is not None:
        y = y * cast(on_axes(layer, "weight", weight, axes), y.dtype)
    return y if bias is None else y + cast(on_axes(layer, "bias", bias, axes), y.dtype)


def _shape(layer: str, given: int | Sequence[int]) -> tuple[int, ...]:
    lengths = tuple(given) if isinstance(given, Sequence) else (given,)
    if not lengths:
        raise ValueError(f"{layer}'s normalized_shape needs at least one length")
    return tuple(checks.count(f"{layer}'s normalized_shape", n) for n in lengths)


def _features_last(layer: str, x: Op, normalized_shape: Any) -> tuple[Layout, Axes]:
    shape = _shape(layer, normalized_shape)
    # Several axes of features keep their order, whatever their names.
    layout = Layout(x, last=[CHANNELS] if len(shape) == 1 else [""] * len(shape))
    for position, length in enumerate(shape, -len(shape)):
        layout.require(layer, position, length, f"normalized_shape[{position}]")
    return layout, layout.x.axes[-len(shape) :]


def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Op:
    """`(input - mean) / sqrt(variance + eps) * weight + bias`, over the last axes."""
    layout, over = _features_last("LayerNorm", in_dtype_of(weight, input), normalized_shape)
    y = normalization.layer_norm(layout.x, over, eps)
    return layout.restored(scaled_and_shifted("LayerNorm", y, over, weight, bias))


def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Op:
    """`input / sqrt(mean(input**2) + eps) * weight`. `eps` defaults to the machine epsilon."""
    layout, over = _features_last("RMSNorm", in_dtype_of(weight, input), normalized_shape)
    eps = float(np.finfo(computed_in(layout.x.dtype)).eps) if eps is None else eps
    y = normalization.rms_norm(layout.x, over, eps)
    return layout.restored(scaled_and_shifted("RMSNorm", y, over, weight, None))


def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Op:
    """`layer_norm` of each of `num_groups` runs of the channels of `(N, C, *space)`."""
    layout = Layout(in_dtype_of(weight, input), [BATCH, CHANNELS])
    x, groups = layout.x, checks.positive_count("GroupNorm's num_groups", num_groups)
    if x.ndim < 2 or len(x.axes[1]) % groups:
        fix = f"give (N, C, ...) with a multiple of {groups} channels"
        raise axes_error(f"GroupNorm cannot make {groups} groups", {"input": layout.given}, fix)
    y = normalization.group_norm(x, groups, eps)
    return layout.restored(scaled_and_shifted("GroupNorm", y, x.axes[1:2], weight, bias))


class Norm(Module):
    """The `eps`, `weight` and `bias` that all normalising layers have."""

    eps: Any
    _fixed: ClassVar[Collection[str]] = "affine", "elementwise_affine", "num_channels"

    def _set_up(
        self, shape: Sequence[int], eps: Any, affine: bool, bias: bool, device: Any, dtype: Any
    ) -> None:
        layer = type(self).__name__
        dtype = weight_dtype(layer, device, dtype)
        self.eps = checks.non_negative(f"{layer}'s eps", eps)
        self.weight = init.ones_(new_weight(shape, dtype)) if affine else None
        self.bias = new_weight(shape, dtype) if affine and bias else None

    def reset_parameters(self) -> None:
        """Set `weight` to ones and `bias` to zeros."""
        for tensor, value in [(self.weight, 1), (self.bias, 0)]:
            if tensor is not None:
                init.constant_(tensor, value)


class LayerNorm(Norm):
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1, then scales and shifts."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _shape("LayerNorm", normalized_shape)
        self.elementwise_affine = elementwise_affine
        self._set_up(self.normalized_shape, eps, elementwise_affine, bias, device, dtype)

    def forward(self, input: Any) -> Op:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Norm):
    """Gives the last axes, of `normalized_shape`, a mean square of 1, then scales them."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _shape("RMSNorm", normalized_shape)
        self.elementwise_affine = elementwise_affine
        self._set_up(self.normalized_shape, eps or 0, elementwise_affine, False, device, dtype)
        self.eps = eps

    def forward(self, x: Any) -> Op:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Norm):
    """Normalises each of `num_groups` runs of the channels of `(N, C, *space)`."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_groups = checks.positive_count("GroupNorm's num_groups", num_groups)
        self.num_channels = checks.count("GroupNorm's num_channels", num_channels)
        if num_channels % num_groups:
            raise ValueError(f"GroupNorm cannot split {num_channels} channels {num_groups} ways")
        self.affine = affine
        self._set_up([self.num_channels], eps, affine, bias, device, dtype)

    def forward(self, input: Any) -> Op:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)
