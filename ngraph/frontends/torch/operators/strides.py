"""Operators that address memory. Ops have none, so the strides that PyTorch traced stand in."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.fx.experimental.symbolic_shapes import optimization_hint

import ngraph.numpy as xp
from ngraph.frontends.torch.operators.casting import converted
from ngraph.frontends.torch.registry import Call, operator
from ngraph.graph.op import Op


def _dense_order(shape: Sequence[int], strides: Sequence[int]) -> list[int] | None:
    """The dims from the outermost, if the elements have neither gaps nor overlaps."""
    order = sorted(range(len(shape)), key=lambda n: -strides[n])
    inner = [math.prod(shape[m] for m in order[place + 1 :]) for place in range(len(order))]
    return order if all(shape[n] == 1 or strides[n] == m for n, m in zip(order, inner)) else None


def _traced_layout(call: Call) -> tuple[list[int], list[int]]:
    traced = call.node.args[0].meta["val"]
    return list(map(optimization_hint, traced.shape)), list(map(optimization_hint, traced.stride()))


def _memory_order(call: Call) -> list[int]:
    if (order := _dense_order(*_traced_layout(call))) is None:
        raise NotImplementedError("`self` has gaps or overlaps in memory; call `contiguous` first")
    return order


def _start(x: Op, shape: Sequence[int], strides: Sequence[int], offset: Any, call: Call) -> Any:
    """Where the view starts, from the first element of `x`."""
    own = call.node.args[0].meta["val"].storage_offset()
    if offset is not None and type(own) is not int:
        raise NotImplementedError("`storage_offset` counts from a place that depends on lengths")
    start = 0 if offset is None else offset - own
    last = start + sum((n - 1) * stride for n, stride in zip(shape, strides))
    if math.prod(shape) and not 0 <= start <= last < x.size:
        raise NotImplementedError("`size`, `stride` and `storage_offset` reach outside `self`")
    return start


def _addresses(shape: Sequence[int], strides: Sequence[int], start: Any) -> Op:
    addresses = xp.asarray(start, xp.int64)
    for length, stride in zip(shape, strides):
        addresses = addresses[..., None] + xp.arange(length) * stride
    return addresses


def _restored(flat: Op, shape: Sequence[int], order: Sequence[int]) -> Op:
    return xp.permute_dims(flat.reshape([shape[n] for n in order]), np.argsort(order).tolist())


@operator("as_strided", "as_strided_copy")
def as_strided(x: Op, shape: list[int], strides: list[int], offset: Any, *, call: Call) -> Op:
    flat = xp.permute_dims(x, _memory_order(call)).ravel()
    start = _start(x, shape, strides, offset, call)
    if (order := _dense_order(shape, strides)) is not None:
        return _restored(flat[start : start + math.prod(shape)], shape, order)
    return flat[_addresses(shape, strides, start)]


@operator("as_strided_scatter")
def as_strided_scatter(
    x: Op, source: Op, shape: list[int], strides: list[int], offset: Any, *, call: Call
) -> Op:
    order = _memory_order(call)
    addresses = _addresses(shape, strides, _start(x, shape, strides, offset, call))
    flat = xp.permute_dims(x, order).ravel().at[addresses].set(converted(source, x.dtype))
    return _restored(flat, x.shape, order)


@operator("sym_stride.int")
def sym_stride(x: Op, dim: int, *, call: Call) -> int:
    order = _memory_order(call)
    return math.prod(x.shape[n] for n in order[order.index(dim % x.ndim) + 1 :])


@operator("resize")
def resize(x: Op, shape: list[int], *, call: Call) -> Op:
    flat, size = xp.permute_dims(x, _memory_order(call)).ravel(), math.prod(shape)
    return xp.pad(flat[:size], (0, max(size - x.size, 0))).reshape(shape)
