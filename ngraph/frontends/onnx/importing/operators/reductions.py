"""Reductions, running totals and ranking."""

from collections.abc import Callable
from typing import Any

import ngraph.core as ng
from ngraph.frontends.onnx.importing.registry import Ints, Setting, operator
from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import widened
from ngraph.ops.numpy_style import full, moveaxis, padded
from ngraph.ops.reductions.running_products import cumprod
from ngraph.util.dtypes import INT64, extremes


def _extreme(function: Callable[..., Op], end: int) -> Callable[..., Op]:
    def reduce(x: Op, **where: Any) -> Op:
        if x.size:
            return function(x, **where)
        return full(ng.sum(x, **where).shape, extremes(x.dtype)[end], x.dtype)

    return reduce


def _reduction(function: Callable[..., Op]) -> Callable[..., Op]:
    def reduce(
        x: Op, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Op:
        axes = axes or ([] if noop_with_empty_axes else range(x.ndim))
        return ng.cast(function(widened(x), axis=tuple(axes), keepdims=bool(keepdims)), x.dtype)

    return reduce


_REDUCTIONS: dict[str, Callable[..., Op]] = {
    "ReduceL1": lambda x, **where: ng.sum(abs(x), **where),
    "ReduceL2": ng.norm,
    "ReduceLogSum": lambda x, **where: ng.log(ng.sum(x, **where)),
    "ReduceLogSumExp": ng.logsumexp,
    "ReduceMax": _extreme(ng.max, 0),
    "ReduceMean": ng.mean,
    "ReduceMin": _extreme(ng.min, 1),
    "ReduceProd": ng.prod,
    "ReduceSum": ng.sum,
    "ReduceSumSquare": lambda x, **where: ng.sum(x * x, **where),
}
for _name, _function in _REDUCTIONS.items():
    operator(_name)(_reduction(_function))


def _search(function: Callable[..., Op]) -> Callable[..., Op]:
    def search(x: Setting, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Op:
        x = ng.flip(x, axis=axis) if select_last_index else x
        place = ng.cast(function(x, axis=axis, keepdims=bool(keepdims)), INT64)
        return x.shape[axis] - 1 - place if select_last_index else place

    return search


operator("ArgMax")(_search(ng.argmax))
operator("ArgMin")(_search(ng.argmin))


def _cumulative(function: Callable[[Op], Op], neutral: int) -> Callable[..., Op]:
    """`function` runs along the last axis."""

    def accumulate(x: Op, axis: Ints, *, exclusive: int = 0, reverse: int = 0) -> Op:
        order = slice(None, None, -1 if reverse else 1)
        rows = moveaxis(x, axis[0], -1)[..., order]
        rows = padded(rows, [(1, -1)], neutral or None) if exclusive else rows
        return moveaxis(ng.cast(function(rows), x.dtype)[..., order], -1, axis[0])

    return accumulate


operator("CumSum")(_cumulative(lambda x: ng.cumsum(x, axis=-1), 0))
operator("CumProd")(_cumulative(lambda x: cumprod(x, -1), 1))


@operator("TopK")
def top_k(x: Op, k: Ints, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Op, Op]:
    # Sorted results also serve where any order would do.
    _, places = ng.top_k(x, k[0], axis=axis)
    if not largest:
        # NaN is the greatest value, which negating `x` would not respect.
        order = moveaxis(ng.argsort(x, axis=axis), axis, 0)
        places = moveaxis(order[: places.shape[axis]], 0, axis)
    return ng.take_along_axis(x, places, axis), places
