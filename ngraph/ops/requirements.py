"""Conditions on values, which raise an exception when a step finds them broken."""

from ngraph import ir
from ngraph.graph.op import FIRST, Kind, Op
from ngraph.graph.rules import pass_cotangent, spread
from ngraph.ir import Node, build
from ngraph.util.dtypes import INT32


def unless_broken(x: Node, is_broken: Node, error: type[Exception], problem: str, op: Op) -> Node:
    """`x`, once no element of `is_broken` is true. The message names that element, and the line."""
    check = ir.Requirement(1, False, f"{problem}\n  {op.source.quoted()}", error)
    flags = build.cast(is_broken, INT32)
    return build.after(x, [build.node(check, [flags], flags.shape, INT32)])


def _lower(op: Op, x: Node, is_broken: Node) -> Node:
    checked = unless_broken(x, is_broken, op.params["error"], op.params["problem"], op)
    return spread(checked, op.inputs[0].axes, op)


REQUIRED = Kind(
    "required",
    _lower,
    lambda op, tangents: tangents[0],
    pass_cotangent,
    through=FIRST,
    may_fail=True,
    holds_complex=True,
)


def required(x: Op, is_broken: Op, problem: str, error: type[Exception] = ValueError) -> Op:
    """`x`, in a step that raises `error` if any of the bools `is_broken` is true."""
    return Op(REQUIRED, [x, is_broken], x.axes, x.dtype, problem=problem, error=error)
