"""Scaled dot-product attention."""

from typing import Any

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops import promotion, sampling
from ngraph.ops.alignment import aligned, as_operands, common_axes, one_axis
from ngraph.ops.elementwise.base import cast, refuse_mixing, widened
from ngraph.ops.elementwise.functions import rsqrt
from ngraph.ops.elementwise.logic import where
from ngraph.ops.linalg.multiplication import dot
from ngraph.ops.nn.normalization import normalized
from ngraph.ops.reductions.statistics import count
from ngraph.ops.views import broadcast, find_axes, positional

__all__ = ["attention"]


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    key_axis: Any = None,
    feature_axis: Any = None,
    mask: Any = None,
    scale: Any = None,
    dropout: float = 0.0,
) -> Op:
    """`softmax(scale * q . k)` along `key_axis`, applied to `v`. A true `mask` attends.

    `scale` defaults to the inverse root of the length of `feature_axis`. A query with no key to
    attend to gives zeros. Positional ops need no axes: each ends in positions, then features.
    """
    q, k, v, *masks = as_operands("attend", q, k, v, *([] if mask is None else [mask]))
    refuse_mixing("attend", [q, k, v, *masks])
    dtype = promotion.promote([q, k, v], "never")
    if q.is_positional:
        if key_axis is not None or feature_axis is not None:
            fix = "leave out key_axis and feature_axis, or name the axes with ng.cast_axes"
            raise axes_error("cannot attend: the axes have no names", {"q": q, "k": k}, fix)
        if (
            min(q.ndim, k.ndim, v.ndim) < 2
            or q.shape[-1] != k.shape[-1]
            or k.shape[-2] != v.shape[-2]
        ):
            fix = "give (..., queries, features), (..., keys, features) and (..., keys, values)"
            raise axes_error("cannot attend", {"q": q, "k": k, "v": v}, fix)
        batch = common_axes("attend", [q, k, v, *masks], ignoring=2)
        query, feature, key, value = map(InternalAxis, [*q.axes[-2:], *v.axes[-2:]])
        ends = [(query, feature), (key, feature), (key, value), (query, key)]
        q, k, v, *masks = (
            aligned("attend", x, batch + own) for x, own in zip([q, k, v, *masks], ends)
        )
        result = _attended(q, k, v, masks, key, Axes(feature), scale, dropout)
        return positional(broadcast(cast(result, dtype), batch + query + value))
    if key_axis is None or feature_axis is None:
        raise axes_error("cannot attend", {"q": q, "k": k}, "give key_axis and feature_axis")
    [keys] = find_axes("attend", v, one_axis("attend", k, key_axis, None))
    if keys in q.axes:
        fix = (
            f"give the queries' axis another name, as with ng.rename(q, {{{keys.name!r}: 'query'}})"
        )
        raise axes_error(f"the queries have the key axis, {keys.name!r}", {"q": q, "k": k}, fix)
    features = find_axes("attend", k, find_axes("attend", q, feature_axis))
    result = cast(_attended(q, k, v, masks, keys, features, scale, dropout), dtype)
    return broadcast(result, (q.axes & result.axes) | result.axes)


def _attended(
    q: Op, k: Op, v: Op, masks: list[Op], key: Axis, features: Axes, scale: Any, rate: float
) -> Op:
    q, k, v = (widened(cast(x, promotion.promote([q, k, v], "never"))) for x in (q, k, v))
    scores = dot(q, k, over=features)
    scores = scores * cast(rsqrt(count(features, q.dtype)) if scale is None else scale, q.dtype)
    for mask in masks:
        scores = where(mask, scores, float("-inf"))
    weights = normalized(scores, Axes(key), may_be_empty=bool(masks))
    return dot(sampling.dropout(weights, rate), v, over=key)
