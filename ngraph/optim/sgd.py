"""Gradient descent, with or without momentum."""

from typing import Any

from ngraph.core import Op
from ngraph.optim.hyper import LearningRate, times
from ngraph.optim.leaves import Slots
from ngraph.optim.rule import Rule, Step, full, keywords
from ngraph.util.checks import flag, fraction


def heavy_ball(direction: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
    if "m" not in slots:
        return times(step.lr, direction), {}
    push = times(step.lr, direction) if step["lr_in_momentum"] else direction
    m = times(step["momentum"], slots["m"]) + push
    result = push + times(step["momentum"], m) if step.hyper.get("nesterov") else m
    return result if step["lr_in_momentum"] else times(step.lr, result), {"m": m}


class SGD(Rule):
    """Gradient descent with heavy-ball or Nesterov momentum.

        m <- momentum * m + g
        p <- p - lr * m            with nesterov: p - lr * (g + momentum * m)

    With `lr_in_momentum`, `lr * g` stands for `g` and the outer `lr` goes.
    """

    _checks = keywords(momentum=fraction, nesterov=flag, lr_in_momentum=flag)

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        lr_in_momentum: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(locals())

    def _first(self, p: Op) -> Slots:
        return {"m": full(p)} if self._hyper["momentum"] else {}

    def _rests(self) -> bool:
        return not self._hyper["momentum"]

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        return heavy_ball(g, slots, step)
