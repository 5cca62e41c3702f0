"""Repeatable random arrays in the shape of some axes."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngraph.graph.axes import AxesLike, make_axes

__all__ = ["RandomTensorGenerator"]


def _shape(axes: AxesLike) -> tuple[int, ...]:
    return tuple(map(len, make_axes(axes)))


class RandomTensorGenerator:
    """Draws from `np.random.RandomState(seed)`. Floats have `dtype` unless a call gives one."""

    def __init__(self, seed: int = 0, dtype: DTypeLike = np.float32) -> None:
        self.seed = seed
        self.dtype = dtype
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """Start again, from `seed` or else from the last one given."""
        if seed is not None:
            self.seed = seed
        self.rng = np.random.RandomState(self.seed)

    def _typed(self, values: Any, dtype: DTypeLike | None) -> NDArray[Any]:
        return np.array(values, self.dtype if dtype is None else dtype)

    def uniform(
        self, low: float, high: float, axes: AxesLike, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """Uniform draws from `low` to `high`."""
        return self._typed(self.rng.uniform(low, high, _shape(axes)), dtype)

    def normal(
        self, loc: float, scale: float, axes: AxesLike, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """Normal draws with mean `loc` and standard deviation `scale`."""
        return self._typed(self.rng.normal(loc, scale, _shape(axes)), dtype)

    def random_integers(
        self, low: int, high: int, axes: AxesLike, dtype: DTypeLike = np.int8
    ) -> NDArray[Any]:
        """Whole numbers from `low` to `high`, both included."""
        return self._typed(self.rng.randint(low, high + 1, _shape(axes)), dtype)

    def discrete_uniform(
        self,
        low: float,
        high: float,
        quantum: float,
        axes: AxesLike,
        dtype: DTypeLike | None = None,
    ) -> NDArray[Any]:
        """`low` plus whole multiples of `quantum`, not above `high`."""
        steps = self.random_integers(0, math.floor((high - low) / quantum), axes, np.int64)
        return self._typed(np.minimum(low + quantum * steps, high), dtype)

    def randn_abs_clip(
        self,
        axes: AxesLike,
        clip_min: float = 0,
        clip_max: float = 0,
        dtype: DTypeLike | None = None,
    ) -> NDArray[Any]:
        """`abs(np.random.randn)`, from NumPy's global state, clipped. `clip_max=0` is no limit."""
        magnitudes = np.abs(np.random.randn(*_shape(axes)))
        return self._typed(np.clip(magnitudes, clip_min, clip_max or None), dtype)
