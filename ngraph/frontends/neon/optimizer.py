"""Optimizers that work through the hook `variable_update`. Their formulas are `ngraph.optim`'s."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import ngraph.core as ng
from ngraph import optim
from ngraph.core import Op
from ngraph.frontends.neon.clipping import (
    clip_gradient_norm,
    clip_gradient_value,
    clip_weight_value,
)
from ngraph.frontends.neon.graph import SubGraph
from ngraph.frontends.neon.stepping import LearningRateOptimizer, Optimizer
from ngraph.ops.indexing.rows import as_rows
from ngraph.optim.hyper import at_step
from ngraph.optim.leaves import Leaf, Slots, as_gradient
from ngraph.optim.rule import Rule, Step
from ngraph.optim.stepping import Call
from ngraph.optim.stored import Commits
from ngraph.util import trees
from ngraph.util.dtypes import FLOAT32, FLOAT64, INT64

__all__ = [
    "Adagrad",
    "Adam",
    "GradientDescentMomentum",
    "LearningRateOptimizer",
    "Optimizer",
    "RMSProp",
    "clip_gradient_norm",
    "clip_gradient_value",
    "clip_weight_value",
]


class _Adapter(LearningRateOptimizer):
    """Applies a rule to one variable at a time, with neon's names and signs for its slots."""

    # What follows a variable's name in the name of each slot.
    _suffixes: ClassVar[Mapping[str, str]]
    # The slots that are stored with the opposite sign.
    _negated: ClassVar[tuple[str, ...]] = ()

    def __init__(self, learning_rate: Any, *clips: Any, **kwargs: Any) -> None:
        super().__init__(learning_rate, kwargs.pop("iteration", 0), *clips, **kwargs)
        # This checks the hyper-parameters.
        self._rule()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Pickles of release 0.1.0 have the slots there.
        for variable, slots in self.__dict__.pop("_slots", {}).items():
            self._kept_slots[variable, ""] = None, slots

    def _rule(self) -> Rule:
        raise NotImplementedError

    def _updates_made(self) -> Op:
        return ng.cast(0, FLOAT64)

    def _attributes(self) -> Mapping[str, Any]:
        return {**super()._attributes(), "slots": [x for _, x in self._kept_slots.values()]}

    def _attributes_but_slots(self) -> Mapping[str, Any]:
        return {name: x for name, x in super()._attributes_but_slots().items() if name != "slots"}

    def _new_slot(self, leaf: Leaf, name: str, first: Op) -> Op:
        name = f"{leaf.name}_{self._suffixes[name]}"
        return ng.persistent_tensor(first.axes, first.dtype, first.params["value"], name=name)

    def _restorable(self, leaf: Leaf, commits: Commits) -> Slots:
        with ng.name_scope(self.name, reuse_scope=True):
            return self._slot_storage(leaf, self._rule()._first(leaf.value), commits)

    def _signed(self, key: str, slot: Op) -> Op:
        return -slot if key in self._negated else slot

    @SubGraph.scope_op_creation
    def variable_update(
        self, variable: Op, grad: Op, scale_factor: Any, weight_clip_value: Any = None
    ) -> Op:
        beginning = [] if self._is_stepping else self._begin_step()
        rule, value, n = self._rule(), ng.value_of(variable), self._updates_made()
        gradient = as_gradient(as_rows(grad) or grad, value, variable.name)
        leaf = Leaf(variable.name, value, gradient, variable=variable)
        commits: Commits = []
        storage = self._slot_storage(leaf, rule._first(value), commits)
        slots = {key: self._signed(key, ng.value_of(slot)) for key, slot in storage.items()}
        limits = {
            "gradient_clip_value": self.gradient_clip_value,
            "weight_clip_value": weight_clip_value,
        }
        given = {name: abs(x) for name, x in limits.items() if x is not None}
        hyper = at_step({**rule.hyper_params, **given, "learning_rate": self.lrate}, n)
        state = optim.OptimizerState(n, slots, {}, ())
        call = Call(hyper, n, [replace(leaf, slots=slots)], trees.LEAF, state, {}, scale_factor)
        outcome = rule._step(call)
        for commit in commits:
            commit()
        new = outcome.slots[leaf.path]
        writes = [ng.assign(storage[key], self._signed(key, slot)) for key, slot in new.items()]
        update = ng.doall([*writes, ng.assign(variable, outcome.values[leaf.path])])
        return ng.sequential([*beginning, update]) if beginning else update


