"""What an update rule is, and the arithmetic that rules share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import ngraph as ng
from ngraph import Op

# Both kinds are float64, so arithmetic among scalars loses nothing. `times` and `plus` round last.
Scalar: TypeAlias = "float | Op"
Hyper: TypeAlias = Mapping[str, Any]
Slots: TypeAlias = Mapping[str, Op]


@dataclass(frozen=True)
class Step:
    """What all parameters have in common during one update."""

    # Any numeric entry may be a `Scalar` op. The learning rate is that of this step.
    hyper: Hyper
    # The number of updates already made, as a float64 scalar.
    n: Op
    # The norm clip's factor under `clip_step`, else 1.
    clip_factor: Scalar = 1.0


@dataclass(frozen=True)
class Slot:
    """A tensor of state with the axes of its parameter."""

    initial: float = 0.0


@dataclass(frozen=True)
class Rule:
    """A formula for one parameter. It knows nothing of storage or of other parameters."""

    # (parameter, gradient, slots, step) -> (what to subtract, new slots), all in one dtype.
    formula: Callable[[Op, Op, Slots, Step], tuple[Op, Slots]]
    # The slots that the formula needs, given the hyper-parameters of the optimizer.
    slots: Callable[[Hyper], Mapping[str, Slot]]
    takes_clip_step: bool = False


def is_zero(scalar: Scalar) -> bool:
    """Whether a term can be left out of the graph. The value of an op is not known yet."""
    return not isinstance(scalar, Op) and scalar == 0


def times(scalar: Scalar, x: Op) -> Op:
    return ng.multiply(ng.cast(scalar, x.dtype), x)


def plus(scalar: Scalar, x: Op) -> Op:
    return x if is_zero(scalar) else ng.add(ng.cast(scalar, x.dtype), x)


def clamp(x: Op, limit: "Scalar | None") -> Op:
    if limit is None:
        return x
    bound = ng.cast(limit, x.dtype)
    return ng.clip(x, -bound, bound)


def average(old: Op, new: Op, decay: Scalar) -> Op:
    """`decay * old + (1 - decay) * new`."""
    return times(decay, old) + times(1 - decay, new)
