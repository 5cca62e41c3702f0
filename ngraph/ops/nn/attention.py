"""Scaled dot-product attention."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import axes_error, require_real, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ir.lengths import at_most, same
from ngraph.ops import promotion, sampling
from ngraph.ops.alignment import aligned, as_operands, common_axes, one_axis
from ngraph.ops.elementwise.arithmetic import MAXIMUM, MINIMUM, MULTIPLY
from ngraph.ops.elementwise.base import CAST, cast, refuse_mixing, widened
from ngraph.ops.elementwise.functions import rsqrt
from ngraph.ops.elementwise.logic import less, less_equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.linalg.multiplication import dot
from ngraph.ops.nn.normalization import normalized
from ngraph.ops.reductions.statistics import count
from ngraph.ops.requirements import required
from ngraph.ops.views import BROADCAST, REGROUP, broadcast, find_axes, positional, regroup, reshaped
from ngraph.util.dtypes import BOOL, INT32, is_float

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
    causal: Any = False,
    bias: Any = None,
) -> Op:
    """`softmax(scale * q . k + bias)` along `key_axis`, applied to `v`. A true `mask` attends.

    `scale` defaults to the inverse root of the length of `feature_axis`. A query with no key to
    attend to gives zeros. Positional ops need no axes: each ends in positions, then features.

    With `causal`, the last query sees all keys, and each one before it sees one key less. Over
    names, it is the queries' axis, or True if they have just one that the keys lack. Keys and
    values may have fewer heads, each serving a run of the queries' heads: before the positions,
    or on an axis of the same name.
    """
    extras = {role: x for role, x in (("mask", mask), ("bias", bias)) if x is not None}
    q, k, v, *others = as_operands("attend", q, k, v, *extras.values())
    refuse_mixing("attend", [q, k, v, *others])
    dtype = promotion.promote([q, k, v], "never")
    attend = partial(_attended, roles=list(extras), scale=scale, rate=dropout)
    if mask is not None:
        q = unless_additive(q, others[0])
    if q.is_positional:
        if key_axis is not None or feature_axis is not None or isinstance(causal, Axis | str):
            fix = "leave out the axes, or give the operands names with ng.cast_axes"
            raise axes_error("cannot attend: the axes have no names", {"q": q, "k": k}, fix)
        return cast(_by_position(attend, [q, k, v, *others], bool(causal)), dtype)
    if key_axis is None or feature_axis is None:
        raise axes_error("cannot attend", {"q": q, "k": k}, "give key_axis and feature_axis")
    [keys] = find_axes("attend", v, one_axis("attend", k, key_axis, None))
    if keys in q.axes:
        fix = (
            f"give the queries' axis another name, as with ng.rename(q, {{{keys.name!r}: 'query'}})"
        )
        raise axes_error(f"the queries have the key axis, {keys.name!r}", {"q": q, "k": k}, fix)
    features = find_axes("attend", k, find_axes("attend", q, feature_axis))
    queries = _causal_axis(q, k, causal)
    groups = {a: parts for a in (q.axes & k.axes) - features if (parts := _groups(a, k))}
    ops = [q, k, v, *others]
    for heads, parts in groups.items():
        ops = [_in_groups(x, heads, parts) for x in ops]
    result = attend(ops, keys, features, queries)
    for heads, parts in groups.items():
        result = regroup(result, parts, heads)
    return broadcast(cast(result, dtype), (q.axes & result.axes) | result.axes)


def _is_never_negative(mask: Op) -> bool:
    """Over names a comparison gives floats, and those need no check in each call."""
    if mask.dtype.kind in "bu":
        return True
    keeps_sign = mask.kind in (CAST, BROADCAST, REGROUP, MULTIPLY, MAXIMUM, MINIMUM)
    return keeps_sign and all(map(_is_never_negative, mask.inputs))


def unless_additive(q: Op, mask: Op) -> Op:
    """`q`, unless `mask` is of 0 and minus infinity, which would be read the wrong way round."""
    if _is_never_negative(mask):
        return q
    problem = "what is added to the scores is `bias`, but `mask` is negative"
    if mask.const is None:
        return required(q, less(mask, 0, dtype=BOOL), problem)
    if (mask.const < 0).any():
        raise value_error(problem, [mask], "give it to ng.attention as `bias`, or give `mask == 0`")
    return q


def _causal_axis(q: Op, k: Op, causal: Any) -> Axis | None:
    if isinstance(causal, Axis | str):
        return one_axis("attend", q, causal, None)
    own = q.axes - k.axes
    if causal and len(own) != 1:
        fix = "give the axis of the queries' positions as `causal`"
        raise axes_error(f"cannot tell which of {own} is causal", {"q": q, "k": k}, fix)
    return own[0] if causal else None


def _groups(heads: Axis, k: Op) -> Axes:
    """If `k` has fewer heads, axes for those, and for the queries' heads that share one."""
    many, few = heads.length, k.axes[k.axes.index(heads)].length
    if many is None or few is None or many == few or not few or many % few:
        return Axes()
    # This fixes the numbers of heads if they are open.
    return Axes([InternalAxis(int(few)), InternalAxis(int(many) // int(few))])


def _in_groups(x: Op, heads: Axis, parts: Axes) -> Op:
    if heads not in x.axes:
        return x
    is_shared = x.axes[x.axes.index(heads)].length == parts[0].length
    return regroup(x, heads, parts[:1] if is_shared else parts)


def _by_position(attend: Callable[..., Op], ops: list[Op], causal: bool) -> Op:
    q, k, v = ops[:3]
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        fix = "give (..., queries, features), (..., keys, features) and (..., keys, values)"
        raise axes_error("cannot attend", {"q": q, "k": k, "v": v}, fix)
    if min(q.ndim, k.ndim) > 2 and k.shape[-3] != 1 and (parts := _groups(q.axes[-3], k)):
        y = _by_position(attend, [_with_group_dims(x, parts.lengths) for x in ops], causal)
        return reshaped(y, (*y.shape[:-4], parts.size, *y.shape[-2:]))
    batch = common_axes("attend", ops, ignoring=2)
    query, feature, key, value = map(InternalAxis, [*q.axes[-2:], *v.axes[-2:]])
    ends = [(query, feature), (key, feature), (key, value), (query, key), (query, key)]
    ops = [aligned("attend", x, batch + own) for x, own in zip(ops, ends)]
    result = attend(ops, key, Axes(feature), query if causal else None)
    return positional(broadcast(result, batch + query + value))


def _with_group_dims(x: Op, lengths: tuple[int, ...]) -> Op:
    if x.ndim < 3:
        return x
    heads = lengths if x.shape[-3] == lengths[0] * lengths[1] else (x.shape[-3], 1)
    return reshaped(x, (*x.shape[:-3], *heads, *x.shape[-2:]))


def is_not_ahead(query: Axis, key: Axis, lead: Op | None = None) -> Op:
    """A causal mask, in the form that lets the compiler skip tiles. Query 0 is at key `lead`."""
    position = arange(query) if lead is None else arange(query) + lead
    return less_equal(arange(key), position, dtype=BOOL)


def _lead(query: Axis, key: Axis) -> Op | None:
    """How many more keys there are than queries, or None if there are as many."""
    queries, keys = query.length, key.length
    # Two open lengths that are found equal become one, which lets the compiler skip tiles. Keys
    # from a cache are known to be no fewer, and asking there would cost a trace for the first call.
    is_square = (
        queries is not None
        and keys is not None
        and (same([queries], [keys]) or (not at_most(queries, keys) and queries == keys))
    )
    if is_square:
        return None
    return count(Axes(key), INT32) - count(Axes(query), INT32)


def attention_weights(
    q: Op,
    k: Op,
    key: Axis,
    features: Axes,
    masks: Sequence[Op] = (),
    biases: Sequence[Op] = (),
    scale: Any = None,
    rate: float = 0.0,
) -> Op:
    """What to sum the values with, in 32 bits or more. With no other use, it is never stored."""
    require_real("attention", q, k)
    q, k = widened(q), widened(k)
    scores = dot(q, k, over=features)
    scores = scores * cast(rsqrt(count(features, q.dtype)) if scale is None else scale, q.dtype)
    for bias in biases:
        if not is_float(bias.dtype):
            raise value_error("a bias must be floats", [bias], "give it as `mask`")
        scores = scores + cast(bias, q.dtype)
    for mask in masks:
        scores = where(mask, scores, float("-inf"))
    weights = normalized(scores, Axes(key), may_be_empty=bool(masks or biases))
    return sampling.dropout(weights, rate)


def _attended(
    ops: list[Op],
    key: Axis,
    features: Axes,
    causal: Axis | None,
    *,
    roles: list[str],
    scale: Any,
    rate: float,
) -> Op:
    """`ops` are the queries, keys and values, and then an operand for each of `roles`."""
    q, k, v = (cast(x, promotion.promote(ops[:3], "never")) for x in ops[:3])
    masks, biases = ([x for x, r in zip(ops[3:], roles) if r == role] for role in ("mask", "bias"))
    if causal is not None:
        masks.append(is_not_ahead(causal, key, _lead(causal, key)))
    weights = attention_weights(q, k, key, features, masks, biases, scale, rate)
    return dot(weights, widened(v), over=key)
