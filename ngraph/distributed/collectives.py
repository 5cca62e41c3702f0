"""Collectives as ops.

Derivatives are those of the sum of all ranks' costs, by each rank's own tensors.
"""

import functools
import math
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph import ir
from ngraph.core import Axes, Axis, Op
from ngraph.distributed.world import REDUCTIONS, Exchange, Signature, world
from ngraph.graph.errors import axes_error
from ngraph.graph.op import NONE, Kind
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import arranged, spread
from ngraph.graph.storage import operand
from ngraph.ir import Node, build
from ngraph.ops.elementwise.base import cast, to_float, widened
from ngraph.ops.rules import linear, per_input
from ngraph.util import checks
from ngraph.util.dtypes import BOOL, INT32, is_float


def _flat(x: Node) -> Node:
    return build.reshape(x, (x.size,))


def _lower_allreduce(op: Op, x: Node) -> Node:
    return world().reduced(x, op.params["op"], op.serial)


def _gathered(op: Op, signature: Signature, x: Node, sent: int, counts: Node, room: int) -> Node:
    """The `counts[r]` elements that each rank `r` sends, end to end."""
    exchange = Exchange(world(), signature, sent)
    ends = build.node(ir.CumulativeSum(0), (counts,), counts.shape, INT32)
    function = functools.partial(exchange.gather, room)
    primitive = ir.Collective("gather", function, (((room,), x.dtype),), exchange, op.serial)
    return build.results(primitive, [_flat(x), counts, build.apply("sub", ends, counts)])[0]


def _stacked(op: Op, x: Node) -> Node:
    size, signature = world().size, Signature("allgather", x.dtype.name, 0, x.size)
    Signature("allgather", elements=size * x.size).packed()
    counts = build.constant(np.full(size, x.size, INT32))
    return build.reshape(
        _gathered(op, signature, x, x.size, counts, size * x.size), (size, *x.shape)
    )


def _lower_broadcast(op: Op, x: Node) -> Node:
    root = op.params["root"]
    signature = Signature("broadcast", x.dtype.name, root, x.size)
    signature.packed()
    counts = x.size * (np.arange(world().size) == root).astype(INT32)
    flat = _gathered(op, signature, x, int(counts[world().rank]), build.constant(counts), x.size)
    return build.reshape(flat, x.shape)


def _lower_rows(op: Op, node: Node) -> Node:
    x, listed, joined = op.inputs[0], op.params["listed"], op.params["joined"]
    node = arranged(node, x, [listed, *(x.axes - listed)])
    length, *row = node.shape
    width, room = math.prod(row), len(joined)
    Signature("rows", elements=room * width).packed()
    counts = _stacked(op, build.full(length, (), INT32))
    culprit = f"the {room} rows that DataParallel has room for here; give it a larger `max_rows`"
    total = build.node(
        ir.CheckIndices(room + 1, False, culprit), (build.reduce("add", counts, [0]),), (), INT32
    )
    signature = Signature("rows", node.dtype.name, 0, width)
    elements = build.apply("mul", build.after(counts, [total]), width)
    flat = _gathered(op, signature, node, node.size, elements, room * width)
    is_sent = build.apply(
        "lt", build.iota((room, *row), 0, INT32), build.broadcast(total, (room, *row), [])
    )
    rows = build.apply("select", is_sent, build.reshape(flat, (room, *row)), 0)
    return spread(rows, joined + (x.axes - listed), op)


def _sum(x: Op) -> Op:
    return _reduced(x, "sum", SUM)


def _extreme_jvp(tangent: Op, y: Op, x: Op) -> Op:
    """Ranks that tie share the slope."""
    wins = cast(ng.equal(x, y), tangent.dtype)
    return _sum(ng.broadcast(ng.where(wins, tangent, 0), x.axes)) / _sum(ng.stop_gradient(wins))


