"""Each primitive of the tensor IR in NumPy. None changes its inputs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ngraph import ir
from ngraph.ir import Node, Shape, scalar_functions
from ngraph.ir.affine import Affine, Index
from ngraph.util.dtypes import FLOAT64, Array, DType, is_float

# Up to this many terms, a float32 running sum is accurate enough.
_SHORT_SUM = 2**14


def evaluate(node: Node, *inputs: Any) -> Any:
    match node.primitive:
        case ir.Constant():
            return node.array
        case ir.Undefined():
            return np.zeros(node.shape, node.dtype)
        case ir.Iota():
            return np.arange(node.size).astype(node.dtype)
        case ir.Map(function):
            return scalar_functions.evaluate(function, inputs, node.dtype)
        case ir.View(index):
            return _view(node.shape, index, *inputs)
        case ir.Reshape():
            return inputs[0].reshape(node.shape)
        case ir.Reduce(function, dims):
            dtype = node.dtype if function in ("max", "min") else _accumulator(node.dtype)
            ufunc: Any = scalar_functions.NUMPY_FORMS[function]
            return np.asarray(ufunc.reduce(inputs[0], dims, dtype)).astype(node.dtype)
        case ir.Contract(left, right):
            return _contract(node, inputs[0], left, inputs[1], right)
        case ir.Concatenate(dim):
            return np.concatenate(inputs, dim)
        case ir.UpdateSlice(index):
            result = np.array(inputs[0])
            _view(inputs[1].shape, index, result)[...] = inputs[1]
            return result
        case ir.CheckIndices() as check:
            check.enforce(inputs[0])
            return inputs[0]
        case ir.After():
            return inputs[0]
        case ir.Gather(dims):
            return np.asarray(inputs[0][_positions(dims, inputs[1])])
        case ir.Scatter(dims, adds):
            return _scatter(dims, adds, *inputs)
        case ir.CumulativeSum(dim):
            return np.cumsum(inputs[0], dim, _accumulator(node.dtype)).astype(node.dtype)
        case ir.Result(position):
            return np.asarray(inputs[0][position], node.dtype)
        case ir.CallOut(_, function):
            return function(*inputs)
    raise NotImplementedError(f"the numpy back end has no {node.primitive}")


def _accumulator(dtype: DType) -> DType:
    return FLOAT64 if is_float(dtype) else dtype


def _view(shape: Shape, index: Index, x: Array, fill: Array | None = None) -> Array:
    if fill is not None:
        ends = [coordinate.bounds(shape) for coordinate in index]
        margins = [(max(-low, 0), max(high + 1 - n, 0)) for (low, high), n in zip(ends, x.shape)]
        padded = np.full([sum(margin) + n for margin, n in zip(margins, x.shape)], fill)
        padded[tuple(slice(before, before + n) for (before, _), n in zip(margins, x.shape))] = x
        x = padded
        index = tuple(Affine(i.terms, i.offset + before) for i, (before, _) in zip(index, margins))
    address = Affine.combine(zip(index, x.strides))
    starts: Any = (*(slice(coordinate.offset, None) for coordinate in index), ...)
    corner = x[starts]
    # The array interface, which as_strided goes through, cannot describe bfloat16.
    raw = corner.view(f"u{x.itemsize}")
    return as_strided(raw, shape, [address.step(dim) for dim in range(len(shape))]).view(x.dtype)


def _contract(node: Node, x: Array, left: Sequence[int], y: Array, right: Sequence[int]) -> Array:
    lengths = dict(zip([*left, *right], x.shape + y.shape))
    shared = [label for label in left if label in right]
    batch = [label for label in shared if label < len(node.shape)]
    summed = [label for label in shared if label not in batch]
    rows, columns = ([label for label in side if label not in shared] for side in (left, right))

    def matrices(array: Array, labels: Sequence[int], *groups: list[int]) -> Array:
        ordered = array.transpose([labels.index(label) for group in groups for label in group])
        return ordered.reshape([math.prod(lengths[label] for label in group) for group in groups])

    a, b = matrices(x, left, batch, rows, summed), matrices(y, right, batch, summed, columns)
    dtype = _accumulator(node.dtype) if a.shape[2] > _SHORT_SUM else node.dtype
    order = batch + rows + columns
    product = np.matmul(a, b, dtype=dtype).reshape([lengths[label] for label in order])
    return np.asarray(product.transpose(np.argsort(order).tolist()), node.dtype)


def _positions(dims: Sequence[int | None], indices: Array) -> tuple[Array, ...]:
    grid = np.indices(indices.shape, sparse=True)
    return tuple(indices if dim is None else grid[dim] for dim in dims)


def _scatter(
    dims: Sequence[int | None], adds: bool, base: Array, indices: Array, updates: Array
) -> Array:
    result = np.array(base)
    positions = tuple(np.broadcast_to(p, indices.shape).ravel() for p in _positions(dims, indices))
    if adds:
        np.add.at(result, positions, updates.ravel())
    else:
        result[positions] = updates.ravel()
    return result
