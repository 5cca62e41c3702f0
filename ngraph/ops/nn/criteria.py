"""The terms of PyTorch's losses, before they are summed or averaged."""

import numpy as np

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.op import Op
from ngraph.ir import Node, build
from ngraph.ops.elementwise.activations import softplus
from ngraph.ops.elementwise.arithmetic import maximum, square
from ngraph.ops.elementwise.base import cast, chain, combine, pointwise
from ngraph.ops.elementwise.functions import exp, log, log1p
from ngraph.ops.elementwise.logic import not_equal, where
from ngraph.ops.elementwise.slopes import with_slopes
from ngraph.ops.indexing.gather import checked, gathered
from ngraph.ops.nn.losses import at_labels
from ngraph.ops.reductions.basic import SUM, reduce_over
from ngraph.ops.reductions.statistics import average, count
from ngraph.ops.requirements import required
from ngraph.util.dtypes import BOOL, INT64, is_float

# PyTorch's guards for probabilities of exactly 0 and 1.
_LEAST_LOG, _LEAST_VARIANCE = -100, float(np.float32(1e-12))


def label_losses(
    user: str,
    log_p: Op,
    classes: Axis,
    labels: Op,
    weight: Op | None,
    ignore: int,
    smoothing: float,
) -> tuple[Op, Op]:
    """The weighted negative log-likelihood of each label, and its weight. Both are 0 if ignored."""
    labels = labels if is_float(labels.dtype) else cast(labels, INT64)
    counts = not_equal(labels, ignore, dtype=bool)
    labels = checked(where(counts, labels, 0), classes, user)
    losses, weights = -at_labels(log_p, classes, labels), cast(counts, log_p.dtype)
    if weight is not None:
        weights = weights * gathered(weight, classes, labels)
        losses = chain(losses, weights)
    if smoothing:
        uniform = -average(log_p if weight is None else chain(log_p, weight), Axes(classes))
        losses = (1 - smoothing) * losses + smoothing * uniform
    return where(counts, losses, 0), weights


def soft_label_losses(log_p: Op, classes: Axis, t: Op, weight: Op | None, smoothing: float) -> Op:
    """`-sum(weight * t * log_p)`, where `t` is first mixed with the uniform distribution."""
    if smoothing:
        t = (1 - smoothing) * t + smoothing / count(Axes(classes), t.dtype)
    return -reduce_over(SUM, chain(log_p, t if weight is None else t * weight), Axes(classes))


def huber(difference: Op, delta: float) -> Op:
    """Half the square within `delta` of 0, and its tangent lines beyond."""
    size = abs(difference)
    return where(size < delta, 0.5 * square(difference), delta * (size - 0.5 * delta))


def _lower_binary(p: Node, t: Node) -> Node:
    logs = build.apply("log", p), build.apply("log1p", build.apply("neg", p))
    yes, no = (build.apply("max", x, _LEAST_LOG) for x in logs)
    others = build.apply("mul", build.apply("sub", t, 1), no)
    return build.apply("sub", others, build.apply("mul", t, yes))


BINARY = pointwise(
    "binary_cross_entropy",
    _lower_binary,
    jvp=with_slopes(
        lambda _, p, t: (p - t) / maximum(p * (1 - p), _LEAST_VARIANCE),
        lambda _, p, t: log1p(-p) - log(p),
    ),
)


def binary_losses(p: Op, t: Op) -> Op:
    """`-(t * log(p) + (1 - t) * log(1 - p))`, with logarithms of at least -100."""
    is_outside = cast((p < 0) | (p > 1) | (t < 0) | (t > 1), BOOL)
    problem = "binary_cross_entropy takes inputs and targets from 0 to 1, not logits, but got one"
    return combine(BINARY, [required(p, is_outside, problem), t], p.dtype)


def binary_logit_losses(z: Op, t: Op, pos_weight: Op | None) -> Op:
    """`binary_losses` of `sigmoid(z)`, with the first term times `pos_weight`."""
    positive = t if pos_weight is None else t * pos_weight
    return chain(softplus(-z), positive) + chain(softplus(z), 1 - t)


def relative_entropy(log_p: Op, t: Op, is_log: bool) -> Op:
    """`t * (log(t) - log_p)`, or 0 where `t` is. If `is_log`, `t` is given as its logarithm."""
    return chain(t - log_p, exp(t)) if is_log else chain(log(t) - log_p, t)
