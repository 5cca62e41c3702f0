"""Axes that have no length when a computation is made."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph.optim import SGD


@pytest.fixture
def N():
    return ng.make_axis(name="N")


@pytest.fixture
def compilations(backend, monkeypatch):
    programs, compile = [], backend.compile
    monkeypatch.setattr(backend, "compile", lambda x: programs.append(x) or compile(x))
    return programs


def test_one_compilation_trains_on_batches_of_any_size(backend, compilations, N):
    F = ng.make_axis(3, "F")
    x, y, w = ng.placeholder([F, N]), ng.placeholder([N]), ng.variable([F])
    loss = ng.mean(ng.square(ng.dot(x, w) - y), over=N)
    step = backend.computation([loss, SGD(0.1)(loss)], x, y)

    rng, expected = np.random.default_rng(0), np.zeros(3)
    for n in (4, 100, 3, 17):
        a, b = rng.normal(size=(3, n)), rng.normal(size=n)
        assert_allclose(step(a, b)[0], np.mean((expected @ a - b) ** 2), 1e-5)
        expected -= 0.1 * 2 * a @ (expected @ a - b) / n

    assert_allclose(backend.get(w), expected, 1e-4)
    assert (len(compilations), N.length) == (1, None)


def test_arguments_that_disagree_name_the_axis_before_any_write(backend, N):
    x, y, count = ng.placeholder([N]), ng.placeholder([N]), ng.variable(())
    step = backend.computation([x + y, ng.assign(count, count + 1)], x, y)

    for other in (4, 1):
        with pytest.raises(ValueError, match=f"axis 'N' is 3 long .* but {other}"):
            step(np.ones(3), np.ones(other))
    with pytest.raises(ValueError, match="no value gives axis 'N' a length"):
        step(1, 2)
    assert backend.get(count) == 0
    assert_array_equal(step(feed_dict={x: [1, 2], y: 10})[0], [11, 12])


def test_a_length_that_an_index_or_a_window_does_not_fit_is_named_before_any_write(backend):
    T, count = ng.make_axis(name="time"), ng.variable(())
    x = ng.placeholder([T])
    write = ng.assign(count, count + 1)
    picked = backend.computation([x[4], write], x)
    pooled = backend.computation([ng.max_pool(x, {T: 4}), write], x)

    assert picked(np.arange(9))[0] == 4
    assert_array_equal(pooled(np.arange(9))[0], [3, 7])
    with pytest.raises(IndexError, match="index 4 is outside the axis time=4"):
        picked(np.arange(4))
    with pytest.raises(ValueError, match="does not fit the axis time=3"):
        pooled(np.arange(3))
    assert backend.get(count) == 2


def test_open_axes_can_exchange_names(backend):
    x = ng.placeholder({"A": None, "B": None})
    compute = backend.computation(ng.sum(ng.rename(x, {"A": "B", "B": "A"}), over="A"), x)

    assert_array_equal(compute(np.ones((2, 3))), [3, 3])


def test_fixed_axes_beside_open_ones_are_still_checked(backend, N):
    x = ng.placeholder([N, ng.make_axis(3, "F")])
    compute = backend.computation(x + 1, x)

    with pytest.raises(ValueError, match=r"expects shape \(5, 3\), but was given \(5, 4\)"):
        compute(np.ones((5, 4)))
    with pytest.raises(ValueError, match="one dimension for each axis"):
        compute(np.ones((2, 5, 3)))


def test_an_axis_that_gets_a_length_later_does_not_change_a_computation_silently(backend, N):
    x = ng.placeholder([N])
    compute = backend.computation(ng.mean(x, over=N), x)
    assert compute([1, 3]) == 2
    N.length = 7

    assert compute([1, 2, 6]) == 3
    with pytest.raises(ValueError, match="make the computation again"):
        compute([5])


def test_threads_may_call_with_different_lengths(backend, N):
    x = ng.placeholder([N])
    compute = backend.computation(ng.cumsum(x, over=N) / ng.batch_size(x), x)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: compute(np.ones(n)), [*range(1, 40)] * 3))

    for y in results:
        assert_allclose(y, np.arange(1, len(y) + 1) / len(y), 1e-6)


def test_an_open_computation_is_explained_before_and_after_a_call(backend, N):
    x = ng.placeholder([N])
    op = ng.computation(ng.exp(x), x)

    assert "float32[L0]" in str(backend.explain(op))
    assert "float32[L0]" in str(backend.add_computation(op).explain(np.ones(3)))
