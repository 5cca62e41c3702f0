"""Rules that divide by the size of past gradients."""

from typing import Annotated

import ngraph.core as ng
from ngraph.core import Op
from ngraph.optim.fields import Flag, Fraction, NonNegative
from ngraph.optim.hyper import (
    LearningRate,
    accumulated,
    average,
    clamp,
    is_known,
    plus,
    root,
    squarable,
    times,
)
from ngraph.optim.leaves import Slots
from ngraph.optim.rule import Rule, Step, full
from ngraph.optim.sgd import heavy_ball
from ngraph.util.checks import non_positive


def _divisor(v: Op, step: Step) -> Op:
    return root(v, step["eps"], step["eps_root"])


class Adagrad(Rule):
    """Adagrad (Duchi et al., 2011).

    v <- v + g**2
    p <- p - lr * g / (sqrt(v + eps_root) + eps)
    """

    learning_rate: LearningRate = 0.01
    eps: NonNegative = 1e-8
    eps_root: NonNegative = 0.0
    initial_accumulator: NonNegative = 0.0

    _takes_clip_step = True

    def _first(self, p: Op) -> Slots:
        return {"v": full(p, self._hyper["initial_accumulator"])}

    def _ignores_zero_gradient(self) -> bool:
        return True

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        g = squarable(g)
        v = accumulated(slots["v"], g)
        return times(step.lr * step.clip_factor, g) / _divisor(v, step), {"v": v}


class RMSProp(Rule):
    """RMSProp (Tieleman and Hinton, 2012), with the momentum of `SGD`.

        v <- rho * v + (1 - rho) * g**2
        p <- p - lr * g / (sqrt(v + eps_root) + eps)

    `centered` keeps such a `mean` of `g` too, and takes its square from `v` under the root.
    """

    learning_rate: LearningRate = 1e-3
    rho: Fraction = 0.9
    eps: NonNegative = 1e-8
    eps_root: NonNegative = 0.0
    centered: Flag = False
    momentum: Fraction = 0.0
    lr_in_momentum: Flag = False
    initial_accumulator: NonNegative = 0.0

    _takes_clip_step = _takes_inner_decay = True

    def _first(self, p: Op) -> Slots:
        hyper = self._hyper
        others = [name for name, key in (("mean", "centered"), ("m", "momentum")) if hyper[key]]
        return {"v": full(p, hyper["initial_accumulator"]), **dict.fromkeys(others, full(p))}

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        g = squarable(g)
        v = average(slots["v"], ng.square(g), step["rho"])
        new = {"v": v}
        if step["centered"]:
            new["mean"] = average(slots["mean"], g, step["rho"])
            v = ng.maximum(v - ng.square(new["mean"]), 0)
        direction = step.decayed(times(step.clip_factor, g) / _divisor(v, step))
        delta, momentum = heavy_ball(direction, slots, step)
        return delta, {**new, **momentum}


class Adadelta(Rule):
    """Adadelta (Zeiler, 2012).

    v <- rho * v + (1 - rho) * g**2
    d  = g * sqrt(u + eps) / sqrt(v + eps)
    u <- rho * u + (1 - rho) * d**2
    p <- p - lr * d
    """

    learning_rate: LearningRate = 1.0
    rho: Fraction = 0.9
    eps: NonNegative = 1e-6

    _slot_names = ("v", "u")

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        g = squarable(g)
        v = average(slots["v"], ng.square(g), step["rho"])
        d = g * ng.sqrt(plus(step["eps"], slots["u"])) / root(v, eps_root=step["eps"])
        return times(step.lr, d), {"v": v, "u": average(slots["u"], ng.square(d), step["rho"])}


class Ftrl(Rule):
    """Follow the regularized leader (McMahan et al., 2013), with `k = -learning_rate_power`.

        v <- v + g**2
        z <- z + g + 2 * l2_shrinkage * p - p * (v**k - v_old**k) / lr
        p <- (clip(z, -l1, l1) - z) / ((v**k + beta) / lr + 2 * l2)

    Sparse updates are lazy by default.
    """

    learning_rate: LearningRate = 1e-3
    learning_rate_power: Annotated[float, non_positive] = -0.5
    initial_accumulator: NonNegative = 0.1
    l1: NonNegative = 0.0
    l2: NonNegative = 0.0
    l2_shrinkage: NonNegative = 0.0
    beta: NonNegative = 0.0

    _defaults = {"sparse": "lazy"}
    _replaces = True

    def _validate(self) -> None:
        super()._validate()
        if is_known(self._hyper["learning_rate"], 0):
            raise ValueError("Ftrl's learning_rate must be above 0, as its formula divides by it")

    def _first(self, p: Op) -> Slots:
        return {"v": full(p, self._hyper["initial_accumulator"]), "z": full(p)}

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        g = squarable(g)
        v, k = accumulated(slots["v"], g), ng.cast(-step["learning_rate_power"], p.dtype)
        # A schedule may start at 0. The limit there is a parameter of 0, with nothing subtracted.
        lr = ng.cast(step.lr, p.dtype)
        proximal = ng.where(lr, p * (v**k - slots["v"] ** k) / lr, 0)
        z = slots["z"] + g + times(2 * step["l2_shrinkage"], p) - proximal
        curvature = plus(2 * step["l2"], plus(step["beta"], v**k) / lr)
        pull = clamp(z, step["l1"]) - z
        return ng.where(pull, pull / curvature, 0), {"v": v, "z": z}
