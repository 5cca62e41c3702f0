"""Activation functions, written to stay accurate in both tails."""

import math
from typing import Any

from ngraph.graph.op import Op
from ngraph.ir import Node, build
from ngraph.ops.elementwise.arithmetic import clip, maximum, sign
from ngraph.ops.elementwise.base import (
    apply,
    cast,
    chain,
    rounded_once,
    taking_numbers,
    to_float,
    widened,
)
from ngraph.ops.elementwise.floats import isinf
from ngraph.ops.elementwise.formulas import real_function
from ngraph.ops.elementwise.functions import exp, expm1, sigmoid, sigmoid_slope, smooth, tanh
from ngraph.ops.elementwise.logic import where
from ngraph.ops.elementwise.slopes import Ratio

__all__ = ["gelu", "log_sigmoid", "relu", "silu", "softplus"]


def relu(x: Any) -> Op:
    """`maximum(x, 0)`, with slope 0 at 0."""
    return maximum(x, 0)


def _lower_softplus(x: Node) -> Node:
    small = build.apply("exp", build.apply("neg", build.apply("abs", x)))
    return build.apply("add", build.apply("max", x, 0), build.apply("log1p", small))


SOFTPLUS = smooth("softplus", _lower_softplus, lambda x, y: sigmoid(x))


def softplus(x: Any) -> Op:
    """`log(1 + exp(x))`."""
    return apply(SOFTPLUS, "never", x)


@taking_numbers()
def log_sigmoid(x: Any) -> Op:
    """`log(sigmoid(x))`."""
    return -softplus(-to_float(x))


@taking_numbers()
def silu(x: Any) -> Op:
    """`x * sigmoid(x)`."""
    x = to_float(x)
    wide = widened(x)
    return cast(chain(wide, sigmoid(wide)), x.dtype)


NORMAL_CDF = smooth(
    "normal_cdf",
    lambda x: build.apply("mul", build.apply("erfc", build.apply("mul", x, -(0.5**0.5))), 0.5),
    lambda x, y: exp(-0.5 * x * x) * (2 * math.pi) ** -0.5,
)


_LINEAR, _CUBIC = math.sqrt(8 / math.pi), 0.044715


def _tanh_gate_slope(gate: Op, x: Op) -> Op:
    # Grouped otherwise than in the value, the argument is computed again rather than kept.
    cubic = _LINEAR * _CUBIC * x * x
    return chain(sigmoid_slope(x * (_LINEAR + cubic), gate), _LINEAR + 3 * _LINEAR * _CUBIC * x * x)


@real_function(_tanh_gate_slope)
def _tanh_gate(x: Op) -> Op:
    # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps the lower tail.
    return sigmoid(_LINEAR * x * (1 + _CUBIC * x * x))


@taking_numbers()
def gelu(x: Any, approximate: bool = False) -> Op:
    """`x` times the normal distribution function of `x`, or its `approximate` form with tanh."""
    x = to_float(x)
    wide = widened(x)
    if isinstance(approximate, str):
        raise ValueError(f"approximate must be True or False, not {approximate!r}")
    gate = _tanh_gate(wide) if approximate else apply(NORMAL_CDF, "never", wide)
    return cast(chain(wide, gate), x.dtype)


def leaky_relu(x: Op, negative_slope: Op | float = 0.01) -> Op:
    """`x` above 0, else `x * negative_slope`. With an op for the slope, this is PReLU."""
    return where(x > 0, x, x * negative_slope)


def threshold(x: Op, threshold: float, value: float) -> Op:
    """`x` above `threshold`, else `value`."""
    return where(x > threshold, x, value)


@rounded_once
def elu(x: Op, alpha: float = 1) -> Op:
    """`x` above 0, else `alpha * (exp(x) - 1)`."""
    return where(x > 0, x, alpha * expm1(x))


@rounded_once
def celu(x: Op, alpha: float = 1) -> Op:
    """`x` above 0, else `alpha * (exp(x / alpha) - 1)`."""
    return where(x > 0, x, alpha * expm1(x / alpha))


@rounded_once
def sharpened_softplus(x: Op, beta: float, threshold: float) -> Op:
    """`softplus(beta * x) / beta`, but `x` where `beta * x` exceeds `threshold`."""
    return where(beta * x > threshold, x, softplus(beta * x) / beta)


@rounded_once
def selu(x: Op, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Op:
    """`gamma * elu(x, alpha)`. The defaults keep mean 0 and variance 1."""
    return gamma * elu(x, alpha)


@rounded_once
def hardsigmoid(x: Op, slope: float = 1, offset: float = 3, top: float = 6) -> Op:
    """`(slope * x + offset) / top`, held between 0 and 1."""
    # Dividing last keeps the kinks exactly at -3 and 3.
    return clip(slope * x + offset, 0, top) / top


@rounded_once
def hardswish(x: Op) -> Op:
    """`x * hardsigmoid(x)`."""
    return chain(x, hardsigmoid(x))


@rounded_once
def mish(x: Op) -> Op:
    """`x * tanh(softplus(x))`."""
    return chain(x, tanh(softplus(x)))


@real_function(lambda y, x: Ratio(1 / (1 + abs(x)), 1 + abs(x)))
def softsign(x: Op) -> Op:
    """`x / (1 + abs(x))`."""
    return where(isinf(x), sign(x), x / (1 + abs(x)))
