"""Learning rates by name: `lr_policies[name]["obj"](params)(iteration)` is the scalar op."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.core import Op
from ngraph.util import checks
from ngraph.util.dtypes import FLOAT32, FLOAT64

__all__ = ["lr_policies"]


def _step(i: Op, gamma: float, step: int) -> Op:
    return ng.power(gamma, i // checks.positive("the policy's step", step))


def _schedule(i: Op, gamma: Any, schedule: Any) -> Any:
    gammas = list(gamma) if np.ndim(gamma) else [gamma] * len(schedule)
    if len(gammas) != len(schedule):
        raise ValueError(f"a schedule of {len(schedule)} steps has {len(gammas)} values of gamma")
    factor: Any = 1.0
    for own, start in zip(gammas, schedule):
        factor = factor * ng.where(i >= float(start), ng.cast(float(own), FLOAT64), 1)
    return factor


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
    "exp": _scaling(lambda i, gamma: ng.power(gamma, i), "gamma"),
    "inv": _scaling(lambda i, gamma, power: (1 + gamma * i) ** -power, "gamma", "power"),
    "poly": _scaling(lambda i, last, power: (1 - i / last) ** power, "max_iter", "power"),
    "sigmoid": _scaling(lambda i, gamma, mid: ng.sigmoid(gamma * (i - mid)), "gamma", "step_size"),
    "provided": {"args": ("lr_placeholder",), "obj": _provided},
}
