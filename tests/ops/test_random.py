import ml_dtypes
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


@pytest.mark.parametrize("key", [None, ng.key(1)], ids=["fresh", "keyed"])
@pytest.mark.parametrize("shape", [(), (50,), (1, 50), (2, 1)])
@pytest.mark.parametrize(
    "draw",
    [
        lambda x, ones, key: ng.normal(x, loc=0 * ones, key=key),
        lambda x, ones, key: ng.normal(x, scale=ones, key=key),
        lambda x, ones, key: ng.uniform(x, low=-ones, key=key),
        lambda x, ones, key: ng.uniform(x, high=ones, key=key),
    ],
    ids=["loc", "scale", "low", "high"],
)
def test_each_element_of_a_broadcast_parameter_gets_a_draw(run, draw, shape, key):
    drawn = run(draw(shape, np.ones((2, 50), np.float32), key))

    assert drawn.shape == (2, 50) and len(np.unique(drawn)) == 100


def test_named_parameters_and_switches_get_draws_of_their_own(run):
    x, rows = ng.ones({"A": 64}), ng.ones({"B": 2})
    ops = [ng.normal(x, rows), ng.uniform(x, 0, rows)]
    ops += [ng.dropout(x, rows / 2, True), ng.dropout(x, 0.5, rows)]

    for drawn in run([ng.broadcast(op, rows.axes + x.axes) for op in ops]):
        assert (drawn[0] != drawn[1]).sum() > 10


def test_parameters_that_add_no_axes_leave_the_bits_alone(run):
    x, turned, key = ng.ones({"A": 3, "B": 2}), ng.zeros({"B": 2, "A": 3}), ng.key(1)
    plain, shifted = run([ng.normal(x, key=key), ng.normal(x, turned, key=key)])

    assert_array_equal(shifted.T, plain)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_rounding_keeps_draws_within_bounds_that_the_dtype_lacks(run, dtype):
    eps = float(ml_dtypes.finfo(dtype).eps)
    x, low, high = ng.zeros({"A": 1000}, dtype), 1 + 0.3 * eps, 1 + 3.7 * eps

    for drawn in run([ng.uniform(x, low, high), ng.truncated_normal(x, low, high)]):
        assert np.unique(drawn).tolist() == [1 + eps, 1 + 2 * eps, 1 + 3 * eps]


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("float32", -3e38, 3e38),
        ("float64", -1e308, 1e308),
        ("float32", np.int8(-100), np.int8(100)),
    ],
)
def test_the_width_of_uniform_may_overflow(run, dtype, low, high):
    drawn = run(ng.uniform(ng.zeros(2000, dtype), low, high, key=ng.key(1)))

    assert stats.kstest(drawn / float(high), stats.uniform(-1, 2).cdf).pvalue > 0.001


def test_the_slopes_of_uniform_ignore_what_mends_its_rounding(default):
    def total(low, high):
        return ng.uniform(ng.zeros(4000, np.float16), low, high).astype(np.float32).mean()

    slopes = ng.grad(total, argnums=(0, 1))(np.float32(1000), np.float32(1001))
    assert slopes == pytest.approx((0.5, 0.5), abs=0.03)


def test_equal_bounds_give_that_number(run):
    assert run(ng.uniform((3,), 2, 2)).tolist() == [2, 2, 2]


def test_categorical_tells_apart_draws_that_share_their_first_24_bits(run):
    # Under this key, the two greatest of these uniform draws are equal in float32.
    key, shape = ng.key(1406), (2**16,)
    coarse, chosen = run([ng.uniform(shape, key=key), ng.categorical(ng.zeros(shape), key=key)])
    _, second = np.flatnonzero(coarse == coarse.max())

    assert chosen == second
