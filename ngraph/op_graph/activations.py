"""Activation functions that stay accurate in both tails."""

from typing import Any

from ngraph.compiler import build
from ngraph.compiler.ir import Node
from ngraph.op_graph.arithmetic import maximum
from ngraph.op_graph.elementwise import apply, to_float
from ngraph.op_graph.functions import sigmoid, smooth
from ngraph.op_graph.op import Op

__all__ = ["log_sigmoid", "relu", "softplus"]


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


def log_sigmoid(x: Any) -> Op:
    """`log(sigmoid(x))`."""
    return -softplus(-to_float(x))
