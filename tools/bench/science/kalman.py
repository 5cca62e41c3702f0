"""A state-space model fitted by L-BFGS through a Kalman filter, in float64. A step is a whole fit.

The model is that of examples/kalman.py. Both libraries stop at the same size of the gradient.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tools.bench.workloads import Array, Problem, Step

SENSORS, QUARTER_TURN = np.array([[1.0, 0.0], [0.5, 1.0]]), np.array([[0.0, -1.0], [1.0, 0.0]])
# The decay, the angle, and the logarithms of the sizes of the push and of the noise.
TRUTH, GUESS = np.array([0.95, 0.3, -1.0, -0.5]), np.array([0.5, 0.1, 0.0, 0.0])
GTOL, MAXITER = 1e-6, 200


def _model(xp: Any, p: Any) -> tuple[Any, Any, Any]:
    turn = xp.cos(p[1]) * np.eye(2) + xp.sin(p[1]) * QUARTER_TURN
    return p[0] * turn, xp.exp(2 * p[2]) * np.eye(2), xp.exp(2 * p[3]) * np.eye(2)


def problem(odd: bool, scale: int = 1) -> Problem:
    rng, (transition, push, noise) = np.random.default_rng(0), _model(np, TRUTH)

    def series(steps: int) -> Array:
        states = [rng.standard_normal(2)]
        for kick in rng.multivariate_normal(np.zeros(2), push, steps - 1):
            states.append(transition @ states[-1] + kick)
        errors: Array = rng.multivariate_normal(np.zeros(2), noise, steps)
        return errors + states @ SENSORS.T

    return Problem([GUESS], [(series((1013 if odd else 1000) * scale),) for _ in range(4)])


def cost(xp: Any, scan: Callable[..., Any], p: Any, readings: Any) -> Any:
    """Minus the mean log-likelihood, but for a constant."""
    transition, push, noise = _model(xp, p)

    def step(belief: tuple[Any, Any], reading: Any) -> tuple[Any, Any]:
        mean, covariance = belief
        surprise, shared = reading - SENSORS @ mean, SENSORS @ covariance
        spread = shared @ SENSORS.T + noise
        gain = xp.linalg.solve(spread, shared).T
        distance = surprise @ xp.linalg.solve(spread, surprise)
        mean, covariance = mean + gain @ surprise, covariance - gain @ shared
        belief = transition @ mean, transition @ covariance @ transition.T + push
        return belief, (distance + xp.linalg.slogdet(spread)[1]) / 2

    return scan(step, (np.zeros(2), np.eye(2)), readings)[1].mean()


def with_ngraph(problem: Problem) -> Step:
    import ngraph as ng

    @ng.jit
    def fit(guess: Any, readings: Any) -> Any:
        found = ng.solvers.lbfgs(
            lambda p: cost(ng, ng.scan, p, readings), guess, gtol=GTOL, maxiter=MAXITER
        )
        return found.value

    return lambda readings: float(fit(problem.weights[0], readings))


def with_jax(problem: Problem) -> Step:
    import jax
    import jax.numpy as jnp
    import optax

    jax.config.update("jax_enable_x64", True)
    solver = optax.lbfgs()

    @jax.jit
    def fit(guess: Any, readings: Any) -> Any:
        def f(p: Any) -> Any:
            return cost(jnp, jax.lax.scan, p, readings)

        def iteration(carry: tuple[Any, Any]) -> tuple[Any, Any]:
            p, state = carry
            value, gradient = optax.value_and_grad_from_state(f)(p, state=state)
            update, state = solver.update(
                gradient, state, p, value=value, grad=gradient, value_fn=f
            )
            return optax.apply_updates(p, update), state

        def goes_on(carry: tuple[Any, Any]) -> Any:
            count, gradient = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
            return (count == 0) | ((count < MAXITER) & (abs(gradient).max() > GTOL))

        _, state = jax.lax.while_loop(goes_on, iteration, (guess, solver.init(guess)))
        return optax.tree.get(state, "value")

    return lambda readings: float(fit(problem.weights[0], readings))
