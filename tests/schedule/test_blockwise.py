"""Attention, and what is like it, without the matrix of scores."""

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.schedule.ir import BlockwiseKernel
from tests.variants import stressed


def causal(n):
    return ng.arange(n)[:, None] >= ng.arange(n)


def scores(q, k):
    return q @ k.swapaxes(-1, -2) / 2


def by_hand(q, k, v):
    s = ng.where(causal(q.shape[-2]), scores(q, k), -np.inf)
    weights = ng.exp(s - s.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def window(q, k, v):
    distance = ng.arange(q.shape[-2])[:, None] - ng.arange(k.shape[-2])
    return ng.attention(q, k, v, mask=(distance >= 0) & (distance < 5))


def added(q, k, v):
    mask = np.triu(np.full((q.shape[-2],) * 2, -np.inf, np.float32), 1)
    return ng.softmax(scores(q, k) + mask) @ v


def padded(q, k, v):
    n = q.shape[-2]
    return ng.attention(q, k, v, mask=causal(n) & (np.arange(n) % 3 > 0))


def capped(q, k, v):
    return ng.softmax(ng.tanh(scores(q, k)) * q.mean()) @ v


def barely_masked(q, k, v):
    return ng.softmax(ng.where(causal(q.shape[-2]), scores(q, k), -3.0)) @ v


def dropped(q, k, v, mask=True):
    kept = ng.uniform(ng.zeros((*q.shape[:-1], k.shape[-2])), key=ng.key(1)) > 0.2
    return ng.where(kept, ng.softmax(ng.where(mask, scores(q, k), -np.inf)), 0) @ v


FORMS = {
    "plain": (ng.attention, None),
    "causal": (lambda q, k, v: ng.attention(q, k, v, mask=causal(q.shape[-2])), (None, 0)),
    "tril": (
        lambda q, k, v: ng.attention(q, k, v, mask=np.tri(q.shape[-2], dtype=bool)),
        (None, 0),
    ),
    "shared keys": (lambda q, k, v: ng.attention(q, k[:, :1], v[:, :1]), None),
    "shared queries": (lambda q, k, v: ng.attention(q[:1], k, v), None),
    "few queries": (lambda q, k, v: ng.attention(q[..., :11, :], k, v), None),
    "by hand": (by_hand, (None, 0)),
    "window": (window, (-4, 0)),
    "added": (added, (None, 0)),
    "padded": (padded, (None, 0)),
    "capped": (capped, None),
    "barely masked": (barely_masked, None),
    "dropped": (dropped, None),
    "causal and dropped": (lambda *own: dropped(*own, causal(own[0].shape[-2])), (None, 0)),
}


def with_gradients(form, shape):
    q, k, v = (ng.placeholder(ng.zeros(shape).axes) for _ in range(3))
    y = form(q, k, v)
    cost = ng.sum(ng.sin(y))
    return ng.computation([y, *(ng.deriv(cost, x) for x in (q, k, v))], q, k, v)


@pytest.mark.parametrize("name", FORMS)
def test_blocks_match_numpy_and_threads_change_no_bit(name):
    (form, band), shape = FORMS[name], (2, 3, 37, 3)
    computation = with_gradients(form, shape)
    arrays = np.random.default_rng(0).normal(size=(3, *shape))
    expected = ngt.allocate_transformer("numpy", passes=False).add_computation(computation)(*arrays)
    steps = [stressed(threads).add_computation(computation) for threads in (1, 7)]

    alone, shared = (step(*arrays) for step in steps)

    for got, wanted in zip(alone, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5 * np.abs(wanted).max())
    assert [x.tobytes() for x in shared] == [x.tobytes() for x in alone]
    kernels = [k for k in steps[0].executable.schedule.kernels if isinstance(k, BlockwiseKernel)]
    assert len(kernels) == 2
    for kernel in kernels:
        whole = -kernel.queries.length, kernel.keys.length
        assert kernel.band == tuple(b if a is None else a for a, b in zip(band or whole, whole))


@pytest.mark.parametrize("name", ["plain", "causal", "by hand", "dropped"])
@pytest.mark.parametrize("threads", [2, 64])
def test_memory_is_linear_in_the_length(name, threads):
    def memory(length):
        computation = with_gradients(FORMS[name][0], (1, 4, length, 64))
        transformer = ngt.allocate_transformer("cpu", threads=threads)
        schedule = transformer.add_computation(computation).executable.schedule
        scratch = {x.buffer for k in schedule.kernels for s in k.stages for x in s.stores}
        return schedule.arena_bytes + sum(x.nbytes for x in scratch if x.tile)

    assert memory(16384) <= 8 * memory(2048)


def test_scores_that_are_a_result_are_computed_whole():
    q = ng.placeholder(ng.zeros((300, 4)).axes)
    weights = ng.softmax(q @ q.T)
    x = np.random.default_rng(0).normal(size=(300, 4))
    exact = np.exp(x @ x.T) / np.exp(x @ x.T).sum(1, keepdims=True)

    got = ngt.allocate_transformer("cpu").computation([weights, weights @ q], q)(x)

    np.testing.assert_allclose(got[0], exact, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(got[1], exact @ x, rtol=1e-4, atol=1e-5)


def test_a_query_without_keys_is_nan_in_a_softmax_and_zero_in_attention():
    def both(x):
        mask = ng.arange(40)[:, None] - 20 >= ng.arange(40)
        return ng.softmax(ng.where(mask, x @ x.T, -np.inf)) @ x, ng.attention(
            2 * x, x, x, mask=mask
        )

    with stressed().as_default():
        softmax, attention = ng.jit(both)(np.ones((40, 2), np.float32))

    assert np.isnan(softmax[:20]).all() and not attention[:20].any()
    np.testing.assert_allclose([softmax[20:], attention[20:]], 1, rtol=1e-6)


def test_attention_in_a_loop_reads_no_further_than_its_queries():
    rng = np.random.default_rng(0)
    q, keys = rng.normal(size=(13, 3)), rng.normal(size=(2, 9, 3))

    def attended(q, keys):
        return ng.scan(lambda _, k: (None, ng.attention(q, k, k)), None, keys)[1]

    with stressed().as_default():
        got = ng.jit(attended)(q, keys)

    weights = np.exp(q @ keys.swapaxes(1, 2) / 3**0.5)
    np.testing.assert_allclose(got, weights / weights.sum(-1, keepdims=True) @ keys, rtol=1e-12)
