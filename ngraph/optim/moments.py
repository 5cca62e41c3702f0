"""Adam and its kin. `t` counts updates from 1."""

import ngraph.core as ng
from ngraph.core import Op
from ngraph.ops.elementwise.floats import float_limits
from ngraph.optim.fields import BelowOne, Flag, Fraction, NonNegative
from ngraph.optim.hyper import (
    LearningRate,
    average,
    is_known,
    norm,
    plus,
    root,
    squarable,
    times,
)
from ngraph.optim.leaves import Slots
from ngraph.optim.rule import Rule, Step, full
from ngraph.util.dtypes import FLOAT64


def _moments(g: Op, slots: Slots, step: Step) -> dict[str, Op]:
    m = average(slots["m"], g, step["beta1"])
    return {"m": m, "v": average(slots["v"], ng.square(g), step["beta2"])}


def _corrected_root(v: Op, step: Step) -> Op:
    return plus(step["eps"], times(ng.rsqrt(step.bias("beta2")), root(v)))


class Adam(Rule):
    """Adam (Kingma and Ba, 2015).

        m <- beta1 * m + (1 - beta1) * g
        v <- beta2 * v + (1 - beta2) * g**2
        p <- p - lr * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t) + eps_root) + eps)

    `fold_bias` adds `eps` and `eps_root` before `v` is corrected. `amsgrad` divides by the
    greatest `v` so far.
    """

    learning_rate: LearningRate = 1e-3
    beta1: BelowOne = 0.9
    beta2: BelowOne = 0.999
    eps: NonNegative = 1e-8
    eps_root: NonNegative = 0.0
    amsgrad: Flag = False
    fold_bias: Flag = False

    _takes_clip_step = True

    def _first(self, p: Op) -> Slots:
        return dict.fromkeys(["m", "v", "v_max"] if self._hyper["amsgrad"] else ["m", "v"], full(p))

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        new = _moments(squarable(g), slots, step)
        v = new["v"]
        if step["amsgrad"]:
            v = new["v_max"] = ng.maximum(slots["v_max"], v)
        # Expanding the fraction by sqrt(v_bias) moves both corrections into scalars, which leaves
        # one root and one division for each element.
        v_bias = step.bias("beta2")
        rate = step.lr * step.clip_factor * ng.sqrt(v_bias) / step.bias("beta1")
        eps, eps_root = step["eps"], step["eps_root"]
        if not step["fold_bias"]:
            eps = eps * ng.sqrt(v_bias)
            eps_root = eps_root if is_known(eps_root, 0) else eps_root * v_bias
        return times(rate, new["m"]) / root(v, eps, eps_root), new


class AdamW(Adam):
    """`Adam` with `weight_decay=0.01` and `decay_mode="decoupled"`."""

    _defaults = {"weight_decay": 0.01, "decay_mode": "decoupled"}


class Adamax(Rule):
    """Adam with the maximum norm.

        u <- max(beta2 * u, abs(g))
        p <- p - lr * m / (1 - beta1**t) / (u + eps)

    `eps_in_max` adds `eps` to `abs(g)` instead.
    """

    learning_rate: LearningRate = 1e-3
    beta1: BelowOne = 0.9
    beta2: BelowOne = 0.999
    eps: NonNegative = 1e-8
    eps_in_max: Flag = False

    _slot_names = ("m", "u")

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        inside, outside = (step["eps"], 0) if step["eps_in_max"] else (0, step["eps"])
        m = average(slots["m"], g, step["beta1"])
        u = ng.maximum(times(step["beta2"], slots["u"]), plus(inside, abs(g)))
        divisor = ng.maximum(plus(outside, u), float_limits(u.dtype).smallest_subnormal)
        return times(step.lr / step.bias("beta1"), m / divisor), {"m": m, "u": u}


class Nadam(Rule):
    """Adam with Nesterov momentum (Dozat, 2016). `P` is the product of all `mu` so far.

    mu(t) = beta1 * (1 - 0.96**(t * momentum_decay) / 2)
    d     = mu(t + 1) * m / (1 - P * mu(t + 1)) + (1 - mu(t)) * g / (1 - P)
    p    <- p - lr * d / (sqrt(v / (1 - beta2**t)) + eps)
    """

    learning_rate: LearningRate = 1e-3
    beta1: BelowOne = 0.9
    beta2: BelowOne = 0.999
    eps: NonNegative = 1e-8
    momentum_decay: NonNegative = 0.004

    def _first(self, p: Op) -> Slots:
        return {"m": full(p), "v": full(p), "mu_product": full(p, 1, ng.Axes())}

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        g = squarable(g)
        new = _moments(g, slots, step)
        now, next_ = (
            step["beta1"] * (1 - 0.96 ** ((step.n + ahead) * step["momentum_decay"]) / 2)
            for ahead in (1, 2)
        )
        product = new["mu_product"] = ng.cast(slots["mu_product"], FLOAT64) * now
        coasting = times(step.lr * next_ / (1 - product * next_), new["m"])
        delta = coasting + times(step.lr * (1 - now) / (1 - product), g)
        return delta / _corrected_root(new["v"], step), new


class Lion(Rule):
    """Lion (Chen et al., 2023). Weight decay is decoupled by default.

    p <- p - lr * sign(beta1 * m + (1 - beta1) * g)
    m <- beta2 * m + (1 - beta2) * g
    """

    learning_rate: LearningRate = 1e-4
    beta1: Fraction = 0.9
    beta2: Fraction = 0.99

    _defaults = {"decay_mode": "decoupled"}
    _slot_names = ("m",)

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        direction = ng.sign(average(slots["m"], g, step["beta1"]))
        return times(step.lr, direction), {"m": average(slots["m"], g, step["beta2"])}


class LAMB(Rule):
    """LAMB (You et al., 2020): Adam's direction `d`, with weight decay in it by default.

    p <- p - lr * d * norm(p) / norm(d)        the ratio is 1 if either norm is 0
    """

    learning_rate: LearningRate = 1e-3
    beta1: BelowOne = 0.9
    beta2: BelowOne = 0.999
    eps: NonNegative = 1e-6

    _defaults = {"decay_mode": "inner"}
    _takes_inner_decay = _mixes_rows = True
    _slot_names = ("m", "v")

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        new = _moments(squarable(g), slots, step)
        d = step.decayed(times(1 / step.bias("beta1"), new["m"]) / _corrected_root(new["v"], step))
        own, moved = norm(p), norm(d)
        return times(step.lr * ng.where(ng.logical_and(own, moved), own / moved, 1), d), new
