"""Operators that ask for shapes, make tensors of a shape, or move elements about."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.registry import (
    Ints,
    Known,
    Like,
    Number,
    Setting,
    Type,
    choice,
    operator,
)
from ngraph.graph.op import Op
from ngraph.graph.traced_lengths import settled
from ngraph.ir.lengths import is_open
from ngraph.ops.numpy_style import array, full, padded
from ngraph.ops.rearranging import tiled
from ngraph.util.dtypes import FLOAT32, INT64, Array, computed_in, is_half


def _integer(n: int) -> Op:
    """An int64 scalar. `n` may be an open length."""
    return array(0, INT64) + n if is_open(settled(n)) else array(settled(n), INT64)


@operator("Shape")
def shape_of(x: Like, *, start: int = 0, end: int | None = None) -> Op:
    lengths = [settled(n) for n in x.shape[start:end]]
    return ng.stack(map(_integer, lengths)) if is_open(*lengths) else array(lengths, INT64)


@operator("Size")
def size_of(x: Like) -> Op:
    return _integer(x.size)


@operator("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: Array | None = None) -> Op:
    return full(shape, 0, FLOAT32) if value is None else full(shape, value.reshape(()), value.dtype)


@operator("EyeLike")
def eye_like(x: Like, *, dtype: Type | None = None, k: int = 0) -> Op:
    rows, columns = map(ng.arange, x.shape)
    return ng.cast(ng.equal(rows[:, None] + k, columns), x.dtype if dtype is None else dtype)


@operator("Range")
def number_range(
    start: Number, limit: Number, delta: Number, *, stash_type: Type = FLOAT32, call: Call
) -> Op:
    first, last, step = map(call.number, (start, limit, delta))
    if not step:
        raise ValueError("its step is 0")
    if all(is_open(n) or float(n).is_integer() for n in (first, last, step)):
        first, last, step = (n if is_open(n) else int(n) for n in (first, last, step))
        count = -((first - last) // step)
    else:
        count = math.ceil((last - first) / step)
    working = computed_in(stash_type) if is_half(start.dtype) else start.dtype
    return ng.cast(first + step * ng.arange(max(count, 0), working), start.dtype)


@operator("Reshape")
def reshape(x: Op, shape: Ints, *, allowzero: int = 0) -> Op:
    return ng.reshape(x, [n if n or allowzero else x.shape[dim] for dim, n in enumerate(shape)])


@operator("Flatten")
def flatten(x: Op, *, axis: int = 1) -> Op:
    cut = axis if axis == x.ndim else normalize_axis_index(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:cut]), math.prod(x.shape[cut:]))


@operator("Squeeze")
def squeeze(x: Op, axes: Ints | None = None) -> Op:
    return ng.squeeze(x, axes or None)


@operator("Unsqueeze")
def unsqueeze(x: Op, axes: Ints) -> Op:
    return ng.expand_dims(x, axes)


@operator("Transpose")
def transpose(x: Op, *, perm: Ints | None = None) -> Op:
    return ng.transpose(x, perm)


@operator("Expand")
def expand(x: Op, shape: Ints) -> Op:
    pairs = itertools.zip_longest(x.shape[::-1], shape[::-1], fillvalue=1)
    return ng.broadcast_to(x, [own if n == 1 else n for own, n in pairs][::-1])


@operator("Tile")
def tile(x: Op, repeats: Ints) -> Op:
    return tiled(x, x.axes, repeats)


@operator("Concat")
def concatenate(*xs: Op, axis: int) -> Op:
    return ng.concatenate(xs, axis)


@operator("Split")
def split(
    x: Op, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, call: Call
) -> list[Op]:
    length = x.shape[normalize_axis_index(axis, x.ndim)]
    count = num_outputs or len(call.node.outputs)
    if not split:
        return ng.split(x, [-(-length // count) * n for n in range(1, count)], axis)
    if sum(split) != length or min(split) < 0:
        raise ValueError(f"cannot split a length of {length} into {split}")
    return ng.split(x, list(itertools.accumulate(split[:-1])), axis)


@operator("Slice")
def sliced(
    x: Op, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Op:
    items = [slice(None)] * x.ndim
    axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        axis = normalize_axis_index(axis, x.ndim)
        # Unlike Python, ONNX starts a backward slice at 0 if its start lies before that.
        start = max(start, -x.shape[axis])
        # Runtimes take the greatest integer for an open end, even backwards.
        is_endless = not is_open(end) and end in (2**31 - 1, 2**63 - 1)
        items[axis] = slice(start, None if is_endless else end, step)
    return x[tuple(items)]


def in_pairs(pads: Sequence[int], count: int) -> list[tuple[int, int]]:
    """ONNX lists all counts before, and then all counts after."""
    if len(pads) != 2 * count:
        raise ValueError(f"{count} axes need {2 * count} pads, not {list(pads)}")
    return list(zip(pads[:count], pads[count:]))


@operator("Pad")
def pad(
    x: Op,
    pads: Ints,
    value: Setting | None = None,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
    call: Call,
) -> Op:
    choice("mode", mode, "constant", "reflect", "edge", "wrap")
    axes = range(x.ndim) if axes is None else [normalize_axis_index(axis, x.ndim) for axis in axes]
    by_axis = dict(zip(axes, in_pairs(pads, len(axes))))
    # Old opsets give a number. Zeros need no mask.
    if isinstance(value, Op):
        known = call.known(value)
        value = value.reshape(()) if known is None or known.any() else None
    fill = value if isinstance(value, Op) else value or None
    return padded(x, [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)], fill, mode)


@operator("Trilu")
def triangle(x: Op, k: Op | None = None, *, upper: int = 1) -> Op:
    diagonal: Any = 0 if k is None else k.reshape(())
    return ng.triu(x, diagonal) if upper else ng.tril(x, diagonal)


@operator("DepthToSpace")
def depth_to_space(x: Op, *, blocksize: int, mode: str = "DCR") -> Op:
    choice("mode", mode, "DCR", "CRD")
    (batch, depth, height, width), block = x.shape, blocksize
    depth //= block * block
    if mode == "DCR":
        x = x.reshape(batch, block, block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, depth, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, depth, height * block, width * block)


@operator("SpaceToDepth")
def space_to_depth(x: Op, *, blocksize: int, mode: str = "DCR") -> Op:
    choice("mode", mode, "DCR", "CRD")
    (batch, depth, height, width), block = x.shape, blocksize
    x = x.reshape(batch, depth, height // block, block, width // block, block)
    x = x.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.reshape(batch, depth * block * block, height // block, width // block)


@operator("NonZero")
def nonzero(x: Known) -> Op:
    return array(np.argwhere(x).T, INT64)


@operator("Compress")
def compress(x: Op, condition: Known, *, axis: int | None = None) -> Op:
    places = array(np.flatnonzero(condition))
    return x.ravel()[places] if axis is None else ng.take(x, axis, places)
