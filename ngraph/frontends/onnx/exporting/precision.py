"""Means and norms of float32 sum in float64 here, which many runtimes of ONNX do not have."""

from collections.abc import Iterable

from ngraph import ir
from ngraph.graph.op import Op, ancestors
from ngraph.ir import Function, Node, build
from ngraph.ir.passes.rewrite import transform
from ngraph.ops.elementwise.base import CAST
from ngraph.util.dtypes import FLOAT32, FLOAT64, is_float

_CAST = ir.Map("cast")


def asks_for_doubles(ops: Iterable[Op]) -> bool:
    """Whether the model itself widens any floats to float64."""
    return any(
        (
            op.kind is CAST
            and op.dtype == FLOAT64
            and is_float(op.inputs[0].dtype)
            and not op.params.get("is_for_range")
        )
        or any(asks_for_doubles(ancestors(x.outputs)) for x in op.params.get("bodies", ()))
        for op in ops
    )


def _is_widened(x: Node) -> bool:
    return x.primitive == _CAST and (x.inputs[0].dtype, x.dtype) == (FLOAT32, FLOAT64)


def _single(x: Node) -> Node:
    if x.dtype != FLOAT64:
        return x
    if x.primitive == _CAST:
        return build.cast(x.inputs[0], FLOAT32)
    if isinstance(x.primitive, ir.View):
        return build.node(x.primitive, list(map(_single, x.inputs)), x.shape, FLOAT32)
    if (value := build.uniform_value(x)) is not None:
        return build.full(value, x.shape, FLOAT32)
    return build.cast(x, FLOAT32)


def _narrowed(node: Node) -> Node:
    """This moves each widening past its users, until it meets the cast that undoes it."""
    kinds = ir.Map | ir.Reduce | ir.View | ir.Reshape
    if not (isinstance(node.primitive, kinds) and any(map(_is_widened, node.inputs))):
        return node
    if node.primitive == _CAST:
        return build.cast(node.inputs[0].inputs[0], node.dtype)
    dtype = FLOAT32 if node.dtype == FLOAT64 else node.dtype
    single = build.node(node.primitive, list(map(_single, node.inputs)), node.shape, dtype)
    return single if dtype == node.dtype else build.node(_CAST, [single], node.shape, FLOAT64)


def in_single_precision(function: Function) -> Function:
    return transform(function, _narrowed, in_single_precision)
