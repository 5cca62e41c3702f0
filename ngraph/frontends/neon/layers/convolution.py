"""Convolution and deconvolution layers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.frontends.common.utils import deconv_output_dim
from ngraph.frontends.neon.axis import make_shadow_axis
from ngraph.frontends.neon.graph import SubGraph
from ngraph.frontends.neon.layers import geometry
from ngraph.frontends.neon.layers.base import Layer
from ngraph.frontends.neon.layers.dense import Activation, Bias, Transform
from ngraph.frontends.neon.layers.geometry import SPACE, SpatialAxes, by_letter, margins
from ngraph.frontends.neon.layers.normalization import batch_norm_for
from ngraph.frontends.neon.layers.weights import new_weight
from ngraph.graph.axes import DerivedAxis, length_of
from ngraph.graph.errors import axes_error
from ngraph.ops.nn.windows import Window
from ngraph.util import checks


class ConvBase(Layer):
    """The cross-correlation with `W`, which is `(C, D, H, W, K)`. Settings are dicts by letter."""

    _fixed = ("filter_shape", "init")

    def __init__(
        self,
        filter_shape: Mapping[str, int],
        init: Any,
        strides: Mapping[str, int],
        padding: Mapping[str, Any],
        dilation: Mapping[str, int],
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.filter_shape = by_letter("filter_shape", filter_shape, "DHWK")
        self.init = init
        self.strides = by_letter("strides", strides, SPACE, 1)
        self.padding = by_letter("padding", padding, SPACE, 0, geometry.checked_padding)
        self.dilation = by_letter("dilation", dilation, SPACE, 1)
        self.W: Op | None = None

    def _filter_axes(self, channel: Axis, taps: Axes, filters: Axis) -> Axes:
        return channel + taps + filters

    def _filter(self, x: Op) -> Op:
        if self.W is None:
            sizes = Axes(self.filter_shape)
            axes = self._filter_axes(x.axes[0], sizes[:3], make_shadow_axis(sizes[3]))
            self.W = new_weight("W", axes, self.init, x)
        return ng.cast(self.W, x.dtype)

    def _margins(self) -> dict[str, Any]:
        return {a: margins(self.padding[a], self.filter_shape[a], self.dilation[a]) for a in SPACE}

    def _apply(self, x: Op) -> Op:
        y = ng.conv(
            x,
            self._filter(x),
            over="C",
            window=dict(zip(SPACE, SPACE)),
            stride=self.strides,
            padding=self._margins(),
            dilation=self.dilation,
        )
        return ng.axes_with_order(y, y.axes[-1:] + y.axes[:-1])

    @SubGraph.scope_op_creation
    def __call__(
        self, in_obj: Op, channel_axes: str = "C", spatial_axes: SpatialAxes = SPACE, **kwargs: Any
    ) -> Op:
        return geometry.over_space(self._apply, in_obj, channel_axes, spatial_axes)


class DeconvBase(ConvBase):
    """The transpose of `ConvBase`, with `W` as `(K, D, H, W, C)`."""

    # The lengths to crop the result to.
    _out_shape: Sequence[int] | None = None

    def _filter_axes(self, channel: Axis, taps: Axes, filters: Axis) -> Axes:
        return filters + taps + channel

    def _apply(self, x: Op) -> Op:
        params: dict[str, Any] = {}
        space = Axes()
        for axis, (letter, padding) in zip(x.axes[1:4], self._margins().items()):
            size, stride = self.filter_shape[letter], self.strides[letter]
            dilation, key = self.dilation[letter], letter.lower()
            if padding == "same":
                padding = Window(axis, size, stride, padding, dilation).margins
            params |= {f"str_{key}": stride, f"pad_{key}": padding, f"dil_{key}": dilation}
            grown = partial(
                deconv_output_dim, S=size, padding=padding, strides=stride, dilation=dilation
            )
            space += DerivedAxis(letter, [axis], grown)
        axes = Axis(self.filter_shape["K"], "C") + space + x.axes[4]
        y = ng.deconvolution(params, x, self._filter(x), axes)
        if self._out_shape is None:
            return y
        cuts = []
        for axis, wanted in zip(space, self._out_shape):
            if (excess := length_of(axis) - wanted) < 0:
                problem = f"cannot crop {space} to the deconv_out_shape {self._out_shape}"
                raise axes_error(problem, [x], "ask for less, or use less padding")
            cuts.append(slice(excess // 2, excess // 2 + wanted))
        return ng.tensor_slice(y, [slice(None), *cuts, slice(None)])


class Convolution(Layer):
    """`conv`, then `batch_norm` or, given `bias_init`, `bias`, then `activation`.

    `filter_shape` is `(W, K)`, `(H, W, K)`, `(D, H, W, K)` or a dict, for `K` filters. A setting is
    one value or a dict by letter. Padding is a count, a pair, "valid", "same", "full" or "causal".
    """

    _operation: ClassVar[type[ConvBase]] = ConvBase

    def __init__(
        self,
        filter_shape: Any,
        filter_init: Any,
        strides: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        bias_init: Any = None,
        activation: Transform | None = None,
        batch_norm: Any = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        shape, listed = geometry.spelt_out("filter_shape", filter_shape, "DHWK", 2)
        settings = (
            geometry.for_letters(setting, listed) for setting in (strides, padding, dilation)
        )
        self.conv: Any = self._operation(shape, filter_init, *settings)
        self.batch_norm = batch_norm_for(batch_norm, bias_init)
        self.bias = None if bias_init is None else Bias(bias_init)
        self.activation = Activation(activation)

    @SubGraph.scope_op_creation
    def __call__(
        self, in_obj: Op, channel_axes: str = "C", spatial_axes: SpatialAxes = SPACE, **kwargs: Any
    ) -> Op:
        y = self.conv(in_obj, channel_axes, spatial_axes)
        if (shift := self.batch_norm or self.bias) is not None:
            y = ng.axes_with_order(shift(y), y.axes)
        return self.activation(y)


class Deconvolution(Convolution):
    """The transpose of `Convolution`. `deconv_out_shape`, `(D, H, W)`, crops about the centre."""

    _operation = DeconvBase

    def __init__(
        self,
        filter_shape: Any,
        filter_init: Any,
        strides: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        bias_init: Any = None,
        activation: Transform | None = None,
        batch_norm: Any = False,
        deconv_out_shape: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        settings = strides, padding, dilation, bias_init, activation, batch_norm
        super().__init__(filter_shape, filter_init, *settings, name)
        if deconv_out_shape is not None:
            lengths = tuple(checks.positive_count("deconv_out_shape", n) for n in deconv_out_shape)
            if len(lengths) != 3:
                raise ValueError(f"deconv_out_shape must be (D, H, W), not {lengths}")
            self.conv._out_shape = lengths
