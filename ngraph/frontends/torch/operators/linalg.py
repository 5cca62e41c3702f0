"""Linear systems and factorizations of real matrices."""

from collections.abc import Callable
from typing import Any

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph import linalg
from ngraph.frontends.torch.operators.control import straight_through
from ngraph.frontends.torch.registry import Call, name_of, operator
from ngraph.graph.op import Op
from ngraph.ops.linalg.matrices import mirrored
from ngraph.ops.requirements import required


def _without_lu(call: Call, *positions: int) -> tuple[None, None]:
    if any(map(call.is_used, positions)):
        raise NotImplementedError("its LU factors are not available")
    return None, None


def _checked(x: Op, info: Op, is_checked: bool = True) -> Op:
    problem = "a matrix is singular, or is not positive definite"
    return required(x, info != 0, problem, xp.linalg.LinAlgError) if is_checked else x


def _with_status(result: Op, a: Op, is_checked: bool) -> tuple[Op, Op]:
    """`result` has NaN where the matrix failed. Its `info` is 1, whichever pivot did."""
    has_failed = xp.any(xp.isnan(result), (-2, -1)) & xp.all(xp.isfinite(a), (-2, -1))
    return _checked(result, has_failed, is_checked), has_failed


def _read_from_triangle(a: Op, upper: bool) -> Any:
    """PyTorch reads one triangle, and yet gives the gradient by the whole symmetric matrix."""
    return straight_through(mirrored("a factorization", a, upper), a)


@operator("_linalg_check_errors")
def check_errors(info: Op, name: str, *, is_matrix: bool) -> Op:
    return _checked(info, info)


@operator("higher_order::with_effects")
def with_effects(token: Op, target: Any, *args: Any, **kwargs: Any) -> tuple[Op, None]:
    """PyTorch keeps a check, which has no result, by passing an empty tensor through it."""
    if name_of(target) != "_linalg_check_errors.default":
        raise NotImplementedError(f"{target} has effects that do not happen here")
    return _checked(token, args[0]), None


@operator("linalg_inv_ex")
def inv(a: Op, *, check_errors: bool) -> tuple[Op, Op]:
    return _with_status(linalg.inv(a, on_failure="nan"), a, check_errors)


@operator("linalg_cholesky_ex")
def cholesky(a: Op, *, upper: bool, check_errors: bool) -> tuple[Op, Op]:
    factor = linalg.cholesky(_read_from_triangle(a, upper), on_failure="nan")
    return _with_status(xp.matrix_transpose(factor) if upper else factor, a, check_errors)


def _from_either_side(solve: Callable[[Op, Op], Op], a: Op, b: Op, left: bool) -> Op:
    if left:
        return solve(a, b)
    return xp.matrix_transpose(solve(xp.matrix_transpose(a), xp.matrix_transpose(b)))


@operator("_linalg_solve_ex")
def solve(a: Op, b: Op, *, left: bool, check_errors: bool, call: Call) -> Any:
    is_vector = b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape == a.shape[:-1])
    b = b[..., None] if is_vector else b
    x = _from_either_side(lambda a, b: linalg.solve(a, b, on_failure="nan"), a, b, left)
    # The status is that of the matrices alone, whatever the right side holds.
    has_failed = linalg.slogdet(ng.stop_gradient(a), on_failure="nan")[0] == 0
    x = _checked(x, has_failed, check_errors)
    return x[..., 0] if is_vector else x, *_without_lu(call, 1, 2), has_failed


@operator("linalg_solve_triangular")
def solve_triangular(a: Op, b: Op, *, upper: bool, left: bool, unitriangular: bool) -> Op:
    def solved(a: Op, b: Op) -> Op:
        return linalg.solve_triangular(
            a, b, lower=upper != left, unit_diagonal=unitriangular, on_failure="nan"
        )

    return _from_either_side(solved, a, b, left)


@operator("cholesky_solve")
def cholesky_solve(b: Op, factor: Op, upper: bool) -> Op:
    return linalg.cho_solve(xp.matrix_transpose(factor) if upper else factor, b, on_failure="nan")


@operator("cholesky_inverse")
def cholesky_inverse(factor: Op, upper: bool) -> Op:
    identity = xp.broadcast_to(xp.eye(factor.shape[-1], dtype=factor.dtype), factor.shape)
    return cholesky_solve(identity, factor, upper)


@operator("_linalg_det")
def det(a: Op, *, call: Call) -> Any:
    return linalg.det(a), *_without_lu(call, 1, 2)


@operator("_linalg_slogdet")
def slogdet(a: Op, *, call: Call) -> Any:
    return *linalg.slogdet(a, on_failure="nan"), *_without_lu(call, 2, 3)


@operator("_linalg_eigh")
def eigh(a: Op, triangle: str, with_vectors: bool) -> Any:
    values, vectors = linalg.eigh(_read_from_triangle(a, triangle.upper() == "U"))
    return values, vectors if with_vectors else xp.zeros(0)


@operator("_linalg_svd")
def svd(a: Op, is_full: bool, with_vectors: bool, *, driver: str | None) -> Any:
    if with_vectors:
        return xp.linalg.svd(a, full_matrices=is_full)
    return xp.zeros(0), xp.linalg.svdvals(a), xp.zeros(0)


@operator("linalg_qr")
def qr(a: Op, mode: str) -> Any:
    factors = xp.linalg.qr(a, mode)
    return (xp.zeros(0), factors) if mode == "r" else factors


@operator("linalg_pinv.atol_rtol_tensor")
def pinv(a: Op, *, atol: Op | None, rtol: Op | None, hermitian: bool) -> Op:
    a = _read_from_triangle(a, False) if hermitian else a
    if atol is not None:
        default = xp.where(atol > 0, 0, max(a.shape[-2:]) * float(xp.finfo(a.dtype).eps))
        greatest = xp.linalg.matrix_norm(ng.stop_gradient(a), ord=2)
        rtol = xp.fmax(default if rtol is None else rtol, atol / greatest)
    return linalg.pinv(a, rtol)


operator("linalg_eig")(xp.linalg.eig)
operator("linalg_matrix_exp")(linalg.expm)
