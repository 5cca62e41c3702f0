"""The storage of an optimizer that is called in the graph style."""

from collections.abc import Mapping
from functools import cached_property

import ngraph as ng
from ngraph import Axes, Op
from ngraph.optim.rule import Slot
from ngraph.util.dtypes import INT64, DType, computed_in


class GraphState:
    """The step count, and the slots of each variable seen so far."""

    def __init__(self, prefix: str, declared: Mapping[str, Slot]) -> None:
        self._prefix = prefix
        self._declared = declared
        self.slots: dict[Op, dict[str, Op]] = {}

    @cached_property
    def step(self) -> Op:
        # Made on first use, so that an optimizer which is never called claims no name.
        return self._storage("step", Axes(), INT64, 0)

    def slots_of(self, variable: Op) -> Mapping[str, Op]:
        if variable not in self.slots:
            dtype = computed_in(variable.dtype)
            self.slots[variable] = {
                name: self._storage(f"{variable.name}/{name}", variable.axes, dtype, slot.initial)
                for name, slot in self._declared.items()
            }
        return self.slots[variable]

    def _storage(self, path: str, axes: Axes, dtype: DType, initial: float) -> Op:
        name = f"{self._prefix}/{path}"
        storage = ng.persistent_tensor(axes, dtype, initial, name=name)
        if storage.scope is not None:
            # Checkpoints go by name, which must not depend on the scope open at the first use.
            storage._scopes = ()
            storage.name = name
        return storage
