"""Pooling as functions. Each is made for one, two and three axes."""

from collections.abc import Callable
from typing import Any, TypeVar

from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.storage import operand
from ngraph.nn.functions.dims import each_axis
from ngraph.nn.layout import Layout, channels_first
from ngraph.ops.elementwise.base import to_float
from ngraph.ops.nn import spatial_pooling
from ngraph.ops.nn.geometry import Geometry
from ngraph.util import checks

Function = TypeVar("Function", bound=Callable[..., Any])


def spatial_layout(layer: str, x: Op, rank: int) -> Layout:
    """`x` as `(batch, channels, *space)`, with or without the batch."""
    layout = channels_first(layer, x, rank)
    if 0 in layout.x.axes[-rank:].lengths:
        raise axes_error(f"{layer} cannot take an empty image", {"input": x}, "leave it out")
    return layout


def _geometry(
    layer: str, rank: int, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Geometry:
    given = {
        "kernel_size": size,
        "stride": size if stride is None else stride,
        "dilation": dilation,
    }
    size, stride, dilation = (
        each_axis(f"{layer}'s {name}", value, rank, checks.positive_count)
        for name, value in given.items()
    )
    margins = each_axis(f"{layer}'s padding", padding, rank, checks.count)
    if any(2 * margin > taps for margin, taps in zip(margins, size)):
        raise ValueError(f"{layer}'s padding, {padding}, is more than half of its kernel_size")
    return Geometry(size, stride, [(n, n) for n in margins], dilation, bool(ceil_mode))


def _by_rank(make: Callable[[str, int], Function], layer: str) -> list[Function]:
    functions = [make(f"{layer}{rank}d", rank) for rank in (1, 2, 3)]
    for rank, function in enumerate(functions, 1):
        function.__name__ = function.__qualname__ = f"{function.__name__}{rank}d"
    return functions


def _max(layer: str, rank: int) -> Callable[..., Any]:
    def max_pool(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Op | tuple[Op, ...]:
        """The maximum of each window. The first of tied ones takes the gradient."""
        layout = spatial_layout(layer, operand(input), rank)
        geometry = _geometry(layer, rank, kernel_size, stride, padding, dilation, ceil_mode)
        if not return_indices:
            return layout.restored(spatial_pooling.max_pool_nd(layout.x, geometry))
        results = spatial_pooling.max_pool_with_indices(layout.x, geometry)
        return tuple(map(layout.restored, results))

    return max_pool


def _avg(layer: str, rank: int) -> Callable[..., Op]:
    def avg_pool(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Op:
        """The mean of each window, or its sum over `divisor_override`."""
        layout = spatial_layout(layer, to_float(input), rank)
        geometry = _geometry(layer, rank, kernel_size, stride, padding, 1, ceil_mode)
        if divisor_override == 0:
            raise ValueError(f"{layer}'s divisor_override must not be 0")
        y = spatial_pooling.avg_pool_nd(layout.x, geometry, count_include_pad, divisor_override)
        return layout.restored(y)

    return avg_pool


def _output_sizes(layer: str, given: Any, rank: int) -> tuple[int | None, ...]:
    return each_axis(f"{layer}'s output_size", given, rank, checks.optional(checks.positive_count))


def _adaptive_avg(layer: str, rank: int) -> Callable[..., Op]:
    def adaptive_avg_pool(input: Any, output_size: Any) -> Op:
        """The means of `output_size` bins. A size of None keeps its axis as it is."""
        layout = spatial_layout(layer, to_float(input), rank)
        sizes = _output_sizes(layer, output_size, rank)
        return layout.restored(spatial_pooling.adaptive_avg_pool(layout.x, sizes))

    return adaptive_avg_pool


def _adaptive_max(layer: str, rank: int) -> Callable[..., Any]:
    def adaptive_max_pool(
        input: Any, output_size: Any, return_indices: bool = False
    ) -> Op | tuple[Op, ...]:
        """The maxima of `output_size` bins. A size of None keeps its axis as it is."""
        layout = spatial_layout(layer, operand(input), rank)
        sizes = _output_sizes(layer, output_size, rank)
        y, indices = map(layout.restored, spatial_pooling.adaptive_max_pool(layout.x, sizes))
        return (y, indices) if return_indices else y

    return adaptive_max_pool


max_pool1d, max_pool2d, max_pool3d = _by_rank(_max, "MaxPool")
avg_pool1d, avg_pool2d, avg_pool3d = _by_rank(_avg, "AvgPool")
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _by_rank(
    _adaptive_avg, "AdaptiveAvgPool"
)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _by_rank(
    _adaptive_max, "AdaptiveMaxPool"
)
