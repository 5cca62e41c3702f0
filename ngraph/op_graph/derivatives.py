"""Forward and reverse derivatives of op graphs.

Forward mode applies each op's JVP rule. Reverse mode linearises an op with that same rule, then
transposes the linear ops that come out; an op that is linear already is transposed directly.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ngraph.op_graph.context import overriding
from ngraph.op_graph.elementwise import cast, needing, typed
from ngraph.op_graph.errors import agreed, axes_error, explain
from ngraph.op_graph.op import NONE, Kind, Op, ancestors
from ngraph.op_graph.reductions import SUM, fold
from ngraph.op_graph.rules import filled, tangent_dtype, total
from ngraph.op_graph.storage import CONSTANT, STORAGE, is_number, operand
from ngraph.op_graph.views import BROADCAST, broadcast
from ngraph.util.source import warn
from ngraph.util.walk import postorder

__all__ = ["deriv"]

# Stands for an input's tangent while an op is linearised.
_TANGENT = Kind("tangent", through=NONE)


def fit(derivative: Any, like: Op) -> Any:
    """A tangent or an error, summed, broadcast and cast to suit `like`."""
    if not isinstance(derivative, Op):
        return derivative
    if derivative.axes != like.axes:
        derivative = broadcast(fold(SUM, derivative, derivative.axes - like.axes), like.axes)
    return cast(derivative, tangent_dtype(like))


def zeros_like(x: Op) -> Op:
    zeros = filled(0, x.axes, tangent_dtype(x))
    zeros.is_positional = x.is_positional
    return zeros


def _differentiable_inputs(op: Op) -> Sequence[Op]:
    return op.inputs[op.kind.through]


def _jvp_of(op: Op, tangents: Sequence[Any]) -> Any:
    if op.kind.jvp is None:
        raise NotImplementedError(
            explain(
                f"{op.kind.name} has no {'forward-mode ' * bool(op.kind.vjp)}derivative",
                op.inputs,
                "wrap its operand in ng.stop_gradient, or give one with ng.custom_gradient",
            )
        )
    return fit(op.kind.jvp(op, tangents), op)


def push_forward(outputs: Sequence[Op], seeds: Mapping[Op, Op]) -> list[Op | None]:
    """The tangent of each output, or None where it is zero, given the tangents `seeds`."""
    tangents: dict[Op, Any] = {}
    for op in postorder(outputs, _differentiable_inputs):
        incoming: list[Any] = [None] * len(op.inputs)
        incoming[op.kind.through] = [tangents.get(x) for x in _differentiable_inputs(op)]
        with overriding(source=op.source):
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
    """The errors that flow back from some ops. Each is built when first asked for, and once."""

    def __init__(self, seeds: Mapping[Op, Op], since: int = 0) -> None:
        self._seeds = seeds
        self._users: dict[Op, list[tuple[Op, int]]] = {}
        self._errors: dict[Op, Any] = {}
        self._joint: dict[Op, Sequence[Op | None]] = {}
        recent = lambda op: [x for x in _differentiable_inputs(op) if x.serial >= since]  # noqa: E731
        for op in reversed(postorder(seeds, recent)):
            for position in range(len(op.inputs))[op.kind.through]:
                self._users.setdefault(op.inputs[position], []).append((op, position))

    def _pending_users(self, op: Op) -> list[Op]:
        return [user for user, _ in self._users.get(op, ()) if user not in self._errors]

    def error_of(self, x: Op) -> Op | None:
        if x not in self._errors:
            for op in postorder([x], self._pending_users):
                with overriding(source=op.source):
                    parts = [self._part(*use) for use in self._users.get(op, ())]
                    self._errors[op] = _gathered([self._seeds.get(op), *parts])
        error: Op | None = self._errors[x]
        return error

    def _part(self, user: Op, position: int) -> Any:
        """What `user` hands back to its input at `position`."""
        error, kind = self._errors[user], user.kind
        if error is None:
            return None
        with overriding(source=user.source):
            if kind.vjp is not None:
                if user not in self._joint:
                    self._joint[user] = kind.vjp(user, error)
                part = self._joint[user][position]
            else:
                part = (kind.transpose or _transposed_jvp)(user, position, error)
            return fit(part, user.inputs[position])


def as_seed(error: Any, y: Op, role: str = "the error") -> Op:
    """What the user gave as an error or a tangent for `y`."""
    error = typed(error, tangent_dtype(y)) if is_number(error) else operand(error)
    if not error.axes.is_equal_set(y.axes):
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


def _backward_from(y: Op, error: Any) -> Backward:
    """The backward pass of `y`, kept on the op so that all its derivatives share one."""
    if error is None and y.axes:
        raise axes_error(
            "deriv of a tensor needs an `error`",
            [y],
            "sum it to a scalar first, as with ng.sum(y, out_axes=()), or give `error`",
        )
    known = y.__dict__.get("_backward")
    # Storage is read afresh at each mention, and a raw array may have changed.
    reusable = error is None or (isinstance(error, Op) and error.kind is not STORAGE)
    if known is None or known[0] is not error or not reusable:
        known = y.__dict__["_backward"] = (
            error,
            Backward({y: as_seed(1 if error is None else error, y)}),
        )
    backward: Backward = known[1]
    return backward


def deriv(dependent: Any, independent: Op, error: Any = None) -> Op:
    """The sum of `error` times the derivative of `dependent` by `independent`.

    The result has the axes of `independent`, and runs all that `dependent` needs.
    """
    y = operand(dependent)
    if not isinstance(independent, Op) or not independent.has_value:
        raise ValueError(
            explain(f"cannot differentiate by {independent!r}", [], "give a tensor op")
        )
    gradient = _backward_from(y, error).error_of(independent)
    if gradient is None:
        if independent.kind not in (STORAGE, CONSTANT) and independent not in set(ancestors([y])):
            warn(f"{independent!r} is no part of {y!r}, so the derivative is zero")
        gradient = zeros_like(independent)
    return needing(gradient, y)
