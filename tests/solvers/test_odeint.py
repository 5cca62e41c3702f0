import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import ngraph as ng
from ngraph.solvers import lbfgs, odeint

slow_on_cpu = pytest.mark.slow_on("cpu", "gpu")
both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])


@pytest.fixture
def native():
    """For tests with too many steps to interpret."""
    with ng.transformers.allocate_transformer("cpu").as_default():
        yield


def oscillator(y, t, mu, xp=ng):
    return xp.stack([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0] + xp.sin(t)])


def by_scipy(y0, mu, times, method="DOP853", rtol=1e-13):
    def f(t, y):
        return oscillator(y, t, mu, np)

    span = times[0], times[-1]
    return integrate.solve_ivp(f, span, y0, method, times, rtol=rtol, atol=rtol / 100)


@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-7), ("float32", 1e-4)])
def test_times_may_rise_repeat_and_fall(default, dtype, error):
    times = np.array([1, 1, 2, 2, 2.5, 0, -1])
    found = odeint(lambda y, t: -t * y, np.array([1, 2], dtype), times)
    assert found.converged
    assert found.y.dtype == dtype
    assert_allclose(found.y, np.outer(np.exp((1 - times**2) / 2), [1, 2]), rtol=error)


@pytest.mark.slow_on("numpy", "gpu")
def test_accuracy_and_work_are_those_of_scipy(default):
    y0, times = np.array([2.0, 0]), [0, 3, 6]
    found = odeint(lambda y, t: oscillator(y, t, 2.0), y0, times, rtol=1e-6)
    exact, peer = by_scipy(y0, 2.0, times).y.T, by_scipy(y0, 2.0, times, "RK45", 1e-6)
    assert abs(found.y - exact).max() < 3 * abs(peer.y.T - exact).max()
    assert 6 * found.steps < 1.2 * peer.nfev


@pytest.mark.slow
def test_trees_named_axes_and_complex_numbers(default):
    cell, time = ng.make_axis(2, "cell"), ng.make_axis(3, "time")
    times, rates = np.array([0, 0.5, 1]), ng.constant([1.0, 2], [cell], "float64")

    def solve(w):
        y0 = {"u": ng.tensor(np.ones(2), [cell]), "z": 1 + 0j}
        return odeint(
            lambda y, t: {"u": -rates * y["u"], "z": 1j * w * y["z"]}, y0, ng.tensor(times, [time])
        ).y

    y = solve(2.0)
    assert_allclose(y["u"], np.exp(-np.outer(times, [1, 2])), rtol=1e-7)
    assert_allclose(y["z"], np.exp(2j * times), rtol=1e-7)
    slope = ng.grad(lambda w: ng.sum(solve(w)["z"].imag, out_axes=()))(2.0)
    assert_allclose(slope, times @ np.cos(2 * times), rtol=1e-6)


@slow_on_cpu
@pytest.mark.parametrize(
    ("f", "y0", "times", "settings", "flag", "reached"),
    [
        (lambda y, t: -1e4 * y, 1.0, [0, 1e-5, 1, 1], {"max_steps": 20}, 1, 2),
        (lambda y, t: y * y, 1.0, [0, 0.5, 2, 0.5], {"rtol": 1e-3}, 2, 2),
        (lambda y, t: ng.sqrt(1 - t), 1.0, [0, 0.5, 2], {"rtol": 1e-3}, 3, 2),
        (lambda y, t: ng.where(t > 0, np.nan, y), 1.0, [0, 1], {"max_steps": 30}, 1, 1),
        (lambda y, t: ng.log(y), -1.0, [0, 1], {}, 3, 1),
        (lambda y, t: y, np.nan, [0, 1], {}, 3, 0),
        (lambda y, t: y, 1.0, [0, 1, np.inf, 2], {}, 3, 2),
        (lambda y, t: y, 1.0, [0, np.nan], {}, 3, 1),
        (lambda y, t: y, 1.0, [5], {}, 0, 1),
        (lambda y, t: 0 * y, 0.0, [0, 1e300], {"atol": 0}, 0, 2),
    ],
)
def test_flags(default, f, y0, times, settings, flag, reached):
    found = odeint(f, y0, times, **settings)
    assert (found.flag, found.converged) == (flag, flag == 0)
    assert np.isfinite(found.y[:reached]).all()
    assert np.isnan(found.y[reached:]).all()


@both_modes
@pytest.mark.slow
def test_derivatives_match_finite_differences_of_scipy(default, mode):
    def ours(p):
        return odeint(lambda y, t: oscillator(y, t, p[2]), p[:2], p[3:]).y

    def theirs(p):
        return by_scipy(p[:2], p[2], p[3:]).y.T

    p = np.array([2, 0, 1.5, 0.3, 1, 4])
    expected = np.stack([(theirs(p + d) - theirs(p - d)) / 2e-5 for d in 1e-5 * np.eye(6)], -1)
    assert_allclose(ng.jacobian(ours, mode=mode)(p), expected, atol=1e-6)


