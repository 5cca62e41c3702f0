"""A mean and a variance from one pass over memory."""

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.affine import Affine
from ngraph.ir.passes.rewrite import transform
from ngraph.schedule import costs
from ngraph.schedule.rewrites.assembly import is_plain_view
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT32, FLOAT64


def _is_scaled_sum(mean: Node, x: Node, primitive: ir.Reduce) -> bool:
    while is_plain_view(mean) or (
        mean.primitive == ir.Map("div") and build.uniform_value(mean.inputs[1]) is not None
    ):
        mean = mean.inputs[0]
    return mean.primitive == primitive and mean.inputs == (x,)


def _from_moments(node: Node, primitive: ir.Reduce) -> Node | None:
    [square], dims = node.inputs, primitive.dims
    if square.primitive != ir.Map("mul") or square.inputs[0] is not square.inputs[1]:
        return None
    centred = square.inputs[0]
    if centred.primitive != ir.Map("sub"):
        return None
    x, mean = centred.inputs
    if not _is_scaled_sum(mean, x, primitive):
        return None
    if not isinstance(mean.primitive, ir.View) or any(
        i.step(d) for i in mean.primitive.index for d in dims
    ):
        return None
    kept = [dim for dim in range(len(x.shape)) if dim not in dims]
    first = [Affine.of(kept.index(d)) if d in kept else Affine() for d in range(len(x.shape))]
    mean, x = build.cast(build.view(mean, node.shape, first), FLOAT64), build.cast(x, FLOAT64)
    total, squares = (build.reduce("add", own, dims) for own in (x, build.apply("mul", x, x)))
    # sum((x - m)**2) = sum(x**2) - m * (2 * sum(x) - n * m)
    factor = build.apply(
        "sub", build.apply("mul", total, 2), build.apply("mul", mean, x.size // node.size)
    )
    result = build.apply("sub", squares, build.apply("mul", mean, factor))
    return build.cast(build.apply("max", result, 0), FLOAT32)


def variance_from_moments(function: Function, target: Target) -> Function:
    """For float32 over a batch. In float64, cancelling loses about what rounding the mean did."""
    least = costs.Costs(target).uncached_elements

    def visit(node: Node) -> Node:
        match node.primitive:
            case ir.Reduce("add", [0, *_]) as primitive if node.dtype == FLOAT32 and node.size:
                return (node.inputs[0].size >= least and _from_moments(node, primitive)) or node
        return node

    return transform(function, visit, lambda body: variance_from_moments(body, target))
