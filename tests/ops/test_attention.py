"""`causal=`, `bias=` and grouped keys, against NumPy."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng


def drawn(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def expected(q, k, v, causal=False, bias=0.0, mask=True):
    k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    queries, keys = q.shape[-2], k.shape[-2]
    seen = mask & (np.tri(queries, keys, keys - queries, bool) | (not causal))
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]) + bias) * seen
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v


@pytest.mark.parametrize("heads", [6, 3, 2, 1])
@pytest.mark.parametrize("queries, keys", [(4, 4), (2, 5), (5, 3), (1, 4)])
def test_causal_grouped_attention_by_position_and_by_name(heads, queries, keys):
    shapes = (2, 6, queries, 3), (2, heads, keys, 3), (2, heads, keys, 5), (6, queries, keys)
    q, k, v, bias, mask = drawn(*shapes, (2, 1, 1, keys))
    want = expected(q, k, v, True, bias, mask > -1)

    assert_allclose(ng.attention(q, k, v, causal=True, bias=bias, mask=mask > -1), want, atol=1e-12)

    named = ng.attention(
        *(ng.tensor(x, list(names)) for x, names in [(q, "NHTD"), (k, "NHSD"), (v, "NHSV")]),
        key_axis="S",
        feature_axis="D",
        causal=True,
        bias=ng.tensor(bias, list("HTS")),
        mask=ng.tensor(mask[:, 0, 0] > -1, list("NS")),
    )
    assert [axis.name for axis in named.axes] == list("NHTV")
    assert_allclose(ng.positional(named), want, atol=1e-12)


def test_gradients_of_grouped_causal_attention(default):
    arrays = drawn((2, 4, 3, 2), (2, 2, 5, 2), (2, 2, 5, 3), (4, 3, 5))

    def loss(arrays):
        return ng.sum(ng.attention(*arrays[:3], bias=arrays[3], causal=True) ** 2)

    for n, slope in enumerate(ng.grad(loss)(arrays)):
        way = np.random.default_rng(n).normal(size=slope.shape)
        ends = [
            [x + step * way if m == n else x for m, x in enumerate(arrays)]
            for step in (1e-6, -1e-6)
        ]
        high, low = ((expected(*end[:3], True, end[3]) ** 2).sum() for end in ends)
        assert_allclose((slope * way).sum(), (high - low) / 2e-6, rtol=1e-6)


def test_one_trace_serves_all_equal_lengths_and_another_the_rest(default):
    traces = []

    @ng.jit(dynamic=True)
    def attend(q, k, v):
        traces.append(1)
        return ng.attention(q, k, v, causal=True)

    for batch, queries, keys in [(2, 3, 7), (5, 9, 6), (3, 5, 5), (2, 6, 6)]:
        q, k, v = drawn((batch, 4, queries, 8), *[(batch, 2, keys, 8)] * 2)
        assert_allclose(attend(q, k, v), expected(q, k, v, True), atol=1e-12)
    assert len(traces) == 2


def test_causal_attention_along_axes_that_have_no_length(run):
    q, k, v = drawn((4, 3, 2), (2, 5, 2), (2, 5, 2))
    axes = [{"H": 4, "T": None, "D": 2}, *[{"H": 2, "S": None, "D": 2}] * 2]
    given = [
        ng.placeholder([ng.make_axis(n, a) for a, n in own.items()], np.float64) for own in axes
    ]
    y = ng.attention(*given, key_axis="S", feature_axis="D", causal="T")

    assert_allclose(run(y, dict(zip(given, (q, k, v)))), expected(q, k, v, True), atol=1e-12)


def test_a_cache_gives_what_the_whole_sequence_does(default):
    q, k, v = drawn((1, 4, 9, 3), (1, 2, 9, 3), (1, 2, 9, 3))
    cache = ng.KeyValueCache((1, 2, 16, 3), np.float64)

    @ng.jit(dynamic=["position"])
    def attend(q, k, v, position):
        return ng.attention(q, *cache.extended(k, v, position), causal=True)

    spans = [(0, 3), (3, 6), (6, 7), (7, 8), (8, 9)]
    parts = [attend(*(x[:, :, a:b] for x in (q, k, v)), a) for a, b in spans]
    assert_allclose(np.concatenate(parts, 2), expected(q, k, v, True), atol=1e-12)


@pytest.mark.parametrize(
    "heads, options, message",
    [
        (3, {}, "do not broadcast"),
        (4, {"bias": np.ones((2, 2), bool)}, "a bias must be floats"),
        (4, {"causal": "T"}, "the axes have no names"),
    ],
)
def test_what_does_not_fit_is_refused(heads, options, message):
    with pytest.raises(ValueError, match=message):
        ng.attention(*drawn((4, 2, 3), (heads, 2, 3), (heads, 2, 3)), **options)


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("heads", [4, 2])
def test_causal_attention_and_its_gradient_skip_the_tiles_ahead(heads, dynamic):
    q, k = (np.zeros((2, n, 512, 32), np.float32) for n in (4, heads))

    def loss(q, k, v):
        assert q.shape[3] == v.shape[3] == 32 and q.shape[1] == 4
        return ng.sum(ng.attention(q, k, v, causal=True) ** 2)

    with ng.transformers.allocate_transformer("cpu").as_default():
        text = str(ng.jit(ng.grad(loss, argnums=(0, 1, 2)), dynamic=dynamic).explain(q, k, k))
    assert set(re.findall(r"Blockwise\(.*band=\(.*, (\w+)\)", text)) == {"0"}
