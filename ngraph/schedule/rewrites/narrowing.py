"""Keeping the factors of a product in 16 bits, for a target that multiplies those directly."""

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.passes.rewrite import transform
from ngraph.schedule.rewrites.assembly import Assemble
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT32, DType, is_half

_MOVES = ir.View, ir.Reshape, Assemble


def widened_from(x: Node) -> Node | None:
    """The 16-bit floats of which `x` is the float32 form."""
    is_cast = x.primitive == ir.Map("cast") and x.dtype == FLOAT32
    return x.inputs[0] if is_cast and is_half(x.inputs[0].dtype) else None


def has_narrow_factors(product: Node, target: Target) -> bool:
    """Whether a matrix unit takes both factors as they are before they are widened."""
    factors = [widened_from(x) for x in product.inputs[:2]]
    return all(factors) and bool(target.unit_for(*(x.dtype for x in factors if x)))


def widen_last(function: Function, target: Target) -> Function:
    """Pad, join and reshape a factor before it is widened, so that it is stored narrow."""
    # For each float32 node that only moves 16-bit values about: the same moves of those.
    narrow: dict[Node, Node] = {}

    def narrowed(x: Node, dtype: DType) -> Node | None:
        if build.uniform_value(x) == 0:
            return build.full(0, x.shape, dtype)
        return narrow[x] if x in narrow and narrow[x].dtype == dtype else None

    def visit(node: Node) -> Node:
        if (source := widened_from(node)) is not None:
            narrow[node] = source
        elif isinstance(node.primitive, _MOVES):
            dtype = next((narrow[x].dtype for x in node.inputs if x in narrow), None)
            parts = [narrowed(x, dtype) for x in node.inputs] if dtype else [None]
            if all(parts):
                narrow[node] = build.node(
                    node.primitive, [x for x in parts if x], node.shape, dtype
                )
        elif isinstance(node.primitive, ir.Contract) and all(x in narrow for x in node.inputs):
            factors = [narrow[x] for x in node.inputs]
            if target.unit_for(*(x.dtype for x in factors)):
                return node.with_inputs(tuple(build.cast(x, FLOAT32) for x in factors))
        return node

    return transform(function, visit, lambda body: widen_last(body, target))
