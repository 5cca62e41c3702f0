import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import solvers

DIAGONAL, FIRST = np.arange(1.0, 5), np.eye(4)[0]
RNG = np.random.default_rng(0)
ROOT, B = RNG.normal(size=(4, 4)), RNG.normal(size=4)
each_solver = pytest.mark.parametrize("solver", [solvers.cg, solvers.minres, solvers.minres_qlp])


@pytest.fixture(autouse=True)
def _interpreted():
    with ng.transformers.allocate_transformer("numpy").as_default():
        yield


@each_solver
def test_the_tangent_is_that_of_the_solution(solver):
    @ng.jit
    def f(b):
        return ng.jvp(solver(lambda v: DIAGONAL * v, b, rtol=1e-12).x, b, np.ones(4))

    assert_allclose([f(FIRST), f(0 * FIRST)], [1 / DIAGONAL] * 2)


def losses(solver):
    def loss(root, b, damp):
        a = root @ root.T
        x = solver(lambda v: a @ v, b, x0=B, damp=damp, precond=DIAGONAL, rtol=1e-13).x
        return (x**3).sum()

    return loss, lambda root, b, damp: (
        np.linalg.solve(root @ root.T + damp * np.eye(4), b) ** 3
    ).sum()


@each_solver
def test_gradients_by_the_right_side_and_by_what_matvec_closes_over(solver):
    (loss, exact), point, way = losses(solver), (ROOT, B, 0.7), (ROOT.T, DIAGONAL, 0.3)
    slopes = ng.grad(loss, argnums=(0, 1, 2))(*point)
    for n, slope in enumerate(slopes):
        ends = [
            exact(*(x + h * way[m] * (m == n) for m, x in enumerate(point))) for h in (1e-6, -1e-6)
        ]
        assert_allclose(np.sum(slope * way[n]), (ends[0] - ends[1]) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_second_derivatives_and_vmap(default, mode):
    def f(scale):
        return solvers.cg(lambda v: {"v": scale * DIAGONAL * v["v"]}, {"v": B}, rtol=1e-12).x["v"]

    scales = np.array([0.5, 2.0])
    found = ng.vmap(ng.jacobian(ng.jacobian(f, mode=mode), mode=mode))(scales)
    assert_allclose(found, 2 * B / DIAGONAL / scales[:, None] ** 3)


def test_a_derivative_whose_own_solve_runs_out_of_steps_is_nan():
    def f(b):
        result = solvers.cg(lambda v: DIAGONAL * v, b, maxiter=2)
        return result.converged, ng.deriv(result.x.sum(), b)

    converged, slope = ng.jit(f)(FIRST)
    assert converged and np.isnan(slope).all()


def test_a_variable_in_a_graph(backend):
    w = ng.variable({"i": 4}, np.float64, DIAGONAL)
    x = solvers.cg(lambda v: w * v, ng.constant(B, w.axes, np.float64), rtol=1e-12).x
    assert_allclose(backend.computation(ng.deriv(ng.sum(x), w))(), -B / DIAGONAL**2)


@each_solver
def test_a_derivative_is_linear_at_any_scale(solver):
    @ng.jit
    def f(weight):
        return ng.grad(lambda b: weight * solver(lambda v: 1e-4 * DIAGONAL * v, b).x.sum())(B)

    for weight in (1e-200, 1.0, 9e6, 1e200):
        assert_allclose(f(weight), weight * 1e4 / DIAGONAL, rtol=1e-6)


@pytest.mark.parametrize("solver", [solvers.minres, solvers.minres_qlp])
def test_a_derivative_is_accurate_where_the_residual_of_minres_says_little(solver):
    root = 2 * np.eye(30) - np.eye(30, k=1) - np.eye(30, k=-1)
    a = root @ root
    slope = ng.grad(lambda b: solver(lambda v: a @ v, b).x.sum())(a @ np.sin(np.arange(1, 31) / 10))
    assert_allclose(slope, np.linalg.solve(a, np.ones(30)), rtol=1e-5)


def test_the_derivative_of_a_least_squares_solution_by_its_right_side():
    singular = np.array([2.0, -4.0, 0.0, 1.0])
    slope = ng.grad(lambda b: solvers.minres_qlp(lambda v: singular * v, b).x.sum())(B)
    assert_allclose(slope, [0.5, -0.25, 0, 1], atol=1e-7)
