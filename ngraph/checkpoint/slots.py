"""Finding and making the slots of optimizers, which have no attribute paths of their own."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ngraph.graph.op import Op
from ngraph.graph.storage import value_of
from ngraph.optim.leaves import Leaf, Slots
from ngraph.optim.optimizer import Optimizer
from ngraph.optim.wrappers import MultiOptimizer
from ngraph.util import trees


class Held(NamedTuple):
    """What an optimizer keeps for one variable, or with None, for itself."""

    optimizer: Any
    variable: Op | None
    slots: Slots
    # What a wrapper has added to the variable's path.
    suffix: str = ""
    # The path that the optimizer was given the variable under, unless that is the op's name.
    label: str | None = None


@dataclass(frozen=True)
class Plan:
    """For each optimizer, the variables that a file says it has trained, with their labels."""

    trained: Mapping[Any, Mapping[Op, str | None]]
    # What is made lasts only once these are called, so that an error changes nothing.
    commits: list[Callable[[], Any]] = field(default_factory=list)


class Keeper(Protocol):
    """Knows the state of one optimizer."""

    def attributes(self) -> Mapping[str, Any]:
        """Where its storage is, but for the slots."""

    def held(self) -> Iterator[Held]:
        """The slots that exist."""

    def planned(self, plan: Plan) -> Iterator[Held]:
        """The state that `plan` calls for, made if need be."""


@functools.singledispatch
def keeper_of(module: Any) -> Keeper | None:
    """None if `module` is no optimizer. A frontend registers its own kinds."""
    return None


class _StoredKeeper:
    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer

    def attributes(self) -> Mapping[str, Any]:
        return {name: x for name, x in self._optimizer._attributes().items() if name != "slots"}

    def held(self) -> Iterator[Held]:
        for (variable, suffix), (path, slots) in self._optimizer._stored.slots.items():
            assert variable is not None
            label = None if path == variable.name + suffix else path.removesuffix(suffix)
            yield Held(self._optimizer, variable, slots, suffix, label)

    def planned(self, plan: Plan) -> Iterator[Held]:
        # A wrapper decides what a wrapped optimizer sees of each variable.
        if not any(self._optimizer in getattr(x, "_inners", ()) for x in plan.trained):
            leaves = [
                Leaf(label or x.name, value_of(x), value_of(x), variable=x)
                for x, label in plan.trained[self._optimizer].items()
            ]
            yield from _grown(self._optimizer, leaves, plan)


def _grown(optimizer: Optimizer, leaves: Sequence[Leaf], plan: Plan) -> Iterator[Held]:
    leaves = [x for x in leaves if x.variable in plan.trained[optimizer]]
    for leaf in leaves:
        slots = optimizer._stored.slots_of(leaf, optimizer._first_slots(leaf), plan.commits)
        yield Held(optimizer, leaf.variable, slots, leaf.suffix)
    # The file says which group had which variable, as selectors may rely on unstable names.
    is_grouped = isinstance(optimizer, MultiOptimizer)
    parts = [leaves] * len(optimizer._inners) if is_grouped else optimizer._inner_trees(leaves)
    for inner, part in zip(optimizer._inners, parts):
        yield from _grown(inner, trees.flatten(part)[0], plan)


keeper_of.register(Optimizer, _StoredKeeper)
