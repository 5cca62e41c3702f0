"""Finding and making the slots of optimizers, which have no attribute paths of their own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ngraph.graph.op import Op
from ngraph.graph.storage import value_of
from ngraph.optim.leaves import Leaf, Slots
from ngraph.optim.optimizer import MultiOptimizer
from ngraph.optim.stored import Commits, SlotOwner
from ngraph.util import trees


class Held(NamedTuple):
    """What an optimizer keeps for one variable, or with None, for itself."""

    optimizer: SlotOwner
    variable: Op | None
    slots: Slots
    # What a wrapper has added to the variable's path.
    suffix: str = ""
    # The path that the optimizer was given the variable under, unless that is the op's name.
    label: str | None = None


# For each optimizer, the variables that a file says it has trained, with their labels.
Trained: TypeAlias = Mapping[SlotOwner, Mapping[Op, str | None]]


def existing_slots(optimizer: SlotOwner) -> Iterator[Held]:
    for (variable, suffix), (path, slots) in optimizer._kept_slots.items():
        assert variable is not None
        label = None if path is None else path.removesuffix(suffix)
        yield Held(optimizer, variable, slots, suffix, None if label == variable.name else label)


def slots_to_restore(trained: Trained, commits: Commits) -> Iterator[Held]:
    """The state that `trained` calls for, made if need be."""
    # A wrapper decides what a wrapped optimizer sees of each variable.
    wrapped = {inner for optimizer in trained for inner in optimizer._inners}
    for optimizer, labels in trained.items():
        if optimizer not in wrapped:
            leaves = [
                Leaf(label or x.name, value_of(x), value_of(x), variable=x)
                for x, label in labels.items()
            ]
            yield from _for_leaves(optimizer, leaves, trained, commits)


def _for_leaves(
    optimizer: SlotOwner, leaves: Sequence[Leaf], trained: Trained, commits: Commits
) -> Iterator[Held]:
    leaves = [x for x in leaves if x.variable in trained[optimizer]]
    for leaf in leaves:
        yield Held(optimizer, leaf.variable, optimizer._restorable(leaf, commits), leaf.suffix)
    if leaves:
        yield Held(optimizer, None, optimizer._restorable_counts(commits))
    # The file says which group had which variable, as selectors may rely on unstable names.
    is_grouped = isinstance(optimizer, MultiOptimizer)
    parts = [leaves] * len(optimizer._inners) if is_grouped else optimizer._inner_trees(leaves)
    for inner, part in zip(optimizer._inners, parts):
        yield from _for_leaves(inner, trees.flatten(part)[0], trained, commits)
