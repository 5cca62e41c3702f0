"""Iterative solvers, each compiled into one loop."""

from ngraph.krylov.conjugate_gradient import cg
from ngraph.krylov.minimum_residual import minres, minres_qlp
from ngraph.krylov.system import SolveResult
from ngraph.krylov.trust_region import TrustRegionStep, trust_region_step
from ngraph.solvers.fixed_points import FixedPoints, find_fixed_points
from ngraph.solvers.minimization.lbfgs import MinimizeResult, lbfgs
from ngraph.solvers.ode.odeint import OdeResult, odeint

__all__ = [
    "FixedPoints",
    "MinimizeResult",
    "OdeResult",
    "SolveResult",
    "TrustRegionStep",
    "cg",
    "find_fixed_points",
    "lbfgs",
    "minres",
    "minres_qlp",
    "odeint",
    "trust_region_step",
]
