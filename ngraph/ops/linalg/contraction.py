"""Sums of products."""

from ngraph.graph.axes import Axes
from ngraph.graph.errors import agreed
from ngraph.graph.op import Kind, Op, Tangents
from ngraph.graph.rules import dims_of, shape_of, spread
from ngraph.ir import Node, build
from ngraph.ops.autocast import rounded
from ngraph.ops.elementwise.base import cast
from ngraph.ops.rules import tangent_dtype, total
from ngraph.util.dtypes import DType


def _lower(op: Op, left: Node, right: Node) -> Node:
    x, y = op.inputs
    agreed("dot", op.axes, op.inputs)
    shape_of(op)
    # A late rename may have left a summed axis in one operand only.
    dims_of(y, x.axes - op.axes)
    dims_of(x, y.axes - op.axes)
    if op.params["absorbs"] and op.axes.is_super_set(x.axes):
        sides = spread(left, x.axes, op), spread(right, y.axes, op)
        return build.apply("absorbing_mul", *sides)
    left, right = rounded(op, left, right)
    return build.contract(left, x.axes.names, right, y.axes.names, op.axes.names)


def _jvp(op: Op, tangents: Tangents) -> Op | None:
    x, y = op.inputs
    return total(
        contract(tangent, cast(other, tangent.dtype), op.axes, True, op.params["factors"])
        for tangent, other in zip(tangents, (y, x))
        if tangent is not None
    )


def _transpose(op: Op, position: int, cotangent: Op) -> Op:
    other = cast(op.inputs[1 - position], tangent_dtype(op))
    return contract(cotangent, other, op.inputs[position].axes, True, op.params["factors"])


DOT = Kind("dot", _lower, _jvp, _transpose)


def contract(x: Op, y: Op, axes: Axes, absorbs: bool = False, factors: DType | None = None) -> Op:
    """`x * y`, summed over the axes that are not among `axes`, all of which both operands have.

    If it `absorbs` and there is nothing to sum, it is the product of the chain rule. `factors`
    is the dtype that `autocast` rounds the operands to.
    """
    return Op(DOT, [x, y], agreed("dot", axes, [x, y]), x.dtype, absorbs=absorbs, factors=factors)
