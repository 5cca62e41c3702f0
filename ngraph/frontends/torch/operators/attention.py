"""Scaled dot-product attention."""

import functools
import math
from typing import Any

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph.frontends.torch.operators.backward import pulled_back
from ngraph.frontends.torch.registry import Call, operator
from ngraph.graph.op import Op
from ngraph.nn.attention import scaled_dot_product_attention as attention
from ngraph.nn.linear import linear
from ngraph.nn.module import refuse
from ngraph.nn.normalization import layer_norm
from ngraph.ops.elementwise.base import widened
from ngraph.ops.nn.resampling import repeated

# The type of a mask that has a row for each sequence, and none for each query.
_BY_KEY = 1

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
    forward = functools.partial(
        attention, attn_mask=attn_mask, is_causal=is_causal, scale=scale, enable_gqa=True
    )
    return pulled_back(forward, cotangent, q, k, v)


@operator("_transformer_encoder_layer_fwd")
def encoder_layer(x: Op, width: int, heads: int, *arguments: Any) -> Op:
    """What `torch.compile` sees of a `TransformerEncoderLayer` in inference."""
    packed, output = arguments[:2], arguments[2:4]
    has_gelu, norm_first, eps, *weights, hidden, mask_type = arguments[4:]
    first_norm, second_norm, expansion, contraction = zip(weights[::2], weights[1::2])
    if mask_type == _BY_KEY:
        hidden = hidden[:, None, None]

    def attended(x: Op) -> Op:
        roles = linear(x, *packed).reshape(*x.shape[:2], 3, heads, width // heads)
        q, k, v = (roles[:, :, n].swapaxes(1, 2) for n in range(3))
        y = attention(q, k, v, None if hidden is None else hidden == 0)
        return linear(y.swapaxes(1, 2).reshape(x.shape), *output)

    def fed_forward(x: Op) -> Op:
        y = linear(x, *expansion)
        return linear(ng.gelu(y) if has_gelu else ng.relu(y), *contraction)

    for block, (scale, shift) in [(attended, first_norm), (fed_forward, second_norm)]:
        if norm_first:
            x = x + block(layer_norm(x, [width], scale, shift, eps))
        else:
            x = layer_norm(x + block(x), [width], scale, shift, eps)
    return x
