"""Fits a state-space model by maximum likelihood: L-BFGS through a Kalman filter, in one call.

A hidden point spirals inwards while noise pushes it about, and two noisy sensors watch it.
"""

import numpy as np

import ngraph as ng
from ngraph import solvers

SENSORS = np.array([[1.0, 0.0], [0.5, 1.0]])
TRUTH = {"decay": 0.95, "angle": 0.3, "log_push": -1.0, "log_noise": -0.5}
GUESS = {"decay": 0.5, "angle": 0.1, "log_push": 0.0, "log_noise": 0.0}


def model(p):
    """The transition matrix, and the covariances of the push and of the sensors' noise."""
    turn = np.cos(p["angle"]) * np.eye(2) + np.sin(p["angle"]) * np.array([[0.0, -1], [1, 0]])
    push, noise = (np.exp(2 * p[name]) * np.eye(2) for name in ("log_push", "log_noise"))
    return p["decay"] * turn, push, noise


def simulate(steps):
    rng, (transition, push, noise) = np.random.default_rng(0), model(TRUTH)
    state, readings = rng.standard_normal(2), []
    for _ in range(steps):
        readings.append(rng.multivariate_normal(SENSORS @ state, noise))
        state = rng.multivariate_normal(transition @ state, push)
    return np.array(readings)


def log_likelihood(p, readings):
    transition, push, noise = model(p)

    def step(belief, reading):
        mean, covariance = belief
        surprise, shared = reading - SENSORS @ mean, SENSORS @ covariance
        spread = shared @ SENSORS.T + noise
        gain = ng.linalg.solve(spread, shared).T
        distance = surprise @ ng.linalg.solve(spread, surprise)
        mean, covariance = mean + gain @ surprise, covariance - gain @ shared
        belief = transition @ mean, transition @ covariance @ transition.T + push
        return belief, -(distance + ng.linalg.slogdet(2 * np.pi * spread)[1]) / 2

    return ng.scan(step, (np.zeros(2), np.eye(2)), readings)[1].sum()


@ng.jit
def fit(readings):
    return solvers.lbfgs(lambda p: -log_likelihood(p, readings), GUESS)


def main(steps=2000):
    readings = simulate(steps)
    found = fit(readings)
    print(f"converged: {found.converged}, after {found.evaluations} passes of the filter")
    for name, value in TRUTH.items():
        print(f"{name:>9} {found.x[name]:6.3f}, truly {value}")
    return readings, found


if __name__ == "__main__":
    main()
