"""Derivatives of control flow, against finite differences of the same loops in NumPy."""

import numpy as np
import pytest

import ngraph as ng
from tests.tracing.helpers import (
    assert_close,
    differences,
    normal,
    second_differences,
    variable,
)

pytestmark = pytest.mark.usefixtures("default")


class Plain:
    """The functions of `ng` that the examples use, as Python's own control flow."""

    sin, tanh = np.sin, np.tanh

    def scan(body, carry, xs, reverse=False):
        ys = [None] * len(xs)
        for n in range(len(xs))[:: -1 if reverse else 1]:
            carry, ys[n] = body(carry, xs[n])
        return carry, np.array(ys)

    def while_loop(test, body, carry, max_steps):
        for _ in range(max_steps):
            carry = body(carry) if test(carry) else carry
        return carry

    def cond(pred, if_true, if_false, *operands):
        return (if_true if pred else if_false)(*operands)

    def remat(f):
        return f

    def vmap(f):
        return lambda xs: np.array([f(x) for x in xs])

    def put(x, axis, index, value):
        return np.where(np.arange(len(x)) == index, value, x)


def recurrent(m, x, reverse=False):
    def body(h, row):
        return m.tanh(h @ x[:2] + row + x[2]), h * row

    h, ys = m.scan(body, x[0], x, reverse=reverse)
    return (h * h).sum() + m.sin(ys * np.arange(3.0)[:, None]).sum()


def rotating_carries(m, x):
    def body(carry, row):
        a, b, c, count = carry
        return (b, c, m.sin(a + row * count), count + 1), None

    return m.scan(body, (np.ones(2), np.zeros(2), x[1], 0), x)[0][0].prod()


def nested_scans(m, x):
    def outer(h, row):
        return m.scan(lambda g, k: (m.tanh(g @ x[1:] * k + h), None), h, row)[0], None

    return m.scan(outer, x[0], x)[0].sum()


def lookups(m, x):
    def body(h, n):
        return m.put(m.sin(h * x[n]), 0, n % 2, h.sum()), None

    return m.scan(body, x[0], np.array([2, 1, 2]))[0].sum()


def counted_while(m, x, max_steps=5):
    def body(carry):
        return carry[0] + 1, m.sin(carry[1] @ x[1:]) + x[0]

    return m.while_loop(lambda carry: carry[0] < 3, body, (0, x[2]), max_steps)[1].prod()


def branches(m, x):
    def body(h, row):
        return m.cond(row[0] > 0, lambda h: m.sin(h * row), lambda h: h * h + x[0], h), None

    return m.scan(body, x[1], x)[0].sum()


def loops_in_branches(m, x):
    def f(row):
        return m.cond(row[0] > 0, lambda: recurrent(m, x * row), lambda: counted_while(m, x + row))

    return m.vmap(f)(x).sum()


def recomputed_steps(m, x):
    return m.scan(m.remat(lambda h, row: (m.tanh(h @ x[:2] + row), h)), x[2], x)[1].sum()


EXAMPLES = {
    "reversed": lambda m, x: recurrent(m, x, reverse=True),
    "cut_short": lambda m, x: counted_while(m, x, max_steps=2),
    "mapped_scan": lambda m, x: m.vmap(lambda row: recurrent(m, x * row))(x).sum(),
} | {
    f.__name__: f
    for f in (
        *(recurrent, rotating_carries, nested_scans, lookups, counted_while),
        *(branches, loops_in_branches, recomputed_steps),
    )
}
X, V = np.array([[0.5, -0.3], [-0.7, 0.4], [0.2, 0.9]]), normal(3, 2)


@pytest.mark.parametrize("f", EXAMPLES.values(), ids=EXAMPLES)
def test_first_and_second_derivatives_in_both_modes(f):
    @ng.jit
    def derivatives(x, v):
        y = f(ng, x)
        forward, reverse = ng.jvp(y, x, v), ng.deriv(y, x)
        over_forward = ng.jvp(forward, x, v), ng.deriv(forward, x)
        return y, forward, reverse, *over_forward, ng.jvp(reverse, x, v), ng.vjp(reverse, x, v)

    slope = differences(lambda x: f(Plain, x), X)
    curved = np.tensordot(second_differences(lambda x: f(Plain, x), X), V)
    expected = [f(Plain, X), np.sum(slope * V), slope, np.sum(curved * V), curved, curved, curved]

    for result, value in zip(derivatives(X, V), expected, strict=True):
        assert_close(result, value, 1e-5)


