"""Hamiltonian Monte Carlo on the model of examples/hmc.py, in float64. A step is a whole run.

The random numbers are its arguments, and its result is the mean of the groups' spread, tau.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tools.bench.workloads import Array, Problem, Step

DRAWS, LEAPS, STEP, RUNS = 1000, 16, 0.1, 2


def problem(odd: bool, scale: int = 1) -> Problem:
    """In place of weights, the groups' scores and their standard errors."""
    chains, groups = (7 * scale, 9) if odd else (8 * scale, 8)
    rng = np.random.default_rng(0)
    errors = rng.uniform(8, 18, groups)
    scores = rng.normal(rng.normal(4, 5, groups), errors)
    runs: list[tuple[Array, ...]] = [
        (
            rng.normal(0, 0.5, (chains, 2 + groups)),
            rng.normal(size=(chains, DRAWS, 2 + groups)),
            rng.exponential(size=(chains, DRAWS)),
        )
        for _ in range(RUNS)
    ]
    return Problem([scores, errors], runs)


def _sampler(problem: Problem, library: Any, xp: Any, scan: Any, repeat: Any) -> Callable[..., Any]:
    """`library` has `grad`, `vmap` and `jit`, `xp` is like NumPy, and `repeat` scans the leaps."""
    scores, errors = problem.weights
    precisions = errors**-2

    def potential(q: Any) -> Any:
        mu, log_tau, offsets = q
        tau = xp.exp(log_tau)
        squares = (offsets**2 + precisions * (scores - 5 * mu - tau * offsets) ** 2).sum()
        return (mu**2 + squares) / 2 + xp.log1p(tau**2 / 25) - log_tau

    def kinetic(p: Any) -> Any:
        return sum((part**2).sum() for part in p) / 2

    def moved(x: Any, time: float, velocity: Any) -> Any:
        return [part + time * change for part, change in zip(x, velocity)]

    def leap(state: Any, _: None) -> Any:
        q, p = state
        q = moved(q, STEP / 2, p)
        p = moved(p, -STEP, library.grad(potential)(q))
        return (moved(q, STEP / 2, p), p), None

    def transition(state: Any, noise: Any) -> Any:
        (q, energy), (momentum, allowance) = state, noise
        (proposal, p), _ = repeat(leap, (q, momentum), length=LEAPS)
        proposed = potential(proposal)
        accepts = proposed - energy + kinetic(p) - kinetic(momentum) < allowance
        q = [xp.where(accepts, new, old) for new, old in zip(proposal, q)]
        return (q, xp.where(accepts, proposed, energy)), xp.exp(q[1])

    def chain(start: Any, momenta: Any, allowances: Any) -> Any:
        # Both libraries are quicker with the parts apart than with slices of one vector.
        q, momenta = ([x[..., 0], x[..., 1], x[..., 2:]] for x in (start, momenta))
        return scan(transition, (q, potential(q)), (momenta, allowances))[1]

    sample: Callable[..., Any] = library.jit(lambda *run: library.vmap(chain)(*run).mean())
    return sample


def with_ngraph(problem: Problem) -> Step:
    import ngraph as ng

    sample = _sampler(problem, ng, ng.numpy, ng.scan, ng.scan)
    return lambda *run: float(sample(*run))


def with_jax(problem: Problem) -> Step:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    sample = _sampler(problem, jax, jax.numpy, jax.lax.scan, partial(jax.lax.scan, unroll=8))

    def step(*run: Array) -> float:
        with jax.enable_x64():
            return float(sample(*run))

    return step
