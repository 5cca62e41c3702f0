"""Keeping the factors of a product in 16 bits, for a target that multiplies those directly."""

from collections.abc import Sequence

from ngraph import ir
from ngraph.ir import Function, Node, build
from ngraph.ir.passes.rewrite import transform
from ngraph.schedule.rewrites.assembly import Assemble
from ngraph.schedule.rewrites.grouped import GroupedContract
from ngraph.schedule.target import Target
from ngraph.util.dtypes import FLOAT32, is_half
from ngraph.util.walk import postorder

_MOVES = ir.View, ir.Reshape, Assemble, ir.Gather


def widened_from(x: Node) -> Node | None:
    """The 16-bit floats of which `x` is the float32 form."""
    is_cast = x.primitive == ir.Map("cast") and x.dtype == FLOAT32
    return x.inputs[0] if is_cast and is_half(x.inputs[0].dtype) else None


def has_narrow_factors(product: Node, target: Target) -> bool:
    """Whether a matrix unit takes both factors as they are before they are widened."""
    factors = [widened_from(x) for x in product.inputs[:2]]
    return all(factors) and bool(target.unit_for(*(x.dtype for x in factors if x)))


def _values(x: Node) -> Sequence[Node]:
    """The inputs whose elements a node moves."""
    return x.inputs[:1] if isinstance(x.primitive, ir.Gather) else x.inputs


class Narrowing:
    """Pads, joins and reshapes a factor before it is widened, so that it is stored narrow."""

    def __init__(self, target: Target) -> None:
        self._target = target
        # For a float32 node that only moves 16-bit values about: the same moves of those.
        self._narrow: dict[Node, Node | None] = {}

    def _moved(self, x: Node) -> Sequence[Node]:
        return _values(x) if isinstance(x.primitive, _MOVES) and x not in self._narrow else ()

    def _narrowed(self, x: Node) -> Node | None:
        if not isinstance(x.primitive, _MOVES):
            return widened_from(x)
        parts = [self._narrow[y] for y in _values(x)]
        if (dtype := next((y.dtype for y in parts if y), None)) is None:
            return None
        zeros = (
            build.full(0, y.shape, dtype) if build.uniform_value(y) == 0 else None for y in x.inputs
        )
        own = [
            y for y in (part or zero for part, zero in zip(parts, zeros)) if y and y.dtype == dtype
        ]
        inputs = [*own, *x.inputs[len(parts) :]]
        return build.node(x.primitive, inputs, x.shape, dtype) if len(own) == len(parts) else None

    def product(self, node: Node) -> Node:
        """`node`, with its factors widened last if it is a product that a matrix unit can make."""
        kinds = (ir.Contract, GroupedContract) if self._target.multiprocessors else ir.Contract
        if not isinstance(node.primitive, kinds) or not self._target.matrix_units:
            return node
        for x in postorder(node.inputs[:2], self._moved):
            if x not in self._narrow:
                self._narrow[x] = self._narrowed(x)
        factors = [y for x in node.inputs[:2] if (y := self._narrow[x])]
        if len(factors) < 2 or not self._target.unit_for(*(x.dtype for x in factors)):
            return node
        return node.with_inputs((*(build.cast(x, FLOAT32) for x in factors), *node.inputs[2:]))


def widen_last(function: Function, target: Target) -> Function:
    return transform(function, Narrowing(target).product, lambda body: widen_last(body, target))
