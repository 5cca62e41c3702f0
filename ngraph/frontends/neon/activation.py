"""Activation functions, as objects that layers take."""

from typing import Any

import ngraph.core as ng
from ngraph.core import Op
from ngraph.graph.context import building
from ngraph.ops.elementwise.activations import elu, leaky_relu
from ngraph.tracing.built import outdate
from ngraph.util.sameness import is_same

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


class _Adjustable:
    """As with a module, `jit` follows a change to a setting, and a graph that cannot says so."""

    _followed_attributes: tuple[str, ...]

    def __setattr__(self, name: str, value: Any) -> None:
        if not is_same(vars(self).get(name), value):
            outdate(self, name)
        super().__setattr__(name, value)

    def _read(self, name: str) -> Any:
        value = getattr(self, name)
        if building.captures is not None:
            building.captures.note_read(self, name, value)
        return value


def _flat_at_zero(y: Op, x: Op) -> Op:
    """`y`, with a derivative of 0 where `x` is 0."""
    return ng.where(ng.equal(x, 0), 0, y)


class Rectlin(_Adjustable):
    """`max(x, 0) + slope * min(x, 0)`, whose derivative at 0 is 0."""

    _followed_attributes: tuple[str, ...] = ("slope",)

    def __init__(self, slope: float = 0) -> None:
        self.slope = slope

    def __call__(self, x: Op) -> Op:
        slope = self._read("slope")
        is_leaky = isinstance(slope, Op) or slope != 0
        return _flat_at_zero(leaky_relu(x, slope), x) if is_leaky else ng.relu(x)


class Rectlinclip(Rectlin):
    """`Rectlin`, capped at `cutoff`."""

    _followed_attributes = "slope", "cutoff"

    def __init__(self, slope: float = 0, cutoff: float = 20.0) -> None:
        super().__init__(slope)
        self.cutoff = cutoff

    def __call__(self, x: Op) -> Op:
        return ng.minimum(super().__call__(x), self._read("cutoff"))


class Explin(_Adjustable):
    """`max(x, 0) + alpha * (exp(min(x, 0)) - 1)`."""

    _followed_attributes = ("alpha",)

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def __call__(self, x: Op) -> Op:
        return _flat_at_zero(elu(x, self._read("alpha")), x)


class Normalizer(_Adjustable):
    """`x / divisor`."""

    _followed_attributes = ("divisor",)

    def __init__(self, divisor: float = 128.0) -> None:
        self.divisor = divisor

    def __call__(self, x: Op) -> Op:
        y: Op = x / self._read("divisor")
        return y
