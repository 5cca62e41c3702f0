"""Losses as functions. A target is matched with its input by shape, or by the names of its axes."""

from typing import Any

import ngraph.core as ng
from ngraph.graph.axes import Axes
from ngraph.graph.op import Op
from ngraph.nn.functions.targets import Operands
from ngraph.ops.elementwise.base import can_bypass, shortcut
from ngraph.ops.nn import criteria
from ngraph.ops.nn.normalization import log_probabilities
from ngraph.ops.numpy_style import moveaxis
from ngraph.ops.views import REGROUP
from ngraph.util import checks
from ngraph.util.dtypes import is_float


def _before_reshape(x: Op) -> Op:
    is_reshape = x.kind is REGROUP and x.is_positional and x.params["old"] == x.inputs[0].axes
    return x.inputs[0] if is_reshape and x.inputs[0].is_positional and can_bypass(x) else x


def _unmerged(z: Op, t: Op) -> tuple[Op, Op] | None:
    """What they were before `logits.reshape(-1, classes)` and `labels.reshape(-1)`, if so made."""
    logits, labels = _before_reshape(z), _before_reshape(t)
    if (z.ndim, t.ndim) != (2, 1) or logits.ndim < 3:
        return None
    # Comparing open lengths one by one keeps them open. Comparing their products would not.
    fits = logits.shape == (*labels.shape, z.shape[1])
    return (moveaxis(logits, -1, 1), labels) if fits else None


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Op:
    """The cross entropy of logits `(batch, classes, ...)` with labels, or with probabilities."""
    given = Operands("CrossEntropyLoss", input, target, reduction, size_average, reduce)
    smoothing, classes = checks.fraction("label_smoothing", label_smoothing), given.classes
    log_p = log_probabilities(given.x, Axes(classes))
    if not given.fits(given.x.axes):
        unmerged = _unmerged(given.input, given.given)
        loss = given.by_labels(log_p, weight, ignore_index, smoothing)
        if unmerged is None:
            return loss
        # The reshape would keep the compiler from making the logits a block at a time.
        fused = cross_entropy(*unmerged, weight, None, ignore_index, None, reduction, smoothing)
        return shortcut(loss, fused.reshape(loss.shape), given.input)
    if not is_float(given.given.dtype) or ignore_index >= 0:
        problem = "takes a target like its input as probabilities: floats, with no ignore_index"
        raise given.error(problem, "give such floats, or labels without the class axis")
    w = given.factor("weight", weight, classes)
    return given.reduced(criteria.soft_label_losses(log_p, classes, given.target, w, smoothing))


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
) -> Op:
    """Minus the log-probabilities `(batch, classes, ...)` at the labels."""
    given = Operands("NLLLoss", input, target, reduction, size_average, reduce)
    return given.by_labels(given.x, weight, ignore_index, 0)


def mse_loss(
    input: Any,
    target: Any,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Op:
    """The squared difference. With a `weight`, the mean is a weighted one."""
    given = Operands("MSELoss", input, target, reduction, size_average, reduce)
    w = given.factor("weight", weight)
    return given.reduced(ng.square(given.x - given.target), w, w)


def l1_loss(
    input: Any,
    target: Any,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Op:
    """The absolute difference. With a `weight`, the mean is a weighted one."""
    given = Operands("L1Loss", input, target, reduction, size_average, reduce)
    w = given.factor("weight", weight)
    return given.reduced(abs(given.x - given.target), w, w)


def smooth_l1_loss(
    input: Any,
    target: Any,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Op:
    """`huber_loss` with a delta of `beta`, over `beta`."""
    given = Operands("SmoothL1Loss", input, target, reduction, size_average, reduce)
    difference, beta = given.x - given.target, checks.non_negative("beta", beta)
    return given.reduced(criteria.huber(difference, beta) / beta if beta else abs(difference))


def huber_loss(
    input: Any, target: Any, reduction: str = "mean", delta: float = 1.0, weight: Any = None
) -> Op:
    """Half the squared difference up to `delta`, and linear beyond."""
    given = Operands("HuberLoss", input, target, reduction, None, None)
    terms = criteria.huber(given.x - given.target, checks.positive("delta", delta))
    return given.reduced(terms, given.factor("weight", weight))


def binary_cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
) -> Op:
    """The cross entropy of probabilities, with logarithms of at least -100."""
    given = Operands("BCELoss", input, target, reduction, size_average, reduce)
    terms = criteria.binary_losses(given.x, given.target)
    return given.reduced(terms, given.factor("weight", weight))


def binary_cross_entropy_with_logits(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    pos_weight: Any = None,
) -> Op:
    """`binary_cross_entropy` of `sigmoid(input)`. `pos_weight` scales the positive term."""
    given = Operands("BCEWithLogitsLoss", input, target, reduction, size_average, reduce)
    positive = given.factor("pos_weight", pos_weight)
    terms = criteria.binary_logit_losses(given.x, given.target, positive)
    return given.reduced(terms, given.factor("weight", weight))


def kl_div(
    input: Any,
    target: Any,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Op:
    """`target * (log(target) - input)`. Only the reduction "batchmean" gives the divergence."""
    given = Operands("KLDivLoss", input, target, reduction, size_average, reduce)
    return given.reduced(criteria.relative_entropy(given.x, given.target, log_target))
