"""Forward and reverse derivatives of op graphs.

Forward mode applies each op's JVP rule. Reverse mode linearises an op with that same rule, then
transposes the linear ops that come out; an op that is linear already is transposed directly.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ngraph.graph.context import building, overriding
from ngraph.graph.errors import agreed, axes_error, explain, require_real, value_error
from ngraph.graph.op import NONE, Kind, Op, ancestors
from ngraph.graph.rules import filled
from ngraph.graph.storage import CONSTANT, STORAGE, constant, is_number, operand
from ngraph.ops.elementwise.base import SHORTCUT, cast, needing, typed
from ngraph.ops.reductions.basic import SUM, reduce_over
from ngraph.ops.rules import MissingDerivative, tangent_dtype, total
from ngraph.ops.views import BROADCAST, broadcast
from ngraph.util.source import derivative_source, warn
from ngraph.util.walk import postorder

__all__ = ["deriv"]

# Stands for an input's tangent while an op is linearised.
_TANGENT = Kind("tangent", through=NONE, holds_complex=True)


def _differentiating(op: Op) -> AbstractContextManager[None]:
    return overriding(source=derivative_source(op.source, op.kind.name), primal=op)


def fit(derivative: Any, like: Op) -> Any:
    """A tangent or a cotangent, summed, broadcast and cast to suit `like`."""
    if not isinstance(derivative, Op):
        return derivative
    if derivative.axes != like.axes:
        derivative = broadcast(reduce_over(SUM, derivative, derivative.axes - like.axes), like.axes)
    return cast(derivative, tangent_dtype(like))


def zero_derivative(x: Op) -> Op:
    zeros = filled(0, x.axes, tangent_dtype(x))
    zeros.is_positional = x.is_positional
    return zeros


def or_zeros(derivative: Op | None, like: Op) -> Op:
    return zero_derivative(like) if derivative is None else derivative


def _differentiable(op: Op, by: Container[Op]) -> slice:
    """Which inputs of `op` derivatives pass through, on their way to the ops `by`."""
    return slice(1) if op.kind is SHORTCUT and op.inputs[2] in by else op.kind.through


def _jvp_of(op: Op, tangents: Sequence[Any]) -> Any:
    if op.kind.jvp is None:
        problem = f"{op.kind.name} has no {'forward-mode ' * bool(op.kind.vjp)}derivative"
        way_out = (
            "use ng.vjp, ng.grad or ng.custom_jvp" if op.kind.vjp else "give one with ng.custom_jvp"
        )
        fix = f"wrap its operand in ng.stop_gradient, or {way_out}"
        raise MissingDerivative(explain(problem, op.inputs, fix))
    return fit(op.kind.jvp(op, tangents), op)


def push_forward(outputs: Sequence[Op], seeds: Mapping[Op, Op], since: int = 0) -> list[Op | None]:
    """The tangent of each output, or None where it is zero, given the tangents `seeds`.

    Ops older than the serial `since` count as constants.
    """

    def passing(op: Op) -> slice:
        return NONE if op.serial < since else _differentiable(op, seeds)

    tangents: dict[Op, Any] = {}
    for op in postorder(outputs, lambda op: op.inputs[passing(op)]):
        through = passing(op)
        incoming: list[Any] = [None] * len(op.inputs)
        incoming[through] = [tangents[x] for x in op.inputs[through]]
        with _differentiating(op):
            tangent = _jvp_of(op, incoming) if any(t is not None for t in incoming) else None
            tangents[op] = total([tangent, seeds[op]]) if op in seeds else tangent
    return [tangents[op] for op in outputs]


def _gathered(cotangents: Iterable[Any]) -> Any:
    """The sum of cotangents. Those of an op with several results are dicts by position."""
    cotangents = [cotangent for cotangent in cotangents if cotangent is not None]
    if not cotangents or isinstance(cotangents[0], Op):
        return total(cotangents)
    positions = sorted({position for cotangent in cotangents for position in cotangent})
    return {
        position: total(cotangent.get(position) for cotangent in cotangents)
        for position in positions
    }


def _transposed_jvp(op: Op, position: int, cotangent: Op) -> Op | None:
    x = op.inputs[position]
    symbol = Op(_TANGENT, (), x.axes, tangent_dtype(x))
    tangent = _jvp_of(op, [symbol if n == position else None for n in range(len(op.inputs))])
    if tangent is None:
        return None
    # Older ops cannot depend on the symbol, so this walk stays within the rule's own ops.
    return Backward({tangent: cotangent}, since=symbol.serial).cotangent_of(symbol)


class Backward:
    """The cotangents that flow back from some ops. Each is built when first asked for, and once.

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
        self._cotangents: dict[Op, Any] = {}
        self._joint: dict[Op, Sequence[Any]] = {}
        # The ops that have a shortcut around them.
        self.bypassed: set[Op] = set()

        def positions(op: Op) -> range:
            is_end = op.serial < since or op in stops
            return range(0 if is_end else len(op.inputs))[_differentiable(op, by)]

        for op in reversed(postorder(seeds, lambda op: [op.inputs[n] for n in positions(op)])):
            if op.kind is SHORTCUT:
                self.bypassed.add(op.inputs[2])
            for position in positions(op):
                self._users.setdefault(op.inputs[position], []).append((op, position))

    def reaches(self, x: Op) -> bool:
        return x in self._users or x in self._seeds

    def _pending_users(self, op: Op) -> list[Op]:
        return [user for user, _ in self._users.get(op, ()) if user not in self._cotangents]

    def cotangent_of(self, x: Op) -> Op | None:
        if x not in self._cotangents:
            for op in postorder([x], self._pending_users):
                with _differentiating(op):
                    parts = [self._part(*use) for use in self._users.get(op, ())]
                    self._cotangents[op] = _gathered([self._seeds.get(op), *parts])
        cotangent: Op | None = self._cotangents[x]
        return cotangent

    def _part(self, user: Op, position: int) -> Any:
        """What `user` hands back to its input at `position`."""
        cotangent, kind = self._cotangents[user], user.kind
        if cotangent is None:
            return None
        with _differentiating(user):
            if kind.vjp is not None:
                if user not in self._joint:
                    self._joint[user] = kind.vjp(user, cotangent)
                part = self._joint[user][position]
                if isinstance(part, Exception):
                    raise part
            else:
                part = (kind.transpose or _transposed_jvp)(user, position, cotangent)
            return fit(part, user.inputs[position])


