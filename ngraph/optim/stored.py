"""The storage of an optimizer that is called on variables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.graph.rules import FILLED
from ngraph.optim.leaves import Leaf, Slots
from ngraph.util import forks, trees
from ngraph.util.forks import cached_property

# New storage is kept only once these are called, so that an error before then changes nothing.
Commits: TypeAlias = list[Callable[[], Any]]


_LOCK = forks.lock(forks.SLOTS)


@contextmanager
def making_slots() -> Iterator[None]:
    """Threads that build their first steps together would each make slots of their own."""
    with _LOCK:
        yield


class Stored(SimpleNamespace):
    """Where pickles of release 0.1.0 have an optimizer's `step`, `shared` and `slots`."""


class SlotOwner(ng.Module):
    """What checkpoints need of an optimizer, be it one of `ngraph.optim` or of a frontend."""

    @cached_property
    def _kept_slots(self) -> dict[tuple[Op | None, str], tuple[str | None, dict[str, Any]]]:
        """By variable and suffix: the path at the first use, if any, and the slots' storage."""
        return {}

    def _slot_storage(self, leaf: Leaf, first: Slots, commits: Commits) -> Slots:
        """Storage for the slots whose values start at `first`, made unless it exists."""
        key = leaf.variable, leaf.suffix
        if leaf.is_idle:
            return {}
        path, kept = self._kept_slots.get(key) or (self._free_path(leaf), {})
        ops, structure = trees.flatten({name: x for name, x in first.items() if name not in kept})
        slots = kept | structure.build(map(partial(self._new_slot, leaf), structure.paths(), ops))
        commits.append(lambda: self._kept_slots.update({key: (path, slots)}))
        return {name: x for name, x in slots.items() if name in first}

    def _free_path(self, leaf: Leaf) -> str | None:
        """The path to list a new leaf's slots under. With None they go by their variable alone."""
        return None

    def _new_slot(self, leaf: Leaf, name: str, first: Op) -> Op:
        raise NotImplementedError

    def _restorable(self, leaf: Leaf, commits: Commits) -> Slots:
        """The slots that a step on `leaf` would use, for a checkpoint to fill."""
        return {}

    def _restorable_counts(self, commits: Commits) -> Slots:
        """The same for storage that the first step makes for no variable in particular."""
        return {}

    def _attributes_but_slots(self) -> Mapping[str, Any]:
        return {name: x for name, x in self._attributes().items() if name != "slots"}

    @property
    def _inners(self) -> Sequence[Any]:
        return ()

    def _inner_trees(self, tree: Any) -> Sequence[Any]:
        """The leaves that each wrapped optimizer sees at first."""
        return [tree] * len(self._inners)


def new_storage(name: str, first: Op, axes: Axes) -> Op:
    """A persistent tensor that starts at `first`."""
    known = first.params["value"] if first.kind is FILLED else first.const
    storage = ng.persistent_tensor(axes, first.dtype, known, name=name)
    if known is None:
        storage._initializer = first
    if storage.scope is not None:
        # Checkpoints go by name, which must not depend on the scope open at the first use.
        storage._scopes = ()
        storage.name = name
    return storage
