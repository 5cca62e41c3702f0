"""The solution from one time to another, with derivatives that solve equations of their own.

Derivatives of the steps themselves would be wrong wherever the solution is easier than they are,
as at an equilibrium. So tangents and adjoints have their own control of the error.
"""

import dataclasses
from typing import Any, NamedTuple

import ngraph.core as ng
from ngraph.autodiff.control.methods import Changes, Gradients, Method, available, pulled, pushed
from ngraph.autodiff.derivatives import or_zeros, zero_derivative
from ngraph.core import Op
from ngraph.graph.bodies import Body, parameter
from ngraph.krylov.vectors import Vector, scalar
from ngraph.ops.elementwise.base import chain, widened
from ngraph.ops.rules import MissingDerivative
from ngraph.solvers.functions import spoiled
from ngraph.solvers.ode.checkpoints import in_reverse
from ngraph.solvers.ode.dormand_prince import REACHED, Progress, Stepper, interpolant
from ngraph.util.dtypes import BOOL


class _Interval(NamedTuple):
    """The last inputs of a flow. The first of them is also the last argument of its field."""

    start: Op
    end: Op
    size: Op
    rtol: Op
    atol: Op


def _unit(seeds: list[Op]) -> Op:
    """What to divide a derivative by, so that `atol` means the same whatever its scale is."""
    largest = ng.stop_gradient(Vector(seeds).largest())
    return ng.where(largest, ng.maximum(largest, 1e-30), 1.0)


@dataclasses.dataclass(frozen=True, eq=False)
class Flow(Method):
    """`field` maps the parts of `y`, constants and the time to the parts of the slope.

    The inputs are those parts, the constants and an `_Interval`. The outputs are the last `y` that
    was reached, a flag, the number of steps tried, and the size for the next.
    """

    field: Body
    max_steps: int

    @property
    def count(self) -> int:
        return len(self.field.outputs)

    @property
    def time(self) -> int:
        """The position of the starting time, which the final one follows."""
        return len(self.field.parameters) - 1

    def split(self, inputs: list[Op]) -> tuple[Vector, list[Op], _Interval]:
        y, constants = inputs[: self.count], inputs[self.count : self.time]
        return Vector(y), constants, _Interval(*inputs[self.time :])

    def stepper(self, inputs: list[Op]) -> Stepper:
        _, constants, (_, end, _, rtol, atol) = self.split(inputs)

        def field(y: Vector, t: Op) -> Vector:
            return Vector(self.field.applied([*y.parts, *constants, t]))

        return Stepper(field, end, rtol, atol, self.max_steps, self.count)

    def compute(self, inputs: list[Op]) -> list[Op]:
        y, _, interval = self.split(inputs)
        last = self.stepper(inputs).integrate(y, interval.start, interval.size)
        return [*last.y.parts, last.flag, last.attempts, last.size]

    def _with_tangents(self, moving: list[int]) -> "Flow":
        """The flow of `y` and its tangent. Those of the constants at `moving` are constants too."""
        own, n = list(map(parameter, self.field.parameters)), self.count
        tangents = {k: parameter(zero_derivative(own[k])) for k in [*range(n), *moving]}
        changes, extra = pushed(self.field.applied, own, tangents), list(tangents.values())
        slopes = [*self.field.applied(own), *(or_zeros(changes.get(k), own[k]) for k in range(n))]
        parameters = [*own[:n], *extra[:n], *own[n:-1], *extra[n:], own[-1]]
        return Flow(Body(parameters, slopes), self.max_steps)

    def drift(self, inputs: list[Op], y: Vector, t: Op, duration: Op) -> Vector:
        """The slope at `y` and `t`, times a tangent of the time."""
        slope = self.stepper(inputs).field(y, t)
        return slope.map(lambda part: chain(part, duration))

    def jvp(self, inputs: list[Op], outputs: list[Op], tangents: Changes) -> Changes:
        (y, constants, interval), n = self.split(inputs), self.count
        change = Vector(or_zeros(tangents.get(k), part) for k, part in enumerate(y.parts))
        if self.time in tangents:
            change -= self.drift(inputs, y, interval.start, tangents[self.time])
        moving = [k for k in sorted(tangents) if n <= k < self.time]
        seeds = [*change.parts, *(tangents[k] for k in moving)]
        unit = _unit(seeds)
        seeds = (Vector(seeds) * (1 / unit)).parts
        joint = [*y.parts, *seeds[:n], *constants, *seeds[n:], *interval]
        *ends, flag, _, _ = self._with_tangents(moving)(joint)
        change = Vector(spoiled(part, ng.not_equal(flag, REACHED)) for part in ends[n:]) * unit
        if self.time + 1 in tangents:
            change += self.drift(inputs, Vector(outputs[:n]), interval.end, tangents[self.time + 1])
        return dict(enumerate(change.parts))

    def vjp(self, inputs: list[Op], outputs: list[Op], cotangents: Changes) -> Gradients:
        seeds = [or_zeros(cotangents.get(k), outputs[k]) for k in range(self.count)]
        # A trial, which shows what the field has derivatives by.
        found = dict(pulled(self.field.applied, inputs[: self.time + 1], dict(enumerate(seeds))))
        for k in range(self.count):
            available(found.get(k))
        moving = [k for k in range(self.count, self.time) if isinstance(found.get(k), Op)]
        adjoint = _Adjoint(self, moving)
        return found | dict(zip(adjoint.places, adjoint([*inputs, *seeds])))


