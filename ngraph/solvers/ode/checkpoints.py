"""Visiting the steps of a solution from last to first, with few of them in memory.

Step numbers are written in base 16. Each has a slot for its last nonzero digit and that digit's
place, so the slots hold the latest 16 steps, the latest 16 multiples of 16, and so on. Going back
past a multiple takes its block of steps again: one more pass for each digit of the steps taken.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import ngraph.core as ng
from ngraph.core import Op
from ngraph.graph.positions import InternalAxis
from ngraph.krylov.system import RUNNING
from ngraph.ops.indexing.gather import gathered, scattered
from ngraph.solvers.ode.dormand_prince import REACHED, Progress, Stepper
from ngraph.util import trees
from ngraph.util.dtypes import BOOL, INT64

_BASE = 16

T = TypeVar("T")


def _slot(step: Op, places: int) -> tuple[Op, Op]:
    """The slot of a step, and the unit of its last nonzero digit."""
    first, unit = ng.cast(0, INT64), ng.cast(1, INT64)
    for place in range(1, places):
        is_multiple = ng.equal(step % _BASE**place, 0)
        first = ng.where(is_multiple, place * _BASE, first)
        unit = ng.where(is_multiple, _BASE**place, unit)
    return first + step // unit % _BASE, unit


def in_reverse(
    stepper: Stepper, start: Progress, visit: Callable[[T, Progress, Op], T], carry: T
) -> tuple[T, Op]:
    """`carry = visit(carry, step's start, time at its end)`, first for an empty step at the end.

    Also whether the solution fails to get there, in which case all that it visits is that step.
    """
    places = len(f"{min(stepper.max_steps, 2**60 - 1):x}")
    slots, (leaves, structure) = InternalAxis(places * _BASE), trees.flatten(start)

    def saved(store: list[Op], progress: Progress) -> list[Op]:
        slot, new = _slot(progress.steps, places)[0], trees.flatten(progress)[0]
        return [scattered(rows, slots, slot, x, adds=False) for rows, x in zip(store, new)]

    def advance(state: tuple[Progress, list[Op]]) -> tuple[Progress, list[Op]]:
        return stepper.attempt(state[0]), saved(state[1], state[0])

    def go_back(state: tuple[Any, ...]) -> tuple[Any, ...]:
        goal, _, progress, store, end, carry = state
        progress, store = ng.while_loop(
            lambda state: ng.logical_and(state[0].is_running, state[0].steps < goal),
            advance,
            (progress, store),
        )
        has_failed = ng.logical_and(
            ng.not_equal(progress.flag, RUNNING), ng.not_equal(progress.flag, REACHED)
        )
        carry = visit(carry, progress, ng.where(has_failed, progress.t, end))
        earlier = ng.maximum(progress.steps - _slot(progress.steps, places)[1], 0)
        slot = _slot(earlier, places)[0]
        restored = structure.build(gathered(rows, slots, slot) for rows in store)
        goal = ng.where(has_failed, -1, progress.steps - 1)
        return goal, ng.cast(has_failed, BOOL), restored, store, progress.t, carry

    store = [ng.broadcast(ng.zeros_like(x), slots + x.axes) for x in leaves]
    first = ng.cast(2**62, INT64), ng.cast(False, BOOL), start, store, stepper.end, carry
    _, has_failed, *_, carry = ng.while_loop(lambda state: state[0] >= 0, go_back, first)
    return carry, has_failed
