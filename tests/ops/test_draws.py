"""The distributions of `ngraph.draws`, against `scipy.stats` with fixed keys."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import draws
from tests.marks import slow

KEY, INF = ng.key(7), np.inf
SIZES = [10_000, slow(200_000)]
# The least p-value that passes.
LEVEL = 1e-4
USES = {
    "bernoulli": lambda x, p, **key: ng.bernoulli(x, p / 8, **key),
    "randint": lambda x, p, **key: ng.randint(x, -9, ng.cast(p, np.int32), **key),
    "permutation": lambda x, p, **key: ng.permutation(x, **key),
    "exponential": ng.exponential,
    "gamma": ng.gamma,
    "beta": lambda x, p, **key: ng.beta(x, p, p / 4, **key),
    "poisson": lambda x, p, **key: ng.poisson(x, p * p, **key),
    "truncated_normal": lambda x, p, **key: ng.truncated_normal(x, p, p + 1, **key),
}


def drawn(distribution, size, *parameters):
    """A row of float64 draws for each entry of the parameters."""
    columns = [np.array(p, float)[:, None] for p in parameters]
    return ng.jit(lambda *ps: distribution(ng.zeros((size,), float), *ps, key=KEY))(*columns)


def assert_uniform(quantiles, case):
    assert stats.kstest(quantiles, "uniform", method="asymp").pvalue > LEVEL, case


def assert_counts(counts, chances, case=None):
    assert stats.chisquare(counts, chances * counts.sum()).pvalue > LEVEL, case


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("size", SIZES)
def test_exponential_and_gamma(default, size):
    assert_uniform(stats.expon.cdf(drawn(ng.exponential, size, [3])[0], scale=3), "exponential")
    alphas = [0.02, 0.5, 0.999, 1, 2.5, 100, 1e5, 1e12, 1e24]
    for alpha, x in zip(alphas, drawn(ng.gamma, size, alphas, [2]) / 2):
        law = stats.gamma(alpha) if alpha < 1e9 else stats.norm(alpha, alpha**0.5)
        assert_uniform(law.cdf(x), alpha)


@pytest.mark.slow
def test_gamma_of_a_tiny_shape_is_mostly_zero_but_keeps_its_tail():
    [x], edges = drawn(ng.gamma, 100_000, [1e-4]), [0, 1e-300, 1e-100, 1e-10, 0.01, INF]
    assert_counts(np.histogram(x, edges)[0], np.diff(stats.gamma.cdf(edges, 1e-4)))


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("size", SIZES)
def test_beta(default, size):
    cases = [(0.5, 0.5), (2, 5), (0.02, 3), (1e6, 1), (0.3, 1e9), (1e5, 3e5), (1e-20, 3e-20)]
    *rows, ends = drawn(ng.beta, size, *zip(*cases))
    for case, x in zip(cases, rows):
        assert_uniform(stats.beta.cdf(x, *case), case)
    assert_counts(np.array([np.sum(ends == 0), np.sum(ends == 1)]), np.array([0.75, 0.25]))


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("size", SIZES)
def test_truncated_normal(default, size):
    cases = [(-2, 2), (-INF, INF), (0, INF), (-INF, -3), (4.9, 5.1), (5.01, INF), (-41, -40)]
    cases += [(1e3, 1e3 + 1e-3), (1, 1 + 1e-6)]
    more = [(-1e-20, 2e-20, 0, 1), (0, INF, -1e9, 1), (1, 4, 3, 2)]
    parameters = zip(*(case + (0, 1) for case in cases), *more)
    *rows, narrow, far, scaled = drawn(ng.truncated_normal, size, *parameters)
    for case, x in zip(cases, rows):
        assert case[0] <= x.min() and x.max() <= case[1]
        assert_uniform(stats.truncnorm.cdf(x, *case), case)
    assert_uniform((narrow + 1e-20) / 3e-20, "narrow")
    assert_uniform(stats.expon.cdf(far * 1e9), "far")
    assert_uniform(stats.truncnorm.cdf(scaled, -1, 0.5, 3, 2), "scaled")


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("size", SIZES)
def test_poisson(default, size):
    rates = [0.01, 1, 9.99, 10, 13.7, 300, 1e9, 1e18]
    zero, *rows = drawn(ng.poisson, size, [0, *rates])
    assert zero.dtype == np.int64 and not zero.any()
    for rate, x in zip(rates, rows):
        law = stats.poisson(rate) if rate < 1e10 else stats.norm(rate, rate**0.5)
        tops = np.unique(np.floor(law.ppf(np.linspace(0.002, 0.998, 40))))
        counts = np.bincount(np.searchsorted(tops, x), minlength=len(tops) + 1)
        assert_counts(counts, np.diff([0, *law.cdf(tops), 1]), rate)
    assert_counts(np.bincount(rows[-1] % 4), np.full(4, 0.25))


def test_bernoulli(default):
    never, some, always = drawn(ng.bernoulli, 10_000, [0, 0.3, 1])
    assert some.dtype == bool and always.all() and not never.any()
    assert_counts(np.bincount(some), np.array([0.7, 0.3]))


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (-3, 9, np.int32),
        (-128, 128, np.int8),
        (0, 3 * 2**30, np.uint32),
        (-(2**63), 2**62, np.int64),
        (-(2**63), 2**63, np.int64),
        (2**62, 2**64, np.uint64),
    ],
)
def test_integers_are_unbiased_in_high_and_low_digits(run, low, high, dtype):
    x = run(ng.randint((6000,), low, high, dtype, key=KEY))
    assert x.dtype == dtype and low <= x.min() and x.max() < high
    offsets, parts = x.astype(object) - low, 4 if (high - low) % 3 else 12
    for digits in (offsets * parts // (high - low), offsets % parts):
        assert_counts(np.bincount(digits.astype(int)), np.full(parts, 1 / parts))


def test_bounds_of_integers_may_be_tensors():
    high = np.array([2**62 + 1, 2**62 + 2])
    x = ng.jit(lambda high: ng.randint((50, 1), 2**62, high, key=KEY))(high)
    assert [set(column) for column in (x - 2**62).T.tolist()] == [{0}, {0, 1}]
    for low, high in [(np.uint64(2**64 - 1), 2**64), (0, np.uint64(1))]:
        bounds = [b if isinstance(b, int) else ng.constant(b, dtype=np.uint64) for b in (low, high)]
        assert ng.randint((1,), *bounds, np.uint64).item() == low


def test_all_permutations_are_equally_likely(run):
    orders, counts = np.unique(run(ng.permutation((6000, 4), key=KEY)), return_counts=True, axis=0)
    assert_array_equal(np.sort(orders), np.tile(np.arange(4), (24, 1)))
    assert_counts(counts, np.full(24, 1 / 24))


def test_a_permutation_of_a_tensor_moves_whole_slices(run):
    x, order = np.arange(12.0).reshape(6, 2), np.asarray(ng.permutation(6, key=KEY))
    assert_array_equal(ng.permutation(x, key=KEY), x[order])
    assert_array_equal(ng.permutation(x.T, axis=1, key=KEY), x[order].T)
    named = ng.constant(x.T, {"F": 2, "N": 6})
    assert_array_equal(run(ng.permutation(named, "N", key=KEY)), x[order].T)
    assert_array_equal(run(ng.permutation(named.axes[1], key=KEY)), order)


def two_slopes(f, at):
    """The draws for the parameters `at`, and their first and second derivatives."""
    p = ng.numpy.asarray(at, float)
    x = f(p)
    slope = ng.deriv(x, p, ng.ones_like(x))
    return np.asarray(ng.numpy.stack([x, slope, ng.jvp(slope, p, ng.ones_like(p))]))


def test_derivatives_of_gamma_hold_the_quantile():
    alphas = np.repeat([0.02, 0.7, 2.9, 3.6, 8, 200, 1e5], 40)
    x, first, second = two_slopes(lambda p: ng.gamma(p, p, key=KEY), alphas)
    step = 2e-3 * np.minimum(alphas, alphas**2)
    below, above = special.gammainc(alphas, x), special.gammaincc(alphas, x)
    moved = [
        np.where(below < 0.5, special.gammaincinv(a, below), special.gammainccinv(a, above))
        for a in alphas + np.arange(-2, 3)[:, None] * step
    ]
    assert_allclose(first, np.dot([1, -8, 0, 8, -1], moved) / (12 * step), rtol=1e-6)
    bend = np.dot([-1, 16, -30, 16, -1], moved) / (12 * step**2)
    assert_allclose(second, bend, rtol=1e-4, atol=1e-5)
    for alpha, at, slope in list(zip(alphas, x, first))[:200:10]:
        with mp.workdps(30):
            moved = mp.diff(lambda a, at=at: mp.gammainc(a, 0, at, regularized=True), alpha)
        assert_allclose(slope, -float(moved) / stats.gamma.pdf(at, alpha), rtol=1e-12)


def test_derivatives_of_gamma_at_extreme_shapes():
    alphas = np.array([1e-200, 1e-8, 9e9, 2e10, 1e30])
    x, first, _ = two_slopes(lambda p: ng.gamma(p, p, key=KEY), alphas)
    assert_allclose(first, [0, 0, *(1 + x / alphas)[2:] / 2], rtol=1e-8)


@pytest.mark.slow_on("cpu")
def test_the_mean_slope_of_beta_is_that_of_its_mean(default):
    def mean(a, b):
        return ng.mean(ng.beta(ng.zeros((20_000,), float), a, b, key=KEY))

    slopes = ng.jit(ng.grad(lambda p: mean(p[0], p[1])))(np.array([0.5, 1.5]))
    assert_allclose(slopes, [1.5 / 4, -0.5 / 4], rtol=0.02)


@pytest.mark.parametrize("varied", [*map(slow, range(3)), 3])
def test_derivatives_of_truncated_normal(varied):
    cases = [(-2, 2, 0, 1), (1, INF, 0.5, 2), (-INF, INF, 1, 2), (7, 7.2, 0, 1), (-INF, 0, 30, 1)]
    columns, step = list(np.array(cases, float).T), 1e-4

    def f(p):
        return ng.truncated_normal(p, *columns[:varied], p, *columns[varied + 1 :], key=KEY)

    x, first, second = two_slopes(f, columns[varied])
    low, high = (np.asarray(f(columns[varied] + move)) for move in (-step, step))
    assert_allclose(first, (high - low) / (2 * step), atol=1e-7)
    assert_allclose(second, (high - 2 * x + low) / step**2, atol=2e-6)


def test_the_slopes_of_truncated_normal_keep_their_digits_far_out():
    # There a draw is exponential, with mean scale^2 / -loc.
    x, by_scale, _ = two_slopes(lambda p: ng.truncated_normal(p, 0, INF, -1e9, p, key=KEY), [2, 3])
    assert_allclose(by_scale, 2 * x / [2, 3], rtol=1e-12)


@pytest.mark.slow
def test_vmap_of_the_gradient_of_a_draw_agrees_with_a_loop(default):
    slope = ng.grad(lambda p, key: ng.gamma(p, p, key=key) + ng.beta(p, 2, p, key=key))
    ps, keys = np.array([0.3, 2, 40]), ng.split_key(KEY, 3)
    assert_allclose(ng.jit(ng.vmap(slope))(ps, keys), list(map(ng.jit(slope), ps, keys)), 1e-12)


@pytest.mark.slow_on("cpu")
def test_each_element_of_vmap_and_each_step_of_scan_draws_anew(default):
    def each(p):
        return [use((40,), p) for use in USES.values()]

    def both(ps):
        return ng.vmap(each)(ps) + ng.scan(lambda carry, p: (carry, each(p)), 0.0, ps)[1]

    for name, rows in zip([*USES] * 2, ng.jit(both)(np.full(3, 4.0)), strict=True):
        assert len(np.unique(rows, axis=0)) == 3, name


@pytest.mark.slow_on("cpu")
def test_back_ends_draw_the_same(default):
    def each(p, key):
        return {name: use((50,), p, key=key) for name, use in USES.items()}

    keys, ps = ng.split_key(KEY), np.array([0.5, 6])
    got = ng.jit(ng.vmap(each))(ps, keys)
    with ngt.allocate_transformer("numpy").as_default():
        for name, wanted in ng.jit(each)(ps[1], keys[1]).items():
            assert_allclose(got[name][1], wanted, rtol=2e-7, err_msg=name, strict=True)


def test_parameters_with_more_axes_get_draws_of_their_own(run):
    alpha = ng.constant(2, {"B": 3})
    x = run(ng.gamma(ng.zeros({"A": 2}, np.float16), alpha, key=KEY))
    assert (x.dtype, x.shape, len(np.unique(x))) == (np.float16, (2, 3), 6)
    assert np.asarray(ng.poisson((0, 2), 20.0)).shape == (0, 2)


@pytest.mark.slow
def test_lengths_stay_open():
    traced = []

    @ng.jit(dynamic=True)
    def each(x):
        traced.append(x)
        return [use(x, 4.0) for use in USES.values()] + [ng.randint(x, 0, x.shape[0])]

    with ngt.allocate_transformer("numpy").as_default():
        assert [{y.shape for y in each(np.ones(n))} for n in (5, 9)] == [{(5,)}, {(9,)}]
    assert len(traced) == 1


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("bernoulli", [1.5], "p=1.5"),
        ("exponential", [-1], "scale=-1"),
        ("gamma", [0], "alpha=0"),
        ("gamma", [np.array([1, np.nan])], "alpha above 0"),
        ("beta", [1, INF], "b=inf"),
        ("poisson", [1e19], "rate from 0 to 1e18"),
        ("truncated_normal", [1, 1], "low=1 and high=1"),
        ("truncated_normal", [0, 1, 0, 0], "scale=0"),
        ("randint", [3, 3], "low=3 and high=3"),
        ("randint", [0, 2.5], "give integers"),
        ("randint", [0, 257, np.uint8], "high <= 256"),
        ("randint", [0, 2, float], "integer dtype"),
        ("gamma", [np.ones(3)], "cannot gamma: the shapes"),
    ],
)
def test_known_bad_parameters_are_refused(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        getattr(ng, name)((2,), *parameters)


@pytest.mark.parametrize("alpha", [1j, np.array([1j, 2])])
def test_complex_parameters_are_refused(alpha):
    with pytest.raises(TypeError, match="gamma does not take complex"):
        ng.gamma((2,), alpha)


@pytest.mark.slow_on("cpu")
def test_computed_bad_parameters_give_nan_or_an_error(default):
    bad = np.array([2, -1, np.nan, -INF])
    for f in (ng.exponential, ng.gamma, USES["beta"], lambda x, p: ng.truncated_normal(x, 0, p)):
        assert np.isnan(ng.jit(lambda p, f=f: f((), p))(bad)).tolist() == [False, True, True, True]
    for f, p in [(ng.bernoulli, 2), (ng.poisson, np.nan), (ng.poisson, INF), (USES["randint"], -9)]:
        with pytest.raises(ValueError, match=r"(bernoulli|poisson|randint) needs"):
            ng.jit(lambda p, f=f: f((), p))(np.array([1.0, p]))


def test_a_star_import_leaves_a_programs_own_names_alone():
    names = dict.fromkeys(draws.__all__, 0.9)
    assert all(getattr(ng, name) is getattr(draws, name) for name in names)
    exec("from ngraph import *", names)
    assert {names[name] for name in draws.__all__} == {0.9}


def test_a_shape_follows_float64_parameters():
    low = np.array(0.1)
    drawn = np.asarray(ng.truncated_normal((9,), low, low + np.array([1e-9])))

    assert drawn.dtype == np.float64 and ((low <= drawn) & (drawn <= low + 1e-9)).all()
    assert ng.gamma((2,), 0.5).dtype == np.float32
