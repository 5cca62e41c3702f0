"""Fully connected layers, and the parts that they are made of."""

from collections.abc import Callable, Iterable
from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.frontends.neon.axis import is_shadow_axis
from ngraph.frontends.neon.graph import SubGraph
from ngraph.frontends.neon.layers.base import Layer
from ngraph.frontends.neon.layers.normalization import batch_norm_for
from ngraph.frontends.neon.layers.weights import floats, new_matrix, new_weight, projected, shifted
from ngraph.graph.axes import AxesLike
from ngraph.graph.errors import axes_error, value_error
from ngraph.util import checks

Transform = Callable[[Op], Op]


def _output_axes(nout: Any, given: AxesLike, keep_axes: Axes | None) -> Axes:
    if (nout is None) == (given is None):
        raise value_error("a layer's output needs one size", [], "give nout or axes")
    if given is None:
        lengths = nout if isinstance(nout, Iterable) else [nout]
        return Axes(Axis(checks.positive_count("nout", n)) for n in lengths)
    axes = ng.make_axes(given)
    kept = axes - axes.feature_axes() if keep_axes is None else axes & keep_axes
    for wrong, fault, fix in [
        ([a for a in axes if is_shadow_axis(a)], "are shadow axes", "give the plain ones"),
        (list(kept), "are kept from the input", "leave them out of `axes`, or set `keep_axes`"),
        ([a for a in axes if a.length is None], "have no length", "set it before making the layer"),
    ]:
        if wrong:
            raise axes_error(f"the output axes {wrong} {fault}", [], fix)
    return axes


class Linear(Layer):
    """The product with the weight `W`, which maps the input's features to `axes`.

    `nout` gives fresh axes instead. `keep_axes`, by default `N` and `REC`, are not summed over.
    """

    _fixed = ("init", "axes", "keep_axes")

    def __init__(
        self,
        init: Any,
        nout: int | tuple[int, ...] | None = None,
        axes: AxesLike = None,
        keep_axes: AxesLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.init = init
        self.keep_axes = None if keep_axes is None else ng.make_axes(keep_axes)
        if self.keep_axes is not None and any(map(is_shadow_axis, self.keep_axes)):
            raise axes_error(f"{self.keep_axes} has shadow axes", [], "keep the plain ones")
        self.axes = _output_axes(nout, axes, self.keep_axes)
        self.W: Op | None = None

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        x = floats(in_obj)
        if self.W is None:
            inputs = None if self.keep_axes is None else x.axes - self.keep_axes
            self.W = new_matrix("W", self.axes, self.init, x, inputs)
        return projected(self.W, x)


class Bias(Layer):
    """Adds the weight `W`: over `C` if there is one and it is `shared`, else over the features."""

    _fixed = ("init", "shared")

    def __init__(self, init: Any, shared: bool = True, name: str | None = None) -> None:
        super().__init__(name)
        self.init, self.shared = init, shared
        self.W: Op | None = None

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        x = floats(in_obj)
        if self.W is None:
            axes = (self.shared and x.axes.channel_axis()) or x.axes.feature_axes()
            self.W = new_weight("bias", axes, 0 if self.init is None else self.init, x, "bias")
        return shifted(x, self.W)


def _name_of(function: Any) -> str | None:
    if function is None:
        return None
    if not callable(function) or isinstance(function, type):
        fix = "give a function of an op, or an instance such as Rectlin()"
        raise value_error(f"cannot apply {function!r} to an input", [], fix)
    return str(getattr(function, "__name__", type(function).__name__))


class Activation(Layer):
    """Applies `transform`, unless that is None."""

    _has_storage = False

    def __init__(self, transform: Transform | None, name: str | None = None) -> None:
        super().__init__(name or _name_of(transform))
        self.transform = transform

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        return in_obj if self.transform is None else self.transform(in_obj)


class Preprocess(Layer):
    """Applies `functor`, unless that is None."""

    _has_storage = False

    def __init__(self, functor: Transform | None, name: str | None = None) -> None:
        super().__init__(name or _name_of(functor))
        self.functor = functor

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        return in_obj if self.functor is None else self.functor(in_obj)


class Affine(Layer):
    """`linear`, then `bias` or `batch_norm_layer`, then `activation_layer`."""

    def __init__(
        self,
        weight_init: Any,
        nout: int | tuple[int, ...] | None = None,
        bias_init: Any = None,
        activation: Transform | None = None,
        batch_norm: Any = False,
        axes: AxesLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.linear = Linear(weight_init, nout, axes)
        self.batch_norm_layer = batch_norm_for(batch_norm, bias_init)
        self.bias = None if self.batch_norm_layer else Bias(bias_init)
        self.activation_layer = Activation(activation)

    @SubGraph.scope_op_creation
    def __call__(self, in_obj: Op, **kwargs: Any) -> Op:
        for layer in (self.linear, self.bias, self.batch_norm_layer, self.activation_layer):
            in_obj = in_obj if layer is None else layer(in_obj)
        return in_obj
