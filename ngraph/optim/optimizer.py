"""The base class of optimizers, which turns a rule into ops that update storage."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self

import ngraph as ng
from ngraph import Op
from ngraph.op_graph.derivatives import as_seed
from ngraph.op_graph.elementwise import widened
from ngraph.op_graph.errors import explain
from ngraph.op_graph.storage import STORAGE
from ngraph.optim import hyper
from ngraph.optim.rule import Rule, Step
from ngraph.optim.state import GraphState
from ngraph.optim.update import Leaf, update
from ngraph.tracing.selectors import selected
from ngraph.util.dtypes import FLOAT64, is_float


class Optimizer:
    """Builds ops that make one update. All ops of one optimizer share its slots and step count.

    Every optimizer takes the keywords `gradient_clip_norm`, `gradient_clip_value`, `clip_step`,
    `weight_decay`, `decay_mode`, `no_decay` and `weight_clip_value`.
    """

    _rule: ClassVar[Rule]
    # A check for each keyword that the rule adds.
    _keywords: ClassVar[Mapping[str, hyper.Check]]

    def __init__(self, **hyper_params: Any) -> None:
        if type(self) is Optimizer:
            raise TypeError("Optimizer is only a base class; use a rule such as SGD or Adam")
        name = type(self).__name__
        self._hyper = hyper.checked(name, self._rule, self._keywords, hyper_params)
        self._state = GraphState(name, self._rule.slots(self._hyper))

    @property
    def hyper_params(self) -> Mapping[str, Any]:
        """The value of every keyword, read-only."""
        return MappingProxyType(self._hyper)

    def replace(self, **changes: Any) -> Self:
        """A copy with other hyper-parameters. It starts with fresh state of its own."""
        return type(self)(**{**self._hyper, **changes})

    @property
    def step(self) -> Op:
        """The number of updates made, as an int64 persistent tensor."""
        return self._state.step

    def get_slot(self, variable: Op, name: str) -> Op:
        """The persistent tensor that holds the slot `name` of `variable`."""
        slots = self._state.slots.get(variable) if isinstance(variable, Op) else None
        if slots is None:
            raise ValueError(f"{variable!r} has no slots, as this optimizer has no update for it")
        if name not in slots:
            raise ValueError(f"{variable.name} has no slot {name!r}; its slots are {list(slots)}")
        return slots[name]

    def vars(self) -> dict[str, Op]:
        """All state, by the paths `step` and `slots/<variable>/<slot>`."""
        return {"step": self.step} | {
            f"slots/{variable.name}/{name}": slot
            for variable, slots in self._state.slots.items()
            for name, slot in slots.items()
        }

    def __call__(self, cost: Op, variables: Iterable[Op] | Mapping[str, Op] | None = None) -> Op:
        """An op of value 0 that makes one step on `variables`, by default all trainable ones.

        The gradient is that of the summed cost, divided by the length of its batch axis.
        """
        objective = _objective(cost)
        if variables is None:
            variables = objective.variables()
            if not variables:
                problem = "the cost depends on no trainable variable"
                raise ValueError(explain(problem, {"cost": cost}, "make weights with ng.variable"))
        if isinstance(variables, Mapping):
            paths = {str(path): _updatable(variable) for path, variable in variables.items()}
        else:
            paths = {_updatable(x).name: x for x in _listed("variables", variables)}
        gradients = {variable: ng.deriv(objective, variable) for variable in paths.values()}
        return self._one_step(paths, gradients)

    def apply_gradients(self, pairs: Iterable[tuple[Op | None, Op]]) -> Op:
        """An op of value 0 that makes one step from `(gradient, variable)` pairs.

        A variable whose gradient is None is left alone.
        """
        paths: dict[str, Op] = {}
        gradients: dict[Op, Any] = {}
        for pair in _listed("pairs", pairs):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"apply_gradients takes (gradient, variable) pairs, not {pair!r}")
            gradient, variable = pair
            if _updatable(variable).name in paths:
                problem = f"{variable.name} is in two pairs"
                raise ValueError(explain(problem, [], "add its gradients and list it once"))
            paths[variable.name] = variable
            if gradient is not None:
                gradients[variable] = gradient
        return self._one_step(paths, gradients)

    def _one_step(self, paths: Mapping[str, Op], given: Mapping[Op, Any]) -> Op:
        # Each mention of storage is a read of its own, so each is read just once here.
        values = {variable: ng.value_of(variable) for variable in given}
        gradients = {
            variable: as_seed(
                gradient, widened(values[variable]), f"the gradient of {variable.name}"
            )
            for variable, gradient in given.items()
        }
        exempt = self._exempt_from_decay(paths)
        count = ng.value_of(self.step)
        n = ng.cast(count, FLOAT64)
        step = Step(hyper.at_step(self._hyper, n), n)

        # Slots appear only now that nothing is left to refuse.
        stored = {variable: self._state.slots_of(variable) for variable in given}
        leaves = [
            Leaf(
                values[variable],
                gradients[variable],
                {name: ng.value_of(slot) for name, slot in stored[variable].items()},
                decays=variable not in exempt,
            )
            for variable in given
        ]
        writes = [ng.assign(self.step, count + 1)]
        for variable, (value, slots) in zip(given, update(self._rule, step, leaves)):
            writes.append(ng.assign(variable, value))
            writes += [ng.assign(slot, slots[name]) for name, slot in stored[variable].items()]
        # Gradients come first, so that a write inside the cost is built upon rather than lost.
        return ng.sequential([ng.doall(gradients.values()), ng.doall(writes), 0])

    def _exempt_from_decay(self, paths: Mapping[str, Op]) -> set[Op]:
        selector = self._hyper["no_decay"]
        if selector is None:
            return set()
        return {paths[path] for path in selected("no_decay", selector, paths)}

    def __repr__(self) -> str:
        keywords = ", ".join(f"{name}={value!r}" for name, value in self._hyper.items())
        return f"{type(self).__name__}({keywords})"


def _objective(cost: Any) -> Op:
    if not isinstance(cost, Op) or not cost.has_value:
        raise ValueError(explain(f"cannot minimise {cost!r}", [], "give an op that has a value"))
    batch = cost.axes.batch_axes()
    if batch:
        return ng.mean(ng.sum(cost, out_axes=batch), out_axes=())
    return ng.sum(cost, out_axes=()) if cost.axes else ng.value_of(cost)


def _listed(name: str, items: Any) -> list[Any]:
    if isinstance(items, Op | str) or not isinstance(items, Iterable):
        raise ValueError(f"{name} must be a list, not {items!r}")
    return list(items)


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
