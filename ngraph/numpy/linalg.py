"""The array API's `linalg` extension, and more of `numpy.linalg`.

A matrix is the last two axes, and any others are a batch. One with NaN or an infinity gives NaN.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.origins import as_eager, is_eager
from ngraph.numpy import products as _top_level
from ngraph.numpy.conversion import asarray
from ngraph.numpy.products import matmul, matrix_transpose, tensordot, vecdot
from ngraph.ops import complex_matrices
from ngraph.ops.alignment import positional_operand
from ngraph.ops.elementwise.base import cast
from ngraph.ops.linalg import determinants, diagonals, factorizations, norms, products, systems
from ngraph.ops.linalg.matrices import mirrored, named_like, require_matrix
from ngraph.util.dtypes import INT32, is_complex

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EigResult(NamedTuple):
    eigenvalues: Op
    eigenvectors: Op


class EighResult(NamedTuple):
    eigenvalues: Op
    eigenvectors: Op


class QRResult(NamedTuple):
    Q: Op
    R: Op


class SlogdetResult(NamedTuple):
    sign: Op
    logabsdet: Op


class SVDResult(NamedTuple):
    U: Op
    S: Op
    Vh: Op


def cholesky(x: Any, /, *, upper: bool = False) -> Op:
    """The lower factor of a positive definite matrix, or the `upper`, from that triangle."""
    x = asarray(x)
    whole = (complex_matrices.hermitian if is_complex(x.dtype) else mirrored)("cholesky", x, upper)
    lower = complex_matrices.by_blocks(factorizations.cholesky, whole)
    return named_like(matrix_transpose(lower).conj(), lower) if upper else lower


def eig(x: Any, /) -> EigResult:
    """The eigenvalues, in no order, and their eigenvectors as columns. Both are always complex."""
    return EigResult(*complex_matrices.eigensystem(complex_matrices.EIG, asarray(x)))


def eigvals(x: Any, /) -> Op:
    """The eigenvalues of `eig`."""
    return eig(x).eigenvalues


def eigh(x: Any, /, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues of a Hermitian matrix, and their eigenvectors as columns.

    Only the lower triangle is read, or with "U" the upper.
    """
    if UPLO not in ("L", "U", "l", "u"):
        raise value_error(f"there is no triangle {UPLO!r}", [], 'give "L" or "U" as `UPLO`')
    x, upper = asarray(x), UPLO in "Uu"
    if not is_complex(x.dtype):
        return EighResult(*factorizations.eigh(mirrored("eigh", x, upper)))
    whole = complex_matrices.hermitian("eigh", x, upper)
    values, vectors = complex_matrices.eigensystem(complex_matrices.EIGH, whole)
    return EighResult(values.real, vectors)


def eigvalsh(x: Any, /, UPLO: str = "L") -> Op:
    """The eigenvalues of `eigh`."""
    return eigh(x, UPLO).eigenvalues


def qr(x: Any, /, mode: str = "reduced") -> QRResult | Op:
    """Orthonormal columns and an upper triangle. "complete" makes `Q` square; "r" gives `R`."""
    if mode not in ("reduced", "complete", "r"):
        raise value_error(f"qr has no mode {mode!r}", [], 'give "reduced", "complete" or "r"')
    kind = factorizations.COMPLETE_QR if mode == "complete" else factorizations.QR
    result = QRResult(*factorizations.factors(kind, asarray(x))[-2:])
    return result.R if mode == "r" else result


def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Op:
    """The singular value decomposition. With `full_matrices`, `U` and `Vh` are square."""
    if not compute_uv:
        return svdvals(x)
    if not full_matrices:
        return SVDResult(*factorizations.svd(asarray(x)))
    _, s, _, u, vh = factorizations.factors(factorizations.FULL_SVD, asarray(x))
    return SVDResult(u, s, vh)


def svdvals(x: Any, /) -> Op:
    """The singular values, greatest first."""
    return factorizations.svdvals(asarray(x))


def det(x: Any, /) -> Op:
    """The determinant. Of real matrices, its derivatives hold at singular ones too."""
    x = asarray(x)
    return (complex_matrices.det if is_complex(x.dtype) else determinants.det)(x)


