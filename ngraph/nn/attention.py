"""Attention with PyTorch's conventions, and rotary positions."""

from typing import Any

import ngraph.core as ng
from ngraph.graph.axes import Axes, Axis, DerivedAxis
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import axes_error, lengths_differ, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import has_named
from ngraph.graph.storage import operand
from ngraph.nn import init
from ngraph.nn.layout import CHANNELS, TIME
from ngraph.nn.linear import Linear, linear
from ngraph.nn.module import Module, new_weight, weight_dtype
from ngraph.nn.sequences import Tokens, sequence_roles
from ngraph.ops.alignment import positional_operand
from ngraph.ops.elementwise.base import typed, widened
from ngraph.ops.nn.attention import attention_weights, is_not_ahead
from ngraph.ops.nn.rotary import rotary
from ngraph.ops.views import regroup
from ngraph.util import checks
from ngraph.util.dtypes import BOOL, is_float

__all__ = ["MultiheadAttention", "RotaryEmbedding"]

_KEY = "KEY"


def _checked_mask(name: str, given: Any) -> Op:
    mask = operand(given)
    if mask.dtype != BOOL and not is_float(mask.dtype):
        fix = "give bools, or floats to add to the scores"
        raise value_error(f"{name} cannot be {mask.dtype}", [mask], fix)
    if mask.dtype != BOOL and has_named(mask.axes):
        problem = f"{name} has named axes and floats, which a comparison gives for true and false"
        fix = "cast it to bool, or if it is to be added to the scores, use ng.positional"
        raise value_error(problem, [mask], fix)
    return mask


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Op:
    """`ng.attention` by position. A true `attn_mask` attends, and floats are added to the scores.

    With `is_causal`, the first query sees only the first key, however many keys there are.
    """
    q, k, v = (positional_operand("attend", x) for x in (query, key, value))
    if not enable_gqa and min(q.ndim, k.ndim) > 2 and 1 < k.shape[-3] < q.shape[-3]:
        problem = "the keys have fewer heads than the queries"
        raise axes_error(problem, {"query": q, "key": k}, "give enable_gqa=True")
    mask = None if attn_mask is None else _checked_mask("attn_mask", attn_mask)
    mask, bias = (None, mask) if mask is not None and mask.dtype != BOOL else (mask, None)
    if is_causal and min(q.ndim, k.ndim) > 1:
        positions = DerivedAxis(TIME, [q.axes[-2]]), DerivedAxis(_KEY, [k.axes[-2]])
        is_past = ng.positional(ng.broadcast(is_not_ahead(*positions), positions))
        mask = is_past if mask is None else mask & is_past
    # As in PyTorch, the rate alone decides, and not the mode of a module.
    with overriding(training=None if building.training is None else True):
        return ng.attention(q, k, v, mask=mask, bias=bias, scale=scale, dropout=dropout_p)


