"""Activations as functions. `inplace` changes nothing, as ops are never overwritten."""

from typing import Any

import ngraph.core as ng
from ngraph.graph.axes import Axis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.storage import operand
from ngraph.nn.functions.dims import axis_at
from ngraph.ops.alignment import opened
from ngraph.ops.elementwise import activations
from ngraph.ops.elementwise.base import to_float
from ngraph.ops.views import regroup
from ngraph.util import checks


def relu(input: Any, inplace: bool = False) -> Op:
    """`max(x, 0)`."""
    return ng.relu(input)


def relu6(input: Any, inplace: bool = False) -> Op:
    """`x` held between 0 and 6."""
    return hardtanh(input, 0, 6)


def selu(input: Any, inplace: bool = False) -> Op:
    """The scaled `elu` that keeps mean 0 and variance 1."""
    return activations.selu(input)


def silu(input: Any, inplace: bool = False) -> Op:
    """`x * sigmoid(x)`."""
    return ng.silu(input)


def mish(input: Any, inplace: bool = False) -> Op:
    """`x * tanh(softplus(x))`."""
    return activations.mish(input)


def hardsigmoid(input: Any, inplace: bool = False) -> Op:
    """`x / 6 + 1 / 2`, held between 0 and 1."""
    return activations.hardsigmoid(input)


def hardswish(input: Any, inplace: bool = False) -> Op:
    """`x * hardsigmoid(x)`."""
    return activations.hardswish(input)


def sigmoid(input: Any) -> Op:
    """`1 / (1 + exp(-x))`."""
    return ng.sigmoid(input)


def logsigmoid(input: Any) -> Op:
    """`log(sigmoid(x))`."""
    return ng.log_sigmoid(input)


def tanh(input: Any) -> Op:
    """The hyperbolic tangent."""
    return ng.tanh(input)


def softsign(input: Any) -> Op:
    """`x / (1 + abs(x))`."""
    return activations.softsign(input)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Op:
    """`x` above 0, else `negative_slope * x`."""
    return activations.leaky_relu(to_float(input), float(negative_slope))


def prelu(input: Any, weight: Any) -> Op:
    """`leaky_relu` with the slopes `weight`: one for all channels, or one for each."""
    slopes = operand(weight)
    x = ng.cast(input, slopes.dtype)
    has_channels = x.ndim > 1 or "C" in x.axes.names
    channels = [axis_at("PReLU", x, "C" if "C" in x.axes.names else 1)] if has_channels else []
    if slopes.size != 1 and slopes.axes.lengths != tuple(axis.length for axis in channels):
        problem = f"PReLU has num_parameters={slopes.size}, which is not its input's channels"
        raise axes_error(problem, {"input": x}, "give it one slope, or one for each channel")
    slopes = regroup(slopes, slopes.axes, [] if slopes.size == 1 else channels)
    return ng.broadcast(activations.leaky_relu(x, slopes), x.axes)


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Op:
    """`x` above 0, else `alpha * (exp(x) - 1)`."""
    return activations.elu(input, float(alpha))


def celu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Op:
    """`x` above 0, else `alpha * (exp(x / alpha) - 1)`."""
    if alpha == 0:
        raise ValueError("CELU's alpha must not be 0")
    return activations.celu(input, float(alpha))


def gelu(input: Any, approximate: str = "none") -> Op:
    """`x` times the normal distribution function of `x`, or with "tanh" its approximation."""
    checks.one_of("none", "tanh")("GELU's approximate", approximate)
    return ng.gelu(input, approximate == "tanh")


def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Op:
    """`x` held between `min_val` and `max_val`."""
    if min_val > max_val:
        raise ValueError(f"Hardtanh's min_val, {min_val}, is above its max_val, {max_val}")
    return ng.clip(to_float(input), float(min_val), float(max_val))


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Op:
    """`log(1 + exp(beta * x)) / beta`, but `x` where `beta * x` exceeds `threshold`."""
    return activations.sharpened_softplus(input, float(beta), float(threshold))


def _along(layer: str, input: Any, dim: Any, dtype: Any) -> tuple[Op, Axis]:
    if dim is None:
        raise ValueError(f"{layer} needs `dim`: give a position such as -1, or an axis's name")
    x = operand(input) if dtype is None else ng.cast(input, dtype)
    return x, axis_at(layer, x, dim)


def softmax(input: Any, dim: Any = None, *, dtype: Any = None) -> Op:
    """`exp(x)`, scaled to sum to 1 along `dim`."""
    return ng.softmax(*_along("Softmax", input, dim, dtype))


def log_softmax(input: Any, dim: Any = None, *, dtype: Any = None) -> Op:
    """`log(softmax(x))`, accurate where that would underflow."""
    return ng.log_softmax(*_along("LogSoftmax", input, dim, dtype))


def glu(input: Any, dim: Any = -1) -> Op:
    """The first half of `dim` times the sigmoid of the second."""
    x, axis = _along("GLU", input, dim, None)
    if (axis.length or 0) % 2:
        problem = f"GLU cannot halve a length of {axis.length}"
        raise axes_error(problem, {"input": x}, "give an even length along `dim`")
    y = opened(x)
    whole, halves = y.axes[x.axes.index(axis)], InternalAxis(2)
    half = InternalAxis(axis, rule=lambda length: length // 2)
    value, gate = (
        ng.slice_along_axis(regroup(y, whole, [halves, half]), halves, n) for n in (0, 1)
    )
    y = value * ng.sigmoid(gate)
    return ng.positional(y) if x.is_positional else ng.cast_role(y, x.axes)
