import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph.testing import ExecutorFactory, check_derivative, executor, is_flex_factory
from ngraph.testing.execution import numeric_derivative

A, B = ng.make_axes({"A": 2, "B": 3})
TABLE = np.arange(6.0).reshape(2, 3)


def test_executors_of_one_factory_share_storage(backend):
    w = ng.variable(())
    with ExecutorFactory() as factory:
        assert type(factory.transformer) is type(backend)
        factory.executor(ng.assign(w, 3))()
        assert factory.executor(w)() == 3


def test_executor_yields_the_callable(backend):
    x = ng.placeholder(())
    with executor(x + 1, x) as compute:
        assert compute(1) == 2


def test_jacobians_are_shaped_f_then_x(backend):
    x, w = ng.placeholder([B]), ng.placeholder([A, B])
    with ExecutorFactory() as factory:
        exact = factory.derivative(ng.dot(w, x), x, w)
        numeric = factory.numeric_derivative(ng.dot(w, x), x, 0.5, w)
    assert_array_equal([exact(np.ones(3), TABLE), numeric(np.ones(3), TABLE)], [TABLE, TABLE])


def test_the_jacobian_of_a_scalar_is_its_gradient(backend):
    x = ng.placeholder([A])
    with ExecutorFactory() as factory:
        assert factory.derivative(ng.dot(x, x), x)([1, 2]).tolist() == [2, 4]


def test_numeric_derivative_takes_forward_differences():
    x = np.array([1.0, 2.0])
    got = numeric_derivative(np.square, x, 0.5)
    assert_array_equal(got, np.float32([[2.5, 0], [0, 4.5]]), strict=True)
    assert x.tolist() == [1, 2]
    assert_allclose(numeric_derivative(np.square, 3.0, 1e-7), 6, 1e-6)


@pytest.mark.parametrize(("x", "fix"), [(np.arange(2), "floats"), (np.float32(1e9), "larger dx")])
def test_numeric_derivative_refuses_a_point_that_cannot_move(x, fix):
    with pytest.raises(ValueError, match=fix):
        numeric_derivative(np.square, x, 0.5)


def test_check_derivative_tells_right_from_wrong(backend):
    x, scale = ng.placeholder([A, B], np.float64), ng.placeholder(())
    check_derivative(scale * x * x, x, 1e-6, TABLE, [scale], [2], atol=1e-5)
    with pytest.raises(AssertionError):
        check_derivative(x * ng.stop_gradient(x), x, 1e-6, TABLE, atol=1e-5)


def test_no_factory_is_flex():
    assert is_flex_factory(ng.transformers.make_transformer_factory("numpy")) is False
