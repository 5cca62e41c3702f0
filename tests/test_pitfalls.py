"""Faults that users have met in other array libraries, each cut down to a small case."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt


@pytest.fixture(
    params=[("numpy", {}), ("numpy", {"passes": False}), ("cpu", {})],
    ids=["numpy", "numpy_as_lowered", "cpu"],
)
def backend(request):
    name, options = request.param
    return ngt.allocate_transformer(name, **options)


def vector(length, dtype=None):
    return ng.placeholder({"A": length}, dtype)


def test_the_branch_not_taken_adds_nothing(backend):
    x = vector(2)
    y = ng.sum(ng.where(x > 0, ng.sqrt(x), x))
    slope = ng.deriv(y, x)
    got = backend.computation([y, slope, ng.deriv(ng.sum(slope), x)], x)([-9, 4])
    assert [value.tolist() for value in got] == [-7, [1, 0.25], [0, -1 / 32]]


def test_a_nan_in_the_branch_taken_shows(backend):
    x = vector(2)
    y = ng.sum(ng.where(x < 0, ng.sqrt(x), x))
    assert_array_equal(backend.computation(ng.deriv(y, x), x)([-9, 4]), [np.nan, 1])


def test_the_norm_of_zeros_has_a_zero_gradient(backend):
    x = vector(2)
    norms = [ng.L2_norm(x, eps=0), ng.sqrt(ng.sum(x * x)), ng.sum(x**2) ** 0.5]
    slopes = [ng.deriv(y, x) for norm in norms for y in (norm, norm * norm)]
    assert_array_equal(backend.computation(slopes, x)([0, 0]), np.zeros((6, 2)))


def test_tied_extremes_share_the_gradient(backend):
    x = vector(3)
    slopes = backend.computation([ng.deriv(ng.max(x), x), ng.deriv(-ng.min(-x), x)], x)
    assert_array_equal(slopes([3, 3, 1]), [[0.5, 0.5, 0]] * 2)


def test_repeated_indices_add_up(backend):
    table, indices = ng.variable({"row": 3}), vector(3, np.int32)
    y = ng.sum(ng.dot(table, ng.one_hot(indices, table.axes[0])))
    assert backend.computation(ng.deriv(y, table), indices)([2, 0, 2]).tolist() == [1, 0, 2]


def test_identities_of_real_numbers_are_not_applied_to_floats(backend):
    x = vector(3)
    got = backend.computation([x * 0, x - x, x / x], x)([np.inf, np.nan, 2])
    assert_array_equal(got, [[np.nan, np.nan, 0], [np.nan, np.nan, 0], [np.nan, np.nan, 1]])


def test_separate_draws_are_not_merged(backend):
    x = vector(16)
    one = ng.uniform(x)
    apart, same = backend.computation([ng.uniform(x) - ng.uniform(x), one - one])()
    assert apart.any() and not same.any()


def test_a_long_mean_does_not_stick(backend):
    x = ng.placeholder({"long": 20_000_000, "A": 2})
    assert backend.computation(ng.mean(x, over="long"), x)(1).tolist() == [1, 1]


def test_variance_centres_first(backend):
    x = vector(3)
    normalised = (x - ng.mean(x)) * ng.rsqrt(ng.variance(x))
    variance, values = backend.computation([ng.variance(x), normalised], x)([10000, 10001, 10002])
    assert_allclose([variance, *values], [2 / 3, -(1.5**0.5), 0, 1.5**0.5], 1e-6)


def test_an_update_by_its_own_reversal_reads_old_values(backend):
    w = ng.variable({"A": 4}, initial_value=[1, 2, 3, 4])
    reversal = ng.stack([w[n] for n in (3, 2, 1, 0)], w.axes[0])
    backend.computation(ng.assign(w, w + reversal))()
    assert backend.get(w).tolist() == [5, 5, 5, 5]


def test_a_large_update_by_its_own_transpose_reads_old_values(backend):
    start = np.arange(512 * 512).reshape(512, 512)
    w = ng.variable({"A": 512, "B": 512}, initial_value=start)
    backend.computation(ng.assign(w, w + ng.rename(w, {"A": "B", "B": "A"})))()
    assert_array_equal(backend.get(w), start + start.T)


def test_a_later_call_leaves_earlier_results(backend):
    x = vector(1)
    compute = backend.computation(x + 1, x)
    assert [value.tolist() for value in (compute([1]), compute([5]))] == [[2], [6]]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_division_never_traps(backend, dtype):
    x, y, least = vector(2, dtype), vector(2, dtype), np.iinfo(dtype).min
    got = backend.computation([x // y, x % y], x, y)([least, 7], [-1, 0])
    assert_array_equal(got, [[least, 0], [0, 0]])


def test_a_chain_of_ten_thousand_ops(backend):
    x = y = ng.placeholder(())
    for _ in range(5000):
        y = 1 - y + 2
    assert backend.computation([y, ng.deriv(y, x)], x)(1) == (1, 1)
