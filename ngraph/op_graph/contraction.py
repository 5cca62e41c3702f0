"""Sums of products."""

from typing import Any

from ngraph.compiler import build
from ngraph.compiler.ir import Node
from ngraph.op_graph import promotion
from ngraph.op_graph.axes import Axes
from ngraph.op_graph.elementwise import cast, operands_of, refuse_mixing, typed
from ngraph.op_graph.errors import agreed
from ngraph.op_graph.op import Kind, Op, Tangents
from ngraph.op_graph.rules import dims_of, shape_of, tangent_dtype, total
from ngraph.op_graph.views import find_axes

__all__ = ["dot"]


def _lower(op: Op, left: Node, right: Node) -> Node:
    x, y = op.inputs
    agreed("dot", op.axes, op.inputs)
    shape_of(op)
    # A late rename may have left a summed axis in one operand only.
    dims_of(y, x.axes - op.axes)
    dims_of(x, y.axes - op.axes)
    return build.contract(left, x.axes.names, right, y.axes.names, op.axes.names)


def _jvp(op: Op, tangents: Tangents) -> Op | None:
    x, y = op.inputs
    return total(
        contract(tangent, cast(other, tangent.dtype), op.axes)
        for tangent, other in zip(tangents, (y, x))
        if tangent is not None
    )


def _transpose(op: Op, position: int, error: Op) -> Op:
    other = cast(op.inputs[1 - position], tangent_dtype(op))
    return contract(error, other, op.inputs[position].axes)


DOT = Kind("dot", _lower, _jvp, _transpose)


def contract(x: Op, y: Op, axes: Axes) -> Op:
    """`x * y`, summed over the axes that are not among `axes`, all of which both operands have."""
    return Op(DOT, [x, y], agreed("dot", axes, [x, y]), x.dtype)


def dot(x: Any, y: Any, over: Any = None) -> Op:
    """The sum of products over every shared axis, or only over `over`.

    The result has the rest of `x`'s axes, then the rest of `y`'s.
    """
    operands = operands_of("dot", x, y)
    dtype = promotion.promote(operands, "numpy")
    x, y = (typed(side, dtype) for side in operands)
    refuse_mixing("dot", [x, y])
    summed = x.axes & y.axes if over is None else find_axes("dot", y, find_axes("dot", x, over))
    return contract(x, y, (x.axes | y.axes) - summed)
