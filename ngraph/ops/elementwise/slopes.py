"""Derivative rules of elementwise functions, with no overflow on the way to a result that fits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ngraph.graph.op import Op, Tangents
from ngraph.ir import Node, build
from ngraph.ops.elementwise.base import chain, combine, pointwise, typed, widened
from ngraph.ops.rules import per_position, total
from ngraph.util.dtypes import computed_in, is_half


class Ratio(NamedTuple):
    """A slope that may lie outside its dtype's range, where its product with a tangent does not."""

    above: Op | float
    below: Op


def _is_normal(x: Node) -> Node:
    size, tiny = build.apply("abs", x), float(np.finfo(x.dtype).tiny)
    return build.apply("and", build.apply("le", tiny, size), build.apply("lt", size, math.inf))


def _absorbing_quotient(x: Node, y: Node) -> Node:
    return build.apply("select", build.apply("eq", x, 0), 0, build.apply("div", x, y))


def _lower_chain_ratio(tangent: Node, above: Node, below: Node) -> Node:
    number, divisor = build.uniform_value(above), build.uniform_value(below)
    limits = np.finfo(below.dtype)
    if number == 1 and divisor is not None and limits.tiny <= abs(divisor) <= 1 / limits.tiny:
        # A product is quicker than a quotient.
        return build.apply("absorbing_mul", build.apply("div", 1, below), tangent)
    quotient = _absorbing_quotient(tangent, below)
    if number == 1:
        return quotient
    # If the result fits, so does what is made first in one of the two orders.
    dividing_first = build.apply("mul", quotient, above)
    dividing_last = _absorbing_quotient(build.apply("absorbing_mul", tangent, above), below)
    return build.apply("select", _is_normal(quotient), dividing_first, dividing_last)


def _chain_ratio_term(op: Op, position: int, change: Op) -> Op:
    tangent, above, below = op.inputs
    return along(change, Ratio((above, tangent, -op)[position], below))


# `tangent * above / below`, in which a zero factor absorbs an infinity or a NaN.
CHAIN_RATIO = pointwise(
    "chain", _lower_chain_ratio, jvp=per_position(_chain_ratio_term), transpose=_chain_ratio_term
)


def along(tangent: Op, slope: Any) -> Op:
    """`chain`, for a slope that may be a `Ratio`."""
    if not isinstance(slope, Ratio):
        return chain(tangent, slope)
    return combine(CHAIN_RATIO, [tangent, *(typed(x, tangent.dtype) for x in slope)], tangent.dtype)


def unrounded(op: Op) -> Op:
    """`op` as it is before it is rounded to 16 bits."""
    if not is_half(op.dtype):
        return op
    wide = op.rebuilt([widened(x) for x in op.inputs])
    wide.dtype = computed_in(op.dtype)
    return wide


def with_slopes(*slopes: Callable[..., Any]) -> Callable[[Op, Tangents], Op | None]:
    """A JVP from a `slope(result, *operands)` for each operand. None is worked out in 16 bits."""

    def jvp(op: Op, tangents: Tangents) -> Op | None:
        op = unrounded(op)
        pairs = zip(slopes, tangents[op.kind.through])
        operands = op.inputs[op.kind.through]
        return total(along(widened(t), slope(op, *operands)) for slope, t in pairs if t is not None)

    return jvp
