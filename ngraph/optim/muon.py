"""Muon."""

import math
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

import ngraph.core as ng
from ngraph.core import Op
from ngraph.ops.elementwise.floats import float_limits
from ngraph.ops.views import regroup, reshaped
from ngraph.optim.fields import Count, Flag, Fraction, NonNegative
from ngraph.optim.hyper import AxisChoice, LearningRate, average, chosen_axis, norm, times
from ngraph.optim.leaves import Slots
from ngraph.optim.moments import Adam
from ngraph.optim.rule import Rule, Step, full
from ngraph.util.checks import finite, one_of


def _three_numbers(name: str, value: Any) -> tuple[float, ...]:
    if np.shape(value) != (3,):
        raise ValueError(f"{name} must be three numbers, not {value!r}")
    return tuple(finite(f"each of {name}", x) for x in value)


class Muon(Rule):
    """Muon (Jordan et al., 2024): momentum, made nearly orthogonal by Newton-Schulz steps.

        m <- momentum * m + (1 - momentum) * g
        X  = m as a matrix of I inputs by O outputs, of norm 1
        X <- a * X + (b * A + c * A @ A) @ X       with A = X @ X.T, ns_steps times
        p <- p - lr * X * sqrt(max(1, O / I))      for scale="rms": 0.2 * sqrt(max(I, O))

    Parameters with fewer than two axes get default `Adam`. Weight decay is decoupled by default.
    """

    learning_rate: LearningRate = 0.02
    momentum: Fraction = 0.95
    nesterov: Flag = True
    ns_steps: Count = 5
    ns_coefficients: Annotated[tuple[float, ...], _three_numbers] = (3.4445, -4.775, 2.0315)
    eps: NonNegative = 1e-7
    scale: Annotated[str, one_of("width", "rms")] = "width"
    out_axis: AxisChoice = -1

    _defaults = {"decay_mode": "decoupled"}
    _mixes_rows = True

    def _first(self, p: Op) -> Slots:
        return Adam()._first(p) if p.ndim < 2 else {"m": full(p)}

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        if p.ndim < 2:
            adam = Adam()
            hyper = {**adam.hyper_params, "learning_rate": step.lr}
            return adam._formula(p, g, slots, replace(step, hyper=hyper))
        m = average(slots["m"], g, step["momentum"])
        x = average(m, g, step["momentum"]) if step["nesterov"] else m
        out = chosen_axis(p, step["out_axis"])
        axes = (p.axes - out) + out
        inputs, outputs = axes[:-1].size, len(out)
        size = ng.maximum(norm(x) + step["eps"], float_limits(x.dtype).tiny)
        x = reshaped(ng.broadcast(times(1 / size, x), axes), (inputs, outputs))
        a, b, c = step["ns_coefficients"]
        for _ in range(step["ns_steps"]):
            square = x.T @ x if inputs > outputs else x @ x.T
            mix = b * square + c * (square @ square)
            x = a * x + (x @ mix if inputs > outputs else mix @ x)
        if step["scale"] == "rms":
            scale = 0.2 * math.sqrt(max(inputs, outputs))
        else:
            scale = math.sqrt(max(1, outputs / max(inputs, 1)))
        return times(step.lr * scale, regroup(x, x.axes, axes)), {"m": m}
