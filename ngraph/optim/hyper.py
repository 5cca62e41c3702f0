"""Hyper-parameters, and arithmetic between them and tensors."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeAlias

import ngraph.core as ng
from ngraph.core import Axis, Op
from ngraph.graph.context import building
from ngraph.graph.trace import Trace
from ngraph.ops.alignment import axes_at
from ngraph.ops.elementwise.exponentials import hypot
from ngraph.ops.elementwise.floats import float_limits
from ngraph.ops.reductions.statistics import wide_norm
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


def squarable(g: Op, terms: int = 1) -> Op:
    """`g`, held within the size at which so many of its squares still fit a slot.

    A rule that divides `g` by its own size loses little by that, where an infinite slot would
    freeze the parameter or make it NaN. A `g` that is not finite gives NaN.
    """
    return clamp(g, (float_limits(g.dtype).tiny * max(terms, 1)) ** -0.5) + (g - g)


def accumulated(v: Op, g: Op) -> Op:
    """`v + g**2`, which stops at the largest number."""
    return ng.minimum(v + ng.square(g), float_limits(v.dtype).max)


def root(v: Op, eps: Scalar = 0, eps_root: Scalar = 0) -> Op:
    """`sqrt(v + eps_root) + eps`, to divide by. A `v` of 0 may stand for squares that vanished."""
    least = math.sqrt(float_limits(v.dtype).smallest_subnormal)
    return plus(eps, ng.maximum(ng.sqrt(plus(eps_root, v)), least))


def norm(x: Op) -> Op:
    """In float64, as in float32 just those gradients that need clipping most would overflow."""
    return wide_norm(x, x.axes)


def norm_clip_factor(tensors: Sequence[Op], limit: Scalar) -> Op:
    """The factor, at most 1, that brings the joint norm of some tensors within `limit`."""
    norms = map(norm, tensors)
    if any(x.dtype == FLOAT64 for x in tensors):
        joint = functools.reduce(hypot, norms)
    else:
        joint = ng.sqrt(functools.reduce(ng.add, map(ng.square, norms)))
    return ng.divide(limit, ng.maximum(joint, limit))
