"""Convolutions and their transposes, as functions of their weights."""

from collections.abc import Callable, Sequence
from typing import Any

from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.nn.functions.dims import PADDING_MODES, each_axis
from ngraph.nn.layout import Layout, channels_first, on_axes
from ngraph.ops.alignment import positional_operand
from ngraph.ops.elementwise.base import cast, to_float
from ngraph.ops.nn.convolution import conv_transpose, grouped_conv
from ngraph.ops.nn.geometry import Geometry
from ngraph.ops.rearranging import extended
from ngraph.util import checks


def geometry_of(
    layer: str, size: Sequence[int], stride: Any, padding: Any, dilation: Any
) -> Geometry:
    dims = len(size)
    stride, dilation = (
        each_axis(f"{layer}'s stride", stride, dims),
        each_axis(f"{layer}'s dilation", dilation, dims),
    )
    geometry = Geometry(size, stride, [(0, 0)] * dims, dilation)
    if not isinstance(padding, str):
        return geometry._replace(
            padding=[(n, n) for n in each_axis(f"{layer}'s padding", padding, dims, checks.count)]
        )
    if checks.one_of("same", "valid")(f"{layer}'s padding", padding) == "valid":
        return geometry
    if max(stride) > 1:
        raise ValueError(f"{layer} takes padding='same' only with a stride of 1, not {stride}")
    return geometry._replace(padding=[((span - 1) // 2, span // 2) for span in geometry.spans])


def _filter(layer: str, weight: Any, dims: int, groups: int) -> Op:
    w = to_float(positional_operand(f"apply {layer}", weight))
    if w.ndim != dims + 2 or not w.size or w.shape[0] % checks.positive_count("groups", groups):
        fix = f"give {dims + 2} axes, none empty, and the first a multiple of groups={groups}"
        raise axes_error(f"the weight of {layer} has shape {w.shape}", {"weight": w}, fix)
    return w


def _finished(layer: str, layout: Layout, y: Op, bias: Any, dims: int) -> Op:
    if bias is not None:
        y = y + cast(on_axes(layer, "bias", bias, [y.axes[-dims - 1]]), y.dtype)
    return layout.restored(y)


def _padded(layer: str, x: Op, pairs: Sequence[tuple[int, int]], mode: str) -> Op:
    for axis, pair in zip(x.axes[-len(pairs) :], pairs):
        length = axis.length
        if mode != "replicate" and length is not None and max(pair) > length - (mode == "reflect"):
            problem = f"{layer} cannot pad a length of {length} by {max(pair)} in the mode {mode!r}"
            raise axes_error(problem, [], "use less padding or a larger input")
        x = extended(x, axis, *pair, PADDING_MODES[mode]) if any(pair) else x
    return x


def convolved(
    dims: int, x: Any, weight: Any, bias: Any, settings: Sequence[Any], groups: int, mode: str
) -> Op:
    """`settings` are the stride, the padding and the dilation."""
    layer = f"Conv{dims}d"
    layout, w = channels_first(layer, x, dims), _filter(layer, weight, dims, groups)
    layout.require(layer, -dims - 1, w.shape[1] * groups, "in_channels")
    _, stride, padding, dilation, _ = geometry_of(layer, w.shape[2:], *settings)
    x = cast(layout.x, w.dtype)
    if mode != "zeros":
        x, padding = _padded(layer, x, padding, mode), [(0, 0)] * dims
    return _finished(layer, layout, grouped_conv(x, w, stride, padding, dilation), bias, dims)


def _conv(dims: int) -> Callable[..., Op]:
    def conv(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Op:
        """The cross-correlation with `weight`: `(out_channels, in_channels / groups, *taps)`."""
        return convolved(dims, input, weight, bias, (stride, padding, dilation), groups, "zeros")

    conv.__name__ = conv.__qualname__ = f"conv{dims}d"
    return conv


def _conv_transpose(dims: int) -> Callable[..., Op]:
    def transposed(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Op:
        """A transposed convolution. `weight` is `(in_channels, out_channels / groups, *taps)`."""
        layer = f"ConvTranspose{dims}d"
        layout, w = channels_first(layer, input, dims), _filter(layer, weight, dims, groups)
        layout.require(layer, -dims - 1, w.shape[0], "in_channels")
        padding = each_axis(f"{layer}'s padding", padding, dims, checks.count)
        geometry = geometry_of(layer, w.shape[2:], stride, padding, dilation)
        extras = each_axis(f"{layer}'s output_padding", output_padding, dims, checks.count)
        if any(n >= max(both) for n, *both in zip(extras, geometry.stride, geometry.dilation)):
            raise ValueError(f"{layer}'s output_padding must be below its stride or its dilation")
        geometry = geometry._replace(padding=[(n, n - extra) for n, extra in zip(padding, extras)])
        y = conv_transpose(cast(layout.x, w.dtype), w, geometry, groups)
        return _finished(layer, layout, y, bias, dims)

    transposed.__name__ = transposed.__qualname__ = f"conv_transpose{dims}d"
    return transposed


conv1d, conv2d, conv3d = map(_conv, (1, 2, 3))
TRANSPOSES = {dims: _conv_transpose(dims) for dims in (1, 2, 3)}
conv_transpose1d, conv_transpose2d, conv_transpose3d = TRANSPOSES.values()
