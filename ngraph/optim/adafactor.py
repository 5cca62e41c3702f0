"""Adafactor."""

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.ops.reductions.statistics import average as mean_over
from ngraph.ops.reductions.statistics import count
from ngraph.optim import fields
from ngraph.optim.hyper import (
    LearningRate,
    average,
    norm,
    plus,
    root,
    squarable,
    times,
)
from ngraph.optim.leaves import Slots
from ngraph.optim.rule import Rule, Step, full
from ngraph.util.dtypes import FLOAT64


def _rms(x: Op) -> Op:
    return norm(x) / ng.sqrt(count(x.axes, FLOAT64))


class Adafactor(Rule):
    """Adafactor (Shazeer and Stern, 2018): a mean square that is kept by row and by column.

        v <- b * v + (1 - b) * (g**2 + eps1)       b = 1 - (t - step_offset)**-decay_rate
        y  = g / sqrt(v), scaled down to an rms of clipping_threshold
        p <- p - lr * y * max(rms(p), eps2)

    `v` is factored along the two longest axes, if both reach `min_dim_size_to_factor`. `beta1`
    averages the steps. Weight decay is unscaled by default.
    """

    learning_rate: LearningRate
    factored: fields.Flag = True
    min_dim_size_to_factor: fields.Count = 128
    decay_rate: fields.NonNegative = 0.8
    step_offset: fields.Integer = 0
    beta1: fields.OptionalFraction = None
    clipping_threshold: fields.OptionalPositive = 1.0
    multiply_by_parameter_scale: fields.Flag = True
    eps1: fields.NonNegative = 1e-30
    eps2: fields.NonNegative = 1e-3

    _defaults = {"decay_mode": "unscaled"}
    _mixes_rows = True

    def _factors(self, p: Op) -> Axes | None:
        """The longest axis and the next, if `v` is factored."""
        if not self._hyper["factored"] or p.ndim < 2:
            return None
        second, longest = sorted(p.axes, key=len)[-2:]
        is_large = len(second) >= self._hyper["min_dim_size_to_factor"]
        return Axes([longest, second]) if is_large else None

    def _first(self, p: Op) -> Slots:
        slots = {"v": full(p)}
        if factors := self._factors(p):
            slots = {name: full(p, 0, p.axes - a) for name, a in zip(("v_row", "v_col"), factors)}
        return slots if self._hyper["beta1"] is None else {**slots, "m": full(p)}

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        # Before the offset is reached, the power would not be defined.
        decay = 1 - ng.maximum(step.n + 1 - step["step_offset"], 1) ** -step["decay_rate"]
        g = squarable(g)
        square = plus(step["eps1"], ng.square(g))
        if factors := self._factors(p):
            row = average(slots["v_row"], mean_over(square, factors[:1]), decay)
            column = average(slots["v_col"], mean_over(square, factors[1:]), decay)
            # Each root is taken alone, as the quotient of two mean squares may be out of range.
            y = g * (1 / root(row)) * (1 / root(column)) * root(mean_over(row, factors[1:]))
            new = {"v_row": row, "v_col": column}
        else:
            new = {"v": average(slots["v"], square, decay)}
            y = g / root(new["v"])
        rate = ng.cast(step.lr, step.n.dtype)
        if step["clipping_threshold"] is not None:
            rate = rate / ng.maximum(ng.cast(_rms(y), rate.dtype) / step["clipping_threshold"], 1)
        if step["multiply_by_parameter_scale"]:
            rate = rate * ng.maximum(ng.cast(_rms(p), rate.dtype), step["eps2"])
        delta = times(rate, y)
        if "m" in slots:
            delta = new["m"] = average(slots["m"], delta, step["beta1"])
        return delta, new
