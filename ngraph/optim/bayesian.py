"""Rules whose steps sample from a posterior. Their sparse updates are lazy by default."""

import zlib
from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.graph.keys import fold_in
from ngraph.ops.random import NORMAL, key_or_fresh
from ngraph.optim.fields import Count, Flag, Fraction, Integer, NonNegative, Positive
from ngraph.optim.hyper import LearningRate, average, root, squarable, times
from ngraph.optim.leaves import Slots
from ngraph.optim.rule import Rule, Step, full
from ngraph.util.dtypes import INT64


def _noise(like: Op, step: Step) -> Op:
    """Standard normal, and fixed by the seed, the step, the path and the place in the parameter."""
    key = fold_in(key_or_fresh(ng.key(step["seed"])), zlib.crc32(step.path.encode()))
    keys = fold_in(fold_in(key, ng.cast(step.n, INT64)), step.positions(like))
    return Op(NORMAL, [keys], keys.axes, like.dtype, over=Axes())


class SGLD(Rule):
    """Preconditioned stochastic gradient Langevin dynamics (Li et al., 2016).

        v <- rho * v + (1 - rho) * g**2        from 1
        h  = 1 / sqrt(v + eps_root)
        p <- p - lr * data_size * h * g / 2 - sqrt(lr * h) * noise

    There is noise once more than `burnin` updates are made.
    """

    learning_rate: LearningRate
    rho: Fraction = 0.95
    data_size: Positive = 1
    burnin: Count = 25
    eps_root: NonNegative = 1e-8
    seed: Integer = 0

    _defaults = {"sparse": "lazy"}

    def _first(self, p: Op) -> Slots:
        return {"v": full(p, 1)}

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        g = squarable(g)
        v = average(slots["v"], ng.square(g), step["rho"])
        h = 1 / root(v, eps_root=step["eps_root"])
        jolt = ng.where(step.n > step["burnin"], ng.sqrt(times(step.lr, h)) * _noise(p, step), 0)
        return times(step.lr * step["data_size"] / 2, h * g) + jolt, {"v": v}


class VariationalSGD(Rule):
    """Constant-rate SGD as variational inference (Mandt et al., 2017).

        d  = g - m
        m <- m + (1 - rho) * d                 but g at first
        v <- rho * (v + (1 - rho) * d**2)
        p <- p - g * min(2 / (data_size * v), max_learning_rate)

    `single_rate` uses the mean of `v`. The first `burnin` updates have a cap of their own, and
    `batch_size` cancels out. Decoupled decay takes the cap for the learning rate.
    """

    batch_size: Positive
    data_size: Positive
    max_learning_rate: NonNegative = 1.0
    rho: Fraction = 0.95
    burnin: Count = 25
    burnin_max_learning_rate: NonNegative = 1e-6
    single_rate: Flag = False

    _defaults = {"sparse": "lazy"}
    _slot_names = ("m", "v")

    def _learning_rate(self, hyper: Any, n: Op) -> Any:
        early = ng.cast(hyper["burnin_max_learning_rate"], n.dtype)
        return ng.where(n < hyper["burnin"], early, hyper["max_learning_rate"])

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        rho, d = step["rho"], g - slots["m"]
        m = ng.where(step.n, slots["m"] + times(1 - rho, d), g)
        v = times(rho, slots["v"] + times(1 - rho, ng.square(squarable(d))))
        spread = ng.clip(v, 1e-12, 1e12)
        spread = step.mean(spread) if step["single_rate"] else spread
        rate = ng.minimum(2 / times(step["data_size"], spread), ng.cast(step.lr, p.dtype))
        return g * rate, {"m": m, "v": v}
