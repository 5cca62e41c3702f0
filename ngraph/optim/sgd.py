"""Gradient descent, with or without momentum."""

from ngraph.core import Op
from ngraph.optim.fields import Flag, Fraction
from ngraph.optim.hyper import LearningRate, times
from ngraph.optim.leaves import Slots
from ngraph.optim.rule import Rule, Step, full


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

    learning_rate: LearningRate = 0.01
    momentum: Fraction = 0.0
    nesterov: Flag = False
    lr_in_momentum: Flag = False

    def _first(self, p: Op) -> Slots:
        return {"m": full(p)} if self._hyper["momentum"] else {}

    def _ignores_zero_gradient(self) -> bool:
        return not self._hyper["momentum"]

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        return heavy_ball(g, slots, step)
