"""Convolution and its transpose."""

from collections.abc import Sequence

import ngraph.core as ng
from ngraph.frontends.onnx.importing.operators.common import along, padded
from ngraph.frontends.onnx.importing.operators.windows import windows_of
from ngraph.frontends.onnx.importing.registry import Ints, operator
from ngraph.graph.op import Op


def _kernel(w: Op, declared: Sequence[int]) -> Sequence[int]:
    if declared and tuple(declared) != w.shape[2:]:
        raise ValueError(f"kernel_shape is {declared}, but the filters have shape {w.shape}")
    return tuple(w.shape[2:])


@operator("Conv")
def convolve(
    x: Op,
    w: Op,
    bias: Op | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Op:
    if x.shape[1] != group * w.shape[1]:
        raise ValueError(f"{group} groups of {w.shape[1]} channels do not fit the shape {x.shape}")
    windows = windows_of(x, _kernel(w, kernel_shape), strides, dilations, pads, auto_pad)
    y = ng.conv(
        x,
        w,
        stride=[own.stride for own in windows],
        padding=[own.margins for own in windows],
        dilation=[own.dilation for own in windows],
    )
    return y if bias is None else y + along(bias, 1, y.ndim)


@operator("ConvTranspose")
def convolve_transposed(
    x: Op,
    w: Op,
    bias: Op | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Op:
    windows = windows_of(x, _kernel(w, kernel_shape), strides, dilations, pads, auto_pad)
    reach = [(own.length - 1) * own.stride + own.span for own in windows]
    source = ng.zeros((len(x), group * w.shape[1], *reach), x.dtype)
    whole = ng.vjp(
        convolve(source, w, dilations=dilations, group=group, strides=strides), source, x
    )
    if auto_pad.startswith("SAME") and not output_shape:
        output_shape = [own.length * own.stride for own in windows]
    margins = []
    for n, (own, extra) in enumerate(zip(windows, output_padding or [0] * len(reach), strict=True)):
        if output_shape:
            excess = reach[n] + extra - output_shape[n - len(reach)]
            own = own.with_padding(max(excess, 0), auto_pad == "SAME_UPPER")
            extra -= min(excess, 0)
        margins.append((-own.before, extra - own.after))
    y = padded(whole, margins)
    return y if bias is None else y + along(bias, 1, y.ndim)
