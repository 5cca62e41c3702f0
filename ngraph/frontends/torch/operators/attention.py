"""Scaled dot-product attention."""

import math
from typing import Any

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph.frontends.torch.operators.backward import pulled_back
from ngraph.frontends.torch.registry import Call, operator
from ngraph.graph.op import Op
from ngraph.nn.attention import scaled_dot_product_attention as attention
from ngraph.nn.module import refuse
from ngraph.ops.elementwise.base import widened
from ngraph.ops.nn.resampling import repeated

operator("scaled_dot_product_attention")(attention)


def _log_partition(q: Op, k: Op, mask: Op | None, is_causal: bool, scale: float | None) -> Op:
    """The logarithm of what each query's softmax divides by, or 0 if it sees no key."""
    k = repeated(k, 1, q.shape[1] // k.shape[1])
    scores = xp.matmul(widened(q), widened(k).swapaxes(-1, -2))
    scores = scores * (q.shape[-1] ** -0.5 if scale is None else scale)
    scores = scores if mask is None else scores + mask
    if is_causal:
        is_past = xp.arange(k.shape[2]) <= xp.arange(q.shape[2])[:, None]
        scores = xp.where(is_past, scores, -math.inf)
    total = ng.logsumexp(scores, axis=-1)
    return ng.stop_gradient(xp.where(total == -math.inf, 0, total))


@operator("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    q: Op,
    k: Op,
    v: Op,
    rate: float,
    is_causal: bool,
    *,
    attn_mask: Op | None,
    scale: float | None,
    call: Call,
) -> tuple[Op, Op | None]:
    y = attention(q, k, v, attn_mask, rate, is_causal, scale, enable_gqa=True)
    return y, _log_partition(q, k, attn_mask, is_causal, scale) if call.is_used(1) else None


@operator("_scaled_dot_product_flash_attention_for_cpu_backward")
def flash_attention_backward(
    cotangent: Op, q: Op, k: Op, v: Op, *rest: Any, attn_mask: Op | None, scale: float | None
) -> list[Op]:
    _y, _logarithms, rate, is_causal = rest
    refuse("Flash attention on the CPU", dropout_p=(rate, 0))
    settings = attn_mask, 0.0, is_causal, scale, True
    return pulled_back(lambda *xs: attention(*xs, *settings), cotangent, q, k, v)
