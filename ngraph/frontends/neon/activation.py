"""Activation functions, as objects that layers take."""

import ngraph.core as ng
from ngraph.core import Op
from ngraph.ops.elementwise.activations import elu, leaky_relu

__all__ = [
    "Explin",
    "Identity",
    "Logistic",
    "Normalizer",
    "Rectlin",
    "Rectlinclip",
    "Softmax",
    "Tanh",
]


class Identity:
    """`x`."""

    def __call__(self, x: Op) -> Op:
        return x


class Tanh:
    """`ng.tanh`."""

    def __call__(self, x: Op) -> Op:
        return ng.tanh(x)


class Logistic:
    """`ng.sigmoid`."""

    def __call__(self, x: Op) -> Op:
        return ng.sigmoid(x)


class Softmax:
    """`ng.softmax`, over all axes but `N` and `REC`."""

    def __call__(self, x: Op) -> Op:
        return ng.softmax(x)


def _flat_at_zero(y: Op, x: Op) -> Op:
    """`y`, with a derivative of 0 where `x` is 0."""
    return ng.where(ng.equal(x, 0), 0, y)


class Rectlin:
    """`max(x, 0) + slope * min(x, 0)`, whose derivative at 0 is 0."""

    def __init__(self, slope: float = 0) -> None:
        self.slope = slope

    def __call__(self, x: Op) -> Op:
        is_leaky = isinstance(self.slope, Op) or self.slope != 0
        return _flat_at_zero(leaky_relu(x, self.slope), x) if is_leaky else ng.relu(x)


class Rectlinclip(Rectlin):
    """`Rectlin`, capped at `cutoff`."""

    def __init__(self, slope: float = 0, cutoff: float = 20.0) -> None:
        super().__init__(slope)
        self.cutoff = cutoff

    def __call__(self, x: Op) -> Op:
        return ng.minimum(super().__call__(x), self.cutoff)


class Explin:
    """`max(x, 0) + alpha * (exp(min(x, 0)) - 1)`."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def __call__(self, x: Op) -> Op:
        return _flat_at_zero(elu(x, self.alpha), x)


class Normalizer:
    """`x / divisor`."""

    def __init__(self, divisor: float = 128.0) -> None:
        self.divisor = divisor

    def __call__(self, x: Op) -> Op:
        return x / self.divisor
