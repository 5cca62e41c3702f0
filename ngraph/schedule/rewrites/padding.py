"""Keeping the unfolded image of a convolution out of memory."""

import math

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.affine import Affine
from ngraph.ir.passes.rewrite import transform
from ngraph.schedule.rewrites.assembly import is_permutation, padded
from ngraph.schedule.rewrites.narrowing import widened_from


def pad_before_windows(function: Function) -> Function:
    """A contraction reads its factors without guards, so one with a fill value has to be stored.

    Where that is a view of overlapping windows, store only the padded tensor under them.
    """
    known: dict[object, Node] = {}

    def factor(x: Node) -> Node:
        if widened_from(x) or is_permutation(x):
            return x.with_inputs((factor(x.inputs[0]),))
        if not isinstance(x.primitive, ir.View) or len(x.inputs) == 1:
            return x
        ends = [coordinate.bounds(x.shape) for coordinate in x.primitive.index]
        shape = tuple(high - low + 1 for low, high in ends)
        if math.prod(shape) >= x.size:
            return x
        key = (x.inputs, tuple(ends))
        if key not in known:
            known[key] = padded(x.inputs[0], ends, x.inputs[1])
        index = [Affine(i.terms, i.offset - low) for i, (low, _) in zip(x.primitive.index, ends)]
        # `build.view` would join the two views again.
        return build.node(ir.View(tuple(index)), [known[key]], x.shape, x.dtype)

    def visit(node: Node) -> Node:
        if isinstance(node.primitive, ir.Contract):
            return node.with_inputs(tuple(map(factor, node.inputs)))
        return node

    return transform(function, visit, pad_before_windows)
