"""The base classes of optimizers: a step is one `variable_update` for each variable."""

import inspect
import logging
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import ngraph.core as ng
from ngraph.core import Op
from ngraph.frontends.common.learning_rate_policies import lr_policies
from ngraph.frontends.neon.clipping import clip_gradient_norm, clip_weight_value
from ngraph.frontends.neon.graph import SubGraph
from ngraph.graph.context import building
from ngraph.graph.errors import value_error
from ngraph.graph.storage import is_saved
from ngraph.optim.settings import require_outside_trace
from ngraph.optim.stored import SlotOwner, making_slots
from ngraph.optim.variables import objective_of, require_list, updatable
from ngraph.transformers.settings import change, setting
from ngraph.util.dtypes import FLOAT32
from ngraph.util.sameness import is_same

logger = logging.getLogger(__name__)


def _rate(learning_rate: Any, iteration: Any) -> Op:
    if isinstance(learning_rate, Mapping):
        if "name" not in learning_rate:
            raise ValueError(f"a learning rate policy needs a 'name' among {list(lr_policies)}")
        if (name := learning_rate["name"]) not in lr_policies:
            raise NotImplementedError(f"{name!r} is none of the policies {list(lr_policies)}")
        learning_rate = lr_policies[name]["obj"](learning_rate)(iteration)
    if isinstance(learning_rate, Real):
        return setting("lrate", float(learning_rate), FLOAT32)
    rate = learning_rate if isinstance(learning_rate, Op) else ng.constant(learning_rate)
    if not rate.is_scalar:
        raise ValueError(f"the learning rate must be a scalar or a policy, not {learning_rate!r}")
    return rate


class Optimizer(SubGraph, SlotOwner):
    """The base class. A subclass defines `variable_update`."""

    def __init__(self, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)

    def variable_update(self, variable: Op, grad: Op, scale_factor: Any, *args: Any) -> Op:
        """The op that updates one variable. It may take `weight_clip_value` as a fourth argument.

        `scale_factor` is that of `clip_gradient_norm`, and has not been applied to `grad`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define variable_update")

    def _attributes(self) -> Mapping[str, Any]:
        return {name: x for name, x in super()._attributes().items() if name != "_kept_slots"}

    def _attributes_but_slots(self) -> Mapping[str, Any]:
        listed = set(self.vars().values())
        # A subclass's `variable_update` may make storage and keep it in no attribute.
        made = [x for x in self.ops if is_saved(x) and x not in listed]
        return {**self._attributes(), "made": made}


class LearningRateOptimizer(Optimizer):
    """An optimizer with three limits and the scalar op `lrate`.

    `learning_rate` is a number, a scalar op, or a dict that names a policy of `iteration`.
    """

    _is_stepping = _is_used = False

    def __init__(
        self,
        learning_rate: Any,
        iteration: Any = 0,
        gradient_clip_norm: float | None = None,
        gradient_clip_value: float | None = None,
        weight_clip_value: float | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.learning_rate, self.iteration = learning_rate, iteration
        self.lrate = self._own_rate = _rate(learning_rate, iteration)
        self.gradient_clip_norm = gradient_clip_norm
        self.gradient_clip_value = gradient_clip_value
        self.weight_clip_value = weight_clip_value

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if (
            name not in ("learning_rate", "lrate", "iteration")
            or "_own_rate" not in vars(self)
            or is_same(old, value)
        ):
            return super().__setattr__(name, value)
        require_outside_trace(self, name)
        if isinstance(value, Op):
            value = vars(value).get("_new_setting", value)
        if name in ("learning_rate", "lrate") and isinstance(value, Real):
            name = "learning_rate"
            if self.lrate is self._own_rate and getattr(self.lrate, "_is_setting", False):
                change(self.lrate, float(value))
                return super().__setattr__(name, value)
        has_policy = self.lrate is self._own_rate and isinstance(self.learning_rate, Mapping)
        if name == "learning_rate" or (name == "iteration" and has_policy):
            given = {"learning_rate": self.learning_rate, "iteration": self.iteration, name: value}
            self._own_rate = _rate(**given)
            super().__setattr__("lrate", self._own_rate)
        return super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if state.pop("_own_rate") is self.lrate:
            del state["lrate"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._own_rate = _rate(self.learning_rate, self.iteration)
        self.__dict__.setdefault("lrate", self._own_rate)

    def _begin_step(self) -> list[Op]:
        """What runs once in a step, before the updates."""
        return []

    def _hook_takes_clip(self) -> bool:
        try:
            inspect.signature(self.variable_update).bind(*[None] * 4)
        except TypeError:
            return False
        return True

    @SubGraph.scope_op_creation
    @making_slots()
    def __call__(
        self,
        cost_func: Op,
        variables: Iterable[Op] | None = None,
        subgraph: SubGraph | None = None,
        warning: bool = False,
    ) -> Op:
        """An op of value 0 that makes one step: on `variables`, those of `subgraph`, or all.

        The gradient is that of the summed cost, divided by the length of its batch axis.
        """
        objective = objective_of(cost_func)
        self._is_used = True
        trained = _chosen(objective, variables, subgraph, warning)
        # All at once: derivatives share a backward pass only while they are alive.
        grads = [ng.deriv(objective, variable) for variable in trained]
        scale = clip_gradient_norm(grads, self.gradient_clip_norm)
        limit = self.weight_clip_value
        beginning, extra = self._begin_step(), [limit] if self._hook_takes_clip() else []
        self._is_stepping = True
        try:
            updates = [self.variable_update(w, g, scale, *extra) for w, g in zip(trained, grads)]
        finally:
            self._is_stepping = False
        if any(update is None for update in updates):
            problem = f"variable_update of {type(self).__name__} gave None"
            raise value_error(problem, [], "return the op that makes the update")
        clips = (
            [] if limit is None else [ng.assign(w, clip_weight_value(w, limit)) for w in trained]
        )
        if building.trace is not None:
            building.trace.updates.update(map(building.trace.read, trained))
        # The cost comes first, so that it and the gradients see the old weights.
        return ng.sequential([objective, *beginning, ng.doall(updates), *clips, 0])


def _chosen(objective: Op, variables: Any, subgraph: SubGraph | None, warning: bool) -> list[Op]:
    if subgraph is not None:
        if variables is not None:
            raise ValueError("give either variables or subgraph, not both")
        variables = subgraph.variables
    if variables is None:
        return list(objective.variables())
    listed = variables.values() if isinstance(variables, Mapping) else require_list(variables)
    trained = list(dict.fromkeys(map(updatable, listed)))
    if warning:
        used = set(Op.ordered_ops([objective]))
        if unused := [variable.name for variable in trained if variable not in used]:
            logger.warning("the cost does not depend on the variables %s", unused)
    return trained