def slogdet(x: Any, /) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its absolute value."""
    x = asarray(x)
    return SlogdetResult(*(complex_matrices if is_complex(x.dtype) else determinants).slogdet(x))


def solve(x1: Any, x2: Any, /) -> Op:
    """The `x` for which `x1 @ x` is `x2`, which is one vector or else matrices."""
    return complex_matrices.solve(asarray(x1), asarray(x2))


def inv(x: Any, /) -> Op:
    """The inverse. Computing that of a singular matrix raises `LinAlgError`."""
    return complex_matrices.by_blocks(systems.inv, asarray(x))


def _one_of(**tolerances: Any) -> None:
    if all(x is not None for x in tolerances.values()):
        raise value_error(f"both {' and '.join(tolerances)} were given", [], "leave one out")


def pinv(x: Any, /, rcond: Any = None, *, rtol: Any = None) -> Op:
    """The pseudo-inverse. Singular values up to `rtol`, or `rcond`, times the greatest count as 0.

    By default that is the longer side times the dtype's epsilon.
    """
    _one_of(rcond=rcond, rtol=rtol)
    return complex_matrices.by_blocks(systems.pinv, asarray(x), rtol if rcond is None else rcond)


def matrix_rank(x: Any, /, tol: Any = None, *, rtol: Any = None) -> Op:
    """How many singular values exceed `tol`, or else `rtol` times the greatest, as for `pinv`."""
    _one_of(tol=tol, rtol=rtol)
    x = asarray(x)
    return norms.matrix_rank(x.ravel()[None] if x.ndim < 2 else x, tol, rtol)


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Op, Op, Op, Op]:
    """The shortest solution by least squares, its squared residuals, and the rank and singular
    values of `a`. There are residuals if `a` has more rows than columns, whatever its rank.
    """
    a, b = positional_operand("lstsq", asarray(a)), positional_operand("lstsq", asarray(b))
    if a.ndim != 2 or b.ndim not in (1, 2) or a.shape[0] != b.shape[0]:
        fix = "give a matrix, and a vector or a matrix with as many rows"
        raise axes_error("cannot fit by least squares", {"a": a, "b": b}, fix)
    if isinstance(rcond, int | float) and rcond < 0:
        rcond = 2.0**-53  # LAPACK's meaning
    x, squares, rank, singular_values = norms.lstsq(a, b, rcond)
    squares = squares.ravel() if a.shape[0] > a.shape[1] else squares.ravel()[:0]
    return x, squares, cast(rank, INT32), singular_values


def cond(x: Any, p: Any = None) -> Op:
    """The condition number in the `matrix_norm` of order `p`, by default 2."""
    return norms.cond(asarray(x), 2 if p is None else p)


def matrix_power(x: Any, n: int, /) -> Op:
    """The product of `n` copies of a square matrix, or if `n` is negative of its inverse."""
    x = asarray(x)
    if is_complex(x.dtype) and n < 0:
        x, n = inv(x), -n
    power = products.matrix_power(x, n)
    # The identity does not depend on `x`, but stands for an array as that does.
    return as_eager(power) if n == 0 and is_eager(x) else power


def multi_dot(arrays: Iterable[Any]) -> Op:
    """The product of a chain of matrices, in the cheapest order. Its ends may be vectors."""
    return products.multi_dot([asarray(x) for x in arrays])


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Op:
    """The norm of any order over `axis`, by default over all axes. Order 0 counts nonzeros."""
    return norms.vector_norm(asarray(x), ord, axis, keepdims).real


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Op:
    """The norm of each matrix: "fro", "nuc", or of order 1, 2 or inf with either sign."""
    return norms.matrix_norm(asarray(x), ord, None, keepdims).real


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Op:
    """`vector_norm` over one axis, and `matrix_norm` over two. By default, that of all elements."""
    x = asarray(x)
    count = x.ndim if axis is None else len(axis) if isinstance(axis, tuple | list) else 1
    if count == 1 or (ord is None and axis is None):
        return norms.vector_norm(x, 2 if ord is None else ord, axis, keepdims).real
    return norms.matrix_norm(x, ord, x.axes if axis is None else axis, keepdims).real


def cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Op:
    """The cross products of the vectors along `axis`, which have length 3."""
    return _top_level.cross(x1, x2, axis=axis)


def diagonal(x: Any, /, *, offset: int = 0) -> Op:
    """The elements `offset` above the diagonal of each matrix."""
    return diagonals.diagonal(asarray(x), offset)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Op:
    """The sum of `diagonal`."""
    x = require_matrix("trace", asarray(x))
    return _top_level.trace(x, offset, x.axes[-2], x.axes[-1], dtype)


def outer(x1: Any, x2: Any, /) -> Op:
    """The matrix of each element of one vector times each of another."""
    x1, x2 = asarray(x1), asarray(x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        raise axes_error("cannot take outer", [x1, x2], "give two vectors")
    return _top_level.outer(x1, x2)
