"""Shampoo."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any

import ngraph.core as ng
from ngraph.core import Op
from ngraph.ops.views import reshaped
from ngraph.optim.fields import Count, Flag, Fraction, NonNegative, OptionalPositive, PositiveCount
from ngraph.optim.hyper import LearningRate, accumulated, norm, root, squarable, times
from ngraph.optim.leaves import Slots
from ngraph.optim.preconditioning import applied, diagonal, every, gram
from ngraph.optim.rule import Rule, Step, full
from ngraph.util.checks import one_of
from ngraph.util.dtypes import FLOAT64


def _inverse_root(stats: Op, old: Op, exponent: Any, ridge: Any) -> Op:
    values, vectors = ng.linalg.eigh(ng.positional(ng.cast(stats, FLOAT64)))
    shifted = ng.maximum(values, 0) + ridge * ng.maximum(values.max(), 1e-6)
    power = ng.cast((vectors * shifted ** (-1 / exponent)) @ vectors.T, old.dtype)
    return ng.where(ng.isfinite(power).min(), ng.cast_axes(power, old.axes), old)


def _assembled(blocks: Sequence[Op], counts: Sequence[int], dim: int = 0) -> Op:
    if dim == len(counts):
        return blocks[0]
    size = len(blocks) // counts[dim]
    parts = [_assembled(blocks[n : n + size], counts, dim + 1) for n in range(0, len(blocks), size)]
    return parts[0] if len(parts) == 1 else ng.concatenate(parts, dim)


class Shampoo(Rule):
    """Shampoo (Gupta et al., 2018), in blocks and with grafting (Anil et al., 2020).

        stats   <- beta2 * stats + (1 - beta2) * gram(block)       for each block and axis
        precond <- (stats + ridge) ** (-1 / exponent)              by default twice the rank
        y        = each block times its precond along each axis, at the length of the graft
        m       <- beta1 * m + y
        p       <- p - lr * (y + beta1 * m)                        without nesterov: lr * m

    The graft is the step of SGD or Adagrad, and stands for `y` before `start_step`.
    """

    learning_rate: LearningRate
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    matrix_eps: NonNegative = 1e-6
    diagonal_eps: NonNegative = 1e-10
    block_size: PositiveCount = 128
    merge_dims: Flag = True
    max_dim: Count = 8192
    graft: Annotated[str, one_of("sgd", "adagrad")] = "sgd"
    nesterov: Flag = True
    exponent: OptionalPositive = None
    start_step: Count = 1
    statistics_every: PositiveCount = 1
    precondition_every: PositiveCount = 1

    _defaults = {"decay_mode": "inner"}
    _takes_inner_decay = _mixes_rows = True

    def _pieces(self, p: Op) -> list[list[range]]:
        """For each merged axis, the ranges that it is cut into. Empty if there are no blocks."""
        hyper, shape = self._hyper, list(map(len, p.axes))
        size = hyper["block_size"]
        if not p.size or any(length > hyper["max_dim"] for length in shape):
            return []
        if hyper["merge_dims"]:
            lengths, shape = [length for length in shape if length != 1], []
            for length in lengths:
                if shape and shape[-1] * length <= size:
                    shape[-1] *= length
                else:
                    shape.append(length)
        return [
            [range(n, min(n + size, length)) for n in range(0, length, size)] for length in shape
        ]

    def _first(self, p: Op) -> Slots:
        sizes = [len(piece) for block in itertools.product(*self._pieces(p)) for piece in block]
        adagrad = ["v"] if self._hyper["graft"] == "adagrad" else []
        return {
            "stats": [diagonal(size, self._hyper["matrix_eps"], p) for size in sizes],
            "precond": [diagonal(size, 1, p) for size in sizes],
            **dict.fromkeys(["m", "graft_m", *adagrad], full(p)),
        }

    def _preconditioned(self, g: Op, slots: Slots, step: Step) -> tuple[Op, dict[str, Any]]:
        pieces = self._pieces(g)
        whole = reshaped(g, [ranges[-1].stop for ranges in pieces])
        cuts = [
            tuple(slice(r.start, r.stop) for r in block) for block in itertools.product(*pieces)
        ]
        blocks = [whole[cut] for cut in cuts]
        beta = ng.cast(step["beta2"], FLOAT64)
        weight = ng.where(ng.equal(beta, 1), 1, 1 - beta)

        def gathered() -> list[Op]:
            sides = [(block, axis) for block in blocks for axis in block.axes]
            return [
                times(beta, x) + times(weight, gram(*side, x.axes))
                for x, side in zip(slots["stats"], sides)
            ]

        stats = every(step["statistics_every"], step.n, gathered, slots["stats"])
        exponent = 2.0 * len(pieces) if step["exponent"] is None else step["exponent"]

        def roots() -> list[Op]:
            return [
                _inverse_root(*pair, exponent, step["matrix_eps"])
                for pair in zip(stats, slots["precond"])
            ]

        precond = every(step["precondition_every"], step.n, roots, slots["precond"])
        remaining = iter(precond)
        for n, block in enumerate(blocks):
            for axis in block.axes:
                blocks[n] = applied(next(remaining), blocks[n], axis)
        y = _assembled(blocks, list(map(len, pieces)))
        return ng.cast_axes(y.reshape(g.axes.lengths), g.axes), {"stats": stats, "precond": precond}

    def _formula(self, p: Op, g: Op, slots: Slots, step: Step) -> tuple[Op, Slots]:
        g, graft, new = ng.broadcast(g, p.axes), g, dict(slots)
        if "v" in slots:
            new["v"] = accumulated(slots["v"], squarable(g))
            graft = squarable(g) / root(new["v"], step["diagonal_eps"])
        y = graft
        if slots["stats"]:
            y, matrices = self._preconditioned(squarable(g, g.size), slots, step)
            new |= matrices
        y = ng.cast(ng.cast(y, FLOAT64) / (norm(y) + 1e-16) * norm(graft), y.dtype)
        directions = []
        for name, push in (("graft_m", step.decayed(graft)), ("m", step.decayed(y))):
            m = new[name] = times(step["beta1"], slots[name]) + push
            directions.append(push + times(step["beta1"], m) if step["nesterov"] else m)
        return times(step.lr, ng.where(step.n < step["start_step"], *directions)), new
