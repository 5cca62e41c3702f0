"""One update as a pure function, which both calling styles and all wrappers go through."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.graph.errors import value_error
from ngraph.graph.rules import filled
from ngraph.optim.hyper import Hyper, Scalar, at_step
from ngraph.optim.leaves import Leaf, Slots, shown
from ngraph.optim.settings import FIXED, Settings
from ngraph.optim.state import OptimizerState
from ngraph.util import trees
from ngraph.util.dtypes import FLOAT64, INT64

# Among the overrides if the cost has been through the wrappers' `_scalers`.
SCALED = "cost is scaled"


@dataclass(frozen=True)
class Call:
    """What an optimizer is given for one update."""

    # Any numeric entry may be a float64 scalar op. The learning rate is that of this step.
    hyper: Hyper
    # The number of updates already made, as a float64 scalar.
    n: Op
    leaves: Sequence[Leaf]
    structure: trees.Structure
    state: OptimizerState
    # What the user gave for this call alone. Wrappers hand it on.
    overrides: Mapping[str, Any]
    # The factor of a norm clip that the caller has worked out, over more leaves than these.
    clip_factor: Scalar = 1.0


class Outcome(NamedTuple):
    """The new values and slots by path, for the leaves that have changed, and the rest of state."""

    values: Mapping[str, Op]
    slots: Mapping[str, Slots]
    inner: tuple[OptimizerState, ...] = ()
    shared: Mapping[str, Op] = MappingProxyType({})


class Stepper(Settings):
    """A subclass declares its state and implements `_step`."""

    # What one call may give besides numbers.
    _extras: ClassVar[tuple[str, ...]] = ()
    _scales_loss: ClassVar[bool] = False

    def _slots(self, leaf: Leaf) -> Slots:
        """The first value of each slot."""
        return {}

    def _shared(self) -> dict[str, Op]:
        return {}

    def _step(self, call: Call) -> Outcome:
        raise NotImplementedError

    @property
    def _data_parallel(self) -> Any:
        """The `DataParallel` that this is or holds, or None."""
        return self._inners[0]._data_parallel if self._inners else None

    def _refuse_loss_scale(self, reason: str, fix: str) -> None:
        if any(member._scales_loss for member in self._nested()):
            raise value_error(f"{reason}, so it cannot hold a LossScale", [], fix)

    def _require_overridable(self, name: str, value: Any) -> None:
        current, role = self._hyper[name], f"the override of {type(self).__name__}'s {name}"
        is_numeric = current is None or isinstance(current, int | float) or name == "learning_rate"
        if name in FIXED or isinstance(current, bool) or not is_numeric:
            raise ValueError(f"{name} cannot be overridden for one call; use `replace`")
        if isinstance(value, Op) and value.is_scalar:
            return
        if not isinstance(self._checks[name](role, value), int | float):
            raise ValueError(f"{role} must be a number, not {value!r}")

    def _require_known(self, overrides: Mapping[str, Any]) -> None:
        nested = self._nested()
        for name, value in overrides.items():
            if any(name in member._extras for member in nested):
                continue
            takers = [member for member in nested if name in member._hyper]
            if not takers:
                raise ValueError(f"{type(self).__name__} has no hyper-parameter {name!r}")
            for member in takers:
                member._require_overridable(name, value)

    def _first_slots(self, leaf: Leaf) -> Slots:
        return {} if leaf.is_idle else self._slots(leaf)

    def _first_state(self, tree: Any) -> OptimizerState:
        """For a tree of leaves."""

        def slots(leaf: Leaf) -> Any:
            return trees.map_leaves(lambda slot: shown(slot, leaf), self._first_slots(leaf))

        inner = [x._first_state(part) for x, part in zip(self._inners, self._inner_trees(tree))]
        step = filled(0, Axes(), INT64)
        return OptimizerState(step, trees.map_leaves(slots, tree), self._shared(), tuple(inner))

    def _advance(
        self, tree: Any, state: OptimizerState, overrides: Mapping[str, Any]
    ) -> tuple[dict[str, Op], OptimizerState]:
        """The new value of every leaf by path, and the next state."""
        given, structure = trees.flatten(tree)
        leaves = []
        for leaf, slots in zip(given, structure.leaves_of(state.slots, "the slots")):
            own = _paired(self._first_slots(leaf), slots, _on_axes_of)
            leaves.append(replace(leaf, slots=own))
        n = ng.cast(state.step, FLOAT64)
        hyper = at_step({k: overrides.get(k, x) for k, x in self._current().items()}, n)
        outcome = self._step(Call(hyper, n, leaves, structure, state, overrides))

        def slots_after(leaf: Leaf) -> Any:
            new = {**leaf.slots, **outcome.slots.get(leaf.path, {})}
            return _paired(leaf.slots, new, lambda x, like: shown(_typed_like(x, like), leaf))

        values = {x.path: _typed_like(outcome.values.get(x.path, x.value), x.value) for x in leaves}
        shared = _paired(state.shared, {**state.shared, **outcome.shared}, _typed_like)
        slots = structure.build(map(slots_after, leaves))
        return values, OptimizerState(state.step + 1, slots, shared, outcome.inner)


def _typed_like(x: Op, like: Op) -> Op:
    return ng.cast(ng.broadcast(x, like.axes), like.dtype)


def _on_axes_of(x: Op, like: Op) -> Op:
    return ng.cast_axes(x, like.axes)


def _paired(template: Any, tree: Any, function: Any) -> Any:
    """`function(x, like)` for each leaf of `tree` and its counterpart in `template`."""
    leaves, structure = trees.flatten(template)
    return structure.build(map(function, structure.leaves_of(tree, "the slots"), leaves))
