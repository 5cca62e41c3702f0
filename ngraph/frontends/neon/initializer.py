"""First values of weights: callables of the weight's axes, which draw from `np.random`."""

import math
from typing import Any

import numpy as np

from ngraph.core import Axes
from ngraph.frontends.neon.axis import is_shadow_axis
from ngraph.util.dtypes import Array

__all__ = ["ConstantInit", "GaussianInit", "GlorotInit", "KaimingInit", "UniformInit", "XavierInit"]


def _shape(axes: Axes) -> tuple[int, ...]:
    return tuple(map(len, axes))


def _fans(axes: Axes) -> tuple[int, int]:
    """The numbers of inputs and of outputs."""
    outputs = Axes(filter(is_shadow_axis, axes))
    return (axes - outputs).size or 1, outputs.size


def _within(bound: float, axes: Axes) -> Array:
    return np.random.uniform(-bound, bound, _shape(axes))


class ConstantInit:
    """`val`, a number or an array."""

    def __init__(self, val: Any = 0.0) -> None:
        self.val = val

    def __call__(self, out_axes: Axes) -> Any:
        return self.val


class GaussianInit:
    """Normal draws."""

    def __init__(self, mean: float = 0.0, std: float = 0.01) -> None:
        self.mean, self.std = mean, std

    def __call__(self, out_axes: Axes) -> Array:
        return np.random.normal(self.mean, self.std, _shape(out_axes))


class UniformInit:
    """Uniform draws from `low` to `high`."""

    def __init__(self, low: float = -0.01, high: float = 0.01) -> None:
        self.low, self.high = low, high

    def __call__(self, out_axes: Axes) -> Array:
        return np.random.uniform(self.low, self.high, _shape(out_axes))


class GlorotInit:
    """Uniform draws within `sqrt(6 / (inputs + outputs))` of 0."""

    def __call__(self, out_axes: Axes) -> Array:
        return _within(math.sqrt(6 / sum(_fans(out_axes))), out_axes)


class XavierInit:
    """Uniform draws within `sqrt(3 / inputs)` of 0."""

    def __call__(self, out_axes: Axes) -> Array:
        return _within(math.sqrt(3 / _fans(out_axes)[0]), out_axes)


class KaimingInit:
    """Normal draws with the standard deviation `sqrt(2 / inputs)`."""

    def __call__(self, out_axes: Axes) -> Array:
        return np.random.normal(0, math.sqrt(2 / _fans(out_axes)[0]), _shape(out_axes))