def _sum_transpose(op: Op, _: int, cotangent: Op) -> Op:
    return _reduced(ng.broadcast(cotangent, op.axes), "sum", SUM_OF_COTANGENTS)


def _allgather_transpose(op: Op, n: int, cotangent: Op) -> Op:
    return ng.slice_along_axis(_sum_transpose(op, n, cotangent), op.params["ranks"], world().rank)


def _broadcast_transpose(op: Op, n: int, cotangent: Op) -> Op:
    # The other ranks need zeros, but must still take part.
    return ng.where(world().rank == op.params["root"], _sum_transpose(op, n, cotangent), 0)


def _lower_allgather(op: Op, x: Node) -> Node:
    return spread(_stacked(op, x), op.params["ranks"] + op.inputs[0].axes, op)


_kind = functools.partial(Kind, is_collective=True)
SUM = _kind("allreduce", _lower_allreduce, linear, _sum_transpose)
# The same in a backward pass, after which a gradient is no longer that of one rank's cost.
SUM_OF_COTANGENTS = _kind("allreduce", _lower_allreduce, linear, _sum_transpose)
EXTREME = _kind("allreduce", _lower_allreduce, per_input(_extreme_jvp))
ALLGATHER = _kind("allgather", _lower_allgather, linear, _allgather_transpose)
BROADCAST = _kind("broadcast", _lower_broadcast, linear, _broadcast_transpose)
ROWS = _kind("exchange of rows", _lower_rows, through=NONE)


def _reduced(x: Op, op: str, kind: Kind) -> Op:
    wide = cast(x, INT32) if x.dtype == BOOL else widened(x)
    result = Op(kind, [wide], wide.axes, wide.dtype, op=op)
    result.is_positional = x.is_positional
    return result if op == "sum" and x.dtype == BOOL else cast(result, x.dtype)


def allreduce(x: Any, op: str = "sum") -> Op:
    """The "sum", "mean", "max" or "min" of `x` over all ranks, element by element."""
    x = operand(x)
    if checks.one_of(*REDUCTIONS, "mean")("op", op) == "mean":
        x = to_float(x)
        return cast(_sum(widened(x)) / world().size, x.dtype)
    if op == "sum":
        return _sum(x)
    if not is_float(x.dtype):
        return _reduced(x, op, EXTREME)
    # MPI does not say what becomes of a NaN.
    return ng.where(_reduced(ng.isnan(x), "max", EXTREME), np.nan, _reduced(x, op, EXTREME))


def allgather(x: Any, axis: Axis | str = "rank") -> Op:
    """Each rank's `x`, along a new first axis. A positional `x` gives a positional result."""
    x = operand(x)
    ranks = Axis(world().size, axis) if isinstance(axis, str) else axis
    if x.is_positional and x.axes:
        ranks = InternalAxis(world().size)
    if not isinstance(ranks, Axis) or ranks.length != world().size or ranks in x.axes:
        fix = f"give a new name, or a new axis of length {world().size}"
        raise axes_error(f"cannot gather along {axis!r}", [x], fix)
    result = Op(ALLGATHER, [x], ranks + x.axes, x.dtype, ranks=ranks)
    return ng.positional(result) if x.is_positional and (x.axes or axis == "rank") else result


def broadcast(x: Any, root: int = 0) -> Op:
    """The `x` of rank `root`."""
    x = operand(x)
    if checks.count("root", root) >= world().size:
        raise ValueError(f"root must be below the number of ranks, {world().size}, not {root}")
    result = Op(BROADCAST, [x], x.axes, x.dtype, root=root)
    result.is_positional = x.is_positional
    return result


def joined_rows(x: Op, listed: Axis, joined: Axis) -> Op:
    """All ranks' positions of `listed`, end to end along `joined`, and then zeros."""
    axes = Axes(joined if axis == listed else axis for axis in x.axes)
    return Op(ROWS, [x], axes, x.dtype, listed=listed, joined=joined)
