"""Softmax and other ways to normalise along axes."""

from typing import Any

from ngraph.compiler import build
from ngraph.compiler.ir import Node
from ngraph.op_graph.axes import Axes
from ngraph.op_graph.elementwise import chain, to_float
from ngraph.op_graph.op import Kind, Op
from ngraph.op_graph.reductions import SUM, chosen_axes, fold
from ngraph.op_graph.rules import dims_of, per_input, spread
from ngraph.util.dtypes import computed_in

__all__ = ["softmax"]


def _shifted_exponentials(op: Op, node: Node) -> tuple[Node, Node, Node]:
    """The shift, `exp(x - shift)` and their sum. The shift is the maximum, where that is finite."""
    x = op.inputs[0]
    dims = dims_of(x, op.params["over"])
    node = build.cast(node, computed_in(node.dtype))
    peak = build.reduce("max", node, dims)
    finite = build.apply("lt", build.apply("abs", peak), float("inf"))
    shift = build.apply("select", finite, peak, 0)
    shifted = build.apply("sub", node, spread(shift, x.axes - op.params["over"], x))
    exponentials = build.apply("exp", shifted)
    return shift, exponentials, build.reduce("add", exponentials, dims)


def _lower_softmax(op: Op, node: Node) -> Node:
    x = op.inputs[0]
    _, exponentials, total = _shifted_exponentials(op, node)
    result = build.apply("div", exponentials, spread(total, x.axes - op.params["over"], x))
    return spread(build.cast(result, op.dtype), x.axes, op)


def _softmax_jvp(tangent: Op, y: Op, x: Op) -> Op:
    return chain(tangent - fold(SUM, chain(tangent, y), y.params["over"]), y)


SOFTMAX = Kind(
    "softmax",
    _lower_softmax,
    per_input(_softmax_jvp),
    # The Jacobian is symmetric.
    lambda op, _, error: _softmax_jvp(error, op, op.inputs[0]),
)


def normalized(x: Op, over: Axes) -> Op:
    return Op(SOFTMAX, [x], x.axes, x.dtype, over=over)


def softmax(x: Any, normalization_axes: Any = None, *, over: Any = None, axis: Any = None) -> Op:
    """`exp(x)` scaled to sum to 1.

    By default this is over all axes but `N` and `REC`, or over the last of a positional op.
    """
    x = to_float(x)
    over = normalization_axes if over is None else over
    if over is None and axis is None:
        return normalized(x, x.axes[-1:] if x.is_positional else x.axes.feature_axes())
    return normalized(x, chosen_axes("softmax", x, over, axis))


def _lower_logsumexp(op: Op, node: Node) -> Node:
    shift, _, total = _shifted_exponentials(op, node)
    result = build.apply("add", shift, build.apply("log", total))
    return spread(build.cast(result, op.dtype), op.inputs[0].axes - op.params["over"], op)


def _logsumexp_jvp(tangent: Op, out: Op, x: Op) -> Op:
    over = out.params["over"]
    return fold(SUM, chain(tangent, normalized(x, over)), over)


LOGSUMEXP = Kind("logsumexp", _lower_logsumexp, per_input(_logsumexp_jvp))


def log_partition(x: Op, over: Axes) -> Op:
    return Op(LOGSUMEXP, [x], x.axes - over, x.dtype, over=over)
