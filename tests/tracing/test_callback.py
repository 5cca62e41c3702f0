import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng

X = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])


def test_trees_go_in_and_out(default):
    def host(given, name):
        assert type(given["x"]) is np.ndarray and name == "text"
        return {"top": given["x"].argmax(), "turned": given["x"].T * 1j}

    def f(x):
        like = {"top": ((), np.int32), "turned": (x.shape[::-1], complex)}
        return ng.callback(host, like, {"x": x + 1}, "text")

    jitted = ng.jit(f, dynamic=True)
    for x in (X, X[:, :2]):
        found = jitted(x)
        assert_array_equal(found["top"], np.int32(x.size - 1), strict=True)
        assert_array_equal(found["turned"], (x.T + 1) * 1j)


def test_it_runs_for_each_element_and_takes_a_derivative(default):
    @ng.custom_jvp
    def j0(x):
        value, slope = (ng.callback(f, x, x) for f in (scipy.special.j0, scipy.special.j1))
        return value, lambda dx: -slope * dx

    assert_allclose(ng.vmap(ng.grad(j0))(X[0]), -scipy.special.j1(X[0]))
    with pytest.raises(NotImplementedError, match="a callback has no derivative"):
        ng.grad(lambda x: ng.callback(np.exp, x, x))(1.0)


def test_calls_without_a_result_happen_once_and_in_order(default):
    seen = []

    def body(total, x):
        ng.callback(lambda x: seen.append(float(x)), None, x)
        return total + x * x, None

    assert_array_equal(ng.grad(lambda x: ng.scan(body, 0.0, x)[0])(X[0]), 2 * X[0])
    assert seen == [1, 2, 3]


def test_an_ordered_call_is_neither_merged_nor_moved(default):
    def f():
        def body(_, x):
            return None, ng.callback(counter.__next__, ((), int), ordered=True)

        return ng.scan(body, None, length=3)[1]

    counter = iter(range(9))
    assert ng.jit(f)().tolist() == [0, 1, 2]


def test_it_may_call_compiled_code(default):
    inner = ng.jit(lambda x: ng.exp(x) @ ng.exp(x).T)
    found = ng.jit(lambda x: ng.callback(inner, ((2, 2), float), -x) @ ng.tanh(x))(X)
    assert_allclose(found, np.exp(-X) @ np.exp(-X).T @ np.tanh(X))


def test_faults_reach_the_caller(default):
    with pytest.raises(ValueError, match=r"is float64\[3\], but `like` says float64\[2, 3\]"):
        ng.callback(lambda x: x[0], X, X)
    with pytest.raises(ValueError, match=r"is float64\[\], but `like` says int64\[\]"):
        ng.callback(np.sum, 0, X)
    with pytest.raises(ZeroDivisionError):
        ng.callback(lambda: 1 / 0, None)
