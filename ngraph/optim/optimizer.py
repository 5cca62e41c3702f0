"""The two ways to call an optimizer: on variables, and on trees of values.

`MultiOptimizer` is here too, as `Optimizer.create` is built on it.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Annotated, Any, Self

import ngraph.core as ng
from ngraph.core import Axes, Op
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import value_error
from ngraph.graph.origins import is_eager
from ngraph.ops.indexing.rows import Rows, as_rows
from ngraph.optim.leaves import Leaf, Slots, as_gradient, shown
from ngraph.optim.state import OptimizerState, unique_paths
from ngraph.optim.stepping import SCALED, Call, Outcome, Stepper
from ngraph.optim.stored import Commits, Stored, making_slots, new_storage
from ngraph.optim.variables import as_tree, by_path, objective_of, require_list, updatable
from ngraph.tracing.agreement import matched
from ngraph.tracing.built import GraphReads
from ngraph.tracing.running import Recording, run
from ngraph.tracing.selectors import checked_selector, selected
from ngraph.tracing.values import as_traced, is_graph_op, with_arrays
from ngraph.util import trees
from ngraph.util.dtypes import INT64
from ngraph.util.forks import cached_property


class Optimizer(Stepper):
    """The base class. All ops that one optimizer builds share its slots and its step count."""

    def __init__(self) -> None:
        raise TypeError("Optimizer is only a base class; use a rule such as SGD or Adam")

    def __getstate__(self) -> dict[str, Any]:
        dropped = "_compiled", "info", "_live"
        return {name: x for name, x in self.__dict__.items() if name not in dropped}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if isinstance(old := state.get("_stored"), Stored):
            stored = OptimizerState(old.step, None, old.shared, ())
            self.__dict__.update(_stored=stored, _kept_slots=old.slots)

    @cached_property
    def _compiled(self) -> dict[str, Callable[..., Any]]:
        return {
            "init": ng.jit(self._init),
            "apply": ng.jit(self._apply),
            "update": ng.jit(self._update, static_argnums=0),
        }

    # The graph style.

    @cached_property
    def _stored(self) -> OptimizerState:
        """The storage of the step count and of the shared state."""
        # Made on first use, so that an optimizer which is never called claims no name.
        first = {"step": ng.zeros(Axes(), INT64), **self._shared()}
        made = {k: new_storage(f"{type(self).__name__}/{k}", x, Axes()) for k, x in first.items()}
        return OptimizerState(made.pop("step"), None, made, ())

    @property
    def step(self) -> Op:
        """The number of updates made, as an int64 persistent tensor."""
        step: Op = self._stored.step
        return step

    def get_slot(self, variable: Op, name: str) -> Any:
        """The persistent tensor that holds the slot `name` of `variable`, or a list of them."""
        key = variable if isinstance(variable, Op) else None, ""
        found = [x._kept_slots[key][1] for x in self._nested() if key in x._kept_slots]
        if not found:
            raise ValueError(f"{variable!r} has no slots, as this optimizer has no update for it")
        for slots in found:
            if name in slots:
                return slots[name]
        names = [name for slots in found for name in slots]
        raise ValueError(f"{variable.name} has no slot {name!r}; its slots are {names}")

    def _attributes(self) -> Mapping[str, Any]:
        slots = dict(self._kept_slots.values())
        return self._stored._replace(slots=slots, inner=tuple(self._inners))._asdict()

    def _free_path(self, leaf: Leaf) -> str:
        is_taken = any(leaf.path == path for path, _ in self._kept_slots.values())
        return leaf.name if is_taken else leaf.path

    def _new_slot(self, leaf: Leaf, name: str, first: Op) -> Op:
        path = f"{type(self).__name__}/{leaf.name}/{name}"
        return new_storage(path, first, shown(first, leaf).axes)

    def _restorable(self, leaf: Leaf, commits: Commits) -> Slots:
        return self._slot_storage(leaf, self._first_slots(leaf), commits)

    def __call__(self, cost: Op, variables: Any = None, output: Op | None = None) -> Op:
        """An op of value 0 that makes one step on `variables`, by default all trainable ones.

        The gradient is that of the summed cost, divided by the length of its batch axis. `output`
        is for `NaturalGradient`.
        """
        overrides = {} if output is None else {"output": output}
        self._require_known(overrides)
        objective = objective_of(cost)
        if variables is None:
            variables = objective.variables()
            if not variables:
                problem = "the cost depends on no trainable variable"
                raise value_error(problem, {"cost": cost}, "make weights with ng.variable")
        paths = by_path(require_list(variables))[0]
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
        # Not in the loop above: derivatives share a backward pass only while they are alive.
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
            if updatable(variable) in gradients:
                problem = f"{variable.name} is in two pairs"
                raise value_error(problem, [], "add its gradients and list it once")
            gradients[variable] = gradient
        return self._one_step({x.name: x for x in gradients}, gradients, {})

    def update(self, variables: Any, grads: Any) -> None:
        """Make one step now, from two trees. In a traced function, at that point of it."""
        variables, (leaves, structure) = as_tree(variables), trees.flatten(grads)
        if building.trace is not None:
            self._update(variables, grads)
        elif all(map(is_eager, filter(is_graph_op, leaves))):
            self._compiled["update"](variables, structure.build(with_arrays(leaves)))
        else:
            recording = Recording(lambda: self._update(variables, grads), [], [])
            if recording.needs_placeholders():
                problem = "update runs at once, but these gradients need placeholders"
                raise value_error(problem, [], "build an op with apply_gradients")
            recording.on_arrays([])

    def _update(self, variables: Any, grads: Any) -> None:
        paths, leaves, structure = by_path(variables)
        if len(paths) < len(leaves):
            raise value_error("a variable is in the tree twice", [], "list it once")
        self._one_step(paths, dict(zip(leaves, structure.leaves_of(grads, "the gradients"))), {})

    def _scalers(self, tree: Mapping[str, Leaf]) -> dict[str, tuple[Any, ...]]:
        """For each path, the wrappers that expect the gradient of a scaled loss."""
        found: dict[str, tuple[Any, ...]] = {}
        for inner, part in zip(self._inners, self._inner_trees(tree)):
            found |= inner._scalers({path: x for path, x in part.items() if x is not None})
        return found

    def _storage(self, tree: Any, commits: Commits) -> OptimizerState:
        # The count is made first, as a Saver pairs storage by its order of creation.
        stored = self._stored
        slots = trees.map_leaves(lambda leaf: self._restorable(leaf, commits), tree)
        inner = [
            x._storage(part, commits) for x, part in zip(self._inners, self._inner_trees(tree))
        ]
        return stored._replace(slots=slots, inner=tuple(inner))

    @overriding(autocast=None)
    def _stepped(
        self, tree: Any, state: OptimizerState, overrides: Mapping[str, Any]
    ) -> tuple[dict[str, Op], OptimizerState]:
        """`_advance`, for the optimizer that the user has called, and in full precision."""
        if (parallel := self._data_parallel) is not None:
            leaves, structure = trees.flatten(tree)
            tree = structure.build(parallel._weighted_leaves(leaves, state.step, overrides))
        return self._advance(tree, state, overrides)

    @making_slots()
    def _one_step(
        self,
        paths: Mapping[str, Op],
        given: Mapping[Op, Any],
        overrides: Mapping[str, Any],
        first: Sequence[Op] = (),
    ) -> Op:
        for member in self._nested() if isinstance(building.captures, GraphReads) else ():
            member._enter_graph()
        # Each mention of storage is a read of its own, so each is read just once here.
        tree = {}
        for path, variable in paths.items():
            value = ng.value_of(variable)
            is_held = getattr(variable, "_is_parameter", False) and not variable.is_trainable
            gradient = None if is_held else as_gradient(given.get(variable), value, path)
            tree[path] = Leaf(path, value, gradient, variable=variable)
        commits: Commits = []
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
        return params if self._data_parallel is None else self._data_parallel._first_params(params)

    def _init(self, params: Any) -> OptimizerState:
        return self._first_state(_leaves(self._first_params(params)))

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
        tree = _leaves(params, grads)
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

    def create(self, params: Any, focus: Any = None) -> "TrainState":
        """`params` with this optimizer and its first state. `focus` selects what is trained."""
        optimizer = self if focus is None else MultiOptimizer([(focus, self)])
        params = self._first_params(params)
        return TrainState(optimizer, params, optimizer.init_state(params))


@dataclasses.dataclass(frozen=True, eq=False)
class TrainState(trees.Branching):
    """Parameters, their optimizer and its state, as one tree."""

    optimizer: Optimizer
    target: Any
    state: OptimizerState

    def apply_gradient(self, grads: Any, /, **overrides: Any) -> "TrainState":
        """The next one."""
        new = self.optimizer.apply_gradient(self.target, self.state, grads, **overrides)
        return TrainState(self.optimizer, *new)

    def _children(self) -> tuple[dict[str, Any], Any]:
        return {"target": self.target, "state": self.state}, self.optimizer

    @classmethod
    def _from_children(cls, children: dict[str, Any], extra: Any) -> Self:
        return cls(extra, **children)


def an_optimizer(name: str, value: Any) -> Optimizer:
    if not isinstance(value, Optimizer):
        raise ValueError(f"{name} must be an optimizer, not {value!r}")
    return value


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
    parallel = [inner._data_parallel for _, inner in pairs]
    counts = {x._hyper["examples"] for x in parallel if x is not None}
    if counts and (None in parallel or len(counts) > 1):
        problem = f"{name} differ in their use of DataParallel"
        raise value_error(problem, [], "put one DataParallel around the MultiOptimizer")
    members = [id(member) for _, inner in pairs for member in inner._nested()]
    if len(set(members)) < len(members):
        # In the graph style the two groups would share, and fight over, one step count.
        return tuple((selector, inner.replace()) for selector, inner in pairs)
    return pairs


class MultiOptimizer(Optimizer):
    """Each `(selector, optimizer)` pair steps, and clips, its own leaves. The rest are frozen."""

    groups: Annotated[Iterable[tuple[Any, Optimizer]], _groups]

    @property
    def _inners(self) -> Sequence[Optimizer]:
        return [inner for _, inner in self._hyper["groups"]]

    def replace(self, **changes: Any) -> Self:
        """A copy with fresh state. A keyword goes to each wrapped optimizer that has it."""
        groups = _groups("groups", changes.pop("groups", self._hyper["groups"]))
        takes = [{name for x in inner._nested() for name in x._hyper} for _, inner in groups]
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

    def _step(self, call: Call) -> Outcome:
        parts = self._inner_trees(call.structure.build(call.leaves))
        steps = [
            inner._advance(part, state, call.overrides)
            for inner, part, state in zip(self._inners, parts, call.state.inner)
        ]
        values = {path: value for own, _ in steps for path, value in own.items()}
        return Outcome(values, {}, tuple(state for _, state in steps))


def _leaves(params: Any, grads: Any = ...) -> Any:
    """A tree of leaves, which have gradients if `grads` is given."""
    given, structure = trees.flatten(params)
    paths = unique_paths(structure)
    gradients = [None] * len(paths) if grads is ... else structure.leaves_of(grads, "the gradients")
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
