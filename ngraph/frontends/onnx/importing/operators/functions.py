"""Functions of one real number, and activations."""

import math
from collections.abc import Callable

import ngraph.core as ng
from ngraph.frontends.onnx.importing.operators.common import widened
from ngraph.frontends.onnx.importing.registry import choice, operator
from ngraph.graph.op import Op


def _small_arctangent(x: Op) -> Op:
    """For `x` from -1 to 1. After halving the angle twice, 11 terms are enough for float64."""
    for _ in range(2):
        x = x / (1 + ng.sqrt(1 + x * x))
    square, series = x * x, ng.zeros_like(x)
    for n in reversed(range(11)):
        series = 1 / (2 * n + 1) - square * series
    return 4 * x * series


def _arctangent(x: Op) -> Op:
    is_large = abs(x) > 1
    angle = _small_arctangent(ng.where(is_large, 1 / x, x))
    return ng.where(is_large, ng.sign(x) * (math.pi / 2) - angle, angle)


def _area_sine(x: Op) -> Op:
    # Unlike `abs`, this has a slope at 0.
    size = ng.where(x < 0, -x, x)
    near = ng.log1p(size + size * size / (1 + ng.sqrt(1 + size * size)))
    result = ng.where(size > 1e9, ng.log(size) + math.log(2), near)
    return ng.where(x < 0, -result, result)


def _area_cosine(x: Op) -> Op:
    return 2 * _area_sine(ng.sqrt((x - 1) / 2))


FUNCTIONS: dict[str, Callable[[Op], Op]] = {
    "Abs": ng.absolute,
    "Acos": lambda x: 2 * _arctangent(ng.sqrt((1 - x) / (1 + x))),
    "Acosh": _area_cosine,
    "Asin": lambda x: 2 * _small_arctangent(x / (1 + ng.sqrt((1 - x) * (1 + x)))),
    "Asinh": _area_sine,
    "Atan": _arctangent,
    "Atanh": lambda x: (ng.log1p(x) - ng.log1p(-x)) / 2,
    "Ceil": ng.ceil,
    "Cos": ng.cos,
    "Cosh": lambda x: (ng.exp(x) + ng.exp(-x)) / 2,
    "Erf": ng.erf,
    "Exp": ng.exp,
    "Expm1": ng.expm1,
    "Floor": ng.floor,
    "HardSwish": lambda x: x * ng.clip(x / 6 + 0.5, 0, 1),
    "Log": ng.log,
    "Log1p": ng.log1p,
    "Mish": lambda x: x * ng.tanh(ng.softplus(x)),
    "Neg": ng.negative,
    "Reciprocal": ng.reciprocal,
    "Relu": ng.relu,
    "Round": ng.round,
    "Sigmoid": ng.sigmoid,
    "Sign": ng.sign,
    "Sin": ng.sin,
    "Sinh": lambda x: (ng.expm1(x) - ng.expm1(-x)) / 2,
    "Softplus": ng.softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sqrt": ng.sqrt,
    "Tan": lambda x: ng.sin(x) / ng.cos(x),
    "Tanh": ng.tanh,
}


def _rounded_once(function: Callable[[Op], Op]) -> Callable[[Op], Op]:
    return lambda x: ng.cast(function(widened(x)), x.dtype)


for _name, _function in FUNCTIONS.items():
    operator(_name)(_rounded_once(_function))


@operator("Gelu")
def gelu(x: Op, *, approximate: str = "none") -> Op:
    choice("approximate", approximate, "none", "tanh")
    return ng.gelu(x, approximate == "tanh")


@operator("PRelu")
def parametric_relu(x: Op, slope: Op | float) -> Op:
    return ng.where(x > 0, x, x * slope)


@operator("LeakyRelu")
def leaky_relu(x: Op, *, alpha: float = 0.01) -> Op:
    return parametric_relu(x, alpha)


@operator("ThresholdedRelu")
def thresholded_relu(x: Op, *, alpha: float = 1) -> Op:
    return ng.where(x > alpha, x, 0)


@operator("Elu")
def elu(x: Op, *, alpha: float = 1) -> Op:
    return ng.where(x > 0, x, alpha * ng.expm1(x))


@operator("Selu")
def selu(x: Op, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Op:
    return gamma * elu(x, alpha=alpha)


@operator("HardSigmoid")
def hard_sigmoid(x: Op, *, alpha: float = 0.2, beta: float = 0.5) -> Op:
    return ng.clip(alpha * x + beta, 0, 1)
