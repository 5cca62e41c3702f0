"""New arrays: filled, counted, evenly spaced, triangular, and grids."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ngraph.graph.op import Op
from ngraph.graph.origins import as_eager, is_concrete
from ngraph.numpy.conversion import asarray, operands, require_device
from ngraph.numpy.dtypes import result_type
from ngraph.ops import numpy_style, ranges
from ngraph.ops.elementwise.functions import floor
from ngraph.ops.indexing import gather
from ngraph.ops.numpy_style import broadcast_to, moveaxis, reshape, stack
from ngraph.ops.views import broadcast
from ngraph.util.dtypes import FLOAT64, INT64, is_inexact

__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "geomspace", "identity", "indices",
    "linspace", "logspace", "meshgrid", "ones", "ones_like", "tri", "tril", "triu", "zeros",
    "zeros_like",
]  # fmt: skip


def _number(x: Any) -> Any:
    return x.item() if isinstance(x, Op | np.generic | np.ndarray) else x


def _length(n: Any) -> Any:
    if not isinstance(n := _number(n), int) or n < 0:
        raise ValueError(f"a length must be an integer of at least 0, not {n!r}")
    return n


def _lengths(shape: Any) -> list[int]:
    is_several = isinstance(shape, Sequence) or getattr(shape, "ndim", None)
    return [_length(n) for n in (shape if is_several else [shape])]


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Op:
    """`fill_value`, a number or an array, repeated to `shape`."""
    return broadcast_to(asarray(fill_value, dtype, device=device), _lengths(shape))


def zeros(shape: Any, dtype: Any = None, *, device: Any = None) -> Op:
    """Zeros, by default float64."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Any, dtype: Any = None, *, device: Any = None) -> Op:
    """Ones, by default float64."""
    return full(shape, 1.0, dtype, device=device)


def full_like(
    x: Any, /, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Any = None
) -> Op:
    """`fill_value` with the axes and the dtype of `x`, unless others are given."""
    x = asarray(x, device=device)
    value = asarray(fill_value, x.dtype if dtype is None else dtype)
    if shape is None and x.axes and not x.is_positional:
        return broadcast(value, x.axes)
    return full(x.axes.lengths if shape is None else shape, value)


def zeros_like(x: Any, /, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Op:
    """Zeros with the axes and the dtype of `x`, unless others are given."""
    return full_like(x, 0, dtype, shape=shape, device=device)


def ones_like(x: Any, /, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Op:
    """Ones with the axes and the dtype of `x`, unless others are given."""
    return full_like(x, 1, dtype, shape=shape, device=device)


# An op has no memory to leave unset.
empty, empty_like = zeros, zeros_like


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Op:
    """The numbers from `start` up to `stop`, without it. A lone bound counts from 0."""
    require_device(device)
    bounds = [_number(x) for x in ((0, start, step) if stop is None else (start, stop, step))]
    if dtype is None:
        dtype = INT64 if all(isinstance(x, int) for x in bounds) else FLOAT64
    return as_eager(gather.arange(*bounds, dtype=dtype))


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Any = None) -> Op:
    """A matrix with ones on its `k`-th diagonal, by default float64."""
    require_device(device)
    shape = _lengths([N, N if M is None else M])
    return as_eager(numpy_style.eye(shape[0], shape[1], k, FLOAT64 if dtype is None else dtype))


def identity(n: int, dtype: Any = None) -> Op:
    """The identity matrix, by default float64."""
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Op:
    """A matrix with ones at and below its `k`-th diagonal, by default float64."""
    return tril(ones((N, N if M is None else M), dtype), k)


def _ends(start: Any, stop: Any) -> tuple[Op, Op]:
    start, stop = operands(start, stop)
    dtype = result_type(start, stop, 1.0)
    return asarray(start, dtype), asarray(stop, dtype)


def _placed(values: Op, dtype: Any, axis: int) -> Op:
    return asarray(moveaxis(values, 0, axis), dtype)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values. With `retstep`, a pair of them and their spacing."""
    require_device(device)
    values, step = ranges.linspace(*_ends(start, stop), _length(num), endpoint)
    if dtype is not None and not is_inexact(result_type(dtype)):
        values = floor(values)
    return (_placed(values, dtype, axis), step) if retstep else _placed(values, dtype, axis)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Op:
    """The number `base` to the powers that `linspace` gives."""
    if asarray(base).ndim:
        raise ValueError("the base of logspace must be one number")
    return _placed(base ** linspace(start, stop, num, endpoint), dtype, axis)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Op:
    """`num` values from `start` to `stop`, each a constant multiple of the one before."""
    start, stop = _ends(start, stop)
    if any(is_concrete(end) and not np.asarray(end).all() for end in (start, stop)):
        raise ValueError("a geometric sequence cannot start or stop at 0")
    return _placed(ranges.geomspace(start, stop, _length(num), endpoint), dtype, axis)


def meshgrid(*arrays: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Op, ...]:
    """Each vector, repeated along the axes of the others. "xy" exchanges the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing must be "xy" or "ij", not {indexing!r}')
    vectors, places = [reshape(asarray(x), -1) for x in arrays], list(range(len(arrays)))
    if indexing == "xy":
        places[:2] = places[1::-1]
    shape = [vectors[place].size for place in places]
    grids = [
        reshape(x, [x.size if n == place else 1 for n in range(len(shape))])
        for x, place in zip(vectors, places)
    ]
    return tuple(grids if sparse else (broadcast_to(x, shape) for x in grids))


def indices(dimensions: Sequence[int], dtype: Any = int, sparse: bool = False) -> Any:
    """For each axis of a shape, the position of every element along it: stacked, or `sparse`."""
    counts = [arange(n, dtype=dtype) for n in _lengths(dimensions)]
    grids = meshgrid(*counts, indexing="ij", sparse=sparse)
    return grids if sparse else stack(grids) if grids else zeros(0, dtype)


def tril(x: Any, /, k: int = 0) -> Op:
    """`x` with zeros above its `k`-th diagonal."""
    return numpy_style.tril(asarray(x), k)


def triu(x: Any, /, k: int = 0) -> Op:
    """`x` with zeros below its `k`-th diagonal."""
    return numpy_style.triu(asarray(x), k)
