"""What the scripts call. Every movement of elements is NumPy indexing by arrays."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy import ndarray

from ngraph.compiler import ir
from ngraph.compiler.affine import Index
from ngraph.compiler.scalar_functions import NUMPY_FORMS
from ngraph.compiler.scalar_functions import evaluate as evaluate

Body = Callable[..., list[ndarray]]


def _coordinates(shape: ir.Shape, index: Index) -> tuple[ndarray, ...]:
    grid = np.indices(shape, sparse=True)
    return tuple(
        sum((step * grid[dim] for dim, step in x.terms), np.full(shape, x.offset)) for x in index
    )


def view(shape: ir.Shape, index: Index, x: ndarray, fill: ndarray | None = None) -> ndarray:
    wanted = _coordinates(shape, index)
    inside = tuple(own.clip(0, length - 1) for own, length in zip(wanted, x.shape))
    values = np.broadcast_to(x[inside], shape)
    return values if fill is None else np.where(np.equal(wanted, inside).all(0), values, fill)


def update_slice(index: Index, base: ndarray, update: ndarray) -> ndarray:
    result = base.copy()
    result[_coordinates(update.shape, index)] = update
    return result


def widened(x: ndarray) -> ndarray:
    return x if x.dtype.kind in "biu" else x.astype(np.float64)


def reduce(function: str, dims: tuple[int, ...], x: ndarray) -> ndarray:
    return NUMPY_FORMS[function].reduce(widened(x), dims)


def checked(check: ir.CheckIndices, indices: ndarray) -> ndarray:
    check.enforce(indices)
    return indices


def places(dims: Sequence[int | None], indices: ndarray) -> tuple[ndarray, ...]:
    grid = np.indices(indices.shape)
    return tuple(indices if dim is None else grid[dim] for dim in dims)


def scatter(
    dims: Sequence[int | None], adds: bool, base: ndarray, indices: ndarray, updates: ndarray
) -> ndarray:
    result, where = base.copy(), tuple(x.ravel() for x in places(dims, indices))
    if adds:
        np.add.at(result, where, updates.ravel())
    else:
        result[where] = updates.ravel()
    return result


def repeat(body: Body, count: int, *inputs: ndarray) -> Sequence[ndarray]:
    carries: Sequence[ndarray] = inputs[:count]
    while carries[0]:
        carries = body(*carries, *inputs[count:])
    return carries


def scan(body: Body, loop: ir.Scan, *inputs: ndarray) -> Sequence[ndarray]:
    count, end = loop.carry_count, loop.carry_count + loop.xs_count
    carries: Sequence[ndarray] = inputs[:count]
    rows, direction = [], -1 if loop.reverse else 1
    for n in range(loop.length)[::direction]:
        outputs = body(*carries, *(x[n, ...] for x in inputs[count:end]), *inputs[end:])
        carries = outputs[:count]
        rows.append(outputs[count:])
    return [*carries, *(np.stack(column) for column in zip(*rows[::direction]))]
