"""Limited-memory BFGS (Liu and Nocedal, 1989)."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import ngraph.core as ng
from ngraph.core import Op
from ngraph.graph.errors import value_error
from ngraph.graph.positions import InternalAxis
from ngraph.krylov.system import RUNNING, first_flag
from ngraph.krylov.vectors import Vector, ratio, scalar
from ngraph.ops.elementwise.base import widened
from ngraph.ops.indexing.gather import gathered, scattered
from ngraph.solvers.functions import State, chosen, closed, require_function, setting
from ngraph.solvers.minimization import optimum
from ngraph.solvers.minimization.line_search import Point, line_search
from ngraph.tracing.running import run
from ngraph.util import checks, trees
from ngraph.util.dtypes import INT32, INT64, is_complex

# The iterations in a row that may lower neither the value nor the gradient.
_PATIENCE = 10


class MinimizeResult(NamedTuple):
    """`flag` is 0 for a gradient within `gtol`, 1 if rounding allows no more progress, 2 after
    `maxiter`, 3 if the line search failed, and 4 if the value or gradient at `x0` is not finite.
    """

    x: Any
    flag: Any
    value: Any
    gradient: Any
    iterations: Any
    evaluations: Any

    @property
    def converged(self) -> Any:
        """Whether `flag` is 0 or 1."""
        return self.flag <= optimum.AT_PRECISION


class _Pair(NamedTuple):
    """A step, the gradient's change over it, and 1 over their product."""

    step: Vector
    change: Vector
    weight: Op


class _Memory(NamedTuple):
    """The latest of `total` pairs, in a ring, and the inverse curvature along the last."""

    pairs: _Pair
    total: Op
    scale: Op

    def with_pair(self, ring: ng.Axis, step: Vector, change: Vector) -> "_Memory":
        product = step.dot(change)
        scale = product / change.dot(change)
        is_convex = ng.logical_and(product > 0, ng.isfinite(scale + 1 / product))

        def added() -> _Memory:
            (rows, structure), place = trees.flatten(self.pairs), self.total % ring.length
            new = trees.flatten(_Pair(step, change, 1 / product))[0]
            pairs = (scattered(x, ring, place, y, adds=False) for x, y in zip(rows, new))
            return _Memory(structure.build(pairs), self.total + 1, scale)

        memory: _Memory = ng.cond(is_convex, added, lambda: self)
        return memory

    def direction(self, ring: ng.Axis, gradient: Vector) -> Vector:
        """The two-loop recursion. With no pairs, it gives a step whose largest element is 1."""
        oldest = ng.maximum(self.total - ring.length, 0)

        def pair(n: Op) -> Any:
            return trees.map_leaves(lambda x: gathered(x, ring, n % ring.length), self.pairs)

        def back(carry: tuple[Op, Vector, Op]) -> tuple[Op, Vector, Op]:
            n, q, shares = carry
            step, change, weight = pair(n)
            share = weight * step.dot(q)
            shares = scattered(shares, ring, n % ring.length, share, adds=False)
            return n - 1, q - change * share, shares

        def forth(carry: tuple[Op, Vector]) -> tuple[Op, Vector]:
            n, r = carry
            step, change, weight = pair(n)
            share = gathered(shares, ring, n % ring.length)
            return n + 1, r + step * (share - weight * change.dot(r))

        newest = self.total - 1, gradient, ng.zeros_like(self.pairs.weight)
        _, q, shares = ng.while_loop(lambda carry: carry[0] >= oldest, back, newest)
        scale = ng.where(self.total, self.scale, ratio(1, gradient.largest()))
        r: Vector = ng.while_loop(lambda c: c[0] < self.total, forth, (oldest, q * scale))[1]
        return r * -1


class _Carry(NamedTuple):
    flag: Op
    iterations: Op
    evaluations: Op
    point: Point
    memory: _Memory
    # The least value and gradient so far, and the iterations since either fell.
    records: tuple[Op, Op]
    stalls: Op
    steepest: Op


