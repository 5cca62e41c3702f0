"""How `ng.save` and `ng.load` reach the state of neon's optimizers."""

from collections.abc import Iterator, Mapping
from typing import Any

import ngraph.core as ng
from ngraph.checkpoint.slots import Held, Plan
from ngraph.frontends.neon.graph import is_state
from ngraph.frontends.neon.optimizer import Adam, Optimizer, _Adapter


class NeonKeeper:
    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer

    def attributes(self) -> Mapping[str, Any]:
        own = dict(self._optimizer._attributes())
        if isinstance(self._optimizer, _Adapter):
            del own["slots"]
        listed = set(self._optimizer.vars().values())
        # A subclass's `variable_update` may make storage and keep it in no attribute.
        return own | {"made": [x for x in self._optimizer.ops if is_state(x) and x not in listed]}

    def held(self) -> Iterator[Held]:
        if isinstance(self._optimizer, _Adapter):
            for variable, slots in self._optimizer._slots.items():
                yield Held(self._optimizer, variable, slots)

    def planned(self, plan: Plan) -> Iterator[Held]:
        optimizer, variables = self._optimizer, plan.trained[self._optimizer]
        if not (isinstance(optimizer, _Adapter) and variables):
            return
        # A twin makes the storage, so that the optimizer is unchanged until the commit.
        twin = object.__new__(type(optimizer))
        vars(twin).update(vars(optimizer), _slots={k: {**x} for k, x in optimizer._slots.items()})
        rule = twin._rule()
        with ng.name_scope(optimizer.name, reuse_scope=True):
            held = [Held(optimizer, x, twin._storage(x, rule._first(x))) for x in variables]
            if isinstance(twin, Adam):
                twin._begin_step()
                held.append(Held(optimizer, None, {"t": twin.t}))
        made = {name: x for name, x in vars(twin).items() if name in ("_slots", "t")}
        plan.commits.append(lambda: vars(optimizer).update(made))
        yield from held
