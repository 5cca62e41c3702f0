"""SOAP."""

import ngraph.core as ng
from ngraph.core import Axis, Op
from ngraph.ops.indexing.gather import gathered
from ngraph.ops.views import relabel
from ngraph.optim.fields import BelowOne, Count, NonNegative, OptionalFraction, PositiveCount
from ngraph.optim.hyper import LearningRate, average, root, squarable, times
from ngraph.optim.leaves import Slots
from ngraph.optim.preconditioning import applied, diagonal, every, gram
from ngraph.optim.rule import Rule, Step, full


class SOAP(Rule):
    """SOAP (Vyas et al., 2024): Adam in the eigenbasis of Shampoo's statistics.

        m <- beta1 * m + (1 - beta1) * g
        v <- beta2 * v + (1 - beta2) * R(g)**2                 R turns into the bases
        p <- p - lr * sqrt(1 - beta2**n) / (1 - beta1**n) * R'(R(m) / (sqrt(v) + eps))

    The first update only finds the bases. Every `precondition_every` updates they take one step
    of power iteration. Weight decay is decoupled by default.
    """

    learning_rate: LearningRate = 3e-3
    beta1: BelowOne = 0.95
    beta2: BelowOne = 0.95
    shampoo_beta: OptionalFraction = None
    eps: NonNegative = 1e-8
    precondition_every: PositiveCount = 10
    max_dim: Count = 10000

    _defaults = {"decay_mode": "decoupled"}
    _mixes_rows = True

    def _turned(self, p: Op) -> list[Axis]:
        return [axis for axis in p.axes if p.ndim > 1 and len(axis) <= self._hyper["max_dim"]]

    def _first(self, p: Op) -> Slots:
        stats, basis = ([diagonal(len(a), value, p) for a in self._turned(p)] for value in (0, 1))
        return {"m": full(p), "v": full(p), "stats": stats, "basis": basis}

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        axes, n, g = self._turned(p), step.n, squarable(g, g.size)

        def turned(x: Op, forward: bool) -> Op:
            for basis, axis in zip(slots["basis"], axes):
                x = applied(basis, x, axis, transposed=forward)
            return x

        m = ng.where(n, average(slots["m"], g, step["beta1"]), slots["m"])
        v = ng.where(n, average(slots["v"], ng.square(turned(g, True)), step["beta2"]), slots["v"])
        rate = step.lr * ng.sqrt(1 - step["beta2"] ** n) / (1 - step["beta1"] ** n)
        direction = turned(turned(m, True) / root(v, step["eps"]), False)
        decay = step["beta2"] if step["shampoo_beta"] is None else step["shampoo_beta"]
        stats = [average(x, gram(g, a, x.axes), decay) for x, a in zip(slots["stats"], axes)]

        def found() -> tuple[list[Op], Op]:
            bases = [ng.linalg.eigh(ng.positional(x))[1][:, ::-1] for x in stats]
            return [ng.cast_axes(x, old.axes) for x, old in zip(bases, slots["basis"])], v

        def refined() -> tuple[list[Op], Op]:
            bases, moved = [], v
            for x, old, axis in zip(stats, slots["basis"], axes):
                basis = ng.positional(old)
                power = ng.positional(x) @ basis
                order = ng.argsort(-(basis * power).sum(0))
                rank = old.axes[0]
                moved = relabel(gathered(moved, axis, ng.cast_axes(order, rank)), rank, axis)
                bases.append(ng.cast_axes(ng.linalg.qr(power[:, order])[0], old.axes))
            return bases, moved

        kept = slots["basis"], v
        if axes:
            kept = every(step["precondition_every"], n, lambda: ng.cond(n, refined, found), kept)
        new = {"m": m, "v": kept[1], "stats": stats, "basis": kept[0]}
        return ng.where(n, times(rate, direction), 0), new
