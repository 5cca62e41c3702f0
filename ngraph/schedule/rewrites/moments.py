"""A mean and a variance from one pass over memory."""

import math
from collections.abc import Sequence

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.passes.rewrite import transform
from ngraph.schedule.rewrites.assembly import is_plain_view
from ngraph.schedule.rewrites.split import in_parts
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT32, FLOAT64, is_float


def _is_one_number(x: Node) -> bool:
    return not (x.inputs[0] if is_plain_view(x) else x).shape


def _uncast(x: Node) -> Node:
    return x.inputs[0] if x.primitive == ir.Map("cast") else x


def _is_scaled_sum(mean: Node, x: Node, primitive: ir.Reduce) -> bool:
    while (
        is_plain_view(mean)
        or mean.primitive == ir.Map("cast")
        or (mean.primitive == ir.Map("div") and _is_one_number(mean.inputs[1]))
    ):
        mean = mean.inputs[0]
    return mean.primitive == primitive and _uncast(mean.inputs[0]) is _uncast(x)


def _first_along(x: Node, dims: Sequence[int]) -> Node:
    return build.only(x, [dim for dim in range(len(x.shape)) if dim not in dims])


def _from_moments(node: Node, primitive: ir.Reduce, target: Target) -> Node | None:
    square, dims = _uncast(node.inputs[0]), primitive.dims
    if square.primitive != ir.Map("mul") or square.inputs[0] is not square.inputs[1]:
        return None
    centred = _uncast(square.inputs[0])
    if centred.primitive != ir.Map("sub") or centred.dtype != FLOAT32:
        return None
    x, mean = centred.inputs
    if not _is_scaled_sum(mean, x, primitive):
        return None
    if not isinstance(mean.primitive, ir.View) or any(
        i.step(d) for i in mean.primitive.index for d in dims
    ):
        return None
    parts = in_parts(build.reduce("add", x, dims), target)
    if parts is None or parts.terms.size != x.size:
        return None
    x, count = parts.terms, math.prod(parts.terms.shape[dim] for dim in parts.within)
    total = build.reduce("add", x, parts.within)
    # Squares are taken about each part's first element, so that a large mean cannot swamp them.
    pivot = _first_along(x, parts.within)
    left = [dim for dim in range(len(x.shape)) if dim not in parts.within]
    distance = build.apply("sub", x, build.broadcast(pivot, x.shape, left))
    squares = build.reduce("add", build.apply("mul", distance, distance), parts.within)
    results = [dim for dim in range(len(total.shape)) if dim not in parts.among]
    mean = build.broadcast(build.cast(_first_along(mean, dims), FLOAT64), total.shape, results)
    # sum((x - m)**2) = sum((x - p)**2) + (p - m) * (2 * sum(x) - n * (p + m))
    middle = build.apply("mul", build.apply("add", pivot, mean), count)
    factor = build.apply("sub", build.apply("mul", total, 2), middle)
    partial = build.apply(
        "add", squares, build.apply("mul", build.apply("sub", pivot, mean), factor)
    )
    return build.cast(build.reduce("add", partial, parts.among), node.dtype)


def variance_from_moments(function: Function, target: Target) -> Function:
    """For float32 over a batch. The sums of each part run side by side, in float64."""

    def visit(node: Node) -> Node:
        match node.primitive:
            case ir.Reduce("add", [0, *_]) as primitive if is_float(node.dtype) and node.size:
                return _from_moments(node, primitive, target) or node
        return node

    return transform(function, visit, lambda body: variance_from_moments(body, target))
