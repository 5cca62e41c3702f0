"""Uniform integers and permutations."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ngraph.draws.base import Draw, Noise, is_known
from ngraph.graph.axes import Axes
from ngraph.graph.errors import value_error
from ngraph.graph.op import NONE, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.storage import as_dtype, op_or_array, operand
from ngraph.graph.traced_lengths import OpenNumber
from ngraph.ir import Node, build
from ngraph.ops.alignment import one_axis
from ngraph.ops.elementwise.base import cast, combine, pointwise, typed, wrapped, zeros
from ngraph.ops.indexing.gather import gathered
from ngraph.ops.indexing.sorting import argsort
from ngraph.ops.random import is_shape, key_or_fresh
from ngraph.ops.views import broadcast, relabel
from ngraph.util.dtypes import INT64, UINT64, extremes, is_integer


def _high_product(x: Node, y: Node) -> Node:
    """The upper 64 bits of the product of two uint64, from their halves."""

    def halves(word: Node) -> tuple[Node, Node]:
        return build.apply("and", word, 2**32 - 1), build.apply("shr", word, 32)

    def multiply_add(a: Node, b: Node, c: Node) -> Node:
        return build.apply("add", build.apply("mul", a, b), c)

    (x0, x1), (y0, y1) = halves(x), halves(y)
    middle, carried = halves(multiply_add(x1, y0, halves(build.apply("mul", x0, y0))[1]))
    return build.apply(
        "add", multiply_add(x1, y1, carried), halves(multiply_add(x0, y1, middle))[1]
    )


def _lower_randint(low: Node, high: Node, upper: Node, lower: Node) -> Node:
    # 128 random bits, read as a fraction, scale the span. No chance is off by a share of 2^-64.
    span = build.apply("sub", high, low)
    rest = build.apply("mul", upper, span)
    carry = build.apply("lt", build.apply("add", rest, _high_product(lower, span)), rest)
    offset = build.apply("add", _high_product(upper, span), build.cast(carry, UINT64))
    # The whole range of a 64-bit dtype wraps to a span of 0.
    return build.apply("add", low, build.apply("select", build.apply("eq", span, 0), upper, offset))


RANDINT = pointwise("randint", _lower_randint, through=NONE)


def randint(x: Any, low: Any, high: Any, dtype: DTypeLike = INT64, *, key: Any = None) -> Op:
    """Integers from `low` to `high - 1`, all equally likely."""
    dtype = as_dtype(dtype)
    if not is_integer(dtype):
        raise value_error(f"randint cannot draw {dtype}", [], "give an integer dtype")
    draw = Draw("randint", x, key, low=low, high=high)
    least, most = map(int, extremes(dtype))
    rule = f"integers with {least} <= low < high <= {most + 1}"
    if not all(
        is_integer(b.dtype) if isinstance(b, Op) else isinstance(b, int) for b in draw.operands
    ):
        draw.refuse("low high", rule)
    if is_known(low) and is_known(high):
        # As objects, integers of any size compare exactly.
        low, high = np.asarray(low, object), np.asarray(high, object)
        if not np.all((low >= least) & (low < high) & (high <= most + 1)):
            draw.refuse("low high", rule)
    else:
        low, high = draw.operands
        # No dtype holds 2^64, so that number is never compared with an op.
        if isinstance(high, Op):
            holds = (low < high) & (high <= min(most + 1, 2**64 - 1))
        else:
            holds = (low <= high - 1) & (high - 1 <= most)
        draw.require_at_run_time(holds & (low >= least), rule)
    bounds = [
        wrapped(b, UINT64) if isinstance(b, Op) else typed(b % 2**64, UINT64) for b in draw.operands
    ]
    return draw.result(combine(RANDINT, [*bounds, draw.bits(), draw.bits()], UINT64), dtype)


def permutation(x: Any, over: Any = None, *, axis: Any = None, key: Any = None) -> Op:
    """The slices of a tensor in random order along one axis, by default a positional op's first.

    A length, a shape or axes give shuffled positions instead, anew for each row along the last.
    """
    x = (x,) if isinstance(x, int | np.integer | OpenNumber) else x
    like = zeros(x) if is_shape(x) else op_or_array(x)
    if over is None and axis is None and len(like.axes) == 1:
        along = like.axes[0]
    else:
        along = one_axis("permutation", like, over, axis, -1 if is_shape(x) else 0)
    noise = Noise(key_or_fresh(key), like.axes if is_shape(x) else Axes(along))
    # Ties among 64 random bits are too rare to favour an order.
    order = argsort(cast(noise.bits(), INT64), over=along)
    if is_shape(x):
        return order
    places = InternalAxis(along)
    shuffled = gathered(operand(like), along, relabel(cast(order, INT64), along, places))
    return broadcast(relabel(shuffled, places, along), like.axes)
