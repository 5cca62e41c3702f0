"""Optimizers that wrap others. Their own `step` counts calls."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self, TypeAlias

import ngraph.core as ng
from ngraph.core import Op
from ngraph.ops.elementwise.base import widened
from ngraph.ops.indexing.rows import Rows
from ngraph.optim.fields import Fraction, PositiveCount
from ngraph.optim.hyper import average, times
from ngraph.optim.leaves import Leaf, Slots, on_values
from ngraph.optim.optimizer import MultiOptimizer as MultiOptimizer  # pickles name it here
from ngraph.optim.optimizer import Optimizer, TrainState, an_optimizer
from ngraph.optim.rule import full
from ngraph.optim.state import OptimizerState
from ngraph.optim.stepping import Call, Outcome
from ngraph.util import trees
from ngraph.util.dtypes import is_float

Wrapped: TypeAlias = Annotated[Optimizer, an_optimizer]


def own_state(state: Any) -> OptimizerState:
    state = state.state if isinstance(state, TrainState) else state
    if not isinstance(state, OptimizerState):
        raise ValueError(f"{state!r} is not an optimizer's state")
    return state


class Wrapper(Optimizer):
    """Wraps the one optimizer `inner`."""

    @property
    def inner(self) -> Optimizer:
        """The wrapped optimizer."""
        inner: Optimizer = self._hyper["inner"]
        return inner

    @property
    def _inners(self) -> Sequence[Optimizer]:
        return [self.inner]

    def replace(self, **changes: Any) -> Self:
        """A copy with fresh state. Keywords that are not its own go to the wrapped optimizer."""
        own = {name: changes.pop(name) for name in self._checks if name in changes}
        inner = an_optimizer("inner", own.get("inner", self.inner))
        return super().replace(**own | {"inner": inner.replace(**changes)})

    def _inner_step(
        self, call: Call, leaves: Iterable[Any]
    ) -> tuple[dict[str, Op], OptimizerState]:
        tree = call.structure.build(leaves)
        return self.inner._advance(tree, call.state.inner[0], call.overrides)

    def _inner_step_if(
        self, flag: Op, call: Call, leaves: Sequence[Leaf], scaled: Callable[[Op], Op]
    ) -> tuple[dict[str, Op], OptimizerState]:
        """Gradients are `scaled` within the branch, where that fuses with the update."""

        def stepped() -> tuple[dict[str, Op], OptimizerState]:
            given = (replace(x, gradient=on_values(scaled, x.gradient)) for x in leaves)
            return self._inner_step(call, given)

        old = {leaf.path: leaf.value for leaf in leaves}, call.state.inner[0]
        new: tuple[dict[str, Op], OptimizerState] = ng.cond(flag, stepped, lambda: old)
        return new


class Accumulate(Wrapper):
    """Adds gradients to the slot `sum`. Each `every`-th call steps `inner` with their mean."""

    inner: Wrapped
    every: PositiveCount

    def _slots(self, leaf: Leaf) -> Slots:
        return {"sum": full(leaf.value)}

    def _step(self, call: Call) -> Outcome:
        every = call.hyper["every"]
        is_due = ng.equal((call.n + 1) % every, 0)
        leaves, slots = [], {}
        for leaf in call.leaves:
            if leaf.slots:
                total, g = leaf.slots["sum"], leaf.gradient
                if g is not None:
                    total = g.added_to(total) if isinstance(g, Rows) else total + g
                leaf = replace(leaf, gradient=total)
                slots[leaf.path] = {"sum": ng.where(is_due, 0, total)}
            leaves.append(leaf)
        values, inner = self._inner_step_if(is_due, call, leaves, lambda x: times(1 / every, x))
        return Outcome(values, slots, (inner,))


class EMA(Wrapper):
    """Keeps `ema <- decay * ema + (1 - decay) * p` after each step, from the first `p`."""

    inner: Wrapped
    decay: Fraction = 0.999

    def _slots(self, leaf: Leaf) -> Slots:
        return {"ema": ng.cast(leaf.value, full(leaf.value).dtype)}

    def _step(self, call: Call) -> Outcome:
        values, inner = self._inner_step(call, call.leaves)

        def followed(ema: Op, p: Op) -> Op:
            # A frozen leaf may hold integers, which have no average of their own dtype.
            return average(ema, widened(p), call.hyper["decay"]) if is_float(p.dtype) else p

        slots = {
            x.path: {"ema": followed(x.slots["ema"], values[x.path])}
            for x in call.leaves
            if x.slots
        }
        return Outcome(values, slots, (inner,))

    def averaged(self, state: Any = None) -> Any:
        """The averages in `state`, shaped like the parameters; or else their storage, by path."""
        if state is None:
            return {path: slots["ema"] for path, slots in self._kept_slots.values()}

        def is_slots(x: Any) -> bool:
            return isinstance(x, dict) and "ema" in x and trees.flatten(x["ema"])[1] is trees.LEAF

        slots, structure = trees.flatten(own_state(state).slots, is_slots)
        if not all(map(is_slots, slots)):
            raise ValueError("this is not the state of an EMA; a wrapped one's is in `state.inner`")
        return structure.build(x["ema"] for x in slots)
