"""Optimizers that wrap others. Their own `step` counts calls."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import ngraph.core as ng
from ngraph.core import Op
from ngraph.graph.errors import explain
from ngraph.ops.elementwise.base import widened
from ngraph.ops.indexing.rows import Rows
from ngraph.optim.hyper import average, times
from ngraph.optim.leaves import Leaf, Slots, on_values
from ngraph.optim.optimizer import Optimizer, TrainState
from ngraph.optim.rule import full
from ngraph.optim.state import OptimizerState
from ngraph.optim.stepping import Call, Outcome, Stepper
from ngraph.tracing.selectors import checked_selector, selected
from ngraph.util import checks, trees
from ngraph.util.dtypes import is_float


def an_optimizer(name: str, value: Any) -> Optimizer:
    if not isinstance(value, Optimizer):
        raise ValueError(f"{name} must be an optimizer, not {value!r}")
    return value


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

    def _scalers(self, tree: Mapping[str, Leaf]) -> dict[str, tuple[Any, ...]]:
        return self.inner._scalers(tree)

    def _inner_step(
        self, call: Call, leaves: Iterable[Any]
    ) -> tuple[dict[str, Op], OptimizerState]:
        inner: Stepper = self.inner
        tree = call.structure.build(leaves)
        values, state = inner._advance(tree, call.state.inner[0], call.overrides)
        return values, state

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

    _checks = {"inner": an_optimizer, "every": checks.positive_count}

    def __init__(self, inner: Optimizer, every: int) -> None:
        self._configure(locals())

    def _slots(self, leaf: Leaf) -> Slots:
        return {"sum": full(leaf.value)}

    def _step(self, call: Call) -> Outcome:
        every = call.hyper["every"]
        is_due = ng.equal((call.n + 1) % every, 0)
        leaves, slots = [], {}
        for leaf in call.leaves:
            if leaf.slots:
                total, g = leaf.slots["sum"], leaf.gradient
                total = (
                    g.added_to(total) if isinstance(g, Rows) else total if g is None else total + g
                )
                leaf = replace(leaf, gradient=total)
                slots[leaf.path] = {"sum": ng.where(is_due, 0, total)}
            leaves.append(leaf)
        values, inner = self._inner_step_if(is_due, call, leaves, lambda x: times(1 / every, x))
        return Outcome(values, slots, (inner,))


class EMA(Wrapper):
    """Keeps `ema <- decay * ema + (1 - decay) * p` after each step, from the first `p`."""

    _checks = {"inner": an_optimizer, "decay": checks.fraction}

    def __init__(self, inner: Optimizer, decay: float = 0.999) -> None:
        self._configure(locals())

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
            return {path: slots["ema"] for path, slots in self._stored.slots.values()}

        def is_slots(x: Any) -> bool:
            return isinstance(x, dict) and "ema" in x and trees.flatten(x["ema"])[1] is trees.LEAF

        slots, structure = trees.flatten(own_state(state).slots, is_slots)
        if not all(map(is_slots, slots)):
            raise ValueError("this is not the state of an EMA; a wrapped one's is in `state.inner`")
        return structure.build(x["ema"] for x in slots)


def _groups(name: str, value: Any) -> tuple[tuple[Any, Optimizer], ...]:
    value = value.items() if isinstance(value, Mapping) else value
    groups = list(value) if isinstance(value, Iterable) else [value]
    if not groups or not all(isinstance(x, tuple | list) and len(x) == 2 for x in groups):
        raise ValueError(f"{name} must be (selector, optimizer) pairs, not {value!r}")
    pairs = tuple(
        (
            checked_selector(f"a selector in {name}", a),
            an_optimizer(f"the second of a pair in {name}", b),
        )
        for a, b in groups
    )
    joints = [inner._joint for _, inner in pairs]
    if len({None if x is None else (x._hyper["examples"],) for x in joints}) > 1:
        problem = f"{name} differ in their use of DataParallel"
        raise ValueError(explain(problem, [], "put one DataParallel around the MultiOptimizer"))
    members = [id(member) for _, inner in pairs for member in inner._family()]
    if len(set(members)) < len(members):
        # In the graph style the two groups would share, and fight over, one step count.
        return tuple((selector, inner.replace()) for selector, inner in pairs)
    return pairs


class MultiOptimizer(Optimizer):
    """Each `(selector, optimizer)` pair steps, and clips, its own leaves. The rest are frozen."""

    _checks = {"groups": _groups}

    def __init__(self, groups: Iterable[tuple[Any, Optimizer]]) -> None:
        self._configure(locals())

    @property
    def _inners(self) -> Sequence[Optimizer]:
        return [inner for _, inner in self._hyper["groups"]]

    def replace(self, **changes: Any) -> Self:
        """A copy with fresh state. A keyword goes to each wrapped optimizer that has it."""
        groups = _groups("groups", changes.pop("groups", self._hyper["groups"]))
        takes = [{name for x in inner._family() for name in x._hyper} for _, inner in groups]
        if unknown := set(changes).difference(*takes):
            raise ValueError(f"no optimizer in the groups has the keyword {min(unknown)!r}")
        return type(self)(
            (selector, inner.replace(**{name: changes[name] for name in own & changes.keys()}))
            for (selector, inner), own in zip(groups, takes)
        )

    def _inner_trees(self, tree: Any) -> Sequence[Any]:
        leaves, structure = trees.flatten(tree)
        parts, taken = [], set[str]()
        for selector, _ in self._hyper["groups"]:
            paths = selected("selector", selector, {x.path: x.for_selectors for x in leaves})
            if twice := paths & taken:
                raise ValueError(f"{min(twice)!r} is selected by two groups")
            taken |= paths
            parts.append(structure.build(x if x.path in paths else None for x in leaves))
        return parts

    def _scalers(self, tree: Mapping[str, Leaf]) -> dict[str, tuple[Any, ...]]:
        found: dict[str, tuple[Any, ...]] = {}
        for inner, part in zip(self._inners, self._inner_trees(tree)):
            found |= inner._scalers({path: x for path, x in part.items() if x is not None})
        return found

    def _step(self, call: Call) -> Outcome:
        parts = self._inner_trees(call.structure.build(call.leaves))
        steps = [
            inner._advance(part, state, call.overrides)
            for inner, part, state in zip(self._inners, parts, call.state.inner)
        ]
        values = {path: value for own, _ in steps for path, value in own.items()}
        return Outcome(values, {}, tuple(state for _, state in steps))
