"""Reading and writing storage, inside traces and outside them."""

import gc
import operator
import threading
import weakref

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from tests.tracing.helpers import assert_close, variable


def test_value_reads_a_copy_and_sets_with_broadcasting(default):
    w = ng.variable(initial_value=np.zeros((2, 2)))
    w.value = [1, 2]
    w.value[0] = 9

    assert w.value.dtype == np.float32
    assert_close(default.get(w), [[1, 2], [1, 2]])
    with pytest.raises(ValueError, match="shape"):
        w.value = np.ones(3)


def test_traced_functions_share_the_transformer_of_the_process(backend):
    w = variable(1.0)
    ng.jit(lambda: ng.assign(w, 5))()

    assert ng.default_transformer() is ng.default_transformer() is not backend
    assert ng.default_transformer().transformer_name == backend.transformer_name
    assert (w.value, ng.default_transformer().get(w), backend.get(w)) == (5, 5, 1)


def test_values_survive_a_change_of_the_default_back_end(backend):
    w = variable(1.0)
    step = ng.jit(lambda: ng.assign(w, w * 2))
    for name in ("numpy", "cpu", "numpy"):
        ngt.set_transformer_factory(ngt.make_transformer_factory(name))
        step()

    assert w.value == 8


def test_as_default_nests_and_holds_for_one_thread(backend):
    w, other, seen = variable(0.0), ngt.make_transformer(), []
    step = ng.jit(lambda: ng.assign(w, w + 1))
    with backend.as_default():
        step()
        with other.as_default():
            step()
        step()
        thread = threading.Thread(target=lambda: seen.append(ng.default_transformer()))
        thread.start()
        thread.join()

    assert (backend.get(w), other.get(w)) == (2, 1)
    assert seen == [ng.default_transformer()]


def test_reading_what_only_another_transformer_wrote_is_an_error(backend):
    w = variable(1.0)
    read = ng.jit(lambda: w * 2)
    assert read() == 2
    backend.computation(ng.assign(w, 5))()

    for attempt in (lambda: w.value, read, read):
        with pytest.raises(ValueError, match=r"t\.get.*as_default"):
            attempt()
    w.value = 3
    assert read() == 6


def test_a_jitted_function_does_not_keep_a_transformer_alive(backend):
    w, transformer = variable(1.0), ngt.make_transformer()
    f = ng.jit(lambda: w * 2)
    with transformer.as_default():
        f()
    reference = weakref.ref(transformer)
    del transformer
    gc.collect()

    assert reference() is None


def test_writes_happen_in_program_order(default):
    w = variable(1.0)

    @ng.jit
    def f():
        before = w.value
        w.value = w + 1
        between = w * 10
        ng.assign(w, w * w)
        return before, between, w

    assert f() == (1, 20, 4)
    assert f() == (4, 50, 25)


def test_augmented_assignment_writes_and_evaluates_to_the_storage(default):
    w = variable(1.0)

    @ng.jit
    def f():
        x = w
        x += 5
        x *= 3
        x -= 2
        x /= 4
        return x is w

    assert f() is True
    assert w.value == 4


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, float) for name in ("ifloordiv", "imod", "ipow", "imatmul")]
    + [("iand", bool), ("ior", bool)],
)
def test_every_augmented_assignment_writes_in_a_trace_only(default, name, dtype):
    update = getattr(operator, name)
    start, other = np.array([[0, 5], [7, 9]], dtype), np.array([[2, 3], [4, 2]], dtype)
    if dtype is bool:
        other[1, 1] = False
    w = ng.variable(initial_value=start, dtype=dtype)

    assert update(w, other).has_value
    assert ng.jit(lambda x: update(w, x) is w)(other) is True
    assert_close(w.value, update(start, other))


@pytest.mark.parametrize(
    ("write", "error"),
    [
        (lambda w, i: operator.setitem(w, 0, 1), TypeError),
        (lambda w, i: operator.setitem(w * 2, i, 1), TypeError),
        (lambda w, i: ng.assign(w[i], 1), ValueError),
    ],
)
def test_a_write_to_an_item_suggests_what_works(default, write, error):
    w = variable([1.0, 2.0])

    with pytest.raises(error, match=r"\.at\[item\]\.set"):
        ng.jit(lambda i: write(w, i))(1)


def test_a_swap_through_values_needs_no_copy(default):
    a, b = variable([1.0]), variable([2.0])

    @ng.jit
    def swap():
        a.value, b.value = b.value, a.value

    swap()
    assert (a.value, b.value) == (2, 1)


def test_writes_to_slices_happen_in_program_order(default):
    start = np.arange(12.0).reshape(3, 4)
    w, expected = variable(start), start.copy()

    @ng.jit
    def f(x):
        old = w[0]
        ng.assign(w[0], w[1] + x)
        ng.set_item(w, (slice(None), 1), w[:, 2] * 2)
        ng.fill(w[1:][1, ::2], -1)
        return old, w[0]

    expected[0] = expected[1] + 1
    expected[:, 1] = expected[:, 2] * 2
    expected[2, ::2] = -1
    old, new = f(1.0)

    assert_close(old, start[0])
    assert_close(new, expected[0])
    assert_close(w.value, expected)


def test_derivatives_flow_through_writes(default):
    w = variable([1.0, 2.0, 3.0])

    def f(x):
        w.value = w * x
        ng.assign(w[0], x * x * x)
        return w.sum()

    by_w, by_x = ng.grad(f, w, argnums=0)(2.0)

    assert_close(by_w, [0, 2, 2])
    assert_close(by_x, 3 * 4 + 2 + 3)
    assert_close(w.value, [8, 4, 6])


def test_on_graph_ops_the_writes_run_with_the_result(backend):
    total, x = ng.variable([], initial_value=1), ng.placeholder([])

    @ng.jit
    def add(x):
        before = total.value
        total.value += x
        return before

    step = backend.computation([add(x), total], x)

    assert [step(2), step(3)] == [(1, 3), (3, 6)]


def test_a_write_may_depend_on_a_test_of_all_elements(default):
    w = ng.variable(initial_value=np.ones(2))
    f = ng.jit(lambda x: ng.assign(w, (w + 1) * (x > 0).all()) and None)

    f(np.ones(2))
    assert w.value.tolist() == [2, 2]
    f(np.arange(2.0))
    assert w.value.tolist() == [0, 0]
