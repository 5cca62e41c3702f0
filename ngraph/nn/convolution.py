"""Layers that hold the weights and settings of a convolution or its transpose."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ngraph.graph.axes import length_of
from ngraph.graph.op import Op
from ngraph.nn import init
from ngraph.nn.functions.convolution import TRANSPOSES, convolved, geometry_of
from ngraph.nn.functions.dims import PADDING_MODES, each_axis
from ngraph.nn.layout import channels_first
from ngraph.nn.module import Module, new_weight, refuse, weight_dtype
from ngraph.util import checks

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Conv(Module):
    _fixed = ("in_channels", "out_channels", "kernel_size")
    _dims: ClassVar[int]
    transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        layer, dims = type(self).__name__, self._dims
        self.groups = checks.positive_count(f"{layer}'s groups", groups)
        self.in_channels = checks.positive_count(f"{layer}'s in_channels", in_channels)
        self.out_channels = checks.positive_count(f"{layer}'s out_channels", out_channels)
        if in_channels % groups or out_channels % groups:
            channels = f"in_channels={in_channels} and out_channels={out_channels}"
            raise ValueError(f"{layer}'s groups={groups} must divide {channels}")
        self.kernel_size = each_axis(f"{layer}'s kernel_size", kernel_size, dims)
        geometry = geometry_of(layer, self.kernel_size, stride, padding, dilation)
        self.stride, self.dilation = geometry.stride, geometry.dilation
        self.padding = (
            padding if isinstance(padding, str) else tuple(n for n, _ in geometry.padding)
        )
        self.padding_mode = checks.one_of(*PADDING_MODES)(f"{layer}'s padding_mode", padding_mode)
        whole, grouped = (self.out_channels, self.in_channels)[:: -1 if self.transposed else 1]
        dtype = weight_dtype(layer, device, dtype)
        self.weight = new_weight((whole, grouped // self.groups, *self.kernel_size), dtype)
        self.bias = new_weight([self.out_channels], dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights anew."""
        init.by_fan_in(self.weight, self.bias)

    def forward(self, input: Any) -> Op:
        settings = (self.stride, self.padding, self.dilation), self.groups, self.padding_mode
        return convolved(self._dims, input, self.weight, self.bias, *settings)


class _ConvTranspose(_Conv):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        layer = type(self).__name__
        refuse(layer, padding_mode=(padding_mode, "zeros"))
        padding = each_axis(f"{layer}'s padding", padding, self._dims, checks.count)
        settings = stride, padding, dilation, groups, bias, padding_mode, device, dtype
        super().__init__(in_channels, out_channels, kernel_size, *settings)
        self.output_padding = each_axis(
            f"{layer}'s output_padding", output_padding, self._dims, checks.count
        )

    def _output_padding_for(self, input: Any, output_size: Sequence[int]) -> list[int]:
        layer, dims = type(self).__name__, self._dims
        axes = channels_first(layer, input, dims).x.axes
        if len(output_size) not in (dims, len(axes)):
            raise ValueError(f"{layer}'s output_size needs {dims} or {len(axes)} lengths")
        geometry = geometry_of(layer, self.kernel_size, self.stride, self.padding, self.dilation)
        extras = []
        for n, axis in enumerate(axes[-dims:]):
            stride, wanted = geometry.stride[n], output_size[n - dims]
            least = (length_of(axis) - 1) * stride + geometry.spans[n] - sum(geometry.padding[n])
            if not least <= wanted < least + stride:
                lengths = f"from {least} to {least + stride - 1}"
                raise ValueError(f"{layer}'s output_size has {wanted}, but must be {lengths} there")
            extras.append(wanted - least)
        return extras

    def forward(self, input: Any, output_size: Sequence[int] | None = None) -> Op:
        extras: Sequence[int] = self.output_padding
        if output_size is not None:
            extras = self._output_padding_for(input, output_size)
        settings = self.stride, self.padding, extras, self.groups, self.dilation
        return TRANSPOSES[self._dims](input, self.weight, self.bias, *settings)


class Conv1d(_Conv):
    """Cross-correlates `(N, C, L)` with `weight`, `(out_channels, in_channels / groups, *taps)`."""

    _dims = 1


class Conv2d(_Conv):
    """`Conv1d` for `(N, C, H, W)`."""

    _dims = 2


class Conv3d(_Conv):
    """`Conv1d` for `(N, C, D, H, W)`."""

    _dims = 3


class ConvTranspose1d(_ConvTranspose):
    """The transpose of `Conv1d`, with `weight` as `(in_channels, out_channels / groups, *taps)`."""

    _dims = 1


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`."""

    _dims = 2


class ConvTranspose3d(_ConvTranspose):
    """The transpose of `Conv3d`."""

    _dims = 3
