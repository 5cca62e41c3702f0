"""Hyper-parameters, and arithmetic between them and tensors."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, TypeAlias

import ngraph.core as ng
from ngraph.core import Axis, Op
from ngraph.graph.context import building
from ngraph.graph.trace import Trace
from ngraph.ops.alignment import axes_at
from ngraph.ops.views import find_axes
from ngraph.util import checks
from ngraph.util.dtypes import FLOAT64

Hyper: TypeAlias = Mapping[str, Any]
# Both kinds are float64, so arithmetic among scalars loses nothing. `times` and `plus` round last.
Scalar: TypeAlias = float | Op


def rate(name: str, value: Any) -> Any:
    if not isinstance(value, Op):
        return checks.non_negative(name, value)
    if not value.is_scalar:
        raise ValueError(f"{name} must be a scalar, not {value!r}")
    return value


def _rate_or_schedule(name: str, value: Any) -> Any:
    return value if callable(value) else rate(name, value)


def _axis_choice(name: str, value: Any) -> Any:
    return value if isinstance(value, Axis | str) else checks.integer(name, value)


LearningRate: TypeAlias = Annotated[Scalar | Callable[[Op], Scalar], _rate_or_schedule]
AxisChoice: TypeAlias = Annotated[Axis | str | int, _axis_choice]


def chosen_axis(x: Op, choice: Any) -> Axis:
    return (axes_at if isinstance(choice, int) else find_axes)("use out_axis", x, choice)[0]


def _scheduled(schedule: Callable[[Op], Any], n: Op) -> Scalar:
    if building.captures is not None:
        building.captures.add(schedule, "the schedule")
    try:
        # In a trace, `if n < 5` is an error rather than always true.
        with Trace() if building.trace is None else contextlib.nullcontext():
            value = schedule(n)
    except TypeError as error:
        raise ValueError(
            f"the learning_rate schedule failed on its argument: {error}\n"
            "Fix: it gets the step count as one scalar op, so use operators and functions such "
            "as ng.where and ng.cos, not `if` or the math module."
        ) from error
    valid: Scalar = rate("the result of the learning_rate schedule", value)
    return valid


def at_step(hyper: Hyper, n: Op) -> Hyper:
    """`hyper` with the schedule applied to `n`, and each scalar op read once, as float64."""
    values = dict(hyper)
    if callable(values.get("learning_rate")):
        values["learning_rate"] = _scheduled(values["learning_rate"], n)
    return {
        name: ng.cast(ng.value_of(x), FLOAT64) if isinstance(x, Op) and x.is_scalar else x
        for name, x in values.items()
    }


def is_known(scalar: Scalar, value: float) -> bool:
    """Whether the graph can be built for this value. That of an op is not known yet."""
    return not isinstance(scalar, Op) and scalar == value


def times(scalar: Scalar, x: Op) -> Op:
    return ng.multiply(ng.cast(scalar, x.dtype), x)


def plus(scalar: Scalar, x: Op) -> Op:
    return x if is_known(scalar, 0) else ng.add(ng.cast(scalar, x.dtype), x)


def clamp(x: Op, limit: Scalar | None) -> Op:
    if limit is None:
        return x
    bound = ng.cast(limit, x.dtype)
    return ng.clip(x, -bound, bound)


def average(old: Op, new: Op, decay: Scalar) -> Op:
    """`decay * old + (1 - decay) * new`."""
    return times(decay, old) + times(1 - decay, new)


def squared_norm(x: Op) -> Op:
    """In float64, as in float32 just those gradients that need clipping most would overflow."""
    return ng.sum(ng.square(ng.cast(x, FLOAT64)), out_axes=())


def norm(x: Op) -> Op:
    return ng.sqrt(squared_norm(x))


def norm_clip_factor(squared_norms: Iterable[Op], limit: Scalar) -> Op:
    """The factor, at most 1, that brings the joint norm of some tensors within `limit`."""
    return ng.divide(limit, ng.maximum(ng.sqrt(functools.reduce(ng.add, squared_norms)), limit))
