"""Activations as layers."""

from dataclasses import InitVar
from typing import Any

import ngraph.nn.functions.activations as F
from ngraph.graph.op import Op
from ngraph.nn.init import constant_
from ngraph.nn.module import Module, new_weight, refuse, weight_dtype
from ngraph.nn.stateless import Stateless
from ngraph.util import checks

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Softsign",
    "Tanh",
]


class ReLU(Stateless, function=F.relu):
    """`max(x, 0)`."""

    inplace: bool = False


class ReLU6(Stateless, function=F.relu6):
    """`x` held between 0 and 6."""

    inplace: bool = False


class SELU(Stateless, function=F.selu):
    """The scaled `elu` that keeps mean 0 and variance 1."""

    inplace: bool = False


class SiLU(Stateless, function=F.silu):
    """`x * sigmoid(x)`."""

    inplace: bool = False


class Mish(Stateless, function=F.mish):
    """`x * tanh(softplus(x))`."""

    inplace: bool = False


class Hardsigmoid(Stateless, function=F.hardsigmoid):
    """`x / 6 + 1 / 2`, held between 0 and 1."""

    inplace: bool = False


class Hardswish(Stateless, function=F.hardswish):
    """`x * hardsigmoid(x)`."""

    inplace: bool = False


class Sigmoid(Stateless, function=F.sigmoid):
    """`1 / (1 + exp(-x))`."""


class LogSigmoid(Stateless, function=F.logsigmoid):
    """`log(sigmoid(x))`."""


class Tanh(Stateless, function=F.tanh):
    """The hyperbolic tangent."""


class Softsign(Stateless, function=F.softsign):
    """`x / (1 + abs(x))`."""


class LeakyReLU(Stateless, function=F.leaky_relu):
    """`x` above 0, else `negative_slope * x`."""

    negative_slope: float = 0.01
    inplace: bool = False


class PReLU(Module):
    """`LeakyReLU` with trained slopes: one for all channels, or one for each."""

    _fixed = ("num_parameters", "init")

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        self.num_parameters = checks.positive_count("num_parameters", num_parameters)
        self.init = init
        self.weight = new_weight([self.num_parameters], weight_dtype("PReLU", device, dtype))
        constant_(self.weight, init)

    def forward(self, input: Any) -> Op:
        """`input`, with what is below 0 times `weight`."""
        return F.prelu(input, self.weight)


class ELU(Stateless, function=F.elu):
    """`x` above 0, else `alpha * (exp(x) - 1)`."""

    alpha: float = 1.0
    inplace: bool = False


class CELU(Stateless, function=F.celu):
    """`x` above 0, else `alpha * (exp(x / alpha) - 1)`."""

    alpha: float = 1.0
    inplace: bool = False


class GELU(Stateless, function=F.gelu):
    """`x` times the normal distribution function of `x`, or with "tanh" its approximation."""

    approximate: str = "none"


class Hardtanh(Stateless, function=F.hardtanh):
    """`x` held between `min_val` and `max_val`."""

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False
    min_value: InitVar[None] = None
    max_value: InitVar[None] = None

    def __post_init__(self, min_value: None, max_value: None) -> None:
        refuse("Hardtanh", min_value=(min_value, None), max_value=(max_value, None))


class Softplus(Stateless, function=F.softplus):
    """`log(1 + exp(beta * x)) / beta`, but `x` where `beta * x` exceeds `threshold`."""

    beta: float = 1.0
    threshold: float = 20.0


class Softmax(Stateless, function=F.softmax):
    """`exp(x)`, scaled to sum to 1 along `dim`: a position, a name or an axis."""

    dim: Any = None


class LogSoftmax(Stateless, function=F.log_softmax):
    """The logarithm of `Softmax`."""

    dim: Any = None


class GLU(Stateless, function=F.glu):
    """The first half of `dim` times the sigmoid of the second."""

    dim: Any = -1
