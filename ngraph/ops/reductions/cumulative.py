"""Ops that depend on the order along an axis: reversal and running sums."""

from typing import Any

from ngraph import ir
from ngraph.graph.axes import Axes
from ngraph.graph.op import Kind, Op
from ngraph.graph.rules import dims_of
from ngraph.graph.storage import operand
from ngraph.ir import Node, build
from ngraph.ir.lengths import Positions
from ngraph.ops.alignment import chosen_axes, one_axis
from ngraph.ops.elementwise.base import cast
from ngraph.ops.reductions.basic import SUM, result_dtype
from ngraph.ops.rules import linear
from ngraph.util.dtypes import computed_in

__all__ = ["cumsum", "flip"]


def _lower_flip(op: Op, x: Node) -> Node:
    for dim in dims_of(op, op.params["over"]):
        x = build.narrow(x, dim, Positions(x.shape[dim] - 1, x.shape[dim], -1))
    return x


FLIP = Kind(
    "flip", _lower_flip, linear, lambda op, _, cotangent: _flipped(cotangent, op.params["over"])
)


def _flipped(x: Op, over: Axes) -> Op:
    return Op(FLIP, [x], x.axes, x.dtype, over=over)


def flip(x: Any, over: Any = None, *, axis: Any = None) -> Op:
    """`x` in reverse order along `over`. On a positional op the default is all axes."""
    x = operand(x)
    everything = x.is_positional and over is None and axis is None
    return _flipped(x, x.axes if everything else chosen_axes("flip", x, over, axis))


def _lower_cumsum(op: Op, x: Node) -> Node:
    wide = build.cast(x, computed_in(x.dtype))
    sums = build.node(
        ir.CumulativeSum(*dims_of(op, op.params["over"])), [wide], x.shape, wide.dtype
    )
    return build.cast(sums, x.dtype)


def _cumsum_transpose(op: Op, _: int, cotangent: Op) -> Op:
    over = op.params["over"]
    return _flipped(
        Op(CUMSUM, [_flipped(cotangent, over)], cotangent.axes, cotangent.dtype, over=over), over
    )


CUMSUM = Kind("cumsum", _lower_cumsum, linear, _cumsum_transpose)


def cumsum(x: Any, over: Any = None, *, axis: Any = None) -> Op:
    """The running sum along one axis. A positional op is by default flattened first."""
    x = operand(x)
    if x.is_positional and over is None and axis is None:
        x, axis = x.ravel(), 0
    x = cast(x, result_dtype(SUM, x))
    return Op(CUMSUM, [x], x.axes, x.dtype, over=Axes(one_axis("cumsum", x, over, axis)))
