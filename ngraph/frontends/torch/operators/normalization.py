"""Normalising layers. The native forms also give the statistics that a backward pass reads."""

from collections.abc import Sequence
from typing import Any

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph.frontends.torch.operators.backward import pulled_back
from ngraph.frontends.torch.registry import DECOMPOSED, Call, operator
from ngraph.graph.op import Op
from ngraph.nn import normalization as functional
from ngraph.nn.batch_norm import normalized_channels
from ngraph.nn.layout import Layout
from ngraph.ops.elementwise.base import widened


def _saved(mean: Op, variance: Op, eps: float) -> list[Op]:
    """The mean and the inverse standard deviation, which have no gradient."""
    return [ng.stop_gradient(ng.positional(x)) for x in (mean, ng.rsqrt(variance + eps))]


def _statistics(x: Op, eps: float, call: Call, **along: Any) -> Sequence[Op | None]:
    if not (call.is_used(1) or call.is_used(2)):
        return None, None
    return _saved(widened(x).mean(**along), widened(x).var(**along), eps)


@operator("layer_norm")
def layer_norm(
    x: Op, shape: Sequence[int], weight: Op | None, bias: Op | None, eps: float, cudnn: bool
) -> Op:
    return functional.layer_norm(x, x.shape[-len(shape) :], weight, bias, eps)


@operator("native_layer_norm")
def native_layer_norm(
    x: Op, shape: Sequence[int], weight: Op | None, bias: Op | None, eps: float, *, call: Call
) -> list[Op | None]:
    statistics = _statistics(x, eps, call, axis=tuple(range(-len(shape), 0)), keepdims=True)
    return [layer_norm(x, shape, weight, bias, eps, False), *statistics]


@operator("rms_norm")
def rms_norm(x: Op, shape: Sequence[int], weight: Op | None, eps: float | None) -> Op:
    # The layer works in the dtype of its weight, which here may be the narrower.
    weight = weight if weight is None else ng.cast(weight, xp.result_type(x, weight))
    return functional.rms_norm(x, shape, weight, eps)


@operator("group_norm")
def group_norm(
    x: Op, groups: int, weight: Op | None, bias: Op | None, eps: float, cudnn: bool
) -> Op:
    return functional.group_norm(x, groups, weight, bias, eps)


@operator("native_group_norm")
def native_group_norm(
    x: Op, weight: Op | None, bias: Op | None, *settings: Any, call: Call
) -> list[Op | None]:
    _, channels, _, groups, eps = settings
    grouped = x.reshape(x.shape[0], groups, channels // groups, *x.shape[2:])
    statistics = _statistics(grouped, eps, call, axis=tuple(range(2, grouped.ndim)))
    return [functional.group_norm(x, groups, weight, bias, eps), *statistics]


@operator("_native_batch_norm_legit_functional")
def batch_norm(
    x: Op,
    weight: Op | None,
    bias: Op | None,
    mean: Op | None,
    variance: Op | None,
    training: bool,
    momentum: float,
    eps: float,
) -> list[Op | None]:
    """The result, the two saved statistics, and the two running ones."""
    layout, olds = Layout(x), (mean, variance)
    settings = olds, weight, bias, training, momentum, eps
    result = normalized_channels("batch_norm", layout, layout.x.axes[1:2], *settings)
    saved = _saved(result.mean, result.variance, eps) if training else [xp.zeros(0)] * 2
    news = [old if new is None else ng.stop_gradient(new) for old, new in zip(olds, result.running)]
    return [result.y, *saved, *news]


@operator("_native_batch_norm_legit_no_training")
def frozen_batch_norm(x: Op, *arguments: Any) -> list[Op | None]:
    weight, bias, mean, variance, momentum, eps = arguments
    return batch_norm(x, weight, bias, mean, variance, False, momentum, eps)[:3]


@operator("_native_batch_norm_legit.no_stats")
def untracked_batch_norm(
    x: Op, weight: Op | None, bias: Op | None, *settings: Any
) -> list[Op | None]:
    return batch_norm(x, weight, bias, None, None, *settings)[:3]


@operator("_weight_norm_interface")
def weight_norm(direction: Op, size: Op, dim: int) -> tuple[Op, Op]:
    others = tuple(n for n in range(direction.ndim) if n != dim % direction.ndim)
    norms = ng.norm(widened(direction), axis=others, keepdims=True)
    return direction * (size / norms), norms


@operator("_weight_norm_interface_backward")
def weight_norm_backward(cotangent: Op, direction: Op, size: Op, norms: Op, dim: int) -> list[Op]:
    return pulled_back(lambda v, g: weight_norm(v, g, dim)[0], cotangent, direction, size)


DECOMPOSED.extend(
    ["_batch_norm_no_update", "_batch_norm_with_update_functional", "batch_norm_backward"]
)
