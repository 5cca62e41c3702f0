"""Complex matrices, by way of real ones of twice the size, and eigenvalues that may be complex."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.op import Kind, Op, Tangents
from ngraph.ops.alignment import positional_operand
from ngraph.ops.complex_numbers import pair, parts
from ngraph.ops.elementwise.base import chain, to_float
from ngraph.ops.elementwise.functions import exp
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.linalg import systems
from ngraph.ops.linalg.lapack import call, like_operand, routine
from ngraph.ops.linalg.matrices import Matrix, matrix_transpose, named_like, require_matrix
from ngraph.ops.numpy_style import reshape, stack, tril, triu
from ngraph.ops.reductions.basic import SUM, argmax, reduce_over
from ngraph.ops.requirements import required
from ngraph.ops.views import relabel
from ngraph.util.dtypes import BOOL, Array, is_complex


def _as_real(a: Op) -> Op:
    """Each `x + iy` as the block `[[x, -y], [y, x]]`. Such matrices multiply as complex ones do."""
    *batch, rows, columns = a.shape
    blocks = stack([stack([a.real, -a.imag], -1), stack([a.imag, a.real], -1)], -3)
    return reshape(blocks, [*batch, 2 * rows, 2 * columns])


def by_blocks(function: Callable[..., Op], a: Op, *others: Any) -> Op:
    """A function of real matrices that keeps the form of `_as_real`, for complex ones too."""
    if not is_complex(a.dtype):
        return function(a, *others)
    a = positional_operand(f"take {function.__name__} of complex numbers", a)
    function(a.real, *others)  # This refuses a wrong shape as the user gave it.
    blocks = function(_as_real(a), *others)
    return pair(blocks[..., ::2, ::2], blocks[..., 1::2, ::2])


def solve(a: Op, b: Op) -> Op:
    """`systems.solve`, for complex numbers too."""
    x = systems.solve(a.real, b.real)
    if not is_complex(a.dtype):
        return pair(x, systems.solve(a, b.imag)) if is_complex(b.dtype) else x
    a, b = (positional_operand("solve with a complex matrix", z) for z in (a, to_float(b)))
    x = systems.solve(_as_real(a), _as_real(b[:, None] if b.ndim == 1 else b)[..., ::2])
    x = pair(x[..., ::2, :], x[..., 1::2, :])
    return x[..., 0] if b.ndim == 1 else x


def hermitian(verb: str, a: Op, upper: bool) -> Op:
    """The Hermitian matrices that share one triangle with `a`."""
    a = require_matrix(verb, positional_operand(f"take {verb} of complex numbers", a), square=True)
    half = triu(a, 1) if upper else tril(a, -1)
    return half + matrix_transpose(half).conj() + tril(triu(a.real))


def _complex_routine(
    name: str, function: Callable[[Array], Sequence[Array]], jvp: Callable[..., Sequence[Op]]
) -> Kind:
    """A routine on the parts of a matrix, with the tangents `jvp(change, *results)`."""

    def on_parts(*given: Array) -> tuple[Array, ...]:
        # Where a part is not finite, the results are NaN in any case.
        a = given[0] + 1j * np.nan_to_num(given[1], posinf=0, neginf=0) if given[1:] else given[0]
        return tuple(part for z in function(a) for part in (z.real, z.imag))

    def of_parts(op: Op, tangents: Tangents) -> Op:
        change = pair(*(0 if t is None else t for t in [*tangents, None][:2]))
        a, *others = op.inputs
        results = _results(op.kind, like_operand(op, a), others, *op.params["results"][::2])
        position, part = divmod(op.params["position"], 2)
        return parts(jvp(like_operand(op, change), *results)[position])[part]

    return routine(name, on_parts, jvp=of_parts)


def _results(kind: Kind, real: Matrix, imaginary: Sequence[Op], *axes: Sequence[Axis]) -> list[Op]:
    found = call(kind, real, *(own for own in axes for _ in range(2)), others=imaginary)
    return list(map(pair, found[::2], found[1::2]))


def _called(kind: Kind, a: Op, axes: Callable[[Axis, Axis], list[list[Axis]]]) -> list[Op]:
    m = Matrix.of(require_matrix(kind.name, a, square=True), square=True)
    real, imaginary = parts(m.op)
    # LAPACK is kept from what is not finite by a test of the first operand.
    given = [real + 0 * imaginary, imaginary] if is_complex(a.dtype) else [real]
    found = _results(kind, m.holding(given[0]), given[1:], *axes(*m.axes))
    return [pair(*(named_like(part, a.real) for part in parts(z))) for z in found]


def _inverse_or_nan(a: Array) -> Array:
    is_singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
    inverse = np.linalg.inv(np.where(is_singular, np.eye(a.shape[-1]), a))
    return np.where(is_singular, np.nan, inverse)


def _eig(a: Array) -> Sequence[Array]:
    values, vectors = np.linalg.eig(a)
    return values, vectors, _inverse_or_nan(vectors)


def _eigh(a: Array) -> Sequence[Array]:
    values, vectors = np.linalg.eigh(a)
    if a.size:
        # As from `eig`, the largest element of each vector is real.
        places = abs(vectors).argmax(-2, keepdims=True)
        largest = np.take_along_axis(vectors, places, -2)
        vectors *= abs(largest) / largest
        np.put_along_axis(vectors, places, abs(largest), -2)
    return values, vectors, vectors.conj().mT


def _eig_jvp(change: Matrix, values: Op, vectors: Op, inverse: Op) -> Sequence[Op]:
    rows, columns = change.axes

    def summed(x: Op) -> Op:
        return reduce_over(SUM, x, Axes(rows))

    v, u, is_own = change.holding(vectors), change.holding(inverse), equal(change.heights, 0)
    turned = (u @ change @ v).on(rows, columns)
    gaps = values - relabel(values, columns, rows)
    mixing = change.holding(chain(turned, where(is_own, 0, 1 / gaps)))
    moved = (v @ mixing).on(rows, columns)
    # Each vector keeps its length, and its largest element stays real.
    anchor = argmax(where(equal(vectors.imag, 0), abs(vectors.real), -1), over=rows)
    spin = summed(where(equal(arange(rows), anchor), chain(moved.imag, 1 / vectors.real), 0))
    dv = v.holding(moved - vectors * pair(summed(vectors.conj() * moved).real, spin))
    return summed(where(is_own, turned, 0)), dv.op, -(u @ dv @ u).on(rows, columns)


def _log_det(a: Array) -> Sequence[Array]:
    """The sign, the logarithm of the size, and the inverse, which their derivatives need."""
    return *map(np.asarray, np.linalg.slogdet(a)), _inverse_or_nan(a)


def _log_det_jvp(change: Matrix, sign: Op, _: Op, inverse: Op) -> Sequence[Op]:
    problem = "the derivative of a complex determinant failed: the matrix is singular"
    u = change.holding(required(inverse, equal(sign, 0, BOOL), problem, np.linalg.LinAlgError))
    trace = reduce_over(SUM, chain(change.op, u.T.on(*u.axes)), u.axes)
    return sign * pair(0, trace.imag), trace.real, -(u @ change @ u).on(*u.axes)


EIG = _complex_routine("eig", _eig, _eig_jvp)
EIGH = _complex_routine("eigh", _eigh, _eig_jvp)
SLOGDET = _complex_routine("slogdet", _log_det, _log_det_jvp)


def eigensystem(kind: Kind, a: Op) -> list[Op]:
    """By `EIG` or `EIGH`, the eigenvalues, and the eigenvectors as columns."""
    return _called(kind, to_float(a), lambda i, j: [[j], [i, j], [i, j]])[:2]


def slogdet(a: Op) -> tuple[Op, Op]:
    sign, logarithm, _ = _called(SLOGDET, a, lambda i, j: [[], [], [i, j]])
    return sign, logarithm.real


def det(a: Op) -> Op:
    sign, logarithm = slogdet(a)
    return sign * exp(logarithm)
