"""Faults that users have met in other array libraries, each cut down to a small case."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from tests.variants import BACKENDS, stressed


@pytest.fixture(params=BACKENDS + ["numpy_as_lowered"] * ("numpy" in BACKENDS))
def backend(request):
    if request.param == "numpy_as_lowered":
        return ngt.allocate_transformer("numpy", passes=False)
    return ngt.allocate_transformer(request.param)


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


@pytest.mark.slow
def test_a_chain_of_ten_thousand_ops(backend):
    x = y = ng.placeholder(())
    for _ in range(5000):
        y = 1 - y + 2
    assert backend.computation([y, ng.deriv(y, x)], x)(1) == (1, 1)


def test_untaken_branches_of_other_functions_and_in_forward_mode(backend):
    x = vector(2)
    branches = [ng.log(x), 1 / x, ng.rsqrt(x), x**-0.5, ng.exp(200 - 200 * x)]
    ys = [ng.sum(ng.where(x > 0, branch, x)) for branch in branches]
    results = [ng.deriv(y, x) for y in ys] + [ng.jvp(y, x, ng.ones(x.axes)) for y in ys]
    got = backend.computation(results, x)([0, 1])
    slopes = [1, -1, -0.5, -0.5, -200]
    assert_allclose(got[:5], [[1, slope] for slope in slopes], 1e-6)
    assert_allclose(got[5:], np.add(1, slopes), 1e-6)


def test_norm_and_deviation_have_a_zero_slope_at_zero_in_both_modes(backend):
    x = vector(2)
    ys = [y for f in (ng.norm, ng.std) for y in (f(x), f(x) ** 2, f(ng.positional(x)))]
    results = [ng.deriv(y, x) for y in ys] + [ng.jvp(y, x, ng.arange(x.axes[0]) * 1.0) for y in ys]
    assert_array_equal(np.hstack(backend.computation(results, x)([0, 0])), np.zeros(18))


def test_ties_are_shared_over_several_axes_and_in_forward_mode(backend):
    x = ng.placeholder({"A": 2, "B": 2})
    results = [ng.deriv(ng.positional(x).max(), x), ng.jvp(ng.max(x), x, ng.ones(x.axes))]
    slope, tangent = backend.computation(results, x)([[3, 1], [1, 3]])
    assert (slope.tolist(), tangent) == ([[0.5, 0], [0, 0.5]], 1)


def test_repeated_indices_add_up_in_every_lookup(backend):
    table, indices = ng.variable({"row": 3, "F": 1}), vector(3, np.int32)
    rows = [
        ng.take(table, "row", indices),
        ng.lookuptable(table, indices, {"A": 3, "F": 1}),
        ng.positional(table)[ng.positional(indices)],
        ng.take_along_axis(ng.positional(table), ng.positional(indices)[:, None], 0),
    ]
    slopes = backend.computation([ng.deriv(ng.sum(y), table) for y in rows], indices)
    assert_array_equal(slopes([2, 0, 2]), [[[1], [0], [2]]] * 4)


@pytest.mark.parametrize("width", [1, 40])
def test_repeated_indices_add_up_when_threads_share_the_work(width):
    table, indices = ng.variable({"row": 3, "F": width}), vector(30_000, np.int32)
    slope = ng.deriv(ng.sum(ng.take(table, "row", indices)), table)
    for transformer in (stressed(threads=4), ngt.allocate_transformer("cpu", threads=4)):
        got = transformer.computation(slope, indices)([2, 0, 2] * 10_000)
        assert_array_equal(got.T, [[10_000, 0, 20_000]] * width)


def test_a_convolution_that_never_reaches_the_last_input(backend):
    x, w = vector(5), ng.placeholder({"S": 2})
    y = ng.conv(x, w, over=(), window={"A": "S"}, stride=2)
    pooled = ng.avg_pool(x, {"A": 2})
    results = [y, ng.deriv(ng.sum(y), w), ng.deriv(ng.sum(y), x), ng.deriv(ng.sum(pooled), x)]
    compute = backend.computation(results, x, w)
    assert [op.axes for op in results[1:3]] == [w.axes, x.axes]
    for last in (5, np.nan):
        got = [value.tolist() for value in compute([1, 2, 3, 4, last], [10, 20])]
        assert got == [[50, 110], [4, 6], [10, 20, 10, 20, 0], [0.5, 0.5, 0.5, 0.5, 0]]


def test_a_product_with_zeros_keeps_nan_in_contractions_too(backend):
    x, zeros = vector(2), ng.zeros({"A": 2})
    window = ng.conv(x, ng.zeros({"S": 2}), over=(), window={"A": "S"})
    results = [ng.dot(x, zeros), ng.positional(x) @ np.zeros(2), window[0], (0 / x)[1]]
    assert np.isnan(backend.computation(results, x)([np.inf, 0])).all()


def test_separate_dropouts_and_samples_are_not_merged(backend):
    x = ng.placeholder({"A": 64, "B": 8})
    draws = [ng.normal, lambda x: ng.dropout(x, 0.5), lambda x: ng.categorical(x, "B")]
    ones = [draw(x) for draw in draws]
    results = [draw(x) - draw(x) for draw in draws] + [one - one for one in ones]
    assert [value.any() for value in backend.computation(results, x)(1)] == [True] * 3 + [False] * 3


def test_long_sums_of_other_kinds_do_not_stick(backend):
    # Each addend is half of the float32 step at the first, so a running total never moves.
    values = np.ones((2**18, 2), np.float32)
    values[0] = 2**24
    x = ng.placeholder({"long": len(values), "A": 2})
    sums = [ng.sum(x, over="long"), ng.cumsum(x, "long")[-1], ng.positional(x).T.sum(1)]
    assert_allclose(backend.computation(sums, x)(values), 2**24 + 2**18 - 1, 1e-4)


def test_layer_norm_and_deviation_centre_first(backend):
    x = vector(3)
    results = [ng.layer_norm(x, "A", eps=0), ng.std(x), ng.positional(x).var()]
    got = backend.computation(results, x)([10000, 10001, 10002])
    assert_allclose(np.hstack(got), [-(1.5**0.5), 0, 1.5**0.5, (2 / 3) ** 0.5, 2 / 3], 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_query_with_every_key_masked_adds_nothing(backend, dtype):
    rng = np.random.default_rng(0)
    q, k, v = (
        ng.variable(axes, dtype, rng.standard_normal((2, 2)))
        for axes in ({"query": 2, "F": 2}, {"key": 2, "F": 2}, {"key": 2, "G": 2})
    )
    mask = ng.constant([[1, 1], [0, 0]], {"query": 2, "key": 2})
    both = ng.attention(q, k, v, key_axis="key", feature_axis="F", mask=mask)
    alone = ng.attention(q[0], k, v, key_axis="key", feature_axis="F")
    losses = [ng.sum(ng.sin(y)) for y in (alone, both[0], both)]
    slopes = [ng.deriv(loss, by) for loss in losses for by in (q, k, v)]
    output, *got = backend.computation([both, *slopes])()
    assert not output[1].any() and np.isfinite(got).all() and not got[0][1].any()
    assert_allclose(got[3:], got[:3] * 2, 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("length", [4, 300_000])
def test_updates_that_move_elements_read_old_values(backend, length):
    start = np.arange(1, length + 1)
    a, b, c, d = (ng.variable({"A": length}, initial_value=start) for _ in range(4))
    backwards = ng.constant(start[::-1] - 1, a.axes, np.int32)
    window = {"over": (), "window": {"A": "S"}, "padding": (1, 0)}
    updates = [
        ng.assign(a, a + ng.flip(a, "A")),
        ng.assign(b, b + ng.take(b, "A", backwards)),
        ng.assign(c, ng.put(c, "A", backwards, c)),
        ng.assign(d, ng.conv(d, ng.ones({"S": 2}), **window)),
    ]
    backend.computation(ng.doall(updates))()
    expected = [start + start[::-1], start + start[::-1], start[::-1], 2 * start - 1]
    assert_array_equal([backend.get(w) for w in (a, b, c, d)], expected)


def test_jit_and_views_of_storage_leave_earlier_results(backend):
    w = ng.variable({"A": 2}, initial_value=[1, 2])
    step = backend.computation([ng.flip(w, "A"), w[:1], ng.assign(w, w + 10)])
    kept, _ = step(), step()
    assert [value.tolist() for value in kept[:2]] == [[2, 1], [1]]
    with backend.as_default():
        compute = ng.jit(lambda x: x + 1)
        assert [compute(np.array([n])) for n in (1, 5)] == [[2], [6]]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64])
def test_positional_integer_division_by_a_constant_never_traps(backend, dtype):
    fed, least = vector(2, dtype), np.iinfo(dtype).min
    x = ng.positional(fed)
    results = [x // 0, x % 0, *([x // -1, x % -1] if least else [])]
    got = backend.computation(results, fed)([least, 7])
    assert [value.tolist() for value in got] == [[0, 0], [0, 0], [least, -7], [0, 0]][: len(got)]
