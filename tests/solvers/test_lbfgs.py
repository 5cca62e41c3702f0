import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import ngraph as ng
from ngraph.solvers import lbfgs

slow_on_cpu = pytest.mark.slow_on("cpu", "gpu")


def rosenbrock(x):
    return ng.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def spd(size, condition):
    q = np.linalg.qr(np.random.default_rng(0).standard_normal((size, size)))[0]
    return q * np.geomspace(1, condition, size) @ q.T


def logarithm(a, **settings):
    return lbfgs(lambda x: ng.exp(x) - a * x, 0.0, **settings)


@pytest.mark.parametrize(
    ("dtype", "size", "error"),
    [
        ("float64", 2, 1e-7),
        ("float32", 2, 1e-4),
        pytest.param("float64", 30, 1e-7, marks=pytest.mark.slow),
    ],
)
def test_rosenbrock_takes_about_as_many_evaluations_as_in_scipy(default, dtype, size, error):
    x0 = np.resize([-1.2, 1], size)
    found = lbfgs(rosenbrock, x0.astype(dtype))
    options = {"gtol": 1e-8, "ftol": 0}
    peer = optimize.minimize(
        optimize.rosen, x0, jac=optimize.rosen_der, method="L-BFGS-B", options=options
    )
    assert found.converged
    assert found.x.dtype == found.value.dtype == found.gradient.dtype == dtype
    assert_allclose(found.x, 1, atol=error)
    assert found.iterations < found.evaluations < 1.3 * peer.nfev


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "condition", "error"), [("f8", 1e4, 1e-6), ("f4", 1e2, 1e-3)])
def test_ill_conditioned_quadratic(default, dtype, condition, error):
    a, b = spd(8, condition).astype(dtype), np.arange(8, dtype=dtype)
    found = lbfgs(lambda x: x @ a @ x / 2 - b @ x, np.zeros(8, dtype))
    assert found.converged
    assert_allclose(found.x, np.linalg.solve(a.astype("f8"), b), atol=error)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-6), ("float32", 1e-4)])
def test_logistic_regression_on_a_tree_with_named_axes(default, dtype, error):
    rng = np.random.default_rng(0)
    data, signs = np.c_[rng.standard_normal((300, 4)), np.ones(300)], rng.choice([-1.0, 1], 300)
    peer = optimize.root(
        lambda w: data.T @ (signs * special.expit(-signs * (data @ w))), np.zeros(5)
    )
    row, feature = ng.make_axis(300, "row"), ng.make_axis(4, "feature")
    x, t = ng.constant(data[:, :4], [row, feature], dtype), ng.constant(signs, [row], dtype)

    def loss(p):
        return ng.sum(ng.softplus(-t * (ng.dot(x, p["w"]) + p["b"])), out_axes=())

    found = lbfgs(loss, {"w": ng.tensor(np.zeros(4, dtype), [feature]), "b": np.zeros((), dtype)})
    assert found.converged
    assert_allclose(np.r_[found.x["w"], found.x["b"]], peer.x, atol=error)
    assert lbfgs(loss, found.x | {"w": ng.tensor(found.x["w"], [feature])}, gtol=0).converged


@slow_on_cpu
@pytest.mark.parametrize(
    ("f", "x0", "minimum"),
    [
        (lambda x: 1e3 * x - ng.log(x), 0.5, 1e-3),
        (lambda x: ng.where(x > 0, 1e6 * (x - 0.01) ** 2, np.inf), 0.5, 0.01),
        (lambda x: ng.where(x > 0, (x - 0.01) ** 2, -np.inf), 0.5, 0.01),
        (lambda x: ng.sqrt(1 + (x - 1e6) ** 2), 0.0, 1e6),
        (lambda x: 1e20 + (x - 3) ** 2, 0.0, 3),
        (lambda x: 1e30 * (x * x - 2) ** 2, 1.0, 2**0.5),
    ],
    ids=["nan", "inf", "minus inf", "far", "offset", "steep"],
)
def test_awkward_functions(default, f, x0, minimum):
    found = lbfgs(f, x0)
    assert found.converged
    assert_allclose(found.x, minimum, rtol=1e-7)


@ng.custom_jvp
def square_with_wrong_slope(x):
    return x * x, lambda dx: -2 * x * dx


