"""Determinants, with derivatives of every order that hold at singular matrices too."""

from itertools import combinations, permutations
from typing import Any

import numpy as np

from ngraph.graph.op import Op, Tangents
from ngraph.ops.elementwise.base import to_float
from ngraph.ops.linalg.lapack import call, like_operand, routine
from ngraph.ops.linalg.matrices import Matrix, named_like, require_matrix
from ngraph.ops.linalg.multiplication import dot
from ngraph.ops.linalg.systems import inverse
from ngraph.ops.rules import per_input, total
from ngraph.util.dtypes import Array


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
    a, *held = (x for n, x in enumerate(op.inputs) if n == 0 or n != position)
    return call(op.kind, like_operand(op, a), op.params["matrix"], others=[*held, direction])[0]


def _cofactors_jvp(op: Op, tangents: Tangents) -> Op | None:
    return total(_along(op, n, x) for n, x in enumerate(tangents) if x is not None)


def _det_jvp(tangent: Op, op: Op, a: Op) -> Op:
    m = like_operand(op, a)
    return dot(tangent, call(COFACTORS, m, m.axes)[0], over=m.axes)


def _slogdet_jvp(op: Op, tangents: Tangents) -> Op | None:
    if op.params["position"] == 0:
        return None
    m = like_operand(op, op.inputs[0])
    return dot(tangents[0], inverse(m).T.on(*m.axes), over=m.axes)


COFACTORS = routine("cofactors", _cofactors, jvp=_cofactors_jvp, transpose=_along)
DET = routine("det", np.linalg.det, jvp=per_input(_det_jvp))
SLOGDET = routine("slogdet", np.linalg.slogdet, jvp=_slogdet_jvp)


def det(a: Any) -> Op:
    """The determinant."""
    a = require_matrix("det", to_float(a), square=True)
    return named_like(call(DET, Matrix.of(a, square=True), [])[0], a)


def slogdet(a: Any) -> tuple[Op, Op]:
    """The sign of the determinant, and the logarithm of its absolute value."""
    a = require_matrix("slogdet", to_float(a), square=True)
    sign, logarithm = call(SLOGDET, Matrix.of(a, square=True), [], [])
    return named_like(sign, a), named_like(logarithm, a)
