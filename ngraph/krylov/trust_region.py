"""The longest step along a solution that a quadratic model allows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ngraph.core as ng
from ngraph.krylov.conjugate_gradient import cg
from ngraph.krylov.minimum_residual import minres, minres_qlp
from ngraph.krylov.system import SolveResult, System, solving
from ngraph.util import checks

SOLVERS: dict[str, Callable[..., SolveResult]] = {
    solver.__name__: solver for solver in (cg, minres, minres_qlp)
}


class TrustRegionStep(NamedTuple):
    """`step` is `scale` times `solve.x`."""

    step: Any
    scale: Any
    solve: SolveResult


def trust_region_step(
    matvec: Callable[[Any], Any],
    grads: Any,
    *,
    max_kl: Any,
    solver: str = "minres_qlp",
    damp: Any = 0.0,
    **options: Any,
) -> TrustRegionStep:
    """The solution `x` for `grads`, scaled so that `x' (A + damp * I) x / 2` is `max_kl`.

    Subtract the step to descend. It is zero if that product is not positive. `options` go to the
    solver.
    """
    method = SOLVERS[checks.one_of(*SOLVERS)("solver", solver)]

    def scaled(system: System) -> TrustRegionStep:
        settings = dict(system.settings)
        limit = settings.pop("max_kl")
        solve = method(matvec, system.solution(system.b), **settings)
        x = system.vector(solve.x, "x")
        curvature = x.dot(system.times(x))
        scale = ng.where(curvature > 0, ng.sqrt(2 * limit / curvature), 0)
        return TrustRegionStep(system.solution(x.zeros().plus(x, scale)), scale, solve)

    settings = {"damp": damp, "max_kl": max_kl, **options}
    result: TrustRegionStep = solving(scaled, matvec, grads, settings)
    return result
