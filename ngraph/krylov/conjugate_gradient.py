"""The conjugate gradient method (Hestenes and Stiefel, 1952)."""

import functools
from collections.abc import Callable
from typing import Any

import ngraph.core as ng
from ngraph.core import Op
from ngraph.krylov.system import RUNNING, SolveResult, System, first_flag, implicitly, solving
from ngraph.krylov.vectors import ratio, scalar
from ngraph.util.dtypes import INT32


def _solve(system: System) -> SolveResult:
    b_norm = system.b.norm()

    def stops(residual: Op, count: Any) -> list[tuple[int, Any]]:
        rtol = system.settings["rtol"]
        return [(1, residual <= rtol), (3, residual <= system.eps), (8, count >= system.maxiter)]

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        _, count, _, x, r, direction, energy = carry
        image = system.times(direction)
        curvature = direction.dot(image)
        # Written so that NaN stops the loop too.
        is_convex = ng.logical_and(curvature > 0, energy > 0)
        length = ng.where(is_convex, energy / curvature, 0)
        x, r = x.plus(direction, length), r.plus(image, -length)
        z = system.preconditioned(r)
        residual, count, new_energy = ratio(r.norm(), b_norm), count + 1, r.dot(z)
        flag = first_flag([(10, ng.logical_not(is_convex)), *stops(residual, count)])
        return flag, count, residual, x, r, z + direction * ratio(new_energy, energy), new_energy

    x, r = system.start()
    z, residual, count = system.preconditioned(r), ratio(r.norm(), b_norm), ng.cast(0, INT32)
    flag = first_flag([(0, ng.equal(r.norm(), 0)), *stops(residual, count)])
    flag, count, residual, x, *_ = ng.while_loop(
        lambda carry: ng.equal(carry[0], RUNNING), step, (flag, count, residual, x, r, z, r.dot(z))
    )
    unknown = scalar(float("nan"))
    return SolveResult(system.solution(x), flag, count, residual, unknown, unknown)


def cg(
    matvec: Callable[[Any], Any],
    b: Any,
    *,
    x0: Any = None,
    damp: Any = 0.0,
    precond: Any = None,
    rtol: Any = 1e-6,
    maxiter: Any = None,
) -> SolveResult:
    """Solves `(A + damp * I) x = b` for a positive definite matrix, given `matvec(v) = A v`.

    `b` is a tensor or a tree. `precond` is a positive diagonal like it, or a function that applies
    an inverse. `maxiter` defaults to 5 times the size. The residual is `norm(r) / norm(b)`.
    """
    settings = {"x0": x0, "damp": damp, "precond": precond, "rtol": rtol, "maxiter": maxiter}
    result: SolveResult = solving(functools.partial(implicitly, _solve), matvec, b, settings)
    return result
