"""Iterative solvers, each compiled into one loop."""

from ngraph.krylov.conjugate_gradient import cg
from ngraph.krylov.minimum_residual import minres, minres_qlp
from ngraph.krylov.system import SolveResult
from ngraph.krylov.trust_region import TrustRegionStep, trust_region_step
from ngraph.solvers.fixed_points import FixedPoints, find_fixed_points

__all__ = [
    "FixedPoints",
    "SolveResult",
    "TrustRegionStep",
    "cg",
    "find_fixed_points",
    "minres",
    "minres_qlp",
    "trust_region_step",
]
