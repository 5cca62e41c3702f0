"""The two ways to call an optimizer: on variables, and on trees of values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self

import ngraph.core as ng
from ngraph.core import Op
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import explain
from ngraph.graph.storage import STORAGE
from ngraph.ops.elementwise.base import to_float, widened
from ngraph.ops.indexing.rows import Rows, as_rows
from ngraph.optim.leaves import Leaf, as_gradient
from ngraph.optim.state import OptimizerState, unique_paths
from ngraph.optim.stepping import SCALED, Stepper
from ngraph.optim.stored import Stored
from ngraph.tracing.matching import matched
from ngraph.tracing.running import Recording, run
from ngraph.tracing.values import as_traced, is_graph_op
from ngraph.util import trees
from ngraph.util.dtypes import is_float


class Optimizer(Stepper):
    """The base class. All ops that one optimizer builds share its slots and its step count."""

    def __init__(self) -> None:
        raise TypeError("Optimizer is only a base class; use a rule such as SGD or Adam")

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in self.__dict__.items() if name not in ("_compiled", "info")}

    @cached_property
    def _compiled(self) -> dict[str, Callable[..., Any]]:
        return {
            "init": ng.jit(self._init),
            "apply": ng.jit(self._apply),
            "update": ng.jit(self._update, static_argnums=0),
        }

    # The graph style.

    @cached_property
    def _stored(self) -> Stored:
        # Made on first use, so that an optimizer which is never called claims no name.
        return Stored(type(self).__name__, self._shared())

    @property
    def step(self) -> Op:
        """The number of updates made, as an int64 persistent tensor."""
        return self._stored.step

    def get_slot(self, variable: Op, name: str) -> Any:
        """The persistent tensor that holds the slot `name` of `variable`, or a list of them."""
        key = variable if isinstance(variable, Op) else None, ""
        found = [x._stored.slots[key][1] for x in self._family() if key in x._stored.slots]
        if not found:
            raise ValueError(f"{variable!r} has no slots, as this optimizer has no update for it")
        for slots in found:
            if name in slots:
                return slots[name]
        names = [name for slots in found for name in slots]
        raise ValueError(f"{variable.name} has no slot {name!r}; its slots are {names}")

    def _attributes(self) -> Mapping[str, Any]:
        stored = self._stored
        slots = dict(stored.slots.values())
        return OptimizerState(stored.step, slots, stored.shared, tuple(self._inners))._asdict()

    def __call__(self, cost: Op, variables: Any = None, output: Op | None = None) -> Op:
        """An op of value 0 that makes one step on `variables`, by default all trainable ones.

        The gradient is that of the summed cost, divided by the length of its batch axis. `output`
        is for `NaturalGradient`.
        """
        overrides = {} if output is None else {"output": output}
        self._require_known(overrides)
        objective = _objective(cost)
        if variables is None:
            variables = objective.variables()
            if not variables:
                problem = "the cost depends on no trainable variable"
                raise ValueError(explain(problem, {"cost": cost}, "make weights with ng.variable"))
        elif isinstance(variables, Op | str):
            raise ValueError(f"variables must be a list, not {variables!r}")
        paths = _by_path(variables)[0]
        # Any gradient will do here. A leaf without one would be idle.
        scalers = self._scalers({path: Leaf(path, x, x, variable=x) for path, x in paths.items()})
        costs: dict[Any, Op] = {(): objective}
        gradients: dict[Op, Any] = {}
        for path, variable in paths.items():
            if (chain := scalers.get(path, ())) not in costs:
                costs[chain] = objective
                for scaler in chain:
                    costs[chain] = scaler.scale_loss(costs[chain])
            gradients[variable] = ng.deriv(costs[chain], variable)
        gradients = {variable: as_rows(x) or x for variable, x in gradients.items()}
        return self._one_step(paths, gradients, {**overrides, SCALED: True}, [objective])

    def apply_gradients(self, pairs: Iterable[tuple[Any, Op]]) -> Op:
        """An op of value 0 that makes one step from `(gradient, variable)` pairs.

        A variable whose gradient is None is left alone.
        """
        if isinstance(pairs, Op | str) or not isinstance(pairs, Iterable):
            raise ValueError(f"pairs must be a list, not {pairs!r}")
        gradients: dict[Op, Any] = {}
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"apply_gradients takes (gradient, variable) pairs, not {pair!r}")
            gradient, variable = pair
            if _updatable(variable) in gradients:
                problem = f"{variable.name} is in two pairs"
                raise ValueError(explain(problem, [], "add its gradients and list it once"))
            gradients[variable] = gradient
        return self._one_step({x.name: x for x in gradients}, gradients, {})

    def update(self, variables: Any, grads: Any) -> None:
        """Make one step now, from two trees. In a traced function, at that point of it."""
        variables = _as_tree(variables)
        if building.trace is not None:
            self._update(variables, grads)
        elif not any(map(is_graph_op, trees.flatten(grads)[0])):
            self._compiled["update"](variables, grads)
        else:
            recording = Recording(lambda: self._update(variables, grads), [], [])
            if recording.needs_placeholders():
                problem = "update runs at once, but these gradients need placeholders"
                raise ValueError(explain(problem, [], "build an op with apply_gradients"))
            recording.on_arrays([])

    def _update(self, variables: Any, grads: Any) -> None:
        paths, leaves, structure = _by_path(variables)
        if len(paths) < len(leaves):
            raise ValueError(explain("a variable is in the tree twice", [], "list it once"))
        self._one_step(paths, dict(zip(leaves, structure.leaves_of(grads, "the gradients"))), {})

    def _scalers(self, tree: Mapping[str, Leaf]) -> dict[str, tuple[Any, ...]]:
        """For each path, the wrappers that expect the gradient of a scaled loss."""
        return {}

    def _storage(self, tree: Any, commits: list[Callable[[], Any]]) -> OptimizerState:
        stored = self._stored
        slots = trees.map_leaves(lambda x: stored.slots_of(x, self._first_slots(x), commits), tree)
        inner = [
            x._storage(part, commits) for x, part in zip(self._inners, self._inner_trees(tree))
        ]
        return OptimizerState(stored.step, slots, stored.shared, tuple(inner))

    def _stepped(
        self, tree: Any, state: OptimizerState, overrides: Mapping[str, Any]
    ) -> tuple[dict[str, Op], OptimizerState]:
        """`_advance`, for the optimizer that the user has called."""
        if self._joint is not None:
            leaves, structure = trees.flatten(tree)
            tree = structure.build(self._joint._entered(leaves, state.step, overrides))
        return self._advance(tree, state, overrides)

    def _one_step(
        self,
        paths: Mapping[str, Op],
        given: Mapping[Op, Any],
        overrides: Mapping[str, Any],
        first: Sequence[Op] = (),
    ) -> Op:
        # Each mention of storage is a read of its own, so each is read just once here.
        tree = {}
        for path, variable in paths.items():
            value = ng.value_of(variable)
            tree[path] = Leaf(
                path, value, as_gradient(given.get(variable), value, path), variable=variable
            )
        commits: list[Callable[[], Any]] = []
        with overriding(trace=None):
            at_rest = {
                p: dataclasses.replace(x, value=ng.value_of(x.variable)) for p, x in tree.items()
            }
            storage = self._storage(at_rest, commits)
        values, state = self._stepped(tree, _read(storage, self._first_state(tree)), overrides)
        for commit in commits:
            commit()

        targets, structure = trees.flatten(storage)
        pairs = list(zip(targets, structure.leaves_of(state, "the state")))
        pairs += [(paths[path], values[path]) for path, x in tree.items() if not x.is_idle]
        writes = [ng.assign(target, value) for target, value in pairs]
        for target, _ in pairs:
            target._is_trained = True
        if building.trace is not None:
            building.trace.updates.update(building.trace.read(target) for target, _ in pairs)
        gradients = [x.gradient for x in tree.values() if x.gradient is not None]
        needed = [*first, *(x.values if isinstance(x, Rows) else x for x in gradients)]
        # Gradients come first, so that a write inside the cost is built upon rather than lost.
        return ng.sequential([ng.doall(needed), ng.doall(writes), 0])

    # The functional style.

    def init_state(self, params: Any) -> OptimizerState:
        """The first state for a tree of parameters."""
        state: OptimizerState = self._compiled["init"](params)
        return state

    def _first_params(self, params: Any) -> Any:
        return params if self._joint is None else self._joint._first_params(params)

    def _init(self, params: Any) -> OptimizerState:
        return self._first_state(_leaves(self._first_params(params), None))

    def apply_gradient(
        self, params: Any, state: OptimizerState, grads: Any, /, **overrides: Any
    ) -> tuple[Any, OptimizerState]:
        """New parameters and state. `overrides` replace numeric hyper-parameters this once."""
        self._require_known(overrides)
        # As floats, numbers of every type share one compiled step.
        overrides = {k: float(x) if isinstance(x, Real) else x for k, x in overrides.items()}
        # A function may close over values that change, so it is traced anew.
        call = partial(run, self._apply) if "matvec" in overrides else self._compiled["apply"]
        result: tuple[Any, OptimizerState] = call(params, state, grads, overrides)
        return result

    def _apply(
        self, params: Any, state: Any, grads: Any, overrides: Mapping[str, Any]
    ) -> tuple[Any, OptimizerState]:
        tree = _leaves(params, [grads])
        expected, structure = trees.flatten(self._first_state(tree))
        given = zip(
            structure.leaves_of(state, "the state"),
            expected,
            trees.labelled("the state", structure),
        )
        state = structure.build(
            ng.cast(matched(x, like, role), like.dtype) for x, like, role in given
        )
        values, state = self._stepped(tree, state, overrides)
        return trees.map_leaves(lambda leaf: values[leaf.path], tree), state

    def create(self, params: Any, focus: Any = None) -> TrainState:
        """`params` with this optimizer and its first state. `focus` selects what is trained."""
        from ngraph.optim.wrappers import MultiOptimizer  # a subclass of this one

        optimizer = self if focus is None else MultiOptimizer([(focus, self)])
        params = self._first_params(params)
        return TrainState(optimizer, params, optimizer.init_state(params))


@dataclasses.dataclass(frozen=True, eq=False)
class TrainState(trees.Branching):
    """Parameters, their optimizer and its state, as one tree."""

    optimizer: Optimizer
    target: Any
    state: OptimizerState

    def apply_gradient(self, grads: Any, /, **overrides: Any) -> TrainState:
        """The next one."""
        new = self.optimizer.apply_gradient(self.target, self.state, grads, **overrides)
        return TrainState(self.optimizer, *new)

    def _children(self) -> tuple[dict[str, Any], Any]:
        return {"target": self.target, "state": self.state}, self.optimizer

    @classmethod
    def _from_children(cls, children: dict[str, Any], extra: Any) -> Self:
        return cls(extra, **children)


def _leaves(params: Any, grads: list[Any] | None) -> Any:
    """A tree of leaves. `grads` is None, or holds the tree of gradients."""
    given, structure = trees.flatten(params)
    paths = unique_paths(structure)
    gradients = structure.leaves_of(grads[0], "the gradients") if grads else [None] * len(paths)
    values = [
        as_traced(x, role) for x, role in zip(given, trees.labelled("the parameter", structure))
    ]
    return structure.build(
        Leaf(path, ng.cast(x, x.dtype), as_gradient(gradient, x, path))
        for path, x, gradient in zip(paths, values, gradients)
    )


def _read(storage: OptimizerState, first: OptimizerState) -> OptimizerState:
    step = ng.value_of(storage.step)

    def read(slot: Any, start: Op) -> Op:
        # A slot that starts from its parameter does so at the first step, whatever was set since.
        value = ng.value_of(slot)
        return value if slot._initializer is None else ng.where(step, value, start)

    slots, structure = trees.flatten(storage.slots)
    values = structure.build(map(read, slots, trees.flatten(first.slots)[0]))
    shared = {name: ng.value_of(x) for name, x in storage.shared.items()}
    return OptimizerState(step, values, shared, tuple(map(_read, storage.inner, first.inner)))


def _objective(cost: Any) -> Op:
    if not isinstance(cost, Op) or not cost.has_value:
        raise ValueError(explain(f"cannot minimise {cost!r}", [], "give an op that has a value"))
    cost = widened(to_float(cost))
    if batch := cost.axes.batch_axes():
        return ng.mean(ng.sum(cost, out_axes=batch), out_axes=())
    return ng.sum(cost, out_axes=()) if cost.axes else ng.value_of(cost)


def _as_tree(variables: Any) -> Any:
    is_tree = isinstance(variables, dict | list | tuple | Op | str)
    if is_tree or not isinstance(variables, Iterable):
        return variables
    return dict(variables) if isinstance(variables, Mapping) else list(variables)


def _by_path(variables: Any) -> tuple[dict[str, Op], list[Op], trees.Structure]:
    """Each variable once: under its keys if it is in a dict, else under its name."""
    tree = _as_tree(variables)
    leaves, structure = trees.flatten(tree)
    leaves = list(map(_updatable, leaves))
    paths = unique_paths(structure) if isinstance(tree, dict) else [x.name for x in leaves]
    first: dict[Op, str] = {}
    for x, path in zip(leaves, paths):
        first.setdefault(x, path)
    return {path: x for x, path in first.items()}, leaves, structure


def _updatable(variable: Any) -> Op:
    is_storage = isinstance(variable, Op) and variable.kind is STORAGE
    if not is_storage or not variable.is_persistent or variable.is_placeholder:
        fix = "give a variable or a persistent tensor; in a pair it comes after its gradient"
        raise ValueError(explain(f"cannot update {variable!r}", [], fix))
    if not is_float(variable.dtype):
        problem = f"cannot update {variable.name}, whose dtype is {variable.dtype}"
        fix = "give it a float dtype, or make it with ng.persistent_tensor and leave it out"
        raise ValueError(explain(problem, [variable], fix))
    checked: Op = variable
    return checked
