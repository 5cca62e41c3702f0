"""The three linear solvers, against SciPy and the pseudo-inverse."""

import functools

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.schedule.ir import HostCall, RepeatWhile, all_steps
from ngraph.solvers import cg, minres, minres_qlp, trust_region_step

SIZE = 12
every_solver = pytest.mark.parametrize("solver", [cg, minres, minres_qlp])


def systems(kind, count=12, dtype=np.float64):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        q = np.linalg.qr(rng.normal(size=(SIZE, SIZE)))[0]
        values = rng.uniform(0.5, 5, SIZE)
        if "indefinite" in kind:
            values *= np.resize([1, -1], SIZE)
        if "singular" in kind:
            values[: 1 + seed % 6] = 0
        a, b = q * values @ q.T, rng.normal(size=SIZE)
        yield ((a + a.T) / 2).astype(dtype), (a @ b if "consistent" in kind else b).astype(dtype)


def compiled(solver, /, **fixed):
    return ng.jit(lambda a, b, **options: solver(lambda v: a @ v, b, **fixed, **options))


def assert_near(x, expected, tolerance):
    assert np.linalg.norm(x - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-12), (np.float32, 1e-6)])
@every_solver
def test_regular_systems(default, solver, dtype, rtol):
    solve = compiled(solver, rtol=rtol)
    for kind in ["definite"] if solver is cg else ["definite", "indefinite"]:
        for a, b in systems(kind, 6, dtype):
            result = solve(a, b)
            assert result.converged and result.residual <= rtol and result.x.dtype == dtype
            # The condition number is at most 10.
            assert_near(result.x, scipy.linalg.solve(np.float64(a), np.float64(b)), 20 * rtol)


@every_solver
def test_each_iterate_is_that_of_scipy(default, solver):
    solve, oracle = compiled(solver), getattr(scipy.sparse.linalg, solver.__name__.split("_")[0])
    [(a, b)] = systems("definite" if solver is cg else "indefinite", 1)
    diagonal, x0 = np.linspace(1, 3, SIZE), np.cos(np.arange(SIZE))
    for count in range(1, 7):
        result = solve(a, b, x0=x0, precond=diagonal, damp=0.25, maxiter=count)
        damped, inverse = a + 0.25 * np.eye(SIZE), np.diag(1 / diagonal)
        assert (result.flag, result.iterations, result.converged) == (8, count, False)
        assert_near(result.x, oracle(damped, b, x0, M=inverse, maxiter=count)[0], 1e-12)
        r = b - damped @ result.x
        if solver is cg:
            expected = np.linalg.norm(r) / np.linalg.norm(b)
            assert np.isnan([result.a_norm, result.a_cond]).all()
        else:
            size = result.a_norm * np.sqrt(result.x**2 @ diagonal) + np.sqrt(b @ inverse @ b)
            expected = np.sqrt(r @ inverse @ r) / size
        assert_allclose(result.residual, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("dtype", "rtol", "tolerance"),
    [
        (np.float64, 1e-12, 1e-7),
        (np.float32, 1e-4, 1e-2),
        (np.float32, 1e-6, 1e-3),
        (np.float32, 0, 1e-3),
    ],
)
@pytest.mark.parametrize("kind", ["singular", "singular indefinite", "singular consistent"])
def test_qlp_finds_the_shortest_least_squares_solution(default, kind, dtype, rtol, tolerance):
    solve = compiled(minres_qlp, rtol=rtol)
    for n, (a, b) in enumerate(systems(kind, 6)):
        result = solve(a.astype(dtype), b.astype(dtype), transfer_cond=[1.0, 5.0, 1e7][n % 3])
        assert_near(result.x, np.linalg.pinv(a, 1e-10) @ b, tolerance)


def test_qlp_does_not_take_growth_along_a_null_direction_for_convergence(default):
    solve = compiled(minres_qlp, rtol=1e-5)
    for a, b in [*systems("singular", 20), *systems("singular indefinite", 20)]:
        result = solve(np.float32(a), np.float32(b))
        assert result.flag not in (1, 3)
        assert np.linalg.norm(result.x) < 2 * np.linalg.norm(np.linalg.pinv(a, 1e-10) @ b)


def test_minres_finds_a_least_squares_solution(default):
    solve = compiled(minres)
    for a, b in systems("singular indefinite", 6):
        result = solve(a, b)
        assert result.converged
        assert_near(a @ result.x, a @ np.linalg.pinv(a, 1e-10) @ b, 1e-4)


