"""Solves, Cholesky factors and determinants, as native code and through LAPACK."""

import itertools
import re
from functools import partial
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose
from scipy.linalg import lapack

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.ops.linalg.unrolled import LARGEST_SIDE
from tests.array_api.test_linalg_derivatives import check_two_orders

LARGE = LARGEST_SIDE + 1
SIDES = [3, LARGE]
la = ng.linalg
# Each takes a matrix and the keyword `on_failure`.
FAILING = {
    "solve": lambda a, **how: la.solve(a, np.ones(a.shape[-1]), **how),
    "solve_triangular": lambda a, **how: la.solve_triangular(a, np.ones(a.shape[-1]), **how),
    "cho_solve": lambda a, **how: la.cho_solve(a, np.ones(a.shape[-1]), **how),
    "inv": la.inv,
    "cholesky": la.cholesky,
}


@pytest.fixture
def interpreted():
    with ngt.allocate_transformer("numpy").as_default():
        yield


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def positive(*shape):
    a = normal(*shape, shape[-1])
    return a @ a.mT + np.eye(shape[-1])


def host_calls(f, *args):
    return re.findall(r"CallOut\(name='(\w+)'", str(ng.jit(f).explain(*args)))


def slow_but(values, *quick):
    return [x if x in quick else pytest.param(x, marks=pytest.mark.slow) for x in values]


@pytest.mark.parametrize("side", slow_but(range(1, LARGE + 1), 1, 3, LARGE))
def test_values_agree_with_lapack(default, side):
    a, b, p = normal(20, side, side), normal(20, side, 2, seed=1), positive(20, side)

    def results(la, a, b, p):
        return la.solve(a, b), la.inv(a), la.det(a), *la.slogdet(a), la.cholesky(p)

    got = ng.jit(partial(results, la))(a, b, p)
    for x, expected in zip(got, results(np.linalg, a, b, p), strict=True):
        assert_allclose(x, expected, rtol=1e-10, strict=True)


@pytest.mark.parametrize("side", [6, LARGE])
def test_a_solve_is_backward_stable_and_float32_is_rounded_once(interpreted, side):
    a, b = scipy.linalg.hilbert(side)[::-1].copy(), normal(side)
    a[0, 0] = 1e-20
    x = np.asarray(la.solve(a, b))
    assert abs(a @ x - b).max() < 4e-16 * (abs(a) @ abs(x)).max()
    a, b = a.astype("f"), b.astype("f")
    assert_allclose(la.solve(a, b), np.linalg.solve(a.astype("d"), b), rtol=1e-7)


@pytest.mark.parametrize("side", SIDES)
def test_triangular_solves_read_only_their_triangle(interpreted, side):
    a, b = normal(side, side) + 3 * np.eye(side), normal(side, 2)
    for lower, trans, unit in itertools.product([False, True], [0, "T"], [False, True]):
        options = {"lower": lower, "trans": trans, "unit_diagonal": unit}
        is_read = np.tri(side, k=-unit, dtype=bool)
        holed = np.where(is_read if lower else is_read.T, a, np.nan)
        expected = scipy.linalg.solve_triangular(a, b, **options)
        assert_allclose(la.solve_triangular(holed, b, **options), expected)


@pytest.mark.parametrize("side", SIDES)
def test_cho_solve_takes_a_pair_or_a_lower_factor(interpreted, side):
    a, b = positive(side), normal(2, side, 1)
    for factor in [*(scipy.linalg.cho_factor(a, x) for x in (False, True)), la.cholesky(a)]:
        assert_allclose(la.cho_solve(factor, b), np.linalg.solve(a, b), strict=True)


def test_solves_by_name(run):
    p, rhs = positive(3), normal(2, 3)
    a = ng.placeholder({"row": 3, "column": 3}, np.float64)
    b, c = (ng.constant(rhs, {"N": 2, name: 3}, np.float64) for name in ("row", "column"))
    cases = [
        (la.solve_triangular(a, b), np.triu(p), "column"),
        (la.solve_triangular(a, c, trans=1), np.tril(p), "row"),
        (la.cho_solve(la.cholesky(a), b), p, "column"),
        (la.cho_solve((a, False), b), np.tril(p) @ np.triu(p), "column"),
        (la.lstsq(a, b)[0], p, "column"),
    ]
    for x, (op, matrix, name) in zip(run([case[0] for case in cases], {a: p}), cases):
        assert op.axes.names == ("N", name)
        assert_allclose(x @ matrix.T, rhs)


USES = {
    "solve": la.solve,
    "lower": partial(la.solve_triangular, lower=True),
    "unit, transposed": partial(la.solve_triangular, trans=1, unit_diagonal=True),
    "cho_solve": lambda a, b: la.cho_solve(la.cholesky(a @ a.T), b),
    "determinants": lambda a, b: la.det(a / 3) + la.slogdet(a)[1],
}


@pytest.mark.parametrize("side", slow_but(SIDES, LARGE))
@pytest.mark.parametrize("name", USES)
def test_two_orders_of_derivatives_match_finite_differences(interpreted, name, side):
    a = normal(side, side) / 3 + 3 * np.eye(side)
    point = [a[::-1] if name in ("solve", "determinants") else a, normal(side, 2)]
    direction = [normal(*x.shape, seed=1) for x in point]
    check_two_orders(lambda a, b: ng.sin(USES[name](a, b)).sum(), point, direction)


