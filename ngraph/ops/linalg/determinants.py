"""Determinants, with derivatives of every order that hold at singular matrices too."""

from itertools import combinations, permutations
from typing import Any

import numpy as np

from ngraph.graph.op import FIRST, Kind, Op, Tangents
from ngraph.ir import Node, build
from ngraph.ops.elementwise.base import to_float
from ngraph.ops.linalg.elimination import System, diagonal_of, has_finite_diagonal, lu_factors
from ngraph.ops.linalg.lapack import Failure, call, like_operand, routine, widened_to
from ngraph.ops.linalg.matrices import Matrix, named_like, require_matrix
from ngraph.ops.linalg.multiplication import dot
from ngraph.ops.linalg.unrolled import absolute, add, cofactors, equal, folded, less, mul, select
from ngraph.ops.rules import held_inputs, per_input, per_position
from ngraph.util.dtypes import Array

# Up to this logarithm, a number and its reciprocal are normal in float64.
_LARGEST_LOG = 700


def _products_without(s: Array, count: int) -> tuple[Array, Array]:
    """For each `count` distinct positions on the last axis, the product of all other elements.

    So that none overflows, they come divided by a power of 2, whose exponent is the second result.
    """
    places: Any = np.indices(s.shape[-1:] * count, sparse=True)
    spaced = (..., *[None] * count)

    def sum_of_others(x: Array) -> Any:
        return x.sum(-1)[spaced] - sum(x[..., place] for place in places)

    logs = sum_of_others(np.log2(np.where(s > 0, s, 1)))
    for is_void in [sum_of_others(s == 0) > 0, *(i == j for i, j in combinations(places, 2))]:
        logs = np.where(is_void, -np.inf, logs)
    exponent = np.asarray(logs.max(tuple(range(-count, 0)), initial=-(2**30))).astype(int)
    return np.exp2(logs - exponent[spaced]), exponent


def _exponents(a: Array, axis: int) -> Any:
    return np.frexp(abs(a).max(axis, keepdims=True, initial=0))[1]


def _cofactors(a: Array, *directions: Array) -> Any:
    """The gradient of the determinant, differentiated along each of `directions`.

    In the bases of its singular vectors `a` is diagonal. So the only terms of Leibniz's formula
    that are left permute the rows that are differentiated, and take the diagonal in all others.
    """
    # Small singular values would lose their digits to rows or columns of another scale.
    by_row = _exponents(a, -1)
    by_column = _exponents(np.ldexp(a, -by_row), -2)
    scales, order = by_row + by_column, len(directions) + 1
    u, s, vh = np.linalg.svd(np.ldexp(a, -scales))
    turned = [u.mT @ np.ldexp(x, -scales) @ vh.mT for x in directions]
    weights, exponent = _products_without(s, order)
    gradient = np.zeros_like(a)
    for columns in permutations(range(order)):
        terms: list[Any] = [weights, [..., *range(order)], np.eye(s.shape[-1]), [columns[0], order]]
        for row, x in enumerate(turned, 1):
            terms += [x, [..., row, columns[row]]]
        sign = (-1) ** sum(i > j for i, j in combinations(columns, 2))
        gradient += sign * np.einsum(*terms, [..., 0, order], optimize=True)
    gradient = np.linalg.slogdet(u @ vh).sign[..., None, None] * (u @ gradient @ vh)
    return np.ldexp(gradient, (exponent + np.linalg.trace(scales))[..., None, None] - scales)


def _along(op: Op, position: int, direction: Op) -> Op:
    # A mixed derivative is symmetric in its directions, so this is the transpose too.
    a, *held = held_inputs(op, position)
    return call(op.kind, like_operand(op, a), op.params["matrix"], others=[*held, direction])[0]


def _det_jvp(tangent: Op, op: Op, a: Op, *factors: Op) -> Op:
    m = like_operand(op, a)
    return dot(tangent, call(COFACTORS, m, m.axes)[0], over=m.axes)


def _slogdet_jvp(op: Op, tangents: Tangents) -> Op | None:
    if op.params["position"] == 0:
        return None
    m = like_operand(op, op.inputs[0])
    inverse = System(m, op.params["failure"], factors=op.inputs[1:]).inverse()
    return dot(tangents[0], inverse.T.on(*m.axes), over=m.axes)


def _signed_diagonal(op: Op, factors: Node, pivots: Node) -> tuple[Node, Node, Node]:
    """Of the LU factors: the diagonal, and the sign and the logarithm of the determinant."""
    rows, columns = op.params["matrix"]
    factors = widened_to(op, factors, op.inputs[1], op.axes + columns + rows)
    pivots = widened_to(op, pivots, op.inputs[2], op.axes + rows)
    diagonal, places = diagonal_of(factors), build.iota(pivots.shape, len(op.axes), pivots.dtype)

    def sign_of(x: Node, pivot: Node, place: Node) -> Node:
        return build.apply("sign", select(equal(pivot, place), x, build.apply("neg", x)))

    # Adding 0 turns the sign -0 into 0.
    sign = add(folded("mul", sign_of, diagonal, pivots, places), 0)
    is_finite, logarithm = has_finite_diagonal(factors), folded("add", _log_size, diagonal)
    return diagonal, select(is_finite, sign, np.nan), select(is_finite, logarithm, np.nan)


def _log_size(x: Node) -> Node:
    return build.apply("log", absolute(x))


def _lower_det(op: Op, a: Node, factors: Node, pivots: Node) -> Node:
    diagonal, sign, logarithm = _signed_diagonal(op, factors, pivots)
    # The product has more digits, unless a part of it could overflow or underflow.
    reach = folded("add", lambda x: absolute(_log_size(x)), diagonal)
    product, power = folded("mul", absolute, diagonal), build.apply("exp", logarithm)
    return build.cast(mul(sign, select(less(reach, _LARGEST_LOG), product, power)), op.dtype)


def _lower_slogdet(op: Op, a: Node, factors: Node, pivots: Node) -> Node:
    return build.cast(_signed_diagonal(op, factors, pivots)[1 + op.params["position"]], op.dtype)


COFACTORS = routine("cofactors", _cofactors, cofactors, jvp=per_position(_along), transpose=_along)
DET = Kind("det", _lower_det, per_input(_det_jvp), through=FIRST)
SLOGDET = Kind("slogdet", _lower_slogdet, _slogdet_jvp, through=FIRST)


def det(a: Any) -> Op:
    """The determinant."""
    a = require_matrix("det", to_float(a), square=True)
    m = Matrix.of(a, square=True)
    return named_like(call(DET, m, [], others=lu_factors(m))[0], a)


def slogdet(a: Any, *, on_failure: str = "raise") -> tuple[Op, Op]:
    """The sign of the determinant, and the logarithm of its absolute value. For a singular matrix
    they are 0 and minus infinity, and only a derivative fails.
    """
    a = require_matrix("slogdet", to_float(a), square=True)
    m, failure = Matrix.of(a, square=True), Failure("the derivative of slogdet", on_failure)
    sign, logarithm = call(SLOGDET, m, [], [], others=lu_factors(m), failure=failure)
    return named_like(sign, a), named_like(logarithm, a)
