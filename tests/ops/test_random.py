import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import ngraph as ng


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_draws_have_their_distributions(run, dtype):
    x = ng.placeholder({"A": 5000}, dtype)
    ng.seed(0)
    uniform, normal = run([ng.uniform(x, 2, 5), ng.normal(x, 1, 3)])
    assert uniform.dtype == normal.dtype == dtype
    assert stats.kstest(uniform, stats.uniform(2, 3).cdf).pvalue > 0.001
    assert stats.kstest(normal, stats.norm(1, 3).cdf).pvalue > 0.001


@pytest.mark.parametrize("seed", [np.random.seed, ng.seed], ids=["global_state", "own_seed"])
def test_each_call_draws_afresh_and_a_seed_repeats(backend, seed):
    draw = backend.computation(ng.uniform(ng.zeros({"A": 8})))
    seed(3)
    first, second = draw(), draw()
    seed(3)
    assert (first != second).all()
    assert_array_equal([draw(), draw()], [first, second])


def test_a_derivative_uses_the_same_draw(run):
    x = ng.placeholder({"A": 8})
    noise = ng.normal(x)
    drawn, slope = run([noise, ng.deriv(ng.sum(noise * x), x)], {x: 1})
    assert_array_equal(slope, drawn)
