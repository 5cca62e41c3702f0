"""Checking hyper-parameters, and finding their values for one step."""

import contextlib
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

import ngraph as ng
from ngraph import Op
from ngraph.op_graph.context import building
from ngraph.op_graph.trace import Trace
from ngraph.optim.rule import Hyper, Rule, Scalar
from ngraph.tracing.selectors import checked_selector
from ngraph.util.dtypes import FLOAT64

LearningRate: TypeAlias = float | Op | Callable[[Op], float | Op]

# (name, value) -> the value to keep. It raises a ValueError that names a bad one.
Check: TypeAlias = Callable[[str, Any], Any]


def _number(wanted: str, allowed: Callable[[float], bool]) -> Check:
    def check(name: str, value: Any) -> float:
        number = value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
        is_real = isinstance(number, numbers.Real) and not isinstance(number, bool)
        if not (is_real and allowed(float(number))):
            raise ValueError(f"{name} must be {wanted}, not {value!r}")
        return float(number)

    return check


non_negative = _number("a finite number, 0 or more", lambda x: 0 <= x < math.inf)
positive = _number("a finite number above 0", lambda x: 0 < x < math.inf)
fraction = _number("a number from 0 to 1", lambda x: 0 <= x <= 1)
below_one = _number("a number from 0 to below 1", lambda x: 0 <= x < 1)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def one_of(*choices: str) -> Check:
    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            listed = ", ".join(map(repr, choices))
            raise ValueError(f"{name} must be one of {listed}, not {value!r}")
        return value

    return check


def _rate(name: str, value: Any) -> Any:
    if not isinstance(value, Op):
        return non_negative(name, value)
    if not value.is_scalar:
        raise ValueError(f"{name} must be a scalar, not {value!r}")
    return value


def _rate_or_schedule(name: str, value: Any) -> Any:
    return value if callable(value) else _rate(name, value)


# The keywords of every rule: a default and a check for each.
_COMMON: Mapping[str, tuple[Any, Check]] = {
    "gradient_clip_norm": (None, optional(positive)),
    "gradient_clip_value": (None, optional(positive)),
    "clip_step": (False, flag),
    "weight_decay": (0.0, non_negative),
    "decay_mode": ("l2", one_of("l2", "decoupled", "unscaled")),
    "no_decay": (None, optional(checked_selector)),
    "weight_clip_value": (None, optional(positive)),
}


def checked(owner: str, rule: Rule, own: Mapping[str, Check], given: Hyper) -> dict[str, Any]:
    """All hyper-parameters of the optimizer `owner`, whose rule adds the keywords `own`."""
    checks = {"learning_rate": _rate_or_schedule, **own}
    checks |= {name: check for name, (_, check) in _COMMON.items() if name not in own}
    for name in given:
        if name not in checks:
            raise ValueError(f"{owner} has no keyword {name!r}; it takes {', '.join(checks)}")
    values = {name: default for name, (default, _) in _COMMON.items()} | dict(given)
    hyper = {name: check(f"{owner}'s {name}", values[name]) for name, check in checks.items()}
    if hyper["clip_step"] and not rule.takes_clip_step:
        raise ValueError(f"{owner} does not take clip_step=True: it can only clip the gradient")
    return hyper


def _scheduled(schedule: Callable[[Op], Any], n: Op) -> Scalar:
    try:
        # In a trace, `if n < 5` is an error rather than always true.
        with Trace() if building.trace is None else contextlib.nullcontext():
            rate = schedule(n)
    except TypeError as error:
        raise ValueError(
            f"the learning_rate schedule failed on its argument: {error}\n"
            "Fix: it gets the step count as one scalar op, so use operators and functions such "
            "as ng.where and ng.cos, not `if` or the math module."
        ) from error
    valid: Scalar = _rate("the result of the learning_rate schedule", rate)
    return valid


def at_step(hyper: Hyper, n: Op) -> Hyper:
    """`hyper` with the schedule applied to `n`, and each op read once, as float64."""
    values = dict(hyper)
    if callable(values["learning_rate"]):
        values["learning_rate"] = _scheduled(values["learning_rate"], n)
    return {
        name: ng.cast(ng.value_of(value), FLOAT64) if isinstance(value, Op) else value
        for name, value in values.items()
    }