@pytest.mark.parametrize(
    ("dtype", "rtol", "tolerance"), [(np.float64, 1e-14, 1e-7), (np.float32, 1e-6, 1e-3)]
)
def test_minres_returns_from_a_drift_along_a_null_direction(default, dtype, rtol, tolerance):
    solve = compiled(minres, rtol=rtol)
    for a, b in [*systems("singular", 6), *systems("singular indefinite", 6)]:
        result, shortest = solve(a.astype(dtype), b.astype(dtype)), np.linalg.pinv(a, 1e-10) @ b
        x_norm, r_norm, b_norm = map(np.linalg.norm, (result.x, b - a @ result.x, b))

        assert result.flag in (2, 9)
        assert_near(a @ result.x, a @ shortest, tolerance)
        assert x_norm < 100 * np.linalg.norm(shortest)
        assert_allclose(result.residual, r_norm / (result.a_norm * x_norm + b_norm), rtol=1e-3)


def test_qlp_moves_least_from_x0_in_the_norm_of_a_diagonal_preconditioner(default):
    solve, x0, diagonal = compiled(minres_qlp), np.cos(np.arange(SIZE)), np.linspace(1, 4, SIZE)
    half = np.diag(diagonal**-0.5)
    for a, b in systems("singular", 6):
        result = solve(np.float32(a), np.float32(b), x0=x0, precond=diagonal)
        inverse = half @ np.linalg.pinv(half @ a @ half, 1e-10) @ half
        assert_near(result.x, x0 + inverse @ (b - a @ x0), 1e-3)


@pytest.mark.parametrize("solver", [minres, minres_qlp])
@pytest.mark.parametrize(("least", "rtol"), [(5e-4, 1e-5), (5e-5, 1e-6)])
def test_a_small_eigenvalue_is_not_taken_for_zero(default, solver, least, rtol):
    solve = compiled(solver, rtol=rtol)
    for seed in range(6):
        rng = np.random.default_rng(seed)
        diagonal, b = np.append(least, rng.uniform(0.5, 5, 59)), rng.uniform(1, 2, 60)
        result = solve(np.float32(np.diag(diagonal)), np.float32(b))

        assert result.flag == 1
        assert_near(result.x, b / diagonal, rtol * 5 / least)


def test_transfer_cond_does_not_change_the_iterates_and_estimates_are_bounds(default):
    solve, [(a, b)] = compiled(minres_qlp, maxiter=8), systems("indefinite", 1)
    for transfer_cond in (1.0, 1.5, 2.0, 3.0, np.inf):
        result = solve(a, b, transfer_cond=transfer_cond)
        assert_near(result.x, scipy.sparse.linalg.minres(a, b, maxiter=8)[0], 1e-12)
        assert 0.5 < result.a_norm / np.linalg.norm(a, 2) <= 1
        assert 1 < result.a_cond <= np.linalg.cond(a)


@every_solver
def test_trees_with_named_axes_and_a_function_as_preconditioner(default, solver):
    one, two = ng.make_axis(2, "one"), ng.make_axis(3, "two")
    b = {"w": ng.placeholder([one, two], np.float64), "c": [ng.placeholder([], np.float64)]}

    def matvec(v):
        return {"w": 4 * v["w"] + v["c"][0], "c": [5 * v["c"][0] + ng.sum(v["w"], out_axes=())]}

    def precond(r):
        return {"w": ng.axes_with_order(r["w"], [two, one]) / 4, "c": [r["c"][0] / 5]}

    x = solver(matvec, b, precond=precond, rtol=1e-12).x
    w, c = default.computation([x["w"], x["c"][0]], b["w"], b["c"][0])(np.eye(2, 3), 2)
    a = np.block([[4 * np.eye(6), np.ones((6, 1))], [np.ones(6), 5]])
    assert_near(np.append(w, c), np.linalg.solve(a, np.append(np.eye(2, 3), 2)), 1e-12)


