"""Activations, normalisation, attention and sampling, by name and by position."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import ngraph as ng

A, B, C = ng.make_axes({"A": 2, "B": 3, "C": 4})
X = np.random.default_rng(0).standard_normal((2, 3, 4))


def root_mean_square(x):
    return np.sqrt((x * x).mean(1, keepdims=True) + 1e-5)


ALONG_B = {
    ng.logsumexp: special.logsumexp(X, 1),
    ng.softmax: special.softmax(X, 1),
    ng.log_softmax: special.log_softmax(X, 1),
    ng.norm: np.linalg.norm(X, axis=1),
    ng.std: X.std(1),
    ng.cumsum: X.cumsum(1),
    ng.flip: X[:, ::-1],
    ng.sort: np.sort(X, 1),
    ng.argsort: X.argsort(1),
    ng.rms_norm: X / root_mean_square(X),
    ng.layer_norm: (centred := X - X.mean(1, keepdims=True)) / root_mean_square(centred),
}


def test_an_axis_is_given_as_itself_by_name_or_by_position(run):
    late = ng.make_axis(name="B")
    x, y = ng.placeholder([A, late, C], np.float64), ng.placeholder([A, B, C], np.float64)
    forms = [(x, {"over": late}), (x, {"over": ["B"]}), (ng.positional(y), {"axis": -2})]
    results = [f(op, **keywords) for f in ALONG_B for op, keywords in forms]
    late.length = 3
    got = iter(run(results, {x: X, y: X}))
    for f, expected in ALONG_B.items():
        for _ in forms:
            assert_allclose(next(got), expected, rtol=1e-12, err_msg=f.__name__)


@pytest.mark.parametrize("f", [*ALONG_B, ng.categorical])
def test_an_axis_that_the_operand_lacks_is_named(f):
    with pytest.raises(ng.IncompatibleAxesError, match=r"no axis 'D'[\s\S]*\['A', 'B'\]"):
        f(ng.placeholder([A, B]), over="D")


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 3e-5), (np.float64, 1e-13)])
def test_activations_and_their_slopes_over_the_whole_range(run, dtype, rtol):
    v = np.float32([-1e30, -60, -9, -1, -1e-20, 0, 1e-20, 0.5, 9, 60, 1e30]).astype(np.float64)
    up, down = special.expit(v), special.expit(-v)
    inner = np.sqrt(8 / np.pi) * (v + 0.044715 * v**3)
    gate, steepness = special.expit(inner), np.sqrt(8 / np.pi) * (1 + 3 * 0.044715 * v**2)
    expected = {
        ng.softplus: (np.logaddexp(0, v), up),
        ng.log_sigmoid: (special.log_expit(v), down),
        ng.silu: (v * up, up + v * up * down),
        ng.gelu: (
            v * special.ndtr(v),
            special.ndtr(v) + v * np.exp(-v * v / 2) / np.sqrt(2 * np.pi),
        ),
        lambda x: ng.gelu(x, approximate=True): (
            v * gate,
            gate + v * gate * special.expit(-inner) * steepness,
        ),
    }
    x = ng.placeholder({"A": len(v)}, dtype)
    results = [op for f in expected for op in (f(x), ng.deriv(ng.sum(f(x)), x))]
    wanted = [values for pair in expected.values() for values in pair]
    assert_allclose(run(results, {x: v}), wanted, rtol=rtol, atol=np.finfo(dtype).tiny)


def test_sums_of_exponentials_and_squares_survive_extreme_values(run):
    x = ng.placeholder([C, A])
    values = [[1e30, 1e30], [-np.inf, 0], [-np.inf, -np.inf], [3e-30, 4e-30]]
    total, logs, norm = run([f(x, A) for f in (ng.logsumexp, ng.log_softmax, ng.norm)], {x: values})
    assert_allclose(total, [1e30, 0, -np.inf, np.log(2)], rtol=1e-6)
    assert_allclose(logs[:2], [[-np.log(2)] * 2, [-np.inf, 0]], rtol=1e-6)
    assert_allclose(norm, [2**0.5 * 1e30, np.inf, np.inf, 5e-30], rtol=1e-6)


def test_softmax_cross_entropy_has_no_cap_and_allows_masked_classes(run):
    z, labels = ng.placeholder([A, B]), ng.constant([0, 2], [A], np.int32)
    by_position = ng.positional(z), ng.positional(labels)
    losses = [
        ng.softmax_cross_entropy(z, labels, B),
        ng.softmax_cross_entropy(*by_position),
        ng.softmax_cross_entropy(by_position[0].T, by_position[1], axis=0),
    ]
    *got, slope = run(
        [*losses, ng.deriv(ng.sum(losses[0]), z)], {z: [[0, 500, 0], [1, -np.inf, 1]]}
    )
    assert_allclose(got, [[500, np.log(2)]] * 3, rtol=1e-6)
    assert_allclose(slope, [[-1, 1, 0], [0.5, 0, -0.5]], rtol=1e-6)


def test_dot_rename_split_and_merge_make_attention_heads(run):
    x = ng.placeholder([A, B, C], np.float64)
    heads = ng.split_axis(x, C, [ng.make_axis(2, "head"), ng.make_axis(name="F")])
    scores = ng.dot(heads, ng.rename(heads, {B: "key"}), over="F")
    merged = ng.merge_axes(scores, ["key", "head"], "M")
    split = X.reshape(2, 3, 2, 2)
    assert (scores.axes.names, merged.axes.names) == (("A", "B", "head", "key"), ("A", "B", "M"))
    assert_allclose(
        run(merged, {x: X}), np.einsum("abhf,akhf->abkh", split, split).reshape(2, 3, 6)
    )


def test_attention_with_late_lengths_and_dropout(run):
    query, key, feature = (ng.make_axis(name=name) for name in ["query", "key", "F"])
    q, k = ng.placeholder([query, feature]), ng.placeholder([key, feature])
    one_hot = ng.equal(ng.arange(key), ng.arange(B))
    weights, dropped = (
        ng.attention(q, k, one_hot, key_axis=key, feature_axis=feature, dropout=rate)
        for rate in (0.0, 0.5)
    )
    query.length, key.length, feature.length = 6, 3, 4
    ng.seed(0)
    weights, dropped = run([weights, dropped], {q: X.reshape(6, 4), k: X[0]})
    assert_allclose(weights, special.softmax(X.reshape(6, 4) @ X[0].T / 2, 1), rtol=1e-5)
    assert set(np.round(dropped / weights, 4).ravel()) == {0, 2}


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda x: ng.attention(x, x, x, key_axis=A, feature_axis=B), r"ng\.rename\(q, \{'A'"),
        (lambda x: ng.attention(x[0], x, x), "give key_axis and feature_axis"),
        (lambda x: ng.attention(x[0], x, x[0], key_axis=A, feature_axis=B), "no axis 'A'"),
        (lambda x: ng.attention(*map(ng.ones, [(2, 3), (4, 2), (4, 2)])), "queries, features"),
        (lambda x: ng.attention(*[ng.ones((2, 3))] * 3, mask=np.ones((2, 3))), "does not fit"),
        (lambda x: ng.attention(*[ng.ones((2, 3))] * 3, key_axis=0), "have no names"),
        (lambda x: ng.softmax_cross_entropy(x, x, B), "cross_entropy_multi"),
        (lambda x: ng.softmax_cross_entropy(ng.ones((2, 3)), np.ones((2, 1))), "does not fit"),
        (lambda x: ng.dot(x, x[0], over=A), "no axis 'A'"),
        (lambda x: ng.rename(x, {A: B}), "'B' twice"),
        (lambda x: ng.split_axis(x, B, {"P": 2, "Q": None}), "as many elements"),
        (lambda x: ng.dropout(x, 1.5), "rate is 1.5"),
        (lambda x: ng.gelu(x, "tanh"), "True or False"),
        (lambda x: ng.categorical(x, B, key=3), "not a random key"),
    ],
)
def test_a_bad_call_says_what_is_wrong(build, words):
    with pytest.raises(ValueError, match=words):
        build(ng.placeholder([A, B]))


def test_dropout_keeps_the_mean_and_its_gradient_uses_the_same_draw(run):
    x = ng.placeholder({"A": 100, "B": 100})
    y = ng.dropout(x, 0.75)
    others = [ng.dropout(x, 0.75, training=False), ng.dropout(x, 0), ng.dropout(x, 1)]
    ng.seed(0)
    dropped, slope, *others = run([y, ng.deriv(ng.sum(y), x), *others], {x: 1})
    assert_array_equal(dropped, slope)
    assert set(dropped.ravel()) == {0, 4}
    # Five standard deviations.
    assert abs(dropped.mean() - 1) < 5 * np.sqrt(3 / dropped.size)
    assert len(np.unique(dropped, axis=0)) == 100 == len(np.unique(dropped.T, axis=0))
    assert [set(value.ravel()) for value in others] == [{1}, {1}, {0}]


def test_categorical_follows_its_logits(run):
    chances = np.array([0.1, 0, 0.6, 0.3])
    logits = ng.broadcast(ng.log(ng.constant(chances, [C])) + 1e4, {"N": 4000, "C": 4})
    ng.seed(0)
    for draws in run([ng.categorical(logits, C), ng.categorical(ng.positional(logits))]):
        spread = np.sqrt(chances * (1 - chances) / 4000)
        assert (abs(np.bincount(draws, minlength=4) / 4000 - chances) <= 5 * spread).all()


def test_a_key_makes_a_draw_pure(backend):
    first, second = ng.split_key(ng.key(7), 2)
    draws = backend.computation([ng.normal([C], key=key) for key in (first, first, second)])
    a, b, c = draws()
    assert_array_equal(draws(), [a, a, c])
    assert (a == b).all() and (a != c).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_floats_are_summed_in_float32(run, dtype):
    long = ng.make_axis(4096, "long")
    x, table = ng.placeholder([long], dtype), ng.variable([A], dtype)
    looked_up = ng.sum(ng.take(table, A, ng.zeros([long], np.int32)))
    sums = [
        ng.sum(x),
        ng.dot(x, x),
        ng.cumsum(x, long)[-1],
        ng.conv(x, ng.rename(x, {long: "S"}), over=(), window={long: "S"})[0],
        ng.deriv(looked_up, table)[0],
    ]
    # The totals and the squares on the way exceed the greatest float16.
    large = 1024 * x
    means = [ng.mean(large), ng.avg_pool(large, {long: 4096})[0], ng.rms_norm(large)[0] * 1024]
    got = run([*sums, *means], {x: 1})
    assert {value.dtype for value in got} == {np.dtype(dtype)}
    assert list(map(float, got)) == [4096] * 5 + [1024] * 3


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_uniform_half_floats_stay_below_the_upper_end(run, dtype):
    ng.seed(0)
    draws = np.float32(run(ng.uniform(ng.zeros({"A": 30000}, dtype))))
    assert draws.min() >= 0 and 0.99 < draws.max() < 1


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_bias_and_a_relu_keep_their_derivatives_behind_max_pool(run, is_renamed):
    x = ng.constant([[1, -5, -4, -3], [-1, 2, 7, 7]], {"C": 2, "W": 4})
    bias = ng.constant([1, -3], {"C": 2})
    shifted = x + bias
    active = ng.relu(shifted)
    if is_renamed:
        # The names change places, which a bias has to follow.
        turned = ng.cast_axes(ng.axes_with_order(active, active.axes[::-1]), {"C": 4, "W": 2})
        pooled = ng.axes_with_order(ng.max_pool(turned, {"C": 2}), {"W": 2, "C": 2})
    else:
        pooled = ng.max_pool(active, {"W": 2})
    cost = ng.sum(pooled)
    values = run([pooled, *(ng.deriv(cost, by) for by in (x, bias, shifted, active))])
    passed, chosen = [[1, 0, 0, 0], [0, 0, 1, 0]], [[1, 0, 1, 0], [1, 0, 1, 0]]
    for value, expected in zip(values, [[[2, 0], [0, 4]], passed, [1, 1], passed, chosen]):
        np.testing.assert_array_equal(value, expected)