@pytest.mark.slow
@both_modes
@pytest.mark.parametrize(
    ("end", "expected"),
    [
        (lambda a: odeint(lambda y, t: -3 * y, a, [0, 1]), np.exp(-3)),
        (lambda a: odeint(lambda y, t: a * ng.cos(5 * t), 0.0, [0, 1]), np.sin(5) / 5),
        (lambda a: odeint(lambda y, t: -3 * y, 1.0, [0, 0.0, a]), -3),
        (lambda a: odeint(lambda y, t: ng.where(t > 1, 1.0, 0), 0.0, [0, 2 + a]), 1),
    ],
    ids=["equilibrium", "no forcing", "repeated time", "switch"],
)
def test_derivatives_where_the_steps_alone_would_give_wrong_ones(default, mode, end, expected):
    assert_allclose(ng.jacobian(lambda a: end(a).y[-1], mode=mode)(0.0), expected, rtol=1e-6)


def test_gradient_of_thousands_of_dissipative_steps_with_a_huge_limit(native):
    rate = ng.variable(initial_value=100.0, dtype="float64")

    def end():
        found = odeint(lambda y, t: rate * (ng.sin(t) - y), 1.0, [0, 60], max_steps=10**15)
        return found.y[-1], found.steps

    [slope], steps = ng.grad(end, [rate], has_aux=True)()
    k = 100
    assert steps > 16**3
    assert_allclose(
        slope, (2 * k * np.sin(60) + (k * k - 1) * np.cos(60)) / (k * k + 1) ** 2, rtol=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("outer", ["forward", "reverse"])
@both_modes
def test_second_derivatives(native, mode, outer):
    def ours(p):
        return odeint(lambda y, t: -p[1] * t * y * y, p[0], p[2:]).y[-1] ** 2

    def exact(p):
        return (1 / p[0] + p[1] * (p[-1] ** 2 - p[2] ** 2) / 2) ** -2

    p = np.array([1.5, 0.7, 0.2, 0.5, 1])
    found = ng.jacobian(ng.jacobian(ours, mode=mode), mode=outer)(p)
    assert_allclose(found, ng.hessian(exact)(p), atol=1e-6)


@pytest.mark.slow
def test_third_derivative(native):
    third = ng.grad(ng.grad(ng.grad(lambda a: odeint(lambda y, t: -a * y, 1.0, [0, 2]).y[-1])))
    assert_allclose(third(0.5), -8 / np.e, rtol=1e-6)


@pytest.mark.slow
@both_modes
def test_one_failure_in_a_batch_spoils_only_what_depends_on_it(default, mode):
    def reached(y0):
        y = odeint(lambda y, t: y * y, y0, [0, 0.25, 1], rtol=1e-5, max_steps=20).y
        return y[1], y[2]

    y0 = np.array([0.5, 2])
    early, late = ng.jacobian(ng.vmap(reached), mode=mode)(y0)
    assert_allclose(early, np.diag((1 - y0 / 4) ** -2), rtol=1e-4)
    assert_allclose(np.diag(late), [4, np.nan], rtol=1e-4)


@pytest.mark.slow
def test_open_lengths(default):
    traces = []

    def total(y0, times):
        return odeint(lambda y, t: traces.append(t) or -y, y0, times).y.sum()

    gradient = ng.jit(ng.grad(total), dynamic=True)
    for size, times in [(2, np.linspace(0, 0.2, 3)), (5, np.linspace(0, 0.2, 4))]:
        assert_allclose(gradient(np.ones(size), times), np.exp(-times).sum(), rtol=1e-7)
    assert len(traces) == 1


@pytest.mark.slow
def test_a_rate_is_fitted_through_the_solver_and_that_fit_has_a_derivative(native):
    times = np.linspace(0, 2, 5)

    def fitted(rate):
        def misfit(half):
            y = odeint(lambda y, t: -2 * half * y, 1.0, times).y
            return ng.sum((y - ng.exp(-rate * times)) ** 2)

        return lbfgs(misfit, 0.1).x

    assert_allclose(ng.grad(fitted, return_value=True)(1.4), [0.5, 0.7], rtol=1e-6)


@pytest.mark.slow
def test_gradient_under_two_maps_of_which_one_is_over_times(native):
    def total(rates, ends):
        def end(rate, t):
            return odeint(lambda y, t: -rate * y, 1.0, [0, t]).y[-1]

        return ng.vmap(lambda rate: ng.vmap(lambda t: end(rate, t))(ends))(rates).sum()

    rates, ends = np.array([1.0, 2]), np.array([0.5, 1, 2])
    by_rates, by_ends = ng.grad(total, argnums=(0, 1))(rates, ends)
    y = np.exp(-np.outer(rates, ends))
    assert_allclose(by_rates, -y @ ends, rtol=1e-6)
    assert_allclose(by_ends, -rates @ y, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"f": None}, "f must be a function"),
        ({"f": lambda y, t: y[:1]}, "the result of f has other axes"),
        ({"f": lambda y, t: 1j * y}, "f is complex, but y0 is real"),
        ({"times": 1.0}, "times must have one axis"),
        ({"times": []}, "at least one element"),
        ({"times": np.ones(2, complex)}, "times must be real"),
        ({"times": [0, 1j]}, "times must be real"),
        ({"rtol": -1}, "rtol must be"),
        ({"max_steps": 0}, "max_steps must be"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        odeint(**{"f": lambda y, t: y, "y0": np.ones(2), "times": [0, 1], **arguments})
