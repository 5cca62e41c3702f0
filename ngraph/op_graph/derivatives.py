"""Forward and reverse derivatives of op graphs.

Forward mode applies each op's JVP rule. Reverse mode linearises an op with that same rule, then
transposes the linear ops that come out; an op that is linear already is transposed directly.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ngraph.op_graph.context import building, overriding
from ngraph.op_graph.elementwise import SHORTCUT, cast, needing, typed
from ngraph.op_graph.errors import agreed, axes_error, explain
from ngraph.op_graph.op import NONE, Kind, Op, ancestors
from ngraph.op_graph.reductions import SUM, fold
from ngraph.op_graph.rules import filled, tangent_dtype, total
from ngraph.op_graph.storage import CONSTANT, STORAGE, constant, is_number, operand
from ngraph.op_graph.views import BROADCAST, broadcast
from ngraph.util.source import derivative_source, warn
from ngraph.util.walk import postorder

__all__ = ["deriv"]

# Stands for an input's tangent while an op is linearised.
_TANGENT = Kind("tangent", through=NONE)


class MissingDerivative(NotImplementedError, ValueError):
    """An op has no derivative of the kind that was asked for."""


def _differentiating(op: Op) -> AbstractContextManager[None]:
    return overriding(source=derivative_source(op.source, op.kind.name), primal=op)


def fit(derivative: Any, like: Op) -> Any:
    """A tangent or an error, summed, broadcast and cast to suit `like`."""
    if not isinstance(derivative, Op):
        return derivative
    if derivative.axes != like.axes:
        derivative = broadcast(fold(SUM, derivative, derivative.axes - like.axes), like.axes)
    return cast(derivative, tangent_dtype(like))


def zero_derivative(x: Op) -> Op:
    zeros = filled(0, x.axes, tangent_dtype(x))
    zeros.is_positional = x.is_positional
    return zeros


def _differentiable(op: Op, by: Container[Op]) -> slice:
    """Which inputs of `op` derivatives pass through, on their way to the ops `by`."""
    return slice(1) if op.kind is SHORTCUT and op.inputs[2] in by else op.kind.through


def _jvp_of(op: Op, tangents: Sequence[Any]) -> Any:
    if op.kind.jvp is None:
        problem = f"{op.kind.name} has no {'forward-mode ' * bool(op.kind.vjp)}derivative"
        way_out = "use ng.vjp or ng.grad" if op.kind.vjp else "give one with ng.custom_gradient"
        fix = f"wrap its operand in ng.stop_gradient, or {way_out}"
        raise MissingDerivative(explain(problem, op.inputs, fix))
    return fit(op.kind.jvp(op, tangents), op)


def push_forward(outputs: Sequence[Op], seeds: Mapping[Op, Op]) -> list[Op | None]:
    """The tangent of each output, or None where it is zero, given the tangents `seeds`."""
    tangents: dict[Op, Any] = {}
    for op in postorder(outputs, lambda op: op.inputs[_differentiable(op, seeds)]):
        through = _differentiable(op, seeds)
        incoming: list[Any] = [None] * len(op.inputs)
        incoming[through] = [tangents[x] for x in op.inputs[through]]
        with _differentiating(op):
            tangent = _jvp_of(op, incoming) if any(t is not None for t in incoming) else None
            tangents[op] = total([tangent, seeds[op]]) if op in seeds else tangent
    return [tangents[op] for op in outputs]


def _gathered(errors: Iterable[Any]) -> Any:
    """The sum of errors. Those of an op with several results are dicts by position."""
    errors = [error for error in errors if error is not None]
    if not errors or isinstance(errors[0], Op):
        return total(errors)
    positions = sorted({position for error in errors for position in error})
    return {position: total(error.get(position) for error in errors) for position in positions}


def _transposed_jvp(op: Op, position: int, error: Op) -> Op | None:
    x = op.inputs[position]
    symbol = Op(_TANGENT, (), x.axes, tangent_dtype(x))
    tangent = _jvp_of(op, [symbol if n == position else None for n in range(len(op.inputs))])
    if tangent is None:
        return None
    # Older ops cannot depend on the symbol, so this walk stays within the rule's own ops.
    return Backward({tangent: error}, since=symbol.serial).error_of(symbol)


class Backward:
    """The errors that flow back from some ops. Each is built when first asked for, and once.

    They go no further than ops older than the serial `since`, and than those in `stops`. They
    take no shortcut around the ops in `by`.
    """

    def __init__(
        self,
        seeds: Mapping[Op, Op],
        since: int = 0,
        stops: Container[Op] = frozenset(),
        by: Container[Op] = frozenset(),
    ) -> None:
        self._seeds = seeds
        self._users: dict[Op, list[tuple[Op, int]]] = {}
        self._errors: dict[Op, Any] = {}
        self._joint: dict[Op, Sequence[Any]] = {}

        def positions(op: Op) -> range:
            is_end = op.serial < since or op in stops
            return range(0 if is_end else len(op.inputs))[_differentiable(op, by)]

        for op in reversed(postorder(seeds, lambda op: [op.inputs[n] for n in positions(op)])):
            for position in positions(op):
                self._users.setdefault(op.inputs[position], []).append((op, position))

    def reaches(self, x: Op) -> bool:
        return x in self._users or x in self._seeds

    def _pending_users(self, op: Op) -> list[Op]:
        return [user for user, _ in self._users.get(op, ()) if user not in self._errors]

    def error_of(self, x: Op) -> Op | None:
        if x not in self._errors:
            for op in postorder([x], self._pending_users):
                with _differentiating(op):
                    parts = [self._part(*use) for use in self._users.get(op, ())]
                    self._errors[op] = _gathered([self._seeds.get(op), *parts])
        error: Op | None = self._errors[x]
        return error

    def _part(self, user: Op, position: int) -> Any:
        """What `user` hands back to its input at `position`."""
        error, kind = self._errors[user], user.kind
        if error is None:
            return None
        with _differentiating(user):
            if kind.vjp is not None:
                if user not in self._joint:
                    self._joint[user] = kind.vjp(user, error)
                part = self._joint[user][position]
                if isinstance(part, Exception):
                    raise part
            else:
                part = (kind.transpose or _transposed_jvp)(user, position, error)
            return fit(part, user.inputs[position])


def as_seed(error: Any, y: Op, role: str = "the error") -> Op:
    """What the user gave as an error or a tangent for `y`."""
    if is_number(error):
        error = typed(error, tangent_dtype(y))
    elif not isinstance(error, Op) and np.shape(error) == y.axes.lengths:
        error = constant(error, y.axes, tangent_dtype(y))
    error = operand(error)
    has_other_shape = y.is_positional and error.axes.lengths != y.axes.lengths
    if has_other_shape or not error.axes.is_equal_set(y.axes):
        raise axes_error(
            f"{role} must have the axes of the op that it belongs to",
            {"op": y, "given": error},
            "give both the same axes, in any order",
        )
    agreed("differentiate", y.axes, [y, error])
    seed: Op = fit(error, y)
    if None in y.axes.lengths + error.axes.lengths:
        # Lowering this op compares the lengths that come late.
        return Op(BROADCAST, [seed], y.axes, seed.dtype)
    return seed


def _backward_from(y: Op, error: Any, x: Op) -> Backward:
    """The backward pass of `y`, kept on the op so that all its derivatives share one."""
    if error is None and y.axes:
        raise axes_error(
            "deriv of a tensor needs an `error`",
            [y],
            "sum it to a scalar first, as with ng.sum(y, out_axes=()), or give `error`",
        )
    # To a variable, what an optimizer wrote earlier in a trace is a given.
    is_traced_storage = building.trace is not None and x.kind is STORAGE
    stops = building.trace.updates if building.trace and is_traced_storage else frozenset()
    known = y.__dict__.get("_backward")
    # Storage is read afresh at each mention, and a raw array may have changed.
    reusable = error is None or (isinstance(error, Op) and error.kind is not STORAGE)
    key = id(error), bool(stops), x.serial if "_is_bypassed" in x.__dict__ else None
    if known is None or known[0] != key or not reusable:
        seeds = {y: as_seed(1 if error is None else error, y)}
        known = y.__dict__["_backward"] = key, error, Backward(seeds, stops=stops, by={x})
    backward: Backward = known[2]
    return backward


def require_tensor(x: Any) -> None:
    if not isinstance(x, Op) or not x.has_value:
        raise ValueError(explain(f"cannot differentiate by {x!r}", [], "give a tensor op"))


def as_independent(x: Op, reached: Callable[[Op], bool]) -> Op:
    """The op to differentiate by. In a trace, storage stands for its latest value in use."""
    if building.trace is None or x.kind is not STORAGE:
        return x
    return next(filter(reached, building.trace.versions(x)), x)


def warn_if_unconnected(x: Op, ys: Sequence[Op]) -> None:
    if x.kind not in (STORAGE, CONSTANT) and x not in set(ancestors(ys)):
        warn(f"{x!r} is no part of {', '.join(map(repr, ys))}, so the derivative is zero")


def deriv(dependent: Any, independent: Op, error: Any = None) -> Op:
    """The sum of `error` times the derivative of `dependent` by `independent`.

    The result has the axes of `independent`, and runs all that `dependent` needs.
    """
    y = operand(dependent)
    require_tensor(independent)
    backward = _backward_from(y, error, independent)
    gradient = backward.error_of(as_independent(independent, backward.reaches))
    if gradient is None:
        warn_if_unconnected(independent, [y])
        gradient = zero_derivative(independent)
    return needing(gradient, y)
