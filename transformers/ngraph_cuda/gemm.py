"""Recognising the products that cuBLAS can do: plain or batched, over strided matrices."""

import dataclasses
import math
from typing import NamedTuple

from ngraph.ir.affine import Affine
from ngraph.ir.lengths import is_open
from ngraph.schedule import ir
from ngraph.schedule.geometry import Geometry

_LARGEST_BATCH = 2**16 - 1


class Matrix(NamedTuple):
    """In cuBLAS's terms, where columns are contiguous. Distances are in elements."""

    buffer: ir.Buffer
    offset: int
    is_transposed: bool
    pitch: int
    batch_stride: int


class Gemm(NamedTuple):
    """`result[m, n] = left[m, k] @ right[k, n]`, for each of `count`."""

    left: Matrix
    right: Matrix
    result: Matrix
    m: int
    n: int
    k: int
    count: int  # type: ignore[assignment]


def _roles(stage: ir.Stage) -> tuple[ir.Load, ir.Load, list[list[int]]]:
    """The factors, and the dims of the batch, the rows, the columns and the sum."""
    assert isinstance(stage.core, ir.Product)
    a, b = sorted(stage.core.factors, key=lambda x: stage.order[-1] in x.dims)
    kept, reduced = set(range(stage.rank)), set(range(stage.rank, len(stage.extents)))
    groups = [
        (kept & a.dims & b.dims, a),
        (kept - b.dims, a),
        ((kept & b.dims) - a.dims, b),
        (reduced, a),
    ]
    return a, b, [sorted(dims, key=lambda d: -abs(x.address.step(d))) for dims, x in groups]


def _matrix(
    x: ir.Access, down: tuple[int, int], across: tuple[int, int], batch: int | None
) -> Matrix | None:
    address = x.address
    batch_stride = 0 if batch is None else address.step(batch)
    for is_transposed, (inner, outer) in enumerate([(down, across), (across, down)]):
        pitch = address.step(outer[0])
        if address.step(inner[0]) == 1 and inner[1] <= pitch < 2**31 and batch_stride >= 0:
            return Matrix(x.buffer, address.offset, bool(is_transposed), pitch, batch_stride)
    return None


def has_open_lengths(stage: ir.Stage) -> bool:
    """A CUDA graph freezes the sizes of a call of cuBLAS, so it could serve no other lengths."""
    addresses = [x.address for x in stage.accesses]
    return stage.is_open or any(
        is_open(x.offset, *(step for _, step in x.terms)) for x in addresses
    )


def as_gemm(stage: ir.Stage) -> Gemm | None:
    [store, *others] = stage.stores
    a, b, groups = _roles(stage)
    [value, *indirect] = store.args
    if isinstance(value, ir.Apply) and value.function == "cast" and value.dtype == a.dtype:
        # cuBLAS can round its sums to the 16 bits of its factors.
        [value] = value.args
    if others or indirect or not isinstance(value, ir.Reduced) or has_open_lengths(stage):
        return None
    geometry = Geometry(stage)
    batch, *loops = (geometry.merged((dim, stage.extents[dim]) for dim in dims) for dims in groups)
    if len(batch) > 1 or any(len(own) != 1 or own[0][1] >= 2**31 for own in loops):
        return None
    [rows], [columns], [terms] = loops
    which, count = batch[0] if batch else (None, 1)
    for (x, m), (y, n) in [((b, columns), (a, rows)), ((a, rows), (b, columns))]:
        left, right, result = (
            _matrix(*given, which) for given in [(x, m, terms), (y, terms, n), (store, m, n)]
        )
        if left and right and result and not result.is_transposed and count <= _LARGEST_BATCH:
            return Gemm(left, right, result, m[1], n[1], terms[1], count)
    return None


def without_epilogue(stage: ir.Stage) -> tuple[ir.Stage, ir.Stage]:
    """A product that only stores its sums, and the stage that does the rest."""
    assert stage.core is not None
    dtype, extents = stage.core.dtype, stage.extents[: stage.rank]
    order = tuple(dim for dims in _roles(stage)[2][:3] for dim in dims)
    sums = ir.Buffer(stage.stores[0].buffer.node, extents, dtype, order, is_copy=True)
    index = tuple(map(Affine.of, range(stage.rank)))
    load = ir.Load(dtype, (), sums, index)
    rebuilt: dict[ir.Expr, ir.Expr] = {}
    for x in ir.subexpressions(stage.stores):
        rebuilt[x] = (
            load
            if isinstance(x, ir.Reduced)
            else dataclasses.replace(x, args=tuple(rebuilt[y] for y in x.args))
        )
    stores = [y for x in stage.stores if isinstance(y := rebuilt[x], ir.Store)]
    store = ir.Store(dtype, (ir.Reduced(dtype, ()),), sums, index)
    return (
        ir.Stage(stage.extents, stage.rank, stage.core, [store], stage.order, stage.sources),
        ir.Stage(
            extents,
            stage.rank,
            None,
            stores,
            tuple(d for d in stage.order if d < stage.rank),
            stage.sources,
        ),
    )


def with_copied_factor(stage: ir.Stage, position: int) -> tuple[ir.Stage, ir.Stage] | None:
    """A stage that copies one factor to a plain batch of matrices, and the product that reads that.

    None for windows, whose copy would be larger than they are.
    """
    assert isinstance(stage.core, ir.Product)
    factor = stage.core.factors[position]
    batch, rows, columns, terms = _roles(stage)[2]
    own = [dim for dim in rows + columns if dim in factor.dims]
    is_along_terms = any(factor.address.step(dim) == 1 for dim in terms)
    dims = batch + (own + terms if is_along_terms else terms + own)
    extents = tuple(stage.extents[dim] for dim in dims)
    if math.prod(extents) > math.prod(factor.buffer.shape):
        return None
    copy = ir.Buffer(factor.buffer.node, extents, factor.dtype, is_copy=True).pinned()
    index = tuple(map(Affine.of, range(len(dims))))
    places = [index[dims.index(d)] if d in dims else Affine() for d in range(len(stage.extents))]
    load = dataclasses.replace(factor, index=tuple(i.at(places) for i in factor.index))
    store = ir.Store(copy.dtype, (load,), copy, index)
    args = list(stage.core.args)
    args[position] = ir.Load(copy.dtype, (), copy, tuple(map(Affine.of, dims)))
    core = dataclasses.replace(stage.core, args=tuple(args))
    return (
        ir.Stage(extents, len(dims), None, [store], tuple(range(len(dims))), stage.sources),
        ir.Stage(stage.extents, stage.rank, core, stage.stores, stage.order, stage.sources),
    )
