"""One update of all parameters as a pure function: clipping and weight decay around a rule."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import ngraph as ng
from ngraph import Op
from ngraph.optim.rule import Hyper, Rule, Slots, Step, clamp, is_zero, times
from ngraph.util.dtypes import FLOAT64, computed_in


@dataclass(frozen=True)
class Leaf:
    """One parameter's part in an update. These are values, never storage."""

    parameter: Op
    gradient: Op
    slots: Slots
    decays: bool


def update(rule: Rule, step: Step, leaves: Sequence[Leaf]) -> list[tuple[Op, Slots]]:
    """The new value and the new slots of each leaf."""
    hyper = step.hyper
    factor = _norm_clip_factor(hyper, leaves)
    if factor is not None and hyper["clip_step"]:
        step, factor = Step(hyper, step.n, clip_factor=factor), None
    return [_update_leaf(rule, step, leaf, factor) for leaf in leaves]


def _norm_clip_factor(hyper: Hyper, leaves: Sequence[Leaf]) -> Op | None:
    limit = hyper["gradient_clip_norm"]
    if limit is None or not leaves:
        return None
    # In float32, the squares of just those gradients that need clipping most would overflow.
    squares = [ng.sum(ng.square(ng.cast(x.gradient, FLOAT64)), out_axes=()) for x in leaves]
    return ng.divide(limit, ng.maximum(ng.sqrt(functools.reduce(ng.add, squares)), limit))


def _update_leaf(rule: Rule, step: Step, leaf: Leaf, factor: Op | None) -> tuple[Op, Slots]:
    hyper = step.hyper
    working = computed_in(leaf.parameter.dtype)
    parameter = ng.cast(leaf.parameter, working)
    gradient = clamp(ng.cast(leaf.gradient, working), hyper["gradient_clip_value"])
    if factor is not None:
        gradient = times(factor, gradient)

    decay = hyper["weight_decay"]
    mode = hyper["decay_mode"] if leaf.decays and not is_zero(decay) else None
    if mode == "l2":
        gradient = gradient + times(decay, parameter)
    delta, slots = rule.formula(parameter, gradient, leaf.slots, step)
    if mode == "decoupled":
        delta = delta + times(hyper["learning_rate"] * decay, parameter)
    elif mode == "unscaled":
        delta = delta + times(decay, parameter)

    moved = clamp(parameter - delta, hyper["weight_clip_value"])
    return ng.cast(moved, leaf.parameter.dtype), slots
