"""Gathers and scatters."""

from collections.abc import Sequence

from numpy.lib.array_utils import normalize_axis_index

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.registry import Ints, Setting, choice, operator
from ngraph.graph.op import Op
from ngraph.ops.numpy_style import along_axis, moveaxis
from ngraph.ops.selection.updates import updated
from ngraph.util.dtypes import INT64, is_float

_REDUCTIONS = {
    "none": "set",
    "add": "add",
    "mean": "add",
    "mul": "multiply",
    "max": "max",
    "min": "min",
}


@operator("Gather")
def gather(x: Op, indices: Op, *, axis: int = 0, call: Call) -> Op:
    if not indices.ndim and (known := call.number(indices)) is not None:
        return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), known)]
    return ng.take(x, axis, indices)


def _positions(shape: Sequence[int], axis: int) -> Op:
    """Each element's own position along `axis`."""
    return along_axis(ng.arange(shape[axis], INT64), axis, len(shape))


@operator("GatherElements")
def gather_elements(x: Op, indices: Op, *, axis: int = 0) -> Op:
    axis = normalize_axis_index(axis, x.ndim)
    part = x[tuple(slice(None if dim == axis else n) for dim, n in enumerate(indices.shape))]
    return ng.take_along_axis(part, indices, axis)


@operator("GatherND")
def gather_nd(x: Op, indices: Op, *, batch_dims: int = 0) -> Op:
    batch = [_positions(indices.shape[:-1], axis) for axis in range(batch_dims)]
    return x[(*batch, *(indices[..., n] for n in range(indices.shape[-1])))]


def _scatter(x: Op, places: Sequence[Op], updates: Op, reduction: str) -> Op:
    """`x` with `updates` where the subscripts `places` point."""
    choice("reduction", reduction, *_REDUCTIONS)
    result = updated(x, tuple(places), updates, _REDUCTIONS[reduction])
    if reduction != "mean":
        return result
    counts = updated(ng.ones_like(x, INT64), tuple(places), 1, "add")
    return ng.cast(result / counts if is_float(x.dtype) else result // counts, x.dtype)


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Op, indices: Op, updates: Op, *, axis: int = 0, reduction: str = "none"
) -> Op:
    places = [_positions(indices.shape, dim) for dim in range(x.ndim)]
    places[normalize_axis_index(axis, x.ndim)] = indices
    return _scatter(x, places, updates, reduction)


@operator("ScatterND")
def scatter_nd(x: Op, indices: Op, updates: Op, *, reduction: str = "none") -> Op:
    return _scatter(x, [indices[..., n] for n in range(indices.shape[-1])], updates, reduction)


@operator("TensorScatter")
def write_cache(
    cache: Op, update: Op, starts: Op | None = None, *, axis: int = -2, mode: str = "linear"
) -> Op:
    choice("mode", mode, "linear", "circular")
    cache, update = moveaxis(cache, axis, 1), moveaxis(update, axis, 1)
    steps = ng.arange(update.shape[1], INT64) + (0 if starts is None else starts[:, None])
    steps = steps % cache.shape[1] if mode == "circular" else steps
    return moveaxis(
        _scatter(cache, [_positions(cache.shape[:2], 0), steps], update, "none"), 1, axis
    )


@operator("OneHot")
def one_hot(indices: Setting, depth: Ints, values: Setting, *, axis: int = -1, call: Call) -> Op:
    [count], indices = depth, ng.cast(indices, INT64)
    if call.node.opset >= 11:
        indices = ng.where(indices < 0, indices + count, indices)
    is_hot = ng.equal(indices[..., None], ng.arange(count, INT64))
    return moveaxis(ng.where(is_hot, values[1], values[0]), -1, axis)


@operator("ReverseSequence")
def reverse_sequence(x: Op, lengths: Op, *, batch_axis: int = 1, time_axis: int = 0) -> Op:
    ends, steps = along_axis(lengths, batch_axis, x.ndim), _positions(x.shape, time_axis)
    return ng.take_along_axis(x, ng.where(steps < ends, ends - 1 - steps, steps), time_axis)