@dataclasses.dataclass(frozen=True, eq=False)
class _Adjoint(Method):
    """From a flow's inputs and then cotangents of `y`, those of the inputs at `places`.

    It reads `y` off the forward steps, as a dissipative system cannot be solved backwards. Its own
    derivatives are adjoints of the flow with tangents, so no loop is ever differentiated.
    """

    flow: Flow
    moving: list[int]

    @property
    def places(self) -> list[int]:
        return [*range(self.flow.count), *self.moving, self.flow.time, self.flow.time + 1]

    def compute(self, inputs: list[Op]) -> list[Op]:
        flow, n = self.flow, self.flow.count
        inputs, seeds = inputs[:-n], Vector(inputs[-n:])
        (y, constants, interval), forward = flow.split(inputs), flow.stepper(inputs)

        def step_back(carry: tuple[Any, ...], start: Progress, end: Op) -> tuple[Any, ...]:
            state, size, has_failed, last = carry
            y_at = interpolant(forward.field, start, end)

            def field(state: Vector, t: Op) -> Vector:
                arguments = [*y_at(t).parts, *constants, t]
                found = pulled(flow.field.applied, arguments, dict(enumerate(state.parts[:n])))
                slopes = zip((available(found.get(k)) for k in self.places[:-2]), state.parts)
                return Vector(-widened(or_zeros(slope, like)) for slope, like in slopes)

            stop = ng.where(has_failed, end, start.t)
            done = dataclasses.replace(forward, field=field, end=stop).integrate(state, end, size)
            has_failed = ng.cast(ng.logical_or(has_failed, ng.not_equal(done.flag, REACHED)), BOOL)
            last = start.y.map(lambda new, old: ng.where(start.is_running, old, new), last)
            return done.y, done.size, has_failed, last

        unit = _unit(seeds.parts)
        integrals = [widened(zero_derivative(inputs[k])) for k in self.moving]
        first = Vector((seeds * (1 / unit)).parts + integrals), interval.size, ng.cast(0, BOOL), y
        start = forward.start(y, interval.start, interval.size)
        (state, _, has_failed, last), is_cut_short = in_reverse(forward, start, step_back, first)
        # Times that were not reached do no harm unless something depends on them.
        is_lost = ng.logical_and(ng.logical_or(has_failed, is_cut_short), seeds.largest())
        state = state.map(lambda part: spoiled(part, is_lost)) * unit

        def by_time(y: Vector, t: Op, cotangents: list[Op]) -> Op:
            def drift(own: list[Op]) -> list[Op]:
                return flow.drift(inputs, y, t, own[0]).parts

            return or_zeros(available(pulled(drift, [t], dict(enumerate(cotangents))).get(0)), t)

        by_start = -by_time(y, interval.start, state.parts[:n])
        by_end = spoiled(by_time(last, interval.end, seeds.parts), is_lost)
        return [*state.parts, scalar(by_start), scalar(by_end)]

    def _curvature(self, inputs: list[Op], tangents: Changes) -> Gradients:
        """The gradient of the cotangents' product with the flow's tangent, given `tangents`."""
        n = self.flow.count

        def tangent(own: list[Op]) -> list[Op]:
            return list(self.flow.jvp(own, self.flow(own), tangents).values())

        return pulled(tangent, inputs[:-n], dict(enumerate(inputs[-n:])))

    def jvp(self, inputs: list[Op], outputs: list[Op], tangents: Changes) -> Changes:
        n, first = self.flow.count, len(inputs) - self.flow.count
        terms: list[list[Op]] = [[] for _ in outputs]
        if any(k >= first for k in tangents):
            seeds = [or_zeros(tangents.get(k), inputs[k]) for k in range(first, first + n)]
            terms = [[term] for term in self([*inputs[:first], *seeds])]
        if moved := {k: t for k, t in tangents.items() if k <= self.flow.time + 1}:
            found = self._curvature(inputs, moved)
            for own, k, y in zip(terms, self.places, outputs):
                own.append(or_zeros(available(found.get(k)), y))
        return {k: sum(own[1:], own[0]) for k, own in enumerate(terms) if own}

    def vjp(self, inputs: list[Op], outputs: list[Op], cotangents: Changes) -> Gradients:
        """Second derivatives are symmetric, so the cotangents serve as tangents."""
        own = inputs[: -self.flow.count]
        tangents = {self.places[k]: cotangent for k, cotangent in cotangents.items()}
        found: dict[int, Op | MissingDerivative] = dict(self._curvature(inputs, tangents))
        changes = self.flow.jvp(own, self.flow(own), tangents)
        return found | {len(own) + k: change for k, change in changes.items()}
