"""Adaptive steps of the Runge-Kutta pair of orders 5 and 4 (Dormand and Prince, 1980)."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import ngraph.core as ng
from ngraph.core import Op
from ngraph.krylov.system import RUNNING, first_flag
from ngraph.krylov.vectors import Vector, scalar
from ngraph.solvers.functions import chosen
from ngraph.util.dtypes import INT64

REACHED, OUT_OF_STEPS, UNDERFLOW, NOT_FINITE = range(4)

Field: TypeAlias = Callable[[Vector, Op], Vector]

_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
_ROWS = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
# The quartic term of the interpolant (Shampine, 1986).
_QUARTIC = (
    -12715105075 / 11282082432,
    0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
)
_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10.0


class Progress(NamedTuple):
    """`size` is the length of the next step to try. `steps` counts the accepted `attempts`."""

    flag: Op
    t: Op
    y: Vector
    slope: Vector
    size: Op
    steps: Op
    attempts: Op

    @property
    def is_running(self) -> Op:
        return ng.equal(self.flag, RUNNING)


def _combined(weights: Sequence[float], slopes: Sequence[Vector], h: Op) -> Vector:
    return functools.reduce(Vector.__add__, (k * w for w, k in zip(weights, slopes) if w)) * h


def _stages(field: Field, start: Progress, end: Op) -> tuple[Vector, list[Vector]]:
    """The state at the time `end`, and the seven slopes, of which the last is the one there."""
    slopes, h = [start.slope], end - start.t
    for node, row in zip(_NODES, _ROWS):
        y = start.y + _combined(row, slopes, h)
        slopes.append(field(y, end if node == 1 else start.t + node * h))
    return y, slopes


def interpolant(field: Field, start: Progress, end: Op) -> Callable[[Op], Vector]:
    """The state at any time within the step from `start` to `end`."""
    (y, slopes), h = _stages(field, start, end), end - start.t
    linear = y - start.y
    square = slopes[0] * h - linear
    cubic, quartic = linear - slopes[-1] * h - square, _combined(_QUARTIC, slopes, h)

    def at(t: Op) -> Vector:
        s = ng.where(h, (t - start.t) / h, 0)
        return start.y + (linear + (square + (cubic + quartic * (1 - s)) * s) * (1 - s)) * s

    return at


def _least_size(t: Op) -> Op:
    return ng.maximum(16 * sys.float_info.epsilon * abs(t), sys.float_info.min)


@dataclasses.dataclass(frozen=True, eq=False)
class Stepper:
    """Steps towards the time `end`.

    Parts after the first `essential` are integrals that feed nothing, and need not be finite.
    """

    field: Field
    end: Op
    rtol: Op
    atol: Op
    max_steps: int
    essential: int

    def _norm(self, v: Vector, *states: Vector) -> Op:
        """In units of the tolerance, the root mean square of the part that has the largest."""
        norm = scalar(0.0)
        for n, (part, *ys) in enumerate(zip(v.parts, *(y.parts for y in states))):
            size, magnitude = abs(part), functools.reduce(ng.maximum, map(abs, ys))
            allowed = ng.cast(self.atol, size.dtype) + ng.cast(self.rtol, size.dtype) * magnitude
            squares = ng.square(scalar(ng.where(size, size / allowed, 0)))
            is_finite = ng.isfinite(size + magnitude)
            squares = ng.where(is_finite, squares, float("nan") if n < self.essential else 0)
            count = ng.maximum(scalar(ng.tensor_size(squares, out_axes=())), 1)
            norm = ng.maximum(norm, ng.sum(squares, out_axes=()) / count)
        return ng.sqrt(norm)

    def start(self, y: Vector, t: Op, size: Op) -> Progress:
        """If `size` is 0, the first step changes `y` by about a hundredth."""
        slope, span, zero = self.field(y, t), abs(self.end - t), ng.cast(0, INT64)
        length, speed = self._norm(y, y), self._norm(slope, y)
        guess = ng.minimum(ng.maximum(length / speed, 1e-4 * span), span) / 100
        guess = ng.maximum(ng.where(length * speed > 0, guess, 1e-6 * span), 8 * _least_size(t))
        flag = first_flag(
            [
                (NOT_FINITE, ng.logical_or(ng.isnan(length), ng.logical_not(ng.isfinite(span)))),
                (REACHED, ng.equal(span, 0)),
                (NOT_FINITE, ng.isnan(speed)),
            ]
        )
        size = ng.where(ng.logical_or(size, ng.equal(span, 0)), size, guess)
        return Progress(flag, t, y, slope, size, zero, zero)

    def attempt(self, old: Progress) -> Progress:
        remaining = self.end - old.t
        is_last = old.size >= abs(remaining)
        t = ng.where(is_last, self.end, old.t + ng.sign(remaining) * old.size)
        y, slopes = _stages(self.field, old, t)
        error = self._norm(_combined(_ERROR, slopes, t - old.t), old.y, y)
        is_accepted, factor = error <= 1, _SAFETY * error**-0.2
        factor = ng.where(factor > _LEAST_FACTOR, ng.minimum(factor, _MOST_FACTOR), _LEAST_FACTOR)
        size, has_arrived = abs(t - old.t) * factor, ng.logical_and(is_last, is_accepted)
        # A step that was cut short to end on time says little about the next one.
        size = ng.where(has_arrived, ng.maximum(size, old.size), size)
        t, y, slope = chosen(is_accepted, (t, y, slopes[-1]), (old.t, old.y, old.slope))
        is_too_short, attempts = size < _least_size(t), old.attempts + 1
        flag = first_flag(
            [
                (REACHED, has_arrived),
                (NOT_FINITE, ng.logical_and(is_too_short, ng.isnan(error))),
                (UNDERFLOW, is_too_short),
                (OUT_OF_STEPS, attempts >= self.max_steps),
            ]
        )
        return Progress(flag, t, y, slope, size, old.steps + ng.cast(is_accepted, INT64), attempts)

    def integrate(self, y: Vector, t: Op, size: Op) -> Progress:
        start = self.start(y, t, size)
        end: Progress = ng.while_loop(lambda progress: progress.is_running, self.attempt, start)
        return end