class GradientDescentMomentum(_Adapter):
    """Gradient descent with momentum. `s` is the factor of the norm clip.

    d = -lr * (s * g + wdecay * w)
    v <- momentum_coef * v + d
    w <- w + v            with nesterov: w + momentum_coef * v + d
    """

    _suffixes = {"m": "vel"}
    _negated = ("m",)

    def __init__(
        self,
        learning_rate: Any,
        momentum_coef: float = 0.0,
        wdecay: float = 0.0,
        gradient_clip_norm: float | None = None,
        gradient_clip_value: float | None = None,
        weight_clip_value: float | None = None,
        nesterov: bool = False,
        **kwargs: Any,
    ) -> None:
        self.momentum_coef, self.wdecay, self.nesterov = momentum_coef, wdecay, nesterov
        clips = gradient_clip_norm, gradient_clip_value, weight_clip_value
        super().__init__(learning_rate, *clips, **kwargs)

    def _rule(self) -> Rule:
        return optim.SGD(
            momentum=self.momentum_coef,
            nesterov=bool(self.nesterov),
            lr_in_momentum=True,
            weight_decay=self.wdecay,
        )


class RMSProp(_Adapter):
    """RMSProp, with `r` starting at 1.

    r <- decay_rate * r + (1 - decay_rate) * g**2
    v <- momentum_coef * v + lr * (s * g / sqrt(r + epsilon) + wdecay * w)
    w <- w - v
    """

    _suffixes = {"v": "r", "m": "vel"}

    def __init__(
        self,
        decay_rate: float = 0.95,
        learning_rate: Any = 2e-3,
        epsilon: float = 1e-6,
        gradient_clip_norm: float | None = None,
        gradient_clip_value: float | None = None,
        weight_clip_value: float | None = None,
        wdecay: float = 0.0,
        momentum_coef: float = 0.0,
        **kwargs: Any,
    ) -> None:
        self.decay_rate, self.epsilon = decay_rate, epsilon
        self.wdecay, self.momentum = wdecay, momentum_coef
        clips = gradient_clip_norm, gradient_clip_value, weight_clip_value
        super().__init__(learning_rate, *clips, **kwargs)

    def _rule(self) -> Rule:
        return optim.RMSProp(
            rho=self.decay_rate,
            eps=0,
            eps_root=self.epsilon,
            momentum=self.momentum,
            lr_in_momentum=True,
            initial_accumulator=1,
            weight_decay=self.wdecay,
            decay_mode="inner",
            clip_step=True,
        )


class Adam(_Adapter):
    """Adam. Calling it sets `t`, the stored count of updates, and `ell`.

    ell = lr * sqrt(1 - beta_2**t) / (1 - beta_1**t)
    m <- beta_1 * m + (1 - beta_1) * g
    v <- beta_2 * v + (1 - beta_2) * g**2
    w <- w - s * ell * m / (sqrt(v) + epsilon)
    """

    _suffixes = {"m": "m", "v": "v"}
    _uncopied = ("ell",)

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        gradient_clip_norm: float | None = None,
        gradient_clip_value: float | None = None,
        weight_clip_value: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.t: Any = None
        self.ell: Op | None = None
        clips = gradient_clip_norm, gradient_clip_value, weight_clip_value
        super().__init__(learning_rate, *clips, **kwargs)

    def _rule(self) -> Rule:
        return optim.Adam(
            beta1=self.beta_1, beta2=self.beta_2, eps=self.epsilon, fold_bias=True, clip_step=True
        )

    def _updates_made(self) -> Op:
        return ng.cast(self.t - 1, FLOAT64)

    def _count(self) -> Op:
        return ng.persistent_tensor((), INT64, 0, name="t") if self.t is None else self.t

    def _restorable_counts(self, commits: Commits) -> Slots:
        with ng.name_scope(self.name, reuse_scope=True):
            t = self._count()
        commits.append(lambda: setattr(self, "t", t))
        return {"t": t}

    def _begin_step(self) -> list[Op]:
        self.t = self._count()
        advance = ng.assign(self.t, self.t + 1)
        step = Step(self._rule().hyper_params, self._updates_made(), "")
        self.ell = ng.cast(self.lrate * ng.sqrt(step.bias("beta2")) / step.bias("beta1"), FLOAT32)
        return [advance, self.ell]


class Adagrad(_Adapter):
    """Adagrad.

    r <- r + g**2
    w <- w - s * lr * g / sqrt(r + epsilon)
    """

    _suffixes = {"v": "r"}

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        epsilon: float = 1e-8,
        gradient_clip_norm: float | None = None,
        gradient_clip_value: float | None = None,
        weight_clip_value: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.epsilon = epsilon
        clips = gradient_clip_norm, gradient_clip_value, weight_clip_value
        super().__init__(learning_rate, *clips, **kwargs)

    def _rule(self) -> Rule:
        return optim.Adagrad(eps=0, eps_root=self.epsilon, clip_step=True)
