"""Random draws, which are used as `ng.gamma` and so on. A star import of `ngraph` leaves them out.

As for `ng.normal`, `x` is a shape, axes or a tensor to be like. Parameters broadcast with it, and
each element of the result is a draw of its own.
"""

from ngraph.draws.continuous import exponential, truncated_normal
from ngraph.draws.counts import bernoulli, poisson
from ngraph.draws.gammas import beta, gamma
from ngraph.draws.integers import permutation, randint

__all__ = [
    "bernoulli",
    "beta",
    "exponential",
    "gamma",
    "permutation",
    "poisson",
    "randint",
    "truncated_normal",
]
