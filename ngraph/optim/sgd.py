"""Gradient descent, with or without momentum."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ngraph import Op
from ngraph.optim.hyper import Check, LearningRate, flag, fraction
from ngraph.optim.optimizer import Optimizer
from ngraph.optim.rule import Hyper, Rule, Slot, Slots, Step, times


def _slots(hyper: Hyper) -> Mapping[str, Slot]:
    return {"m": Slot()} if hyper["momentum"] else {}


def _formula(parameter: Op, gradient: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
    hyper = step.hyper
    rate, momentum = hyper["learning_rate"], hyper["momentum"]
    if "m" not in slots:
        return times(rate, gradient), {}
    push = times(rate, gradient) if hyper["lr_in_momentum"] else gradient
    m = times(momentum, slots["m"]) + push
    direction = push + times(momentum, m) if hyper["nesterov"] else m
    return direction if hyper["lr_in_momentum"] else times(rate, direction), {"m": m}


class SGD(Optimizer):
    """Gradient descent with heavy-ball or Nesterov momentum.

        m <- momentum * m + g
        p <- p - lr * m            with nesterov: p - lr * (g + momentum * m)

    With `lr_in_momentum`, `lr * g` stands for `g` and the outer `lr` goes.
    """

    _rule = Rule(_formula, _slots)
    _keywords: ClassVar[Mapping[str, Check]] = {
        "momentum": fraction,
        "nesterov": flag,
        "lr_in_momentum": flag,
    }

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        lr_in_momentum: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            momentum=momentum,
            nesterov=nesterov,
            lr_in_momentum=lr_in_momentum,
            **common,
        )
