"""Learning rates by name: `lr_policies[name]["obj"](params)(iteration)` is the scalar op."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.core import Op
from ngraph.optim.schedules import ExponentialDecay, InverseTimeDecay, PiecewiseConstant
from ngraph.util import checks
from ngraph.util.dtypes import FLOAT32, FLOAT64

__all__ = ["lr_policies"]


def _exp(i: Op, gamma: Any) -> Any:
    return ExponentialDecay._unchecked(initial=1, decay_steps=1, decay_rate=gamma)(i)


def _step(i: Op, gamma: Any, step: int) -> Any:
    return _exp(i // checks.positive("the policy's step", step), gamma)


def _inv(i: Op, gamma: Any, power: Any) -> Any:
    return InverseTimeDecay._unchecked(initial=1, decay_steps=1, decay_rate=gamma)(i) ** power


def _schedule(i: Op, gamma: Any, schedule: Any) -> Any:
    gammas = list(gamma) if np.ndim(gamma) else [gamma] * len(schedule)
    if len(gammas) != len(schedule):
        raise ValueError(f"a schedule of {len(schedule)} steps has {len(gammas)} values of gamma")
    starts = list(map(float, schedule))
    values = np.cumprod([1.0, *(float(gammas[n]) for n in np.argsort(starts, kind="stable"))])
    return PiecewiseConstant._unchecked(boundaries=sorted(starts), values=values.tolist())(i)


def _require(params: Mapping[str, Any], keys: tuple[str, ...]) -> list[Any]:
    if missing := [key for key in keys if key not in params]:
        raise ValueError(f"the learning rate policy lacks {missing}; it needs {list(keys)}")
    return [params[key] for key in keys]


def _scaling(factor: Callable[..., Any], *keys: str) -> dict[str, Any]:
    """The policy whose rate is `base_lr` times `factor` of the iteration and of `keys`."""
    args = ("base_lr", *keys)

    def factory(params: Mapping[str, Any]) -> Callable[[Any], Op]:
        base, *values = _require(params, args)

        def rate(iteration: Any) -> Op:
            # float32 would not count beyond 2**24.
            i = ng.cast(iteration if isinstance(iteration, Op) else float(iteration), FLOAT64)
            return ng.cast(base * factor(i, *values), FLOAT32)

        return rate

    return {"args": args, "obj": factory}


def _provided(params: Mapping[str, Any]) -> Callable[[Any], Op]:
    [rate] = _require(params, ("lr_placeholder",))
    return lambda iteration: ng.as_op(rate)


lr_policies: dict[str, dict[str, Any]] = {
    "fixed": _scaling(lambda i: 1.0),
    "step": _scaling(_step, "gamma", "step"),
    "schedule": _scaling(_schedule, "gamma", "schedule"),
    "exp": _scaling(_exp, "gamma"),
    "inv": _scaling(_inv, "gamma", "power"),
    # Not `PolynomialDecay`, which stops at `max_iter`.
    "poly": _scaling(lambda i, last, power: (1 - i / last) ** power, "max_iter", "power"),
    "sigmoid": _scaling(lambda i, gamma, mid: ng.sigmoid(gamma * (i - mid)), "gamma", "step_size"),
    "provided": {"args": ("lr_placeholder",), "obj": _provided},
}