@pytest.mark.parametrize("side", slow_but([2, 4, LARGEST_SIDE, LARGE], 2, 4, LARGE))
def test_the_gradient_of_det_is_the_cofactors_at_a_singular_matrix(interpreted, side):
    a = normal(side, side)
    a[:, 0] = 0
    expected = np.zeros_like(a)
    expected[:, 0] = [(-1) ** i * np.linalg.det(np.delete(a, i, 0)[:, 1:]) for i in range(side)]
    assert_allclose(ng.grad(la.det)(a), expected, atol=1e-12)


def test_det_survives_a_partial_product_that_overflows(interpreted):
    assert_allclose(la.det(np.diag([1e200, 1e200, -1e-200, 1e-200])), -1, rtol=1e-12)


@pytest.mark.parametrize("name", USES)
def test_small_matrices_call_no_library_in_any_derivative(interpreted, name):
    def total(a):
        return ng.sin(USES[name](a, a[0])).sum()

    assert not host_calls(lambda a: (total(a), ng.hessian(total)(a)), np.eye(2))
    assert host_calls(total, np.eye(LARGE))


def test_a_solve_and_its_derivatives_share_one_factorization(default):
    def total(a):
        return ng.sin(la.solve(a, np.ones(LARGE))).sum() + la.slogdet(a)[1]

    def in_a_loop(a):
        return ng.scan(lambda x, t: (la.solve(a * t, x), ()), a[0], np.ones(3))[0].sum()

    for f, count in [(total, 1), (in_a_loop, 3)]:
        with mock.patch.object(lapack, "dgetrf", wraps=lapack.dgetrf) as getrf:
            ng.jit(ng.grad(f))(positive(LARGE))
        assert getrf.call_count == count


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", FAILING)
def test_a_failure_names_the_op_the_line_and_the_element(default, name, side):
    a = np.tile(np.eye(side), (4, 1, 1))
    a[2, 1, 1] = 0
    f = ng.jit(ng.vmap(lambda x: FAILING[name](x)))
    with pytest.raises(LinAlgError, match=rf"^{name} failed.* in element 2\n  {__file__}:\d+ "):
        f(a)
    assert np.isfinite(f(a + np.eye(side))).all()


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", FAILING)
def test_a_failure_may_give_nan_for_its_element_alone(default, name, side):
    a = positive(4, side)
    a[1, -1] = a[1, :, -1] = 0
    a[3, 0, 0] = np.inf

    @ng.jit
    def results(a):
        x = FAILING[name](a, on_failure="nan")
        slope = ng.grad(lambda a: FAILING[name](a, on_failure="nan").sum())(a)
        return x, ng.jvp(x, a, ng.ones_like(a)), slope.sum(axis=1)

    a_alone = np.tile(a[::2], (2, 1, 1))
    for x, alone in zip(results(a), results(a_alone)):
        assert np.isnan(x[1::2]).all()
        assert_allclose(x[::2], alone[:2], equal_nan=False)


@pytest.mark.parametrize("side", SIDES)
def test_nan_anywhere_is_no_failure(interpreted, side):
    a = np.tile(-np.eye(side), (2, side**2, 1, 1))
    a.reshape(2, side**2, -1)[:, range(side**2), range(side**2)] = [[np.nan], [np.inf]]
    for f in (la.inv, la.cholesky, la.det, la.expm, ng.grad(lambda x: la.det(x).sum())):
        assert np.isnan(np.asarray(f(a))).all()


def test_only_the_derivative_of_slogdet_fails(interpreted):
    a = np.ones((2, 2))
    assert list(map(float, la.slogdet(a))) == [0, -np.inf]
    with pytest.raises(LinAlgError, match="the derivative of slogdet"):
        ng.grad(lambda a: la.slogdet(a)[1])(a)
    assert np.isnan(ng.grad(lambda a: la.slogdet(a, on_failure="nan")[1])(a)).all()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: la.inv(np.eye(2), on_failure="zero"), '"raise" or "nan"'),
        (lambda: la.solve_triangular(np.eye(2), np.ones(2), trans="t"), "no `trans` 't'"),
        (lambda: la.solve_triangular(np.eye(2), np.ones(3), trans=1), "the columns of `a`"),
        (lambda: la.cho_solve(np.eye(2, 3), np.ones(2)), "square matrix"),
    ],
)
def test_bad_arguments_are_refused(build, words):
    with pytest.raises(ValueError, match=words):
        build()


@pytest.mark.slow_on("cpu")
def test_open_lengths(default):
    def both(a, b):
        return la.solve(a, b), la.cho_solve(la.cholesky(a), b), la.det(a), la.expm(a / 9)

    f = ng.jit(both, dynamic=True)
    for batch, side, sides in [(5, 3, 2), (7, 3, 4), (2, LARGE, 3), (0, 3, 2), (2, 0, 2)]:
        a, b = positive(batch, side), normal(batch, side, sides)
        x = np.linalg.solve(a, b)
        power = scipy.linalg.expm(a / 9) if a.size else a
        for got, expected in zip(f(a, b), [x, x, np.linalg.det(a), power]):
            assert_allclose(got, expected, strict=True)
