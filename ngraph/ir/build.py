"""Constructors of tensor IR nodes. They work out shapes and dtypes, and keep views canonical."""

import functools
import math
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph import ir
from ngraph.ir import Node, Shape
from ngraph.ir.affine import Affine, Index, compose, identity_index, row_major_strides
from ngraph.ir.lengths import Positions, is_open, same
from ngraph.ir.scalar_functions import COMPARISONS, neutral_element
from ngraph.util.dtypes import BOOL, INT64, Array, DType, computed_in
from ngraph.util.source import Source


class _Origin(threading.local):
    """The user's line that new nodes come from. Lowering and the pass driver set it."""

    source: Source | None = None


origin = _Origin()


def node(primitive: ir.Primitive, inputs: Sequence[Node], shape: Shape, dtype: DType) -> Node:
    return Node(primitive, tuple(inputs), shape, dtype, origin.source)


def parameter(shape: Shape, dtype: DType) -> Node:
    return node(ir.Input(), (), shape, dtype)


def constant(array: Array) -> Node:
    return node(ir.Constant(array.tobytes()), (), array.shape, array.dtype)


def full(value: Any, shape: Shape, dtype: DType) -> Node:
    if is_open(value):
        return broadcast(cast(node(ir.LengthOf(value), (), (), INT64), dtype), shape, ())
    return broadcast(constant(np.asarray(value, dtype)), shape, ())


def uniform_value(x: Node) -> Array | None:
    """The one value of all elements, if `x` is a broadcast scalar constant."""
    if isinstance(x.primitive, ir.View) and len(x.inputs) == 1:
        x = x.inputs[0]
    return x.array if isinstance(x.primitive, ir.Constant) and not x.shape else None


def iota(shape: Shape, dim: int, dtype: DType = INT64) -> Node:
    return broadcast(node(ir.Iota(), (), (shape[dim],), dtype), shape, (dim,))


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else node(ir.Map("cast"), (x,), x.shape, dtype)


def apply(function: str, *operands: Node | float) -> Node:
    """An elementwise node. Numbers take the dtype and shape of the last node among the operands."""
    like = next(x for x in reversed(operands) if isinstance(x, Node))
    inputs = [x if isinstance(x, Node) else full(x, like.shape, like.dtype) for x in operands]
    if function == "select":
        return node(ir.Map(function), inputs, like.shape, like.dtype)
    inputs = [cast(x, computed_in(x.dtype)) for x in inputs]
    if function in COMPARISONS:
        return node(ir.Map(function), inputs, like.shape, BOOL)
    return cast(node(ir.Map(function), inputs, like.shape, inputs[0].dtype), like.dtype)


def view(x: Node, shape: Shape, index: Sequence[Affine], fill: Node | None = None) -> Node:
    own = identity_index(shape)
    index = compose(tuple(index), own)
    if 0 in shape:
        return node(ir.View(()), (constant(np.zeros((), x.dtype)),), shape, x.dtype)
    if fill is not None and not all(i.stays_within(n, shape) for i, n in zip(index, x.shape)):
        if x.size == 0:
            return view(fill, shape, ())
        return node(ir.View(index), (x, fill), shape, x.dtype)
    if same(shape, x.shape) and index == own:
        return x
    if isinstance(x.primitive, ir.View):
        return view(x.inputs[0], shape, compose(x.primitive.index, index), *x.inputs[1:])
    return node(ir.View(index), (x,), shape, x.dtype)


def broadcast(x: Node, shape: Shape, dims: Sequence[int]) -> Node:
    """`x` with its dims placed at `dims` of `shape`, and repeated along the others."""
    return view(x, shape, [Affine.of(dim) for dim in dims])


def permute(x: Node, order: Sequence[int]) -> Node:
    shape = tuple(x.shape[dim] for dim in order)
    return broadcast(x, shape, [list(order).index(dim) for dim in range(len(order))])


def only(x: Node, dims: Sequence[int]) -> Node:
    """`x` with these dims in this order, at the first position of all others."""
    index = [Affine.of(dims.index(d)) if d in dims else Affine() for d in range(len(x.shape))]
    return view(x, tuple(x.shape[dim] for dim in dims), index)


def _along(shape: Shape, dim: int, length: int, coordinate: Affine) -> tuple[Shape, Index]:
    index = identity_index((0,) * len(shape))
    return (
        (*shape[:dim], length, *shape[dim + 1 :]),
        (*index[:dim], coordinate, *index[dim + 1 :]),
    )


