"""Reading and writing at the positions that tensors give."""

from collections.abc import Sequence
from typing import Any

import ngraph.numpy as xp
from ngraph.frontends.torch.operators.casting import converted, is_number
from ngraph.frontends.torch.operators.views import expand, sliced
from ngraph.frontends.torch.registry import operator
from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import widened
from ngraph.ops.requirements import required
from ngraph.ops.selection.scatter_reductions import put_along_axis
from ngraph.util.dtypes import BOOL, extremes, is_inexact

_HOW = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "max", "amin": "min"}


def _subscript(indices: Sequence[Op | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if i is None else i for i in indices)


@operator("index.Tensor")
def index(x: Op, indices: Sequence[Op | None]) -> Op:
    return x[_subscript(indices)]


@operator("take")
def take(x: Op, indices: Op) -> Op:
    return xp.take(x.ravel(), indices, 0)


@operator("index_select")
def index_select(x: Op, dim: int, indices: Op) -> Op:
    return xp.take(x, indices.ravel(), dim) if x.ndim else x[None][indices.reshape(())]


def _in_turn(values: Op, dim: int, mask: Op) -> Op:
    """For each element of the vector `mask`, the next of `values` along `dim` if it is true."""
    if is_number(values.shape[dim], 0):
        return xp.zeros((*values.shape[:dim], 1, *values.shape[dim + 1 :]), values.dtype)
    return xp.take(values, xp.clip(xp.cumsum(mask) - 1, 0, values.shape[dim] - 1), dim)


def _put_by_mask(x: Op, dim: int, mask: Op, values: Op, accumulate: bool) -> Op:
    """How many elements the mask picks need not be known."""
    before, after = x.shape[:dim], x.shape[dim + mask.ndim :]
    rank = len(before) + 1 + len(after)
    values = values.reshape(((1,) * rank + values.shape)[-rank:])
    if values.shape[dim] == 1:
        values = values.reshape((*values.shape[:dim], *[1] * mask.ndim, *values.shape[dim + 1 :]))
    else:
        problem = "a mask picks another number of elements than there are values for"
        values = required(values, mask.sum() != values.shape[dim], problem)
        values = xp.broadcast_to(_in_turn(values, dim, mask.ravel()), (*before, mask.size, *after))
        values = values.reshape(x.shape)
    result: Op = xp.where(
        mask[(..., *[None] * len(after))], x + values if accumulate else values, x
    )
    return result


@operator("index_put")
def index_put(x: Op, indices: Sequence[Op | None], values: Op, accumulate: bool) -> Any:
    given, values = (
        {n: i for n, i in enumerate(indices) if i is not None},
        converted(values, x.dtype),
    )
    if not any(i.dtype in (BOOL, xp.uint8) for i in given.values()):
        places = x.at[_subscript(indices)]
        return places.add(values) if accumulate else places.set(values)
    if len(given) > 1:
        raise NotImplementedError("`indices` has a mask together with other tensors")
    [(dim, mask)] = given.items()
    return _put_by_mask(x, dim, converted(mask, BOOL), values, accumulate)


@operator("masked_scatter")
def masked_scatter(x: Op, mask: Op, source: Op) -> Any:
    x, mask = xp.broadcast_arrays(x, mask)
    values = _in_turn(source.ravel(), 0, mask.ravel())
    values = required(values, mask.sum() > source.size, "a mask picks more than `source` has")
    return xp.where(mask.ravel(), values, x.ravel()).reshape(x.shape)


@operator("masked_scatter_backward")
def masked_scatter_backward(cotangent: Op, mask: Op, shape: Sequence[int]) -> Op:
    source, mask = xp.zeros(shape, cotangent.dtype), xp.broadcast_to(mask, cotangent.shape)
    places = xp.flatnonzero(mask, size=source.size, fill_value=-1)
    return xp.pad(cotangent.ravel(), (0, 1))[places].reshape(shape)


@operator("put")
def put(x: Op, indices: Op, source: Op, accumulate: bool) -> Any:
    return index_put(x.ravel(), [indices.ravel()], source.ravel(), accumulate).reshape(x.shape)


def _corner(x: Op, shape: Sequence[int], whole: int | None = None) -> Op:
    """The start of `x` with this shape, but for the dim `whole`."""
    for dim, length in enumerate(shape):
        x = x if dim == whole or length == x.shape[dim] else sliced(x, dim, 0, length)
    return x


@operator("gather")
def gather(x: Op, dim: int, indices: Op, *, sparse_grad: bool) -> Op:
    if is_number(indices.size, 0):
        return xp.zeros(indices.shape, x.dtype)
    x, places = xp.atleast_1d(x), xp.atleast_1d(indices)
    result = xp.take_along_axis(_corner(x, places.shape, dim % x.ndim), places, dim)
    return result if indices.ndim else result[0]


def _scattered(x: Op, dim: int, indices: Op, source: Any, how: str) -> Op:
    if is_number(indices.size, 0):
        return x
    if not x.ndim:
        return _scattered(x[None], dim, indices, source, how)[0]
    dim, indices, source = dim % x.ndim, xp.atleast_1d(indices), converted(source, x.dtype)
    source = _corner(source, indices.shape) if source.ndim else expand(source, indices.shape)
    part = _corner(x, indices.shape, dim)
    changed = put_along_axis(part, indices, source, dim, how)
    return changed if part is x else x.at[tuple(map(slice, part.shape))].set(changed)


@operator("scatter")
def scatter(x: Op, dim: int, indices: Op, source: Any, *, reduce: str = "set") -> Op:
    return _scattered(x, dim, indices, source, reduce)


@operator("scatter_add")
def scatter_add(x: Op, dim: int, indices: Op, source: Op) -> Op:
    return _scattered(x, dim, indices, source, "add")


@operator("scatter_reduce")
def scatter_reduce(
    x: Op, dim: int, indices: Op, source: Op, reduce: str, *, include_self: bool
) -> Any:
    how = _HOW[{"max": "amax", "min": "amin"}.get(reduce, reduce)]
    if not include_self:
        neutral = extremes(x.dtype)[how == "min"] if how in ("min", "max") else how == "multiply"
        x = _scattered(x, dim, indices, neutral, "set")
    result = _scattered(widened(x), dim, indices, source, how)
    if reduce != "mean":
        return result
    counts = _scattered(xp.full(x.shape, int(include_self)), dim, indices, 1, "add")
    counts = converted(xp.maximum(counts, 1), result.dtype)
    return result / counts if is_inexact(x.dtype) else result // counts


@operator("index_reduce")
def index_reduce(x: Op, dim: int, indices: Op, source: Op, reduce: str, **options: Any) -> Any:
    shape = [-1 if n == dim % x.ndim else 1 for n in range(x.ndim)]
    indices = xp.broadcast_to(indices.reshape(shape), source.shape)
    return scatter_reduce(x, dim, indices, source, reduce, **options)
