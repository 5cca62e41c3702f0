import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph_cpu import CPUTransformer

X = np.array([[1.0, -2.0, 3.0], [0.5, 0.0, -1.0]], np.float32)


def test_a_training_step_shows_its_values_and_trains(default, monkeypatch):
    w, optimizer, seen = ng.variable(initial_value=np.ones(3)), ng.optim.SGD(0.5), []

    def loss(x):
        y = x @ w
        seen.append(repr(y))
        return y.sum() if y[0] > 0 else -y.sum()

    @ng.jit
    def step(x):
        gradients, value = ng.grad(loss, [w], return_value=True)(x)
        optimizer.update([w], gradients)
        seen.append(w.tolist())
        return value

    monkeypatch.setattr(CPUTransformer, "_executable", None)
    with ng.disable_jit():
        assert (step(X), step(X)) == (1.5, 3.625)
    assert seen[:2] == ["Op([ 2. , -0.5], dtype=float32)", [0.25, 2, 0]]
    assert_array_equal(w.value, 1)
    with pytest.raises(TypeError, match="needs a value"):
        step(X)


def test_compiled_code_is_passed_over_and_kept(default):
    calls = []
    f = ng.jit(lambda x: calls.append(0) or x + 1)
    f(X)
    with ng.disable_jit():
        assert_array_equal(f(X), X + 1)
        with ng.disable_jit(False):
            f(X)
    f(X)
    assert len(calls) == 2


def test_control_flow_is_pythons(default):
    seen = []

    def body(carry, row):
        seen.append(float(row.sum()))
        carry = ng.cond(row[1] < 0, lambda c: seen.append("yes") or c + row, lambda c: c * 2, carry)
        return carry, {"total": carry.sum(), "row": carry}

    def f(x):
        last, ys = ng.scan(body, x[0], x, reverse=True)
        halved = ng.while_loop(lambda c: c > 1, lambda c: c / 2, last.sum())
        return halved, ng.while_loop(lambda c: True, lambda c: c + 1, 0, max_steps=3), ys

    with ng.disable_jit():
        halved, count, ys = ng.jit(f)(X)
    assert seen == [-0.5, 2, "yes"] and (halved, count) == (0.75, 3)
    assert_array_equal(ys["total"], [6, 4])
    assert_array_equal(ys["row"], [3 * X[0], 2 * X[0]])


def test_loops_under_vmap_stay_ops(default):
    def steps(n):
        return ng.while_loop(lambda c: c[0] < 5, lambda c: (c[0] + n, c[1] + 1), (0.0, 0))[1]

    with ng.disable_jit():
        assert_array_equal(ng.vmap(steps)(np.array([1.0, 2.0, 5.0])), [5, 3, 1])


def test_named_axes_show_values_too(default):
    seen = []
    with ng.disable_jit():
        ng.jit(lambda x: seen.append(np.asarray(ng.sum(x, over="b"))), axes=("a", "b"))(X)
    assert_array_equal(seen[0], X.sum(1))


def test_the_step_uses_the_draw_that_was_seen(default):
    seen = []

    @ng.jit
    def f(x):
        y = ng.normal(x)
        seen.append(np.asarray(y))
        return y

    ng.seed(0)
    with ng.disable_jit():
        results = [f(X), f(X)]
    assert_array_equal(results, seen)
    assert not np.array_equal(*results)


def test_draws_that_nobody_looks_at_are_those_of_compiled_code(default):
    f = ng.jit(ng.uniform)
    ng.seed(1)
    compiled = f(X)
    ng.seed(1)
    with ng.disable_jit():
        assert_allclose(f(X), compiled)


def test_a_number_as_a_first_carry_takes_the_dtype_of_the_rest(default):
    with ng.disable_jit():
        assert ng.scan(lambda c, x: (c + x, c), 0, X[0])[1].dtype == np.float32
