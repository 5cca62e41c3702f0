import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ngraph as ng
import ngraph.transformers as ngt


@pytest.fixture
def example():
    with ngt.allocate_transformer("cpu").as_default():
        yield runpy.run_path(str(Path(__file__).parents[2] / "examples" / "kalman.py"))


def joint_log_density(readings, sensors, transition, push, noise):
    """All readings are one Gaussian, linear in the first state and the pushes."""
    steps = len(readings)
    powers = (np.linalg.matrix_power(transition, lag) for lag in range(steps))
    response = sum(np.kron(np.eye(steps, k=-lag), sensors @ a) for lag, a in enumerate(powers))
    causes = np.kron(np.eye(steps), push)
    causes[:2, :2] = np.eye(2)
    covariance = response @ causes @ response.T + np.kron(np.eye(steps), noise)
    return stats.multivariate_normal.logpdf(readings.ravel(), cov=covariance)


def test_the_fit_is_the_maximum_of_the_exact_likelihood(example):
    readings, found = example["main"](20)
    guess = example["GUESS"]

    def cost(x):
        matrices = example["model"](dict(zip(guess, x)))
        return -joint_log_density(readings, example["SENSORS"], *matrices)

    x = [found.x[name] for name in guess]
    bounds = [(0, 1), (-1, 1), (-3, 3), (-3, 3)]
    peer = optimize.minimize(cost, list(guess.values()), bounds=bounds, tol=1e-13)
    assert found.converged
    assert_allclose(found.value, cost(x), rtol=1e-12)
    assert_allclose(x, peer.x, atol=1e-5)


@pytest.mark.slow
def test_a_long_series_gives_the_true_parameters_within_three_standard_errors(example):
    (readings, found), truth = example["main"](), example["TRUTH"]
    x = np.array([found.x[name] for name in truth])
    hessian = ng.hessian(lambda x: example["log_likelihood"](dict(zip(truth, x)), readings))(x)
    errors = np.sqrt(np.diag(np.linalg.inv(-hessian)))
    assert found.converged
    assert (errors < 0.05).all()
    assert (abs(x - list(truth.values())) < 3 * errors).all()
