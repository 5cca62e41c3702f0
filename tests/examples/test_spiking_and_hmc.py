import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import ngraph as ng
import ngraph.transformers as ngt
from examples import hmc, spiking
from tools.bench import catalog


@pytest.fixture
def compiled():
    with ngt.allocate_transformer("cpu").as_default():
        yield


def gradient_by_dense_backpropagation(weights, inputs, cues):
    """The recurrent matrix's, in NumPy."""
    recurrent = weights["recurrent"].to_dense()
    voltages, spikes = ([np.zeros((len(cues), spiking.NEURONS))] for _ in range(2))
    for x in inputs:
        kept = spiking.LEAK * voltages[-1] * (1 - spikes[-1])
        voltages.append(kept + x @ weights["input"] + spikes[-1] @ recurrent)
        spikes.append(1.0 * (voltages[-1] > 1))
    odds = np.exp(np.mean(spikes[-spiking.ANSWER_STEPS :], axis=0) @ weights["output"])
    by_logits = (odds / odds.sum(1, keepdims=True) - np.eye(spiking.CUES)[cues]) / len(cues)
    by_answer = by_logits @ weights["output"].T / spiking.ANSWER_STEPS
    by_voltage, gradient = np.zeros_like(by_answer), 0
    for t in range(len(inputs), 0, -1):
        by_spikes = by_voltage @ recurrent.T + by_answer * (t > len(inputs) - spiking.ANSWER_STEPS)
        slope = (1 + spiking.SHARPNESS * abs(voltages[t] - 1)) ** -2
        by_voltage = by_spikes * slope + by_voltage * spiking.LEAK * (1 - spikes[t])
        gradient += spikes[t - 1].T @ by_voltage
    return gradient


def test_the_synapses_gradient_is_that_of_a_dense_network():
    rng = np.random.default_rng(1)
    weights, batch = spiking.initial_weights(rng), spiking.trials(rng, 3)

    found = ng.grad(spiking.loss)(weights, *batch)["recurrent"].to_scipy()

    expected = gradient_by_dense_backpropagation(weights, *batch)[found.coords]
    assert np.count_nonzero(expected) > found.nnz / 4
    assert_allclose(found.data, expected, rtol=1e-9, atol=1e-14)


def test_the_spiking_network_learns_to_remember(compiled):
    before, after = spiking.main()

    assert before < 0.4 and after > 0.95


def test_the_exact_mean_of_tau_is_that_of_scipys_densities():
    def density(tau):
        covariance = 25 + np.diag(hmc.ERRORS**2 + tau**2)
        return stats.halfcauchy.pdf(tau, 0, 5) * stats.multivariate_normal.pdf(
            hmc.SCORES, None, covariance
        )

    moments, _ = integrate.quad_vec(lambda tau: density(tau) * np.array([1, tau]), 0, 500)

    assert hmc.exact_means()[1] == pytest.approx(moments[1] / moments[0], rel=1e-6)


def test_the_chains_find_the_exact_means(compiled):
    samples = hmc.main()

    # Stretches of 1,000 draws are as good as independent.
    means = samples.reshape(-1, 1000, samples.shape[-1]).mean(axis=1)
    errors = stats.sem(means)
    assert errors.max() < 0.05
    assert (abs(means.mean(axis=0) - hmc.exact_means()) < 4 * errors).all()
    assert abs(np.corrcoef(samples[:, :, 0]) - np.eye(hmc.CHAINS)).max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["spiking", "hmc"])
def test_the_benchmark_agrees_with_jax(name):
    pytest.importorskip("optax")
    workload = catalog.load(name)
    problem = workload.problem(odd=True)
    ours, theirs = workload.with_ngraph(problem), workload.with_jax(problem)

    for batch in problem.batches[:2] * 2:
        assert ours(*batch) == pytest.approx(theirs(*batch), rel=1e-4)
