"""Sorting, ranks, searches and counts. NaN is the greatest value."""

from typing import Any

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph.frontends.torch.operators.casting import converted
from ngraph.frontends.torch.operators.reductions import on_vectors, picked
from ngraph.frontends.torch.operators.views import sliced
from ngraph.frontends.torch.registry import Call, operator
from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import widened


@on_vectors
def _sorted(x: Op, dim: int, descending: bool) -> tuple[Op, Op]:
    if not descending:
        return picked(x, xp.argsort(x, dim), dim)
    # Reversing twice puts NaN first, and keeps equal elements in their order.
    return picked(x, x.shape[dim] - 1 - xp.flip(xp.argsort(xp.flip(x, dim), dim), dim), dim)


@operator("sort.default", "sort.stable")
def sort(x: Op, dim: int, descending: bool, stable: Any = None) -> Any:
    return _sorted(x, dim, descending)


def _ranked(x: Op, dim: int, start: int, end: int, keep: bool = True) -> tuple[Op, Op]:
    if isinstance(end, Op):
        raise NotImplementedError("`k` must not depend on the data")
    return picked(x, sliced(xp.argsort(x, dim), dim, start, end), dim, keep)


@operator("topk")
@on_vectors
def topk(x: Op, k: int, dim: int, largest: bool, is_sorted: bool) -> tuple[Op, Op]:
    return ng.top_k(x, k, axis=dim) if largest else _ranked(x, dim, 0, k)


@operator("kthvalue")
@on_vectors
def kthvalue(x: Op, k: int, dim: int, keep: bool) -> tuple[Op, Op]:
    return _ranked(x, dim, k - 1, k, keep)


def _median(x: Op, dim: int, keep: bool, skips_nan: bool) -> tuple[Op, Op]:
    """The lower of two middle elements."""
    numbers = xp.sum(~xp.isnan(x), dim, keepdims=True)
    rank = xp.maximum(numbers - 1, 0) // 2
    rank = rank if skips_nan else xp.where(numbers < x.shape[dim], numbers, rank)
    return picked(x, xp.take_along_axis(xp.argsort(x, dim), rank, dim), dim, keep)


operator("median.dim")(on_vectors(lambda x, dim, keep: _median(x, dim, keep, False)))
operator("nanmedian.dim")(on_vectors(lambda x, dim, keep: _median(x, dim, keep, True)))
operator("median.default")(lambda x: _median(x.ravel(), 0, False, False)[0])
operator("nanmedian.default")(lambda x: _median(x.ravel(), 0, False, True)[0])


def _searched(ordered: Op, values: Op, side: str) -> Any:
    if ordered.ndim == 1:
        return xp.searchsorted(ordered, values, side)
    return ng.vmap(lambda row, own: _searched(row, own, side))(ordered, values)


@operator("searchsorted")
def searchsorted(
    ordered: Op, values: Any, *, out_int32: bool, right: bool, side: Any, sorter: Any, call: Call
) -> Any:
    dtype = call.common_dtype(0, 1)
    ordered = ordered if sorter is None else xp.take_along_axis(ordered, sorter)
    side = side or ("right" if right else "left")
    return _searched(converted(ordered, dtype), converted(values, dtype), side)


@operator("bucketize")
def bucketize(values: Any, edges: Op, *, call: Call, **options: Any) -> Any:
    return searchsorted(edges, values, side=None, sorter=None, call=call, **options)


@operator("histc")
def histc(x: Op, bins: int, low: float, high: float) -> Any:
    x = ng.stop_gradient(widened(x)).ravel()
    ends = [x.min(), x.max()] if low == high and x.size else [xp.asarray(low), xp.asarray(high)]
    margin = xp.equal(*ends)
    first, last = converted(ends[0] - margin, x.dtype), converted(ends[1] + margin, x.dtype)
    # PyTorch's rounding decides the bin of an element that lies on an edge.
    places = xp.clip(((x - first) * bins / (last - first)).astype(xp.int64), 0, bins - 1)
    return xp.segment_sum(((x >= first) & (x <= last)).astype(xp.int64), places, bins)


@operator("nonzero_static")
def nonzero_static(x: Op, *, size: int, fill_value: int) -> Op:
    return xp.argwhere(x, size=size, fill_value=fill_value)


@operator("repeat_interleave.Tensor")
def repeat_interleave(counts: Op, *, output_size: int) -> Op:
    return xp.repeat(xp.arange(counts.shape[0]), counts, size=output_size)
