"""Softmax and the normalisations."""

from collections.abc import Callable

from numpy.lib.array_utils import normalize_axis_index

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.operators.shapes import flatten
from ngraph.frontends.onnx.importing.registry import Ints, Statistic, Type, choice, operator
from ngraph.graph.context import building
from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import widened
from ngraph.ops.nn import normalization
from ngraph.ops.numpy_style import along_axis, moveaxis
from ngraph.util.dtypes import FLOAT16, FLOAT32, FLOAT64, DType
from ngraph.util.source import warn


def _hardmax(x: Op, axis: int) -> Op:
    return moveaxis(ng.cast(ng.one_hot(ng.argmax(x, axis=axis), x.shape[axis]), x.dtype), -1, axis)


def _softmax(x: Op, axis: int) -> Op:
    # ONNX's definition rounds each step, which shows in float16. A longer sum could overflow.
    if x.dtype != FLOAT16 or x.shape[axis] >= 2**15:
        return ng.softmax(x, axis=axis)
    powers = ng.exp(x - ng.stop_gradient(x.max(axis=axis, keepdims=True)))
    return powers / powers.sum(axis=axis, keepdims=True)


def _over_classes(function: Callable[..., Op]) -> Callable[..., Op]:
    def normalize(x: Op, *, axis: int | None = None, call: Call) -> Op:
        is_old = call.node.opset < 13
        axis = normalize_axis_index((1 if is_old else -1) if axis is None else axis, x.ndim)
        if is_old and axis < x.ndim - 1:
            # In old opsets, all later axes are classes too.
            return function(flatten(x, axis=axis), axis=1).reshape(x.shape)
        return function(x, axis=axis)

    return normalize


operator("Softmax")(_over_classes(_softmax))
operator("LogSoftmax")(_over_classes(normalization.log_softmax))
operator("Hardmax")(_over_classes(_hardmax))


def _stashed(x: Op, stash_type: DType) -> Op:
    """`x` in at least float32, and at least the precision that is asked for."""
    return ng.cast(x, FLOAT64) if stash_type == FLOAT64 else widened(x)


def _axes_from(axis: int, x: Op) -> tuple[int, ...]:
    return tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))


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
    wide, axes = _stashed(x, stash_type), _axes_from(axis, x)
    y = ng.cast(ng.layer_norm(wide, eps=epsilon, axis=axes), x.dtype) * scale
    results = [y if bias is None else y + bias]
    if any(call.node.outputs[1:]):
        mean, variance = (f(wide, axis=axes, keepdims=True) for f in (ng.mean, ng.variance))
        results += [ng.cast(value, stash_type) for value in (mean, ng.rsqrt(variance + epsilon))]
    return results


@operator("RMSNormalization")
def rms_norm(
    x: Op, scale: Op, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Type = FLOAT32
) -> Op:
    y = ng.rms_norm(_stashed(x, stash_type), eps=epsilon, axis=_axes_from(axis, x))
    return ng.cast(y, scale.dtype) * scale


@operator("InstanceNormalization")
def instance_norm(x: Op, scale: Op, bias: Op, *, epsilon: float = 1e-5) -> Op:
    y = ng.layer_norm(x, eps=epsilon, axis=_axes_from(2, x))
    return y * along_axis(scale, 1, x.ndim) + along_axis(bias, 1, x.ndim)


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
    y = ng.cast(normalization.group_norm(_stashed(x, stash_type), num_groups, epsilon), x.dtype)
    # Opset 18 has a scale for each group, and later ones for each channel.
    shape = (num_groups, -1, *[1] * (x.ndim - 2))
    y = y.reshape(x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:])
    return (y * scale.reshape(shape) + bias.reshape(shape)).reshape(x.shape)


@operator("MeanVarianceNormalization")
def standardize(x: Op, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9) -> Op:
    # ONNX's definition works in float32 whatever the input, and in older versions it cancels.
    wide, over = ng.cast(x, FLOAT64), tuple(axes or range(x.ndim))
    mean, deviation = (f(wide, axis=over, keepdims=True) for f in (ng.mean, ng.std))
    return ng.cast((wide - mean) / (deviation + epsilon), x.dtype)


def _moved(call: Call, name: str, old: Op, new: Op, momentum: float) -> Op:
    """The next value of a running statistic, which is also written to its storage."""
    storage = call.interpreter.storage.get(name)
    # Another node may have written it since `old` was read.
    old = old if storage is None else ng.positional(storage)
    moved = ng.cast(widened(old) * momentum + new * (1 - momentum), old.dtype)
    if storage is not None and building.trace.is_mapped:
        warn("under vmap, batch norm does not update its running statistics; call eval() first")
    elif storage is not None:
        ng.assign(storage, moved)
    elif call.interpreter.folder.knows(old):
        warn(
            f"{call.node.label} cannot update the constant {name!r}, so eval() will use it as it "
            "is; give the node an initializer directly"
        )
    return moved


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
    running = [mean, variance]
    # Before opset 14, further outputs are what asks for training.
    if building.training and (training_mode or any(call.node.outputs[1:])):
        axes = tuple(axis for axis in range(x.ndim) if axis != 1)
        news = widened(x).mean(axis=axes), widened(x).var(axis=axes)
        running = [
            _moved(call, name, old, new, momentum)
            for name, old, new in zip(call.node.inputs[3:], running, news)
        ]
        mean, variance = news
    used = [ng.cast(value, x.dtype) for value in (mean, variance)]
    if x.ndim > 1:
        mean, variance, scale, bias = (
            along_axis(v, 1, x.ndim) for v in (mean, variance, scale, bias)
        )
    return [normalization.batch_norm(x, mean, variance, scale, bias, epsilon), *running, *used]


@operator("LpNormalization")
def to_unit_norm(x: Op, *, axis: int = -1, p: int = 2) -> Op:
    choice("p", p, 1, 2)
    return normalization.normalize(x, p, axis)


@operator("LRN")
def lrn(x: Op, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Op:
    # An even window reaches further forwards here, and backwards in `local_response_norm`.
    order = slice(None, None, 1 if size % 2 else -1)
    return normalization.local_response_norm(x[:, order], size, alpha, beta, bias)[:, order]
