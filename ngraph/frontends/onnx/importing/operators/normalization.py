"""Softmax and the normalisations."""

from collections.abc import Callable

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.operators.common import along, padded, position, widened
from ngraph.frontends.onnx.importing.operators.shapes import flatten
from ngraph.frontends.onnx.importing.registry import Statistic, Type, choice, operator
from ngraph.graph.op import Op
from ngraph.util.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, DType


def _hardmax(x: Op, axis: int) -> Op:
    places = along(ng.arange(x.shape[axis], INT64), axis, x.ndim)
    return ng.cast(ng.equal(places, ng.argmax(x, axis=axis, keepdims=True)), x.dtype)


def _softmax(x: Op, axis: int) -> Op:
    # ONNX's definition rounds each step, which shows in float16. A longer sum could overflow.
    if x.dtype != FLOAT16 or x.shape[axis] >= 2**15:
        return ng.softmax(x, axis=axis)
    powers = ng.exp(x - ng.stop_gradient(x.max(axis=axis, keepdims=True)))
    return powers / powers.sum(axis=axis, keepdims=True)


def _log_softmax(x: Op, axis: int) -> Op:
    """Unlike `ng.log_softmax`, this keeps logarithms that are too small to show beside 1."""
    wide = widened(x)
    shifted = wide - ng.stop_gradient(wide.max(axis=axis, keepdims=True))
    peaks, others = (
        ng.where(part, ng.exp(shifted), 0).sum(axis=axis, keepdims=True)
        for part in (shifted >= 0, ~(shifted >= 0))
    )
    return ng.cast(shifted - ng.log1p(others + (peaks - 1)), x.dtype)


def _over_classes(function: Callable[..., Op]) -> Callable[..., Op]:
    def normalize(x: Op, *, axis: int | None = None, call: Call) -> Op:
        is_old = call.node.opset < 13
        own = position((1 if is_old else -1) if axis is None else axis, x.ndim)
        if is_old and own < x.ndim - 1:
            # In old opsets, all later axes are classes too.
            return function(flatten(x, axis=own), axis=1).reshape(x.shape)
        return function(x, axis=own)

    return normalize


operator("Softmax")(_over_classes(_softmax))
operator("LogSoftmax")(_over_classes(_log_softmax))
operator("Hardmax")(_over_classes(_hardmax))


def _stashed(x: Op, stash_type: DType) -> Op:
    """`x` in at least float32, and at least the precision that is asked for."""
    return ng.cast(x, FLOAT64) if stash_type == FLOAT64 else widened(x)


def _from(axis: int, x: Op) -> tuple[int, ...]:
    return tuple(range(position(axis, x.ndim), x.ndim))


@operator("LayerNormalization")
def layer_norm(
    x: Op,
    scale: Op,
    bias: Op | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Type = FLOAT32,
    call: Call,
) -> list[Op]:
    wide, axes = _stashed(x, stash_type), _from(axis, x)
    y = ng.cast(ng.layer_norm(wide, eps=epsilon, axis=axes), x.dtype) * scale
    results = [y if bias is None else y + bias]
    if any(call.node.outputs[1:]):
        mean, variance = (f(wide, axis=axes, keepdims=True) for f in (ng.mean, ng.variance))
        results += [ng.cast(own, stash_type) for own in (mean, ng.rsqrt(variance + epsilon))]
    return results


@operator("RMSNormalization")
def rms_norm(
    x: Op, scale: Op, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Type = FLOAT32
) -> Op:
    y = ng.rms_norm(_stashed(x, stash_type), eps=epsilon, axis=_from(axis, x))
    return ng.cast(y, scale.dtype) * scale


@operator("InstanceNormalization")
def instance_norm(x: Op, scale: Op, bias: Op, *, epsilon: float = 1e-5) -> Op:
    y = ng.layer_norm(x, eps=epsilon, axis=_from(2, x))
    return y * along(scale, 1, x.ndim) + along(bias, 1, x.ndim)


@operator("GroupNormalization")
def group_norm(
    x: Op,
    scale: Op,
    bias: Op,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: Type = FLOAT32,
) -> Op:
    groups = _stashed(x, stash_type).reshape(len(x), num_groups, -1, *x.shape[2:])
    y = ng.cast(ng.layer_norm(groups, eps=epsilon, axis=_from(2, groups)), x.dtype)
    # Opset 18 has a scale for each group, and later ones for each channel.
    shape = (num_groups, -1, *[1] * (x.ndim - 2))
    return (y * scale.reshape(shape) + bias.reshape(shape)).reshape(x.shape)


@operator("BatchNormalization")
def batch_norm(
    x: Op,
    scale: Op,
    bias: Op,
    mean: Statistic,
    variance: Statistic,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    call: Call,
) -> list[Op]:
    choice("spatial", spatial, 1)
    if not training_mode and any(call.node.outputs[1:]):
        raise NotImplementedError("training mode needs opset 14 or later, and its attribute")
    wide, running = widened(x), []
    if training_mode:
        axes = tuple(axis for axis in range(x.ndim) if axis != 1)
        olds, (mean, variance) = (mean, variance), (wide.mean(axis=axes), wide.var(axis=axes))
        running = [
            ng.cast(old * momentum + new * (1 - momentum), old.dtype)
            for old, new in zip(olds, (mean, variance))
        ]
    factor = scale * ng.rsqrt(widened(variance) + epsilon)
    if x.ndim > 1:
        mean, factor, bias = (along(own, 1, x.ndim) for own in (mean, factor, bias))
    return [ng.cast((wide - mean) * factor + bias, x.dtype), *running]


@operator("LpNormalization")
def to_unit_norm(x: Op, *, axis: int = -1, p: int = 2) -> Op:
    choice("p", p, 1, 2)
    size = (ng.sum if p == 1 else ng.norm)(abs(x), axis=axis, keepdims=True)
    return x / ng.where(ng.equal(size, 0), 1, size)


@operator("LRN")
def local_response_norm(
    x: Op, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Op:
    wide = widened(x)
    squares = padded(wide * wide, [((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    means = ng.avg_pool(squares, {1: size}, stride=1)
    return ng.cast(wide / (bias + alpha * means) ** beta, x.dtype)