def narrow(x: Node, dim: int, picks: range | Positions, fill: Node | None = None) -> Node:
    """The positions `picks` along `dim`. With `fill` they may lie outside."""
    length = len(picks) if isinstance(picks, range) else picks.length
    shape, index = _along(x.shape, dim, length, Affine.of(dim, picks.step, picks.start))
    return view(x, shape, index, fill)


def reshape(x: Node, shape: Shape) -> Node:
    if x.size == 0:
        return view(x, shape, ())
    # Where dims are only split, an affine view does it and the layout stays free.
    index, start = [], 0
    for length in x.shape:
        end = start
        while not same([math.prod(shape[start:end])], [length]):
            end += 1
            if end > len(shape):
                return node(ir.Reshape(), (x,), shape, x.dtype)
        index.append(Affine(tuple(enumerate(row_major_strides(shape[start:end]), start))))
        start = end
    return view(x, shape, index)


def reduce(function: str, x: Node, dims: Sequence[int]) -> Node:
    if not dims:
        return x
    shape = tuple(length for dim, length in enumerate(x.shape) if dim not in dims)
    if x.size == 0:
        return full(neutral_element(function, x.dtype), shape, x.dtype)
    wide = cast(x, computed_in(x.dtype))
    return cast(node(ir.Reduce(function, tuple(sorted(dims))), (wide,), shape, wide.dtype), x.dtype)


def contract(
    x: Node, left: Sequence[Any], y: Node, right: Sequence[Any], out: Sequence[Any]
) -> Node:
    """Sums `x * y` over the labels, of any hashable kind, that `out` lacks."""
    lengths = dict(zip([*left, *right], x.shape + y.shape))
    labels = [*out, *(label for label in left if label not in out)]
    shape = tuple(lengths[label] for label in out)
    primitive = ir.Contract(tuple(map(labels.index, left)), tuple(map(labels.index, right)))
    if 0 in lengths.values():
        return full(0, shape, x.dtype)
    if len(labels) == len(out):
        return apply(
            "mul", broadcast(x, shape, primitive.left), broadcast(y, shape, primitive.right)
        )
    wide = computed_in(x.dtype)
    return cast(node(primitive, (cast(x, wide), cast(y, wide)), shape, wide), x.dtype)


def concatenate(parts: Sequence[Node], dim: int) -> Node:
    first = parts[0]
    shape, _ = _along(first.shape, dim, sum(part.shape[dim] for part in parts), Affine())
    parts = [part for part in parts if part.size]
    if len(parts) < 2:
        return parts[0] if parts else full(0, shape, first.dtype)
    return node(ir.Concatenate(dim), parts, shape, first.dtype)


def update_slice(base: Node, update: Node, index: Sequence[Affine]) -> Node:
    if update.size == 0:
        return base
    index = compose(tuple(index), identity_index(update.shape))
    dims = {coordinate.plain_dim: dim for dim, coordinate in enumerate(index) if coordinate.terms}
    if same([update.size], [base.size]) and None not in dims:
        # It only reorders dims.
        inverse = [Affine.of(dims[d]) if d in dims else Affine() for d in range(len(update.shape))]
        return view(update, base.shape, inverse)
    return node(ir.UpdateSlice(index), (base, update), base.shape, base.dtype)


def after(x: Node, earlier: Sequence[Node]) -> Node:
    return node(ir.After(), (x, *earlier), x.shape, x.dtype)


def results(primitive: ir.MultiResult, inputs: Sequence[Node]) -> list[Node]:
    owner = node(primitive, inputs, (), BOOL)
    return [node(ir.Result(n), (owner,), *type_) for n, type_ in enumerate(primitive.types)]


def call_out(
    name: str,
    function: Callable[..., Sequence[Array]],
    inputs: Sequence[Node],
    types: Sequence[tuple[Shape, DType]],
) -> list[Node]:
    return results(ir.CallOut(name, function, tuple(types)), inputs)


@functools.cache
def _sorter(count: int | None, is_falling: bool) -> Callable[[Array], list[Array]]:
    def order(x: Array) -> list[Array]:
        if not is_falling:
            return [np.argsort(x, kind="stable")[..., :count]]
        # Reversing twice keeps equal elements in order, and negates nothing that could overflow.
        return [x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :count]]

    return order


def sort_order(x: Node, count: int, is_falling: bool) -> Node:
    """Along the last dim, the positions of the `count` least or greatest elements, in order."""
    types = (((*x.shape[:-1], count), INT64),)
    sorter = _sorter(None if same([count], x.shape[-1:]) else operator.index(count), is_falling)
    return results(ir.Sort("argsort", sorter, types, is_falling), [x])[0]