RAMP, ONES = np.arange(1.0, 7), np.ones(6)
GAP = np.array([0.0, 1, 2, 3, 4, 5])
NEAR_GAP = GAP + 1e-9 * np.eye(6)[0]
FLAGS = [
    *((solver, RAMP, 0 * ONES, {}, 0) for solver in (cg, minres, minres_qlp)),
    *((solver, RAMP, RAMP, {"x0": ONES}, 0) for solver in (cg, minres, minres_qlp)),
    *((solver, RAMP, ONES, {}, 1) for solver in (cg, minres, minres_qlp)),
    *((solver, RAMP, ONES, {"rtol": 0}, 3) for solver in (cg, minres, minres_qlp)),
    *((solver, RAMP, ONES, {"maxiter": 0}, 8) for solver in (cg, minres, minres_qlp)),
    *((solver, RAMP, np.eye(6)[2], {}, -1) for solver in (minres, minres_qlp)),
    *((solver, GAP, ONES, {}, 2) for solver in (minres, minres_qlp)),
    *((solver, 0 * ONES, ONES, {}, 2) for solver in (minres, minres_qlp)),
    *((solver, GAP[:2], ONES[:2], {"rtol": 0}, 4) for solver in (minres, minres_qlp)),
    *((solver, RAMP, ONES, {"x0": 1e20 * ONES}, 5) for solver in (minres, minres_qlp)),
    (minres_qlp, NEAR_GAP, ONES, {"rtol": 1e-14}, 6),
    (minres_qlp, RAMP, ONES, {"max_cond": 2}, 7),
    *((solver, RAMP, np.nan * ONES, {}, 9) for solver in (minres, minres_qlp)),
    (minres, RAMP, ONES, {"precond": lambda r: -r}, 9),
    (cg, RAMP - 4, ONES, {}, 10),
    (cg, 0 * ONES, ONES, {}, 10),
]


@pytest.mark.parametrize(("solver", "diagonal", "b", "options", "flag"), FLAGS)
def test_stop_flags(default, solver, diagonal, b, options, flag):
    result = solver(lambda v: diagonal * v, b, **options)

    assert (result.flag, result.converged) == (flag, flag <= 4)
    if flag <= 4:
        assert_allclose(diagonal**2 * result.x, diagonal * b, atol=1e-12)
    elif flag != 9:
        assert np.isfinite(result.x).all()


@every_solver
def test_there_is_one_product_an_iteration(default, solver):
    calls = ng.persistent_tensor(initial_value=0, dtype=np.int32)

    def matvec(v):
        calls.value += 1
        return RAMP * v

    assert solver(matvec, ONES).iterations == calls.value == 6


@every_solver
def test_a_solve_is_one_native_loop(solver):
    x = solver(lambda v: RAMP * v, ng.positional(ng.placeholder({"size": 6}, np.float64))).x
    call = ngt.allocate_transformer("cpu").add_computation(ng.computation(x, "all"))
    kinds = [type(step) for step in all_steps(call.executable.schedule.steps)]

    assert kinds.count(RepeatWhile) == 1 and HostCall not in kinds
    assert_allclose(call(ONES), 1 / RAMP)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matvec": np.eye(6)}, "matvec must be a function"),
        ({"matvec": lambda v: v[:3]}, "the result of matvec"),
        ({"x0": np.ones(3)}, "x0"),
        ({"precond": [ONES]}, "precond"),
        ({"precond": GAP}, "precond must be positive"),
        ({"rtol": -1}, "rtol"),
        ({"maxiter": 1.5}, "maxiter"),
        ({"damp": np.nan}, "damp"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    for solver in (cg, minres, minres_qlp, functools.partial(trust_region_step, max_kl=1)):
        given = dict(options)
        with pytest.raises(ValueError, match=message):
            solver(given.pop("matvec", lambda v: v), ONES, **given)


@pytest.mark.parametrize("solver", ["cg", "minres", "minres_qlp"])
def test_a_trust_region_step_ends_on_the_boundary(default, solver):
    [(a, b)] = systems("definite", 1)
    step, scale, solve = compiled(trust_region_step, solver=solver, damp=0.5, rtol=1e-12)(
        a, b, max_kl=0.01
    )
    a = a + 0.5 * np.eye(SIZE)
    assert_near(solve.x, np.linalg.solve(a, b), 1e-10)
    assert_allclose(step, scale * solve.x)
    assert_allclose(step @ a @ step / 2, 0.01)


def test_a_trust_region_step_is_zero_without_positive_curvature(default):
    solve = compiled(trust_region_step, max_kl=0.01)
    for a, b in [(RAMP, 0 * ONES), (-RAMP, ONES), (0 * ONES, ONES)]:
        step, scale, _ = solve(np.diag(a), b)
        assert_array_equal([*step, scale], 0)
