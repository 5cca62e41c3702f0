"""The storage of an optimizer that is called in the graph style."""

from collections.abc import Callable
from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.graph.rules import FILLED
from ngraph.graph.storage import AssignableTensorOp
from ngraph.optim.leaves import Leaf, Slots, shown
from ngraph.util import trees
from ngraph.util.dtypes import INT64


class Stored:
    """The step count, the shared state, and the slots of each variable seen so far."""

    def __init__(self, owner: str, shared: dict[str, Op]) -> None:
        self._owner = owner
        self.step = self._storage("step", ng.zeros(Axes(), INT64), Axes())
        self.shared: dict[str, Op] = {
            name: self._storage(name, x, Axes()) for name, x in shared.items()
        }
        # By variable and suffix: the path at the first use, and the slots.
        self.slots: dict[tuple[Op | None, str], tuple[str, Slots]] = {}

    def slots_of(self, leaf: Leaf, first: Slots, commits: list[Callable[[], Any]]) -> Slots:
        """New slots are kept only once `commits` are called, so that an error changes nothing."""
        key = leaf.variable, leaf.suffix
        if key in self.slots or leaf.is_idle:
            return {} if leaf.is_idle else self.slots[key][1]
        assert leaf.variable is not None
        ops, structure = trees.flatten(first)
        paths = structure.paths(leaf.variable.name + leaf.suffix)
        made: Slots = structure.build(
            self._storage(path, x, shown(x, leaf).axes) for path, x in zip(paths, ops)
        )
        taken = {path for path, _ in self.slots.values()}
        path = leaf.variable.name + leaf.suffix if leaf.path in taken else leaf.path
        commits.append(lambda: self.slots.setdefault(key, (path, made)))
        return made

    def _storage(self, path: str, first: Op, axes: Axes) -> AssignableTensorOp:
        name = f"{self._owner}/{path}"
        known = first.params["value"] if first.kind is FILLED else first.const
        storage = ng.persistent_tensor(axes, first.dtype, known, name=name)
        if known is None:
            storage._initializer = first
        if storage.scope is not None:
            # Checkpoints go by name, which must not depend on the scope open at the first use.
            storage._scopes = ()
            storage.name = name
        return storage