@dataclasses.dataclass(frozen=True, eq=False)
class _Lbfgs(optimum.Optimum):
    history: int

    def compute(self, inputs: list[Op]) -> list[Op]:
        *constants, gtol, maxiter = inputs[self.count :]
        ring = InternalAxis(self.history)

        def evaluate(x: Vector) -> Point:
            *gradient, value = self.objective.applied([*x.parts, *constants])
            return Point(x, scalar(value), Vector(gradient))

        def iteration(old: _Carry) -> _Carry:
            # The first search goes nowhere. It evaluates `x0`, so that `f` is compiled only once.
            is_first = ng.equal(old.evaluations, 0)
            direction = old.memory.direction(ring, old.point.gradient)
            search = line_search(evaluate, old.point, direction, self.eps, is_first)
            x, value, gradient = search.best
            memory = old.memory.with_pair(ring, x - old.point.x, gradient - old.point.gradient)
            # After a failed search, the next goes straight downhill.
            memory = memory._replace(total=ng.where(search.is_accepted, memory.total, 0))
            steepness, (least, flattest) = gradient.largest(), old.records
            improves = ng.logical_or(value + self.eps * abs(value) < least, steepness < flattest)
            lows = ng.minimum(value, least), ng.minimum(steepness, flattest)
            stalls, count = ng.where(improves, 0, old.stalls + 1), old.iterations + 1
            is_last_resort = ng.logical_not(ng.logical_or(search.is_accepted, old.memory.total))
            is_stuck = stalls >= ng.where(is_last_resort, 1, _PATIENCE)
            # Rounding leaves a gradient far smaller than those around it, and a kink does not.
            steepest = ng.maximum(old.steepest, search.steepest)
            is_level = ng.logical_and(search.is_at_minimum, steepness <= self.eps**0.25 * steepest)
            flag = first_flag(
                [
                    (optimum.NOT_FINITE, ng.logical_not(ng.isfinite(value + steepness))),
                    (optimum.NOT_FINITE, ng.logical_not(ng.isfinite(x.largest()))),
                    (optimum.SMALL_GRADIENT, steepness <= gtol),
                    (optimum.AT_PRECISION, ng.logical_and(is_stuck, is_level)),
                    (optimum.SEARCH_FAILED, is_stuck),
                    (optimum.OUT_OF_ITERATIONS, ng.logical_not(count < maxiter)),
                ]
            )
            evaluations = old.evaluations + search.trials
            records = chosen(improves, lows, old.records)
            return _Carry(flag, count, evaluations, search.best, memory, records, stalls, steepest)

        x, zero, inf = Vector(inputs[: self.count]), ng.cast(0, INT32), scalar(float("inf"))
        empty = _Pair(x.zeros(), x.zeros(), scalar(0.0))
        pairs = trees.map_leaves(lambda part: ng.broadcast(part, ring + part.axes), empty)
        point, memory = Point(x, inf, x.zeros()), _Memory(pairs, ng.cast(0, INT64), scalar(1.0))
        start = _Carry(first_flag([]), zero - 1, zero, point, memory, (inf, inf), zero, scalar(0.0))
        end = ng.while_loop(lambda carry: ng.equal(carry.flag, RUNNING), iteration, start)
        x, value, gradient = end.point
        value = ng.cast(value, self.objective.outputs[-1].dtype)
        return [*x.parts, value, end.flag, end.iterations, end.evaluations, *gradient.parts]


def lbfgs(
    f: Callable[[Any], Any], x0: Any, *, gtol: Any = None, maxiter: Any = None, history: int = 10
) -> MinimizeResult:
    """Minimizes the smooth scalar `f(x)` from `x0`, a tensor or a tree, in up to 10,000 iterations.

    `gtol` bounds the gradient's elements: by default 1e-8, or 1e-5 in float32. Derivatives of `x`
    and `value`, by whatever `f` closes over, are those of the exact minimum.
    """
    require_function(f, "x")
    history = checks.positive_count("history", history)

    def traced(x0: Any, gtol: Any, maxiter: Any) -> MinimizeResult:
        state = State(x0, "x0")
        if unreal := [x for x in state.parts if is_complex(x.dtype)]:
            raise value_error("x0 must be real", unreal, "give its real and imaginary parts")

        def objective(x: list[Op]) -> list[Op]:
            gradient, value = ng.grad(lambda x: f(state.tree(x)), return_value=True)(x)
            return [*gradient, widened(value)]

        body, constants = closed(objective, state.parts)
        if gtol is None:
            gtol = 1e-5 if state.is_single_precision else 1e-8
        settings = scalar(gtol), scalar(10_000 if maxiter is None else maxiter)
        found, n = _Lbfgs(body, history)([*state.parts, *constants, *settings]), len(state.parts)
        value, flag, iterations, evaluations, *gradient = found[n:]
        x = state.result(found[:n])
        return MinimizeResult(x, flag, value, state.result(gradient), iterations, evaluations)

    limits = setting("gtol", gtol, checks.non_negative), setting("maxiter", maxiter, checks.count)
    result: MinimizeResult = run(traced, x0, *limits)
    return result
