"""Fully connected layers."""

from typing import Any

from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.nn import init
from ngraph.nn.layout import CHANNELS, Layout, on_axes
from ngraph.nn.module import Module, new_weight, weight_dtype
from ngraph.ops.alignment import positional_operand
from ngraph.ops.elementwise.base import cast, to_float
from ngraph.ops.linalg.multiplication import dot
from ngraph.util import checks

__all__ = ["Identity", "Linear"]


def linear(input: Any, weight: Any, bias: Any = None) -> Op:
    """`input @ weight.T + bias`, in the dtype of `weight`."""
    weight = to_float(positional_operand("apply Linear", weight))
    if weight.ndim != 2:
        fix = "give (out_features, in_features)"
        raise axes_error("the weight of Linear is no matrix", {"weight": weight}, fix)
    layout = Layout(input, last=[CHANNELS])
    layout.require("Linear", -1, weight.shape[1], "in_features")
    outputs, inputs = InternalAxis(weight.shape[0]), layout.x.axes[-1]
    matrix = on_axes("Linear", "weight", weight, [outputs, inputs])
    y = dot(cast(layout.x, weight.dtype), matrix, over=inputs)
    if bias is not None:
        y = y + cast(on_axes("Linear", "bias", bias, [outputs]), y.dtype)
    return layout.restored(y)


class Linear(Module):
    """`input @ weight.T + bias`, where `weight` is `(out_features, in_features)`."""

    _fixed = ("in_features", "out_features")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        dtype = weight_dtype("Linear", device, dtype)
        self.in_features = checks.count("Linear's in_features", in_features)
        self.out_features = checks.count("Linear's out_features", out_features)
        self.weight = new_weight((self.out_features, self.in_features), dtype)
        self.bias = new_weight([self.out_features], dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights anew."""
        init.by_fan_in(self.weight, self.bias)

    def forward(self, input: Any) -> Op:
        return linear(input, self.weight, self.bias)


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input