class MultiheadAttention(Module):
    """Attention with `num_heads` heads, called as `output, weights = layer(query, key, value)`.

    Under `ng.jit`, weights that are not used are never stored.
    """

    _fixed = ("embed_dim", "kdim", "vdim", "num_heads", "head_dim")

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        def size(name: str, value: int | None) -> int:
            value = embed_dim if value is None else value
            return int(checks.positive_count(f"MultiheadAttention's {name}", value))

        dtype = weight_dtype("MultiheadAttention", device, dtype)
        self.embed_dim = width = size("embed_dim", embed_dim)
        self.num_heads = checks.positive_count("MultiheadAttention's num_heads", num_heads)
        self.kdim, self.vdim = size("kdim", kdim), size("vdim", vdim)
        self.head_dim, rest = divmod(width, self.num_heads)
        if rest:
            problem = f"MultiheadAttention's embed_dim={width} is no multiple of {num_heads=}"
            raise ValueError(problem)
        self.dropout = checks.fraction("MultiheadAttention's dropout", dropout)
        self.batch_first, self.add_zero_attn = bool(batch_first), bool(add_zero_attn)
        is_packed = self.kdim == self.vdim == width
        self.in_proj_weight = new_weight((3 * width, width), dtype) if is_packed else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if is_packed else new_weight((width, n), dtype)
            for n in (width, self.kdim, self.vdim)
        )
        self.in_proj_bias = new_weight([3 * width], dtype) if bias else None
        self.bias_k, self.bias_v = (
            init.xavier_normal_(new_weight((1, 1, width), dtype)) if add_bias_kv else None
            for _ in "kv"
        )
        self.out_proj = Linear(width, width, bias, dtype=dtype)
        for weight in self._matrices():
            init.xavier_uniform_(weight)
        if bias:
            init.zeros_(self.out_proj.bias)

    def _matrices(self) -> list[Op]:
        own = self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        return [weight for weight in own if weight is not None]

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Op, Any]:
        """A true mask hides a key, and floats add to the scores. `is_causal` needs no mask."""
        roles, dtype = sequence_roles(self.batch_first), self._matrices()[0].dtype
        queries, keys, values = (
            Tokens("MultiheadAttention", x, roles, (name, getattr(self, name)), dtype)
            for x, name in [(query, "embed_dim"), (key, "kdim"), (value, "vdim")]
        )
        _require_match("batches", queries.batch, keys.batch, query=query, key=key)
        _require_match("shapes", keys.x.axes[:-1], values.x.axes[:-1], key=key, value=value)
        heads = Axis(self.num_heads, "head") + Axis(self.head_dim, "head_feature")
        q, k, v = self._projected([queries.x, keys.x, values.x], query is key is value, heads)
        k, v = (ng.rename(x, {TIME: _KEY}) for x in (k, v))
        [time], [key_time] = q.axes.find_by_name(TIME), k.axes.find_by_name(_KEY)

        given = []
        if attn_mask is not None:
            given.append(_on_scores(queries, attn_mask, heads[0], time + key_time))
        if key_padding_mask is not None:
            mask = _checked_mask("key_padding_mask", key_padding_mask)
            axes = keys.batch + keys.x.axes.find_by_name(TIME)
            given.append(ng.rename(keys.fitted("key_padding_mask", mask, axes), {TIME: _KEY}))
        biases = [x for x in given if x.dtype != BOOL]
        masks = [ng.logical_not(x).astype(BOOL) for x in given if x.dtype == BOOL]
        masks += [is_not_ahead(time, key_time)] if is_causal else []

        extra_keys: list[list[Any]] = [[0, 0]] if self.add_zero_attn else []
        if self.bias_k is not None and self.bias_v is not None:
            learnt = self.bias_k, self.bias_v
            extra_keys.insert(0, [ng.cast_axes(x.reshape(heads.lengths), heads) for x in learnt])
        for extra in extra_keys:
            k, v = map(_with_another_key, (k, v), extra)
            masks = [_with_another_key(x, True) for x in masks]
            biases = [_with_another_key(x, 0) for x in biases]

        [key_time] = k.axes.find_by_name(_KEY)
        weights = attention_weights(q, k, key_time, heads[1:], masks, biases, rate=self.dropout)
        attended = ng.cast(ng.dot(weights, widened(v), over=key_time), dtype)
        y = self.out_proj(queries.restored(ng.merge_axes(attended, heads, CHANNELS)))
        if not need_weights:
            return y, None
        weights = ng.broadcast(weights, queries.batch + heads[0] + time + key_time)
        weights = ng.mean(weights, over=heads[0]) if average_attn_weights else weights
        return y, queries.labelled(ng.cast(weights, dtype))

    def _projected(self, inputs: list[Op], are_same: bool, heads: Axes) -> list[Op]:
        matrices, bias, role = self._matrices(), self.in_proj_bias, Axis(3, "role")
        if are_same and len(matrices) == 1:
            joint = ng.split_axis(linear(inputs[0], matrices[0], bias), CHANNELS, role + heads)
            return [ng.slice_along_axis(joint, role, n) for n in range(3)]
        matrices = ng.split(matrices[0], 3) if len(matrices) == 1 else matrices
        parts = zip(inputs, matrices, [None] * 3 if bias is None else ng.split(bias, 3))
        return [ng.split_axis(linear(*part), CHANNELS, heads) for part in parts]

    def extra_repr(self) -> str:
        return super().extra_repr().replace(f", kdim={self.embed_dim}, vdim={self.embed_dim}", "")


def _require_match(what: str, left: Axes, right: Axes, **given: Any) -> None:
    if len(left) != len(right) or lengths_differ(left, right):
        problem = f"the {' and '.join(given)} of MultiheadAttention have different {what}"
        operands = {name: operand(x) for name, x in given.items()}
        raise axes_error(problem, operands, "check them against batch_first")


def _on_scores(queries: Tokens, attn_mask: Any, head: Axis, square: Axes) -> Op:
    """A third axis has a mask for each head of each sequence, or if named, for each sequence."""
    mask = _checked_mask("attn_mask", attn_mask)
    if mask.ndim == 3 and mask.is_positional:
        outer = queries.batch + head
        flat = DerivedAxis("mask", [outer.flatten()])
        return regroup(queries.fitted("attn_mask", mask, flat + square), flat, outer)
    outer = (queries.batch + head)[: max(mask.ndim - 2, 0)]
    return queries.fitted("attn_mask", mask, outer + square)


def _with_another_key(x: Op, value: Any) -> Op:
    axes = [Axis(1, _KEY) if axis.name == _KEY else axis for axis in x.axes]
    return ng.concatenate([x, ng.broadcast(typed(value, x.dtype), axes)], _KEY)


class RotaryEmbedding(Module):
    """`functional.rotary` with these settings, for queries and keys. It has no weights."""

    def __init__(
        self,
        dim: int | None = None,
        base: float = 10000.0,
        interleaved: bool = False,
        time_axis: Any = None,
        feature_axis: Any = None,
    ) -> None:
        self.dim = checks.optional(checks.positive_count)("RotaryEmbedding's dim", dim)
        self.base, self.interleaved = checks.positive("RotaryEmbedding's base", base), interleaved
        self.time_axis, self.feature_axis = time_axis, feature_axis

    def forward(self, input: Any, positions: Any = None, offset: Any = 0) -> Op:
        names = "dim", "base", "interleaved", "time_axis", "feature_axis"
        return rotary(input, positions, offset=offset, **{n: getattr(self, n) for n in names})
