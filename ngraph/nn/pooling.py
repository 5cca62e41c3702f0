"""Pooling as layers."""

from typing import Any

import ngraph.nn.functions.pooling as F
from ngraph.nn.stateless import Stateless

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
]


class _Windows(Stateless):
    kernel_size: Any
    stride: Any = None
    padding: Any = 0

    def __post_init__(self) -> None:
        if self.stride is None:
            self.stride = self.kernel_size


class _MaxPool(_Windows):
    dilation: Any = 1
    return_indices: bool = False
    ceil_mode: bool = False


class _AvgPool(_Windows):
    ceil_mode: bool = False
    count_include_pad: bool = True


class _AdaptiveAvgPool(Stateless):
    output_size: Any


class _AdaptiveMaxPool(_AdaptiveAvgPool):
    return_indices: bool = False


class MaxPool1d(_MaxPool, function=F.max_pool1d):
    """The maximum of each window of `(batch, channels, length)`."""


class MaxPool2d(_MaxPool, function=F.max_pool2d):
    """The maximum of each window of `(batch, channels, height, width)`."""


class MaxPool3d(_MaxPool, function=F.max_pool3d):
    """The maximum of each window of `(batch, channels, depth, height, width)`."""


class AvgPool1d(_AvgPool, function=F.avg_pool1d):
    """The mean of each window of `(batch, channels, length)`."""


class AvgPool2d(_AvgPool, function=F.avg_pool2d):
    """The mean of each window of `(batch, channels, height, width)`."""

    divisor_override: int | None = None


class AvgPool3d(_AvgPool, function=F.avg_pool3d):
    """The mean of each window of `(batch, channels, depth, height, width)`."""

    divisor_override: int | None = None


class AdaptiveAvgPool1d(_AdaptiveAvgPool, function=F.adaptive_avg_pool1d):
    """The means of `output_size` bins of `(batch, channels, length)`."""


class AdaptiveAvgPool2d(_AdaptiveAvgPool, function=F.adaptive_avg_pool2d):
    """The means of `output_size` bins of `(batch, channels, height, width)`."""


class AdaptiveAvgPool3d(_AdaptiveAvgPool, function=F.adaptive_avg_pool3d):
    """The means of `output_size` bins of `(batch, channels, depth, height, width)`."""


class AdaptiveMaxPool1d(_AdaptiveMaxPool, function=F.adaptive_max_pool1d):
    """The maxima of `output_size` bins of `(batch, channels, length)`."""


class AdaptiveMaxPool2d(_AdaptiveMaxPool, function=F.adaptive_max_pool2d):
    """The maxima of `output_size` bins of `(batch, channels, height, width)`."""


class AdaptiveMaxPool3d(_AdaptiveMaxPool, function=F.adaptive_max_pool3d):
    """The maxima of `output_size` bins of `(batch, channels, depth, height, width)`."""
