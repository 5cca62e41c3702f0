"""Running products, with derivatives of every order that never divide by an element."""

from collections.abc import Callable
from typing import Any

from ngraph import ir
from ngraph.graph.axes import Axes, Axis
from ngraph.graph.op import FIRST, Kind, Op, Tangents
from ngraph.graph.rules import arranged, filled, spread
from ngraph.graph.storage import operand
from ngraph.ir import Node, build
from ngraph.ops.alignment import flattened_unless
from ngraph.ops.elementwise.arithmetic import MULTIPLY
from ngraph.ops.elementwise.base import cast, chain, combine, widened
from ngraph.ops.elementwise.logic import where
from ngraph.ops.reductions.basic import PROD, result_dtype
from ngraph.ops.rules import tangent_dtype, total
from ngraph.util.dtypes import BOOL


def _scanning(start: int, step: Callable[..., Node]) -> Callable[..., Node]:
    """A lowering rule that gives, at each position, the carry before that position's step."""

    def lower(op: Op, *nodes: Node) -> Node:
        order = op.params["axis"] + (op.axes - op.params["axis"])
        xs = [arranged(spread(node, x.axes, op), op, order) for node, x in zip(nodes, op.inputs)]
        if xs[0].size == 0:
            return spread(xs[0], order, op)
        length, row = xs[0].shape[0], xs[0].shape[1:]
        carry, *rows = (build.parameter(row, x.dtype) for x in (xs[0], *xs))
        body = ir.Function((carry, *rows), (step(carry, *rows), carry))
        types = (row, op.dtype), (xs[0].shape, op.dtype)
        scan = ir.Scan((body,), types, length, 1, len(xs), op.params["reverse"])
        return spread(build.results(scan, [build.full(start, row, op.dtype), *xs])[1], order, op)

    return lower


def _affine_step(carry: Node, factor: Node, term: Node) -> Node:
    return build.apply("add", build.apply("absorbing_mul", factor, carry), term)


def _recurrence(factors: Op, terms: Op, axis: Axis, reverse: bool) -> Op:
    """`z[0] = 0` and `z[i + 1] = factors[i] * z[i] + terms[i]`, or the same from the far end."""
    inputs = [cast(factors, terms.dtype), terms]
    return Op(
        RECURRENCE, inputs, terms.axes | factors.axes, terms.dtype, axis=axis, reverse=reverse
    )


def _recurrence_jvp(op: Op, tangents: Tangents) -> Op:
    terms = total([None if tangents[0] is None else chain(tangents[0], op), tangents[1]])
    assert terms is not None
    return _recurrence(op.inputs[0], terms, **op.params)


def _recurrence_transpose(op: Op, position: int, cotangent: Op) -> Op:
    backward = _recurrence(op.inputs[0], cotangent, op.params["axis"], not op.params["reverse"])
    return backward if position else chain(backward, op)


RECURRENCE = Kind("recurrence", _scanning(0, _affine_step), _recurrence_jvp, _recurrence_transpose)


def _product_step(carry: Node, factor: Node, is_end: Node) -> Node:
    return build.apply("select", is_end, 1, build.apply("mul", carry, factor))


def _products_jvp(op: Op, tangents: Tangents) -> Op:
    (x, ends), tangent = op.inputs, tangents[0]
    assert tangent is not None
    factors, terms = cast(x, tangent_dtype(op)), chain(tangent, op)
    return _recurrence(where(ends, 0, factors), where(ends, 0, terms), **op.params)


EARLIER_PRODUCTS = Kind("cumprod", _scanning(1, _product_step), _products_jvp, through=FIRST)


def running_products(x: Op, axis: Axis, ends: Op) -> Op:
    """The products up to each position, starting afresh after those where `ends` is true."""
    wide = widened(x)
    earlier = Op(EARLIER_PRODUCTS, [wide, ends], x.axes, wide.dtype, axis=axis, reverse=False)
    return cast(combine(MULTIPLY, [earlier, wide], wide.dtype), x.dtype)


def cumprod(x: Any, over: Any = None) -> Op:
    """The running product along one axis. A positional op is by default flattened first."""
    x, axis = flattened_unless("cumprod", operand(x), over)
    return running_products(cast(x, result_dtype(PROD, x)), axis, filled(False, Axes(), BOOL))
