"""Log-odds, and the products with logarithms that likelihoods have."""

from typing import Any

from ngraph.graph.op import Op
from ngraph.ops.elementwise.formulas import real_function
from ngraph.ops.elementwise.functions import log, log1p, sigmoid
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.elementwise.slopes import Ratio


@real_function(lambda _, x, y: log(y), lambda _, x, y: Ratio(x, y))
def xlogy(x: Op, y: Op) -> Op:
    """`x * log(y)`, but 0 where `x` is 0 and `y` is not NaN."""
    return where(equal(x, 0) & equal(y, y), 0, x * log(y))


@real_function(lambda _, x, y: log1p(y), lambda _, x, y: Ratio(x, 1 + y))
def xlog1py(x: Op, y: Op) -> Op:
    """`x * log1p(y)`, but 0 where `x` is 0 and `y` is not NaN."""
    return where(equal(x, 0) & equal(y, y), 0, x * log1p(y))


@real_function(lambda y, p: Ratio(1, p * (1 - p)))
def logit(p: Op) -> Op:
    """The log-odds `log(p / (1 - p))`, accurate near 1/2 too."""
    return where(p < 0.25, log(p / (1 - p)), log1p((2 * p - 1) / (1 - p)))


def expit(x: Any) -> Op:
    """The inverse of `logit`. It is `sigmoid`."""
    return sigmoid(x)