def test_a_while_loop_needs_max_steps_in_reverse_mode_only():
    def power(x):
        return ng.while_loop(lambda p: p < 20, lambda p: p * x, x)

    assert_close(ng.jit(lambda x: ng.jvp(power(x), x, 1.0))(np.float64(3)), 27)
    with pytest.raises(ValueError, match="max_steps"):
        ng.grad(power)(3.0)


def test_steps_and_branches_that_do_not_run_add_no_nan():
    def root(x):
        return ng.cond(x > 0, ng.sqrt, lambda x: 2 * x, x)

    def logs(x):
        return ng.while_loop(lambda x: x > 0, ng.log, x, max_steps=6)

    assert_close(ng.grad(root)(-1.0), 2)
    assert_close(ng.grad(logs)(2.0), 1 / (2 * np.log(2)))


def test_a_scan_of_length_zero_passes_the_error_to_its_first_carry():
    gradient = ng.grad(
        lambda h, w: ng.scan(lambda h, _: (h * w, h), h, length=0)[0], argnums=(0, 1)
    )

    assert gradient(2.0, 3.0) == (1, 0)


def test_state_in_a_variable_has_the_gradient_of_an_explicit_carry():
    start, xs = normal(3), normal(4, 3)
    w, state = variable(normal(3, 3)), variable(start)

    def explicit(m, w, h):
        return m.scan(lambda h, x: (m.tanh(h @ w + x),) * 2, h, xs)

    def cell(_, x):
        state.value = ng.tanh(state @ w + x)
        return None, state

    carried = ng.grad(lambda h: explicit(ng, w, h)[1].sum(), w, 0)(start)
    stored = ng.grad(lambda: ng.scan(cell, None, xs)[1].sum(), [w, state])()

    for by_w, by_start in (carried, stored):
        assert_close(by_w, differences(lambda w: explicit(Plain, w, start)[1].sum(), w.value))
        assert_close(by_start, differences(lambda h: explicit(Plain, w.value, h)[1].sum(), start))
    assert_close(state.value, explicit(Plain, w.value, start)[0])


def test_a_gradient_inside_a_loop_trains_its_variable():
    w = variable(1.0)

    def step(_, rate):
        gradient, loss = ng.grad(lambda: w * w, w, return_value=True)()
        w.value -= rate * gradient
        return None, loss

    def last_weight(rates):
        ng.scan(step, None, rates)
        return w

    assert_close(ng.scan(step, None, np.full(3, 0.25))[1], [1, 1 / 4, 1 / 16])
    w.value = 1
    # The last weight is (1 - 2a)(1 - 2b).
    assert_close(ng.grad(last_weight)(np.array([0.1, 0.2])), [-2 * 0.6, -2 * 0.8])


def test_deriv_reaches_a_variable_that_a_graph_loop_reads(default):
    T, F, G = ng.make_axis(3, "T"), ng.make_axis(2, "F"), ng.make_axis(2, "G")
    xs, w = ng.placeholder([F, T], np.float64), ng.variable([F, G], np.float64, X[:2])

    def body(h, x):
        return ng.tanh(ng.rename(ng.dot(h, w), {G: F}) + x), None

    def plain(w):
        return Plain.scan(lambda h, x: (np.tanh(h @ w + x), None), np.zeros(2), X)[0].sum()

    cost = ng.sum(ng.scan(body, ng.zeros([F], np.float64), xs, axis=T)[0])
    slope, curved = default.computation([ng.deriv(cost, w), ng.hvp(cost, w, V[:2])], xs)(X.T)

    assert_close(slope, differences(plain, X[:2]))
    assert_close(curved, np.tensordot(second_differences(plain, X[:2]), V[:2]), 1e-5)
