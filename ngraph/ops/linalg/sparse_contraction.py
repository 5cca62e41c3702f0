"""Sums of products over the entries of a sparse matrix.

    result[r[e]] += x[p[e]] * y[q[e]], for each entry e

Each of the three tensors is indexed by the entries' rows, by their columns, or by `e` itself.
Exchanging their roles gives the product with the matrix, that with its transpose, and the gradient
of the entries. So derivatives of any order are this op again, and a backward pass keeps its
operands rather than what was gathered from them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ngraph import ir
from ngraph.graph.axes import Axes, Axis
from ngraph.graph.op import Kind, Op
from ngraph.graph.rules import shape_of
from ngraph.ir import Node, build
from ngraph.ops.rules import multilinear
from ngraph.util.dtypes import Array, computed_in


class Lookup(NamedTuple):
    """Where each entry lies along an axis. Without `positions`, the axis lists the entries."""

    axis: Axis
    positions: Array | None = None


def _stored_by_rows(x: Node, dim: int) -> Node:
    """`x`, laid out with `dim` outermost, so that an entry reads or updates whole vectors."""
    order = [dim, *(d for d in range(len(x.shape)) if d != dim)]
    rows = build.permute(x, order)
    # Merging dims is what fixes an order in memory.
    rows = build.reshape(build.reshape(rows, (x.size,)), rows.shape)
    return build.broadcast(rows, x.shape, order)


def _lower(op: Op, *nodes: Node) -> Node:
    lookups: Sequence[Lookup] = op.params["lookups"]
    [entries], target = [own.axis for own in lookups if own.positions is None], lookups[2]
    x, y = op.inputs
    batch = (op.axes | x.axes | y.axes) - Axes(own.axis for own in lookups)
    # The two orders keep a product and its gradient from sharing, and so storing, what they gather.
    terms = batch + entries if target.positions is None else entries + batch
    shape, dtype = shape_of(op, terms), computed_in(op.dtype)
    if 0 in shape:
        return build.full(0, shape_of(op), op.dtype)

    def dims(tensor: Op, own: Lookup) -> tuple[int | None, ...]:
        return tuple(None if axis == own.axis else terms.index(axis) for axis in tensor.axes)

    def indices(positions: Array) -> Node:
        return build.broadcast(build.constant(positions), shape, [terms.index(entries)])

    def factor(node: Node, tensor: Op, own: Lookup) -> Node:
        if own.positions is None:
            return build.broadcast(node, shape, [terms.index(axis) for axis in tensor.axes])
        inputs = _stored_by_rows(node, tensor.axes.index(own.axis)), indices(own.positions)
        return build.node(ir.Gather(dims(tensor, own)), inputs, shape, node.dtype)

    factors = (build.cast(side, dtype) for side in map(factor, nodes, op.inputs, lookups))
    products = build.apply("mul", *factors)
    if target.positions is None:
        sums = build.reduce("add", products, [terms.index(axis) for axis in terms - op.axes])
        result = build.permute(sums, [(terms & op.axes).index(axis) for axis in op.axes])
    else:
        inputs = build.full(0, shape_of(op), dtype), indices(target.positions), products
        sums = build.node(ir.Scatter(dims(op, target), True), inputs, shape_of(op), dtype)
        result = _stored_by_rows(sums, op.axes.index(target.axis))
    return build.cast(result, op.dtype)


def _transpose(op: Op, position: int, cotangent: Op) -> Op:
    lookups, other = op.params["lookups"], 1 - position
    exchanged = lookups[2], lookups[other], lookups[position]
    return sparse_contract(cotangent, op.inputs[other], op.inputs[position].axes, exchanged)


SPARSE_DOT = Kind("sparse_dot", _lower, multilinear, _transpose)


def sparse_contract(x: Op, y: Op, axes: Axes, lookups: Sequence[Lookup]) -> Op:
    """`lookups` are for `x`, `y` and the result. Other axes that `axes` lacks are summed."""
    return Op(SPARSE_DOT, [x, y], axes, x.dtype, lookups=lookups)
