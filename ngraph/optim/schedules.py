"""Learning rates as functions of `n`, the number of updates made. `n` is an op or a number."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np

import ngraph.core as ng
from ngraph.core import Op
from ngraph.optim.fields import Count, Flag, NonNegative, Positive, declared_checks
from ngraph.util import checks
from ngraph.util.dtypes import FLOAT64


class _Schedule:
    def __post_init__(self) -> None:
        for cls in type(self).__mro__:
            for name, check in declared_checks(cls).items():
                vars(self)[name] = check(f"{type(self).__name__}'s {name}", getattr(self, name))

    @classmethod
    def _unchecked(cls, **fields: Any) -> Self:
        """For neon's policies, whose numbers may be ops or negative."""
        schedule = object.__new__(cls)
        vars(schedule).update(fields)
        return schedule

    def __call__(self, n: Any) -> Any:
        if isinstance(n, Op):
            return self._at(ng.cast(n, FLOAT64), ng)
        return np.asarray(self._at(np.asarray(n, FLOAT64), np))[()]

    def _at(self, n: Any, library: Any) -> Any:
        """`library` is `ng` or `np`, to suit `n`."""
        raise NotImplementedError


@dataclass(frozen=True)
class _ByRate(_Schedule):
    initial: NonNegative
    decay_steps: Positive
    decay_rate: NonNegative
    staircase: Flag = False

    def _periods(self, n: Any, library: Any) -> Any:
        return library.floor(n / self.decay_steps) if self.staircase else n / self.decay_steps


class ExponentialDecay(_ByRate):
    """`initial * decay_rate ** (n / decay_steps)`. With `staircase` the quotient is floored."""

    def _at(self, n: Any, library: Any) -> Any:
        return self.initial * self.decay_rate ** self._periods(n, library)


class InverseTimeDecay(_ByRate):
    """`initial / (1 + decay_rate * n / decay_steps)`. With `staircase` the quotient is floored."""

    def _at(self, n: Any, library: Any) -> Any:
        return self.initial / (1 + self.decay_rate * self._periods(n, library))


@dataclass(frozen=True)
class PolynomialDecay(_Schedule):
    """`end + (initial - end) * (1 - n / decay_steps) ** power`, and then `end`."""

    initial: NonNegative
    decay_steps: Positive
    end: NonNegative = 0.0
    power: NonNegative = 1.0

    def _at(self, n: Any, library: Any) -> Any:
        left = 1 - library.minimum(n / self.decay_steps, 1)
        return self.end + (self.initial - self.end) * left**self.power


@dataclass(frozen=True)
class CosineDecay(_Schedule):
    """Half a cosine wave from `initial` down to `end`, and then `end`."""

    initial: NonNegative
    decay_steps: Positive
    end: NonNegative = 0.0

    def _at(self, n: Any, library: Any) -> Any:
        angle = math.pi * library.minimum(n / self.decay_steps, 1)
        return self.end + (self.initial - self.end) * (1 + library.cos(angle)) / 2


def _numbers(name: str, value: Any) -> tuple[float, ...]:
    if np.ndim(value) != 1:
        raise ValueError(f"{name} must be a list of numbers, not {value!r}")
    return tuple(checks.non_negative(f"each of {name}", x) for x in value)


@dataclass(frozen=True)
class PiecewiseConstant(_Schedule):
    """`values[i]`, where `i` counts the boundaries that `n` has reached."""

    boundaries: Annotated[Sequence[float], _numbers]
    values: Annotated[Sequence[float], _numbers]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.values) != len(self.boundaries) + 1:
            raise ValueError("PiecewiseConstant needs one more of values than of boundaries")
        if any(a > b for a, b in pairwise(self.boundaries)):
            raise ValueError(f"PiecewiseConstant's boundaries must rise, not {self.boundaries}")

    def _at(self, n: Any, library: Any) -> Any:
        value = 0 * n + self.values[0]
        for boundary, later in zip(self.boundaries, self.values[1:]):
            value = library.where(n >= boundary, later, value)
        return value


@dataclass(frozen=True)
class Warmup(_Schedule):
    """A line from `start` to `schedule(0)`, and then `schedule(n - warmup_steps)`."""

    schedule: Callable[[Any], Any] | float
    warmup_steps: Count
    start: NonNegative = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.schedule):
            checks.non_negative("Warmup's schedule, if no function,", self.schedule)

    def _at(self, n: Any, library: Any) -> Any:
        since = library.maximum(n - self.warmup_steps, 0)
        target = self.schedule(since) if callable(self.schedule) else self.schedule
        rising = self.start + (target - self.start) * n / max(self.warmup_steps, 1)
        return library.where(n < self.warmup_steps, rising, target)
