"""Elementwise functions of one real number."""

import math
from collections.abc import Callable
from typing import Any

from ngraph.graph.op import NONE, Kind, Op
from ngraph.ir import Node, build
from ngraph.ops.elementwise.base import apply, pointwise
from ngraph.ops.elementwise.logic import where
from ngraph.ops.elementwise.slopes import Ratio, with_slopes

__all__ = [
    "ceil",
    "cos",
    "erf",
    "exp",
    "expm1",
    "floor",
    "log",
    "log1p",
    "round",
    "rsqrt",
    "sigmoid",
    "sin",
    "sqrt",
    "tanh",
]


def smooth(
    name: str, formula: str | Callable[[Node], Node], slope: Callable[[Op, Op], Any]
) -> Kind:
    """A function with the derivative `slope(x, y)`, where `y` is its value at `x`."""
    return pointwise(name, formula, jvp=with_slopes(lambda y, x: slope(x, y)))


SQRT = smooth("sqrt", "sqrt", lambda x, y: 0.5 / y)


def sqrt(x: Any) -> Op:
    """The square root."""
    return apply(SQRT, "never", x)


RSQRT = smooth(
    "rsqrt",
    lambda x: build.apply("div", 1, build.apply("sqrt", x)),
    lambda x, y: Ratio(-0.5 * y, x),
)


def rsqrt(x: Any) -> Op:
    """`1 / sqrt(x)`."""
    return apply(RSQRT, "never", x)


EXP = smooth("exp", "exp", lambda x, y: y)


def exp(x: Any) -> Op:
    """`e ** x`."""
    return apply(EXP, "never", x)


EXPM1 = smooth("expm1", "expm1", lambda x, y: exp(x))


def expm1(x: Any) -> Op:
    """`exp(x) - 1`, accurate near 0."""
    return apply(EXPM1, "never", x)


LOG = smooth("log", "log", lambda x, y: Ratio(1, x))


def log(x: Any) -> Op:
    """The natural logarithm."""
    return apply(LOG, "never", x)


LOG1P = smooth("log1p", "log1p", lambda x, y: 1 / (1 + x))


def log1p(x: Any) -> Op:
    """`log(1 + x)`, accurate near 0."""
    return apply(LOG1P, "never", x)


SIN = smooth("sin", "sin", lambda x, y: cos(x))


def sin(x: Any) -> Op:
    """The sine of radians."""
    return apply(SIN, "never", x)


COS = smooth("cos", "cos", lambda x, y: -sin(x))


def cos(x: Any) -> Op:
    """The cosine of radians."""
    return apply(COS, "never", x)


def _tanh_slope(x: Op, y: Op) -> Op:
    # Towards 1, `y` has lost the digits of 1 - |y|, which is exp(-2|x|) * (1 + |y|).
    # No term is used twice, as a schedule would keep it from the forward pass.
    return where(x * x < 0.25, 1 - y * y, exp(-2 * abs(x)) * (1 + abs(y)) ** 2)


TANH = smooth("tanh", "tanh", _tanh_slope)


def tanh(x: Any) -> Op:
    """The hyperbolic tangent."""
    return apply(TANH, "never", x)


def _lower_sigmoid(x: Node) -> Node:
    # exp(-|x|) cannot overflow, so the lower tail keeps its relative accuracy.
    small = build.apply("exp", build.apply("neg", build.apply("abs", x)))
    top = build.apply("select", build.apply("lt", x, 0), small, 1)
    return build.apply("div", top, build.apply("add", small, 1))


def sigmoid_slope(x: Op, y: Op) -> Op:
    # Towards 1, `y` has lost the digits of 1 - y, which is y * exp(-x).
    return y * where(y > 0.75, y * exp(-x), 1 - y)


SIGMOID = smooth("sigmoid", _lower_sigmoid, sigmoid_slope)


def sigmoid(x: Any) -> Op:
    """`1 / (1 + exp(-x))`."""
    return apply(SIGMOID, "never", x)


ERF = smooth("erf", "erf", lambda x, y: 2 / math.sqrt(math.pi) * exp(-x * x))


def erf(x: Any) -> Op:
    """The error function."""
    return apply(ERF, "never", x)


def _rounding(name: str) -> Kind:
    return pointwise(
        name, lambda x: x if x.dtype.kind in "iu" else build.apply(name, x), through=NONE
    )


FLOOR, CEIL, ROUND = _rounding("floor"), _rounding("ceil"), _rounding("round")


def floor(x: Any) -> Op:
    """The greatest whole number not above `x`."""
    return apply(FLOOR, "numpy", x)


def ceil(x: Any) -> Op:
    """The least whole number not below `x`."""
    return apply(CEIL, "numpy", x)


def round(x: Any) -> Op:
    """The nearest whole number; halves go to the even one."""
    return apply(ROUND, "numpy", x)
