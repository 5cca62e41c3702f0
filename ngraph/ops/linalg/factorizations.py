"""The eigenvalue, Cholesky, QR and singular value decompositions, and their derivatives."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis, length_of
from ngraph.graph.errors import explain
from ngraph.graph.op import Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops.elementwise.base import chain, to_float
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.linalg import unrolled
from ngraph.ops.linalg.elimination import System, Triangle
from ngraph.ops.linalg.lapack import Failure, all_results, call, each_matrix, like_operand, routine
from ngraph.ops.linalg.matrices import Matrix, named_like, require_matrix
from ngraph.ops.linalg.multiplication import dot
from ngraph.ops.reductions.statistics import count
from ngraph.ops.rules import MissingDerivative, per_input
from ngraph.ops.views import relabel
from ngraph.util.dtypes import INT64, Array


def _eigh_jvp(tangent: Op, op: Op, a: Op) -> Op:
    (rows, columns), [own] = op.params["matrix"], op.params["results"][0]
    values, vectors = all_results(op)
    half = dot(vectors, tangent, over=rows)
    if op.params["position"] == 0:
        return dot(half, relabel(vectors, rows, columns), over=columns)
    other = InternalAxis(own)
    turned = dot(half, relabel(vectors, [rows, own], [columns, other]), over=columns)
    gaps = values - relabel(values, own, other)
    mixing = chain(turned, where(equal(arange(own), arange(other)), 0, 1 / gaps))
    return dot(mixing, relabel(vectors, own, other), over=other)


def _cholesky_jvp(tangent: Op, op: Op, a: Op) -> Op:
    factor = like_operand(op, op)
    # The factor is regular, or else NaN.
    system = System(factor, Failure("cholesky", "nan"), Triangle(is_lower=True))
    inner = system.divided(system.divided(like_operand(op, tangent)).T)
    lower = inner.masked(inner.heights <= 0).times(where(inner.heights, 1, 0.5))
    return (factor @ lower).on(*factor.axes)


def _full_basis_tangent(op: Op, basis: Matrix, reduced: Matrix, change: Matrix) -> Op:
    """The tangent of the orthonormal `basis`, whose first columns `reduced` move by `change`."""
    if length_of(basis.columns) > length_of(reduced.columns) + 1:
        problem = f"{op.kind.name} has no derivative for a full basis, which is not unique here"
        fix = 'give `full_matrices=False` to svd, or `mode="reduced"` to qr'
        raise MissingDerivative(explain(problem, op.inputs, fix))
    # The one added column stays orthogonal to the others.
    added = reduced @ (change.T @ basis)
    is_added = arange(added.columns, INT64) >= count(Axes(reduced.columns), INT64)
    return (change.extended(basis.columns) - added.masked(is_added)).on(*basis.axes)


def _qr_jvp(tangent: Op, op: Op, a: Op) -> Op:
    da, position = like_operand(op, tangent), op.params["position"]
    q, r, *full = (Matrix(x, *own) for x, own in zip(all_results(op), op.params["results"]))
    # Of a wide matrix, the first columns alone decide `q`.
    first = InternalAxis(q.columns)
    system = System(r.narrowed(first), Failure("the derivative of qr"), Triangle(is_lower=False))
    moved = system.T.divided(da.narrowed(first).T).T
    turned = q.T @ moved
    lower = turned.masked(turned.heights < 0)
    spin = lower - lower.T
    if position in (0, 2):
        dq = moved - q @ (turned - spin)
        return _full_basis_tangent(op, full[0], q, dq) if position else dq.on(*q.axes)
    dr = q.T @ da - spin @ r
    dr = r.holding(dr.masked(dr.heights >= 0).on(*r.axes))
    return dr.op if position == 1 else dr.T.extended(full[1].rows).op


def _singular_values_tangent(da: Matrix, u: Op, vh: Op) -> Op:
    return dot(dot(u, da.op, over=da.rows), vh, over=da.columns)


def _svd_jvp(tangent: Op, op: Op, a: Op) -> Op:
    da, position, axes = like_operand(op, tangent), op.params["position"], op.params["results"]
    (left, s, right, *_), [k] = all_results(op), axes[1]
    if position == 1:
        return _singular_values_tangent(da, left, right)
    u, v, own = Matrix(left, da.rows, k), Matrix(right, da.columns, k), Matrix(op, *axes[position])
    if position in (2, 4):
        # The right vectors are the left ones of the transpose.
        da, u, v, own = da.T, v, u, own.T
    moved = da @ v
    turned = u.T @ moved
    s_row, s_column = (relabel(s, k, axis) for axis in turned.axes)
    stretch = (turned + turned.T).times(where(turned.heights, 0.5 / (s_column - s_row), 0))
    spin = (turned - turned.T).times(where(turned.heights, 0.5 / (s_column + s_row), 0))
    # What leaves the span of a square `u` is rounding error, which 1 / 0 must not blow up.
    is_tall = count(Axes(u.rows), INT64) > count(Axes(k), INT64)
    outside = (moved - u @ turned).times(where(is_tall, 1 / relabel(s, k, moved.columns), 0))
    du = u @ (stretch + spin) + outside
    return du.on(*u.axes) if position < 3 else _full_basis_tangent(op, own, u, du)


def _svdvals_jvp(tangent: Op, op: Op, a: Op) -> Op:
    m, [[k]] = like_operand(op, a), op.params["results"]
    u, _, vh = call(SVD, m, [m.rows, k], [k], [k, m.columns])
    return _singular_values_tangent(m.holding(tangent), u, vh)


def _potrf(a: Array) -> tuple[Array, ...]:
    from scipy.linalg.lapack import dpotrf

    def factor(x: Array) -> tuple[Array, bool]:
        # The transpose is column-major, and its upper factor is the lower one in rows.
        upper, info = dpotrf(x.T)
        return np.full_like(x, np.nan) if info else upper.T, info != 0

    return each_matrix(factor, [a], [a.shape, a.shape[:-2]])


def _complete_qr(a: Array) -> tuple[Array, ...]:
    """The reduced factors, in terms of which derivatives are written, and then the complete."""
    (q, r), k = np.linalg.qr(a, "complete"), min(a.shape[-2:])
    return q[..., :k], r[..., :k, :], q, r


def _full_svd(a: Array) -> tuple[Array, ...]:
    """The reduced factors, and then the full bases."""
    (u, s, vh), k = np.linalg.svd(a), min(a.shape[-2:])
    return u[..., :k], s, vh[..., :k, :], u, vh


EIGH = routine("eigh", np.linalg.eigh, jvp=per_input(_eigh_jvp))
CHOLESKY = routine(
    "cholesky", _potrf, unrolled.cholesky, "not positive definite", jvp=per_input(_cholesky_jvp)
)
QR = routine("qr", np.linalg.qr, jvp=per_input(_qr_jvp))
COMPLETE_QR = routine("qr", _complete_qr, jvp=QR.jvp)
SVD = routine("svd", partial(np.linalg.svd, full_matrices=False), jvp=per_input(_svd_jvp))
FULL_SVD = routine("svd", _full_svd, jvp=SVD.jvp)
SVDVALS = routine("svdvals", np.linalg.svdvals, jvp=per_input(_svdvals_jvp))


def factors(kind: Kind, a: Any, **params: Any) -> list[Op]:
    """The results of one of the kinds above, for the last two axes of `a`."""
    is_symmetric = kind in (EIGH, CHOLESKY)
    a = require_matrix(kind.name, to_float(a), square=is_symmetric)
    m = Matrix.of(a, square=is_symmetric)
    (rows, columns), k = m.axes, InternalAxis(*m.axes, rule=min)
    tall, wide = InternalAxis(rows), InternalAxis(columns)
    results: dict[Kind, list[Sequence[Axis]]] = {
        EIGH: [[k], [rows, k]],
        CHOLESKY: [[rows, columns], []],
        QR: [[rows, k], [k, columns]],
        COMPLETE_QR: [[rows, k], [k, columns], [rows, tall], [tall, columns]],
        SVD: [[rows, k], [k], [k, columns]],
        FULL_SVD: [[rows, k], [k], [k, columns], [rows, tall], [wide, columns]],
        SVDVALS: [[k]],
    }
    m = m.holding((m + m.T).op * 0.5) if is_symmetric else m
    return [named_like(x, a) for x in call(kind, m, *results[kind], **params)]


def eigh(a: Any) -> tuple[Op, Op]:
    """The rising eigenvalues of the symmetric part of `a`, and their eigenvectors as columns."""
    values, vectors = factors(EIGH, a)
    return values, vectors


def cholesky(a: Any, *, on_failure: str = "raise") -> Op:
    """The lower factor of the symmetric part of `a`, which must be positive definite."""
    return factors(CHOLESKY, a, failure=Failure("cholesky", on_failure))[0]


def qr(a: Any) -> tuple[Op, Op]:
    """The reduced factors: orthonormal columns, and an upper triangle."""
    q, r = factors(QR, a)
    return q, r


def svd(a: Any) -> tuple[Op, Op, Op]:
    """The reduced factors: orthonormal columns, the falling singular values, orthonormal rows."""
    u, s, vh = factors(SVD, a)
    return u, s, vh


def svdvals(a: Any) -> Op:
    return factors(SVDVALS, a)[0]
