"""Operators that ask for shapes, make tensors of a shape, or move elements about."""

import itertools
import math

import numpy as np

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.operators.common import (
    at,
    constant,
    full,
    in_pairs,
    padded,
    position,
)
from ngraph.frontends.onnx.importing.registry import (
    Ints,
    Known,
    Like,
    Setting,
    Type,
    choice,
    operator,
)
from ngraph.graph.op import Op
from ngraph.util.dtypes import FLOAT32, INT64, Array, computed_in, is_float, is_half


@operator("Shape")
def shape_of(x: Like, *, start: int = 0, end: int | None = None) -> Op:
    return constant(x.shape[start:end], INT64)


@operator("Size")
def size_of(x: Like) -> Op:
    return constant(x.size, INT64)


@operator("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: Array | None = None) -> Op:
    return full(shape, 0, FLOAT32) if value is None else full(shape, value.reshape(()), value.dtype)


@operator("EyeLike")
def eye_like(x: Like, *, dtype: Type | None = None, k: int = 0) -> Op:
    rows, columns = map(ng.arange, x.shape)
    return ng.cast(ng.equal(rows[:, None] + k, columns), x.dtype if dtype is None else dtype)


@operator("Range")
def number_range(start: Known, limit: Known, delta: Known, *, stash_type: Type = FLOAT32) -> Op:
    first, last, step = start.item(), limit.item(), delta.item()
    if not step:
        raise ValueError("its step is 0")
    count = math.ceil((last - first) / step) if is_float(start.dtype) else -((first - last) // step)
    working = computed_in(stash_type) if is_half(start.dtype) else start.dtype
    return ng.cast(first + step * ng.arange(max(count, 0), working), start.dtype)


@operator("Reshape")
def reshape(x: Op, shape: Ints, *, allowzero: int = 0) -> Op:
    return ng.reshape(x, [n if n or allowzero else x.shape[dim] for dim, n in enumerate(shape)])


@operator("Flatten")
def flatten(x: Op, *, axis: int = 1) -> Op:
    cut = axis if axis == x.ndim else position(axis, x.ndim)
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
    return ng.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape)))


@operator("Tile")
def tile(x: Op, repeats: Ints) -> Op:
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = x.reshape([n for length in x.shape for n in (1, length)])
    return ng.broadcast_to(spaced, sum(pairs, ())).reshape([a * b for a, b in pairs])


@operator("Concat")
def concatenate(*xs: Op, axis: int) -> Op:
    return ng.concatenate(xs, axis)


@operator("Split")
def split(
    x: Op, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, call: Call
) -> list[Op]:
    length, count = x.shape[position(axis, x.ndim)], num_outputs or len(call.node.outputs)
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
        own = position(axis, x.ndim)
        # Unlike Python, ONNX starts a backward slice at 0 if its start lies before that.
        start = max(start, -x.shape[own])
        # Runtimes take the greatest integer for an open end, even backwards.
        items[own] = slice(start, None if end in (2**31 - 1, 2**63 - 1) else end, step)
    return x[tuple(items)]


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
    own = range(x.ndim) if axes is None else [position(axis, x.ndim) for axis in axes]
    by_axis = dict(zip(own, in_pairs(pads, len(own))))
    pairs = [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)]
    if mode == "constant":
        if isinstance(value, Op):
            known = call.peek(value)
            value = value.reshape(()) if known is None or known.any() else None
        return padded(x, pairs, value if isinstance(value, Op) else value or None)
    x = padded(x, [(min(before, 0), min(after, 0)) for before, after in pairs])
    for axis, pair in enumerate(pairs):
        if max(pair) > 0:
            places = np.pad(np.arange(x.shape[axis]), np.maximum(pair, 0), mode)  # type: ignore[call-overload]
            x = ng.take(x, axis, constant(places))
    return x


@operator("Trilu")
def triangle(x: Op, k: Op | None = None, *, upper: int = 1) -> Op:
    height = ng.arange(x.shape[-1], INT64) - ng.arange(x.shape[-2], INT64)[:, None]
    edge = 0 if k is None else k.reshape(())
    return ng.where(height >= edge if upper else height <= edge, x, ng.zeros_like(x))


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
    return constant(np.argwhere(x).T, INT64)


@operator("Compress")
def compress(x: Op, condition: Known, *, axis: int | None = None) -> Op:
    places = constant(np.flatnonzero(condition))
    return x.ravel()[places] if axis is None else at(x, axis, places)
