"""A variance that shares its pass over memory with the mean."""

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt


def variance(data, formula=lambda x: x.var((0, 2))):
    x = ng.placeholder(ng.zeros(data.shape).axes)
    step = ngt.allocate_transformer("cpu").computation(formula(x), x)
    stages = [stage for kernel in step.executable.schedule.kernels for stage in kernel.stages]
    passes = [stage for stage in stages if stage.points >= data.size]
    return step(data), len(passes)


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (1e4, 0.01), (1e7, 1), (1.7e9, 300)])
def test_a_large_mean_or_an_outlier_costs_no_accuracy(mean, deviation):
    data = np.random.default_rng(0).normal(mean, deviation, (64, 5, 4000)).astype(np.float32)
    data[0, 1, 0] = mean + 1e4 * deviation
    wide = data.astype(np.float64)
    rounded_mean = wide.mean((0, 2), keepdims=True).astype(np.float32)

    got, passes = variance(data)

    np.testing.assert_allclose(got, np.square(wide - rounded_mean).mean((0, 2)), rtol=3e-7)
    assert passes == 1


def test_a_variance_that_is_written_out_takes_one_pass_too():
    data = np.random.default_rng(0).normal(size=(64, 5, 4000)).astype(np.float32)

    got, passes = variance(data, lambda x: ng.square(x - x.mean((0, 2))[:, None]).mean((0, 2)))

    np.testing.assert_allclose(got, data.var((0, 2), np.float64), rtol=3e-7)
    assert passes == 1


def test_constants_have_no_variance_and_infinities_none_that_is_a_number():
    data = np.empty((64, 4, 4096), np.float32)
    data[:] = np.array([[1.7e9], [98765.43], [1], [1]])
    data[0, 2, 0] = data[9, 3, 9] = np.inf

    np.testing.assert_array_equal(variance(data)[0], [0, 0, np.nan, np.nan])
