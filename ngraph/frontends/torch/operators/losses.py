"""Losses and distances. Those that are missing here arrive as arithmetic."""

from typing import Any

import numpy as np

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph.autodiff.ctc import sequence_losses
from ngraph.frontends.torch.operators.backward import pulled_back
from ngraph.frontends.torch.registry import Call, operator
from ngraph.graph.op import Op
from ngraph.nn.functions import losses as functional
from ngraph.ops.linalg.norms import vector_norm
from ngraph.util import checks

# By ATen's numbers.
_REDUCTIONS = ("none", "mean", "sum")


@operator("cross_entropy_loss")
def cross_entropy(
    x: Op, target: Op, weight: Op | None, reduction: int, ignore_index: int, smoothing: float
) -> Op:
    how = _REDUCTIONS[reduction]
    return functional.cross_entropy(
        x, target, weight, ignore_index=ignore_index, reduction=how, label_smoothing=smoothing
    )


@operator("nll_loss_nd")
def nll_loss(x: Op, target: Op, weight: Op | None, reduction: int, ignore_index: int) -> Op:
    how = _REDUCTIONS[reduction]
    return functional.nll_loss(x, target, weight, ignore_index=ignore_index, reduction=how)


@operator("binary_cross_entropy")
def binary_cross_entropy(x: Op, target: Op, weight: Op | None, reduction: int) -> Op:
    return functional.binary_cross_entropy(x, target, weight, reduction=_REDUCTIONS[reduction])


@operator("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    x: Op, target: Op, weight: Op | None, pos_weight: Op | None, reduction: int, *, call: Call
) -> Op:
    x, how = ng.cast(x, call.common_dtype(0, 1)), _REDUCTIONS[reduction]
    return functional.binary_cross_entropy_with_logits(
        x, target, weight, reduction=how, pos_weight=pos_weight
    )


def _of_difference(name: str, *settings: str) -> None:
    @operator(name)
    def loss(x: Op, target: Op, reduction: int, *values: float, call: Call) -> Any:
        pair = xp.broadcast_arrays(ng.cast(x, call.dtype), target)
        given = dict(zip(settings, values, strict=True))
        return getattr(functional, name)(*pair, reduction=_REDUCTIONS[reduction], **given)


_of_difference("mse_loss")
_of_difference("smooth_l1_loss", "beta")
_of_difference("huber_loss", "delta")


@operator("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(cotangent: Op, x: Op, *rest: Any) -> Op:
    *settings, _total_weight = rest
    # The loss is linear, and zeros spare the compiled code a read of `x`.
    return pulled_back(lambda x: nll_loss(x, *settings), cotangent, xp.zeros(x.shape, x.dtype))[0]


@operator("ngraph::ctc_loss")
def ctc_loss(log_p: Op, labels: Op, steps: Op, lengths: Op, *settings: Any) -> Op:
    blank, reduction, zero_infinity = settings
    checks.one_of(*_REDUCTIONS)("ctc_loss's reduction", reduction)
    batch, lengths = log_p if log_p.ndim == 3 else log_p[:, None], lengths.reshape(-1)
    losses = sequence_losses(batch, labels, steps.reshape(-1), lengths, blank)
    losses = xp.where(xp.isinf(losses), 0, losses) if zero_infinity else losses
    if reduction == "mean":
        return (losses / xp.maximum(lengths, 1).astype(losses.dtype)).mean()
    return losses.sum() if reduction == "sum" else losses.reshape(log_p.shape[1:-1])


@operator("_cdist_forward")
def cdist(x: Op, y: Op, p: float, compute_mode: int | None = None) -> Op:
    return vector_norm(x[..., None, :] - y[..., None, :, :], p, axis=-1)


@operator("_pdist_forward")
def pdist(x: Op, p: float) -> Op:
    first, second = np.triu_indices(int(x.shape[0]), 1)
    return vector_norm(x[first] - x[second], p, axis=-1)


@operator("_cdist_backward")
def cdist_backward(cotangent: Op, x: Op, y: Op, p: float, distances: Op) -> Op:
    # PyTorch sums over a broadcast batch afterwards.
    x = xp.broadcast_to(x, (*cotangent.shape[:-1], x.shape[-1]))
    return pulled_back(lambda x: cdist(x, y, p), cotangent, x)[0]


@operator("_pdist_backward")
def pdist_backward(cotangent: Op, x: Op, p: float, distances: Op) -> Op:
    return pulled_back(lambda x: pdist(x, p), cotangent, x)[0]