@slow_on_cpu
@pytest.mark.parametrize(
    ("f", "x0", "settings", "flag"),
    [
        (rosenbrock, np.ones(2), {"maxiter": 0}, 0),
        (lambda x: (x * x - 2) ** 2, 1.0, {"gtol": 0}, 1),
        (rosenbrock, np.zeros(2), {"maxiter": 3}, 2),
        (lambda x: -x, 1.0, {"maxiter": 3}, 2),
        (square_with_wrong_slope, 1.0, {}, 3),
        (lambda x: ng.where(x < 2, -x, np.nan), 1.0, {}, 3),
        (lambda x: -ng.exp(x), 1.0, {}, 3),
        (lambda x: abs(x[0] - 1) + 10 * abs(x[1] - x[0]), np.array([0, 0.3]), {}, 3),
        (ng.log, -1.0, {}, 4),
        (ng.sqrt, 0.0, {}, 4),
        (lambda x: ng.exp(-x), np.inf, {}, 4),
    ],
)
def test_flags(default, f, x0, settings, flag):
    found = lbfgs(f, x0, **settings)
    assert (found.flag, found.converged) == (flag, flag < 2)
    assert found.iterations <= settings.get("maxiter", 100)
    if flag == 4:
        assert (found.x, found.iterations, found.evaluations) == (x0, 0, 1)


def test_f_is_traced_once_and_derivatives_are_those_of_the_minimum(default):
    calls = []

    def x(a):
        return lbfgs(lambda x: calls.append(x) or ng.exp(x) - a * x, 0.0).x

    # The first search starts at its minimum, so there are no steps to differentiate.
    assert_allclose(ng.vmap(ng.grad(x))(np.array([1.0, 4.0])), [1, 1 / 4], rtol=1e-7)
    assert len(calls) == 1


@pytest.mark.slow
@pytest.mark.parametrize("inner", ["forward", "reverse"])
@pytest.mark.parametrize("outer", ["forward", "reverse"])
def test_second_derivatives_of_x_and_value(default, inner, outer):
    def both(a):
        found = ng.vmap(logarithm)(a * np.array([1.0, 2.0]))
        return found.x.sum(), found.value[0]

    first = ng.jacobian(both, mode=inner)
    assert_allclose(first(3.0), [2 / 3, -np.log(3)], rtol=1e-7)
    assert_allclose(ng.jacobian(first, mode=outer)(3.0), [-2 / 9, -1 / 3], rtol=1e-7)


@slow_on_cpu
def test_gradient_by_a_variable_and_none_by_the_start(default):
    a, b = spd(5, 100), ng.variable(initial_value=np.ones(5), dtype="float64")

    def total(x0):
        return lbfgs(lambda x: x @ a @ x / 2 - b @ x, x0).x.sum()

    [by_b], by_start = ng.grad(total, [b], 0)(np.zeros(5))
    assert_allclose(by_b, np.linalg.solve(a, np.ones(5)), rtol=1e-9)
    assert not by_start.any()


@slow_on_cpu
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_derivative_is_nan_without_convergence(default, mode):
    assert np.isnan(ng.jacobian(lambda a: logarithm(a, maxiter=1).x, mode=mode)(5.0))


@pytest.mark.slow
def test_placeholders_and_open_lengths(default, run):
    a = ng.placeholder((), dtype="float64")
    x = logarithm(a).x
    assert_allclose(run([x, ng.deriv(x, a)], {a: 2.0}), [np.log(2), 0.5], rtol=1e-7)
    traces = []

    @ng.jit(dynamic=True)
    def logarithms(a, gtol):
        traces.append(a)
        return lbfgs(lambda x: ng.sum(ng.exp(x) - a * x), 0 * a, gtol=gtol).x

    for a in (np.arange(2.0, 5), np.arange(2.0, 7)):
        assert_allclose(logarithms(a, 1e-10), np.log(a), rtol=1e-9)
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"f": 3}, ValueError, "f must be a function"),
        ({"f": lambda x: x}, TypeError, "float scalar"),
        ({"x0": {}}, ValueError, "x0 holds no tensor"),
        ({"x0": np.ones(2, complex)}, ValueError, "x0 must be real"),
        ({"gtol": -1}, ValueError, "gtol must be"),
        ({"maxiter": 0.5}, ValueError, "maxiter must be"),
        ({"history": 0}, ValueError, "history must be"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        lbfgs(**{"f": rosenbrock, "x0": np.ones(2), **arguments})


def test_f_may_not_write():
    count = ng.variable(initial_value=0.0).named("count")

    def f(x):
        count.value += 1
        return x * x

    with pytest.raises(ValueError, match="f writes count"):
        lbfgs(f, 1.0)