def as_seed(cotangent: Any, y: Op, role: str = "the error") -> Op:
    """What the user gave as a cotangent or a tangent for `y`."""
    if is_number(cotangent):
        cotangent = typed(cotangent, tangent_dtype(y))
    elif not isinstance(cotangent, Op) and np.shape(cotangent) == y.axes.lengths:
        cotangent = constant(cotangent, y.axes, tangent_dtype(y))
    cotangent = operand(cotangent)
    has_other_shape = y.is_positional and cotangent.axes.lengths != y.axes.lengths
    if has_other_shape or not cotangent.axes.is_equal_set(y.axes):
        raise axes_error(
            f"{role} must have the axes of the op that it belongs to",
            {"op": y, "given": cotangent},
            "give both the same axes, in any order",
        )
    agreed("differentiate", y.axes, [y, cotangent])
    seed: Op = fit(cotangent, y)
    if None in y.axes.lengths + cotangent.axes.lengths:
        # Lowering this op compares the lengths that come late.
        return Op(BROADCAST, [seed], y.axes, seed.dtype)
    return seed


# Each derivative keeps its backward pass alive, and with it the ops whose ids are in the key.
_shared: WeakValueDictionary[tuple[int, int, bool], Backward] = WeakValueDictionary()


def _backward_from(y: Op, cotangent: Any, x: Op) -> Backward:
    """The backward pass of `y`, which all its derivatives share."""
    if cotangent is None:
        require_real("deriv without an `error`", y)
    if cotangent is None and y.axes:
        raise axes_error(
            "deriv of a tensor needs an `error`",
            [y],
            "sum it to a scalar first, as with ng.sum(y, out_axes=()), or give `error`",
        )
    # To a variable, what an optimizer wrote earlier in a trace is a given.
    is_traced_storage = building.trace is not None and x.kind is STORAGE
    stops = building.trace.updates if building.trace and is_traced_storage else frozenset()
    # Storage is read afresh at each mention, and a raw array may have changed.
    is_shared = cotangent is None or (isinstance(cotangent, Op) and cotangent.kind is not STORAGE)
    key = id(y), id(cotangent), bool(stops)
    known = _shared.get(key) if is_shared else None
    if known is not None and x not in known.bypassed:
        return known
    backward = Backward({y: as_seed(1 if cotangent is None else cotangent, y)}, stops=stops, by={x})
    if is_shared and x not in backward.bypassed:
        _shared[key] = backward
    return backward


def require_tensor(x: Any) -> None:
    if not isinstance(x, Op) or not x.has_value:
        raise value_error(f"cannot differentiate by {x!r}", [], "give a tensor op")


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
    gradient = backward.cotangent_of(as_independent(independent, backward.reaches))
    if gradient is None:
        warn_if_unconnected(independent, [y])
        gradient = zero_derivative(independent)
    return needing(gradient, y, keeps=(backward, error))
