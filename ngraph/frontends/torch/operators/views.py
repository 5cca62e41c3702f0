"""Copies, shapes, slices and joins."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import ngraph.numpy as xp
from ngraph.frontends.torch.operators.casting import converted, is_number
from ngraph.frontends.torch.registry import DECOMPOSED, Call, operator
from ngraph.graph.op import Op
from ngraph.ops.numpy_style import padded

DECOMPOSED += ["narrow_copy", "unbind_copy"]

# What PyTorch writes for a slice without an end.
_ENDLESS = 2**63 - 1


def along(x: Op, dim: int, item: Any) -> tuple[Any, ...]:
    """The subscript that has `item` at `dim`."""
    return (*[slice(None)] * (dim % x.ndim), item)


def _has_shape(x: Op, shape: Sequence[int]) -> bool:
    """Only where that is plain to see, as comparing open lengths would leave a guard."""
    return x.ndim == len(shape) and all(is_number(n - m, 0) for n, m in zip(x.shape, shape))


@operator("alias", "clone", "lift_fresh", "lift_fresh_copy", "_lazy_clone")
def same(x: Op) -> Op:
    return x


@operator("_to_copy")
def to_copy(x: Any, *, dtype: Any, call: Call) -> Op:
    return converted(x, call.dtype)


operator("prims::convert_element_type")(converted)


@operator("copy", "fill")
def copy(x: Op, source: Any) -> Op:
    return expand(converted(source, x.dtype), x.shape)


@operator("view.default", "view_copy.default", "_unsafe_view")
def view(x: Op, shape: Sequence[int]) -> Op:
    return x if _has_shape(x, shape) else xp.reshape(x, shape)


@operator("expand")
def expand(x: Op, shape: Sequence[int], implicit: bool = False) -> Op:
    shape = [x.shape[n - len(shape)] if is_number(m, -1) else m for n, m in enumerate(shape)]
    return x if _has_shape(x, shape) else xp.broadcast_to(x, shape)


@operator("permute", "permute_copy")
def permute(x: Op, dims: Sequence[int]) -> Op:
    return x if list(dims) == list(range(x.ndim)) else xp.permute_dims(x, dims)


@operator("transpose.int")
def transpose(x: Op, first: int, second: int) -> Op:
    return x if x.ndim < 2 else xp.swapaxes(x, first, second)


@operator("squeeze.dim", "squeeze.dims")
def squeeze(x: Op, dims: Any) -> Op:
    dims = [dims] if isinstance(dims, int) else dims
    units = tuple(n for n in dims if x.ndim and x.shape[n] == 1)
    return xp.squeeze(x, units) if units else x


operator("unsqueeze")(xp.expand_dims)
operator("diagonal")(xp.diagonal)
operator("repeat")(xp.tile)
operator("tril")(xp.tril)
operator("triu")(xp.triu)


@operator("flip")
def flip(x: Op, dims: Sequence[int]) -> Op:
    return xp.flip(x, tuple(dims)) if x.ndim and dims else x


@operator("roll")
def roll(x: Op, shifts: Sequence[int], dims: Sequence[int]) -> Op:
    return xp.roll(x, shifts, dims or None) if x.ndim else x


def _bounds(x: Op, dim: int, start: Any, end: Any, step: int) -> slice:
    if isinstance(start, Op) or isinstance(end, Op):
        raise NotImplementedError("`start` and `end` must not depend on the data")
    is_to_end = end is None or is_number(end, _ENDLESS) or is_number(end - x.shape[dim], 0)
    return slice(None if is_number(start, 0) else start, None if is_to_end else end, step)


@operator("slice.Tensor", "slice_copy.Tensor")
def sliced(x: Op, dim: int, start: Any, end: Any, step: int = 1) -> Op:
    bounds = _bounds(x, dim, start, end, step)
    return x if bounds == slice(None, None, 1) else x[along(x, dim, bounds)]


@operator("slice_scatter")
def slice_scatter(x: Op, source: Op, dim: int, start: Any, end: Any, step: int = 1) -> Any:
    bounds, source = _bounds(x, dim, start, end, step), converted(source, x.dtype)
    return source if bounds == slice(None, None, 1) else x.at[along(x, dim, bounds)].set(source)


@operator("select.int", "select_copy.int")
def select(x: Op, dim: int, index: Any) -> Op:
    return x[along(x, dim, index)]


@operator("select_scatter")
def select_scatter(x: Op, source: Op, dim: int, index: Any) -> Any:
    return x.at[along(x, dim, index)].set(converted(source, x.dtype))


@operator("diagonal_scatter")
def diagonal_scatter(x: Op, source: Op, offset: int, first: int, second: int) -> Op:
    steps = xp.arange(source.shape[-1])
    places = xp.moveaxis(x, (first, second), (-2, -1)).at[
        ..., steps + max(-offset, 0), steps + max(offset, 0)
    ]
    return xp.moveaxis(places.set(converted(source, x.dtype)), (-2, -1), (first, second))


@operator("split_with_sizes")
def split(x: Op, sizes: Sequence[int], dim: int) -> list[Op]:
    return [sliced(x, dim, start, end) for start, end in pairwise(accumulate(sizes, initial=0))]


@operator("cat")
def cat(tensors: Sequence[Op], dim: int, *, call: Call) -> Op:
    # An empty vector joins tensors of any rank.
    parts = [x for x in tensors if x.ndim > 1 or not is_number(x.shape[0], 0)]
    parts = [x for x in parts if not is_number(x.shape[dim], 0)] or parts or list(tensors)
    parts = [converted(x, call.dtype) for x in parts]
    return (
        parts[0] if len(parts) == 1 or is_number(parts[0].shape[dim], 0) else xp.concat(parts, dim)
    )


@operator("constant_pad_nd")
def pad(x: Op, widths: Sequence[int], value: Any) -> Op:
    pairs = list(zip(widths[::2], widths[1::2]))[::-1]
    return padded(x, pairs, None if is_number(value, 0) else converted(value, x.dtype))


@operator("unfold")
def unfold(x: Op, dim: int, size: int, step: int) -> Op:
    if not x.ndim:
        return x[None][:size]
    dim, count = dim % x.ndim, (x.shape[dim] - size) // step + 1
    if size == step:
        shape = (*x.shape[:dim], count, size, *x.shape[dim + 1 :])
        windows = sliced(x, dim, 0, count * size).reshape(shape)
    else:
        windows = xp.take(x, xp.arange(count)[:, None] * step + xp.arange(size), dim)
    return xp.moveaxis(windows, dim + 1, -1)
