"""Gradient ascent on a Gaussian process's log marginal likelihood, at 1,000 points in float64.

The hyper-parameters are the logarithms of the kernel's amplitude, its length scale and the noise.
"""

import math
from typing import Any

import numpy as np

from tools.bench.workloads import BATCHES, Array, Problem, Step

RATE = 1e-4


def problem(odd: bool, scale: int = 1) -> Problem:
    rng, points = np.random.default_rng(0), (997 if odd else 1000) * scale
    inputs = rng.uniform(-5, 5, (BATCHES, points))
    batches = [(x, np.sin(x) + 0.3 * rng.standard_normal(points)) for x in inputs]
    return Problem([np.log([1.0, 2.0, 0.5])], batches)


def _log_likelihood(xp: Any, cholesky: Any, solve_triangular: Any) -> Any:
    def log_likelihood(logs: Any, x: Any, y: Any) -> Any:
        amplitude, length, noise = xp.exp(logs)
        kernel = amplitude**2 * xp.exp((x[:, None] - x) ** 2 * (-0.5 / length**2))
        factor = cholesky(kernel + noise**2 * xp.eye(len(x), dtype=x.dtype))
        white = solve_triangular(factor, y, lower=True)
        constant = len(x) * math.log(2 * math.pi)
        return -0.5 * (white @ white + constant) - xp.log(xp.diagonal(factor)).sum()

    return log_likelihood


def _ascent(grad_and_value: Any, problem: Problem) -> Step:
    [logs] = problem.weights

    def step(x: Array, y: Array) -> float:
        nonlocal logs
        gradient, value = grad_and_value(logs, x, y)
        logs = logs + RATE * np.asarray(gradient)
        return float(value)

    return step


def with_ngraph(problem: Problem) -> Step:
    import ngraph as ng
    import ngraph.numpy as xp

    f = _log_likelihood(xp, ng.linalg.cholesky, ng.linalg.solve_triangular)
    return _ascent(ng.jit(ng.grad(f, return_value=True)), problem)


def with_jax(problem: Problem) -> Step:
    import jax
    from jax import numpy as jnp
    from jax.scipy.linalg import solve_triangular

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    f = _log_likelihood(jnp, jnp.linalg.cholesky, solve_triangular)
    return _ascent(jax.jit(lambda *args: jax.value_and_grad(f)(*args)[::-1]), problem)
