"""Iterative solvers, each compiled into one loop."""

from ngraph.solvers.conjugate_gradient import cg
from ngraph.solvers.fixed_points import FixedPoints, find_fixed_points
from ngraph.solvers.minimum_residual import minres, minres_qlp
from ngraph.solvers.system import SolveResult
from ngraph.solvers.trust_region import TrustRegionStep, trust_region_step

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
