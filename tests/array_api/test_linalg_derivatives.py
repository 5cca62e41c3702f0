"""Derivatives and `vmap` of the products, of `linalg` and of the numerical functions."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
import ngraph.transformers as ngt
from ngraph.util import trees
from tests.array_api.linalg_table import TABLE, operands

STEP = 1e-6
# The rules that tests/op_table.py does not reach. Most of the rest only compose other ops.
QUICK = ("qr, wide", "qr, complete", "svd, full", "svdvals", "det", "pinv", "interp")
NAMES = [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in TABLE]


@pytest.fixture(autouse=True)
def _interpreted():
    with ngt.allocate_transformer("numpy").as_default():
        yield


def scalar(use):
    """A number to which each element of the results matters differently, and not linearly."""

    def total(*given):
        results = trees.flatten(use(xp, *given))[0]
        weights = [np.random.default_rng(0).uniform(0.1, 0.5, x.shape) for x in results]
        return sum(ng.sin(x * w).sum() for x, w in zip(results, weights))

    return total


def check_two_orders(function, point, direction):
    """Both modes, and each over the other, against central differences along `direction`."""

    @ng.jit
    def derivatives(point, direction):
        def value(t):
            return function(*(x + t * v for x, v in zip(point, direction)))

        def forward(f):
            return lambda t: ng.jvp(f(t), t, ng.ones_like(t))

        t, first = xp.asarray(0.0), [forward(value), ng.grad(value)]
        return value(t), [f(t) for f in first], [d(f)(t) for f in first for d in (forward, ng.grad)]

    high, low = (
        derivatives([x + sign * STEP * v for x, v in zip(point, direction)], direction)
        for sign in (1, -1)
    )
    _, first, second = derivatives(point, direction)
    assert_allclose(first, (high[0] - low[0]) / (2 * STEP), rtol=1e-6, atol=1e-7, equal_nan=False)
    expected = (high[1][0] - low[1][0]) / (2 * STEP)
    assert_allclose(second, expected, rtol=1e-6, atol=1e-7, equal_nan=False)


@pytest.mark.parametrize("name", NAMES)
def test_two_orders_in_both_modes_match_finite_differences(name):
    check_two_orders(scalar(TABLE[name][0]), operands(name), operands(name, 1))


@pytest.mark.parametrize("name", NAMES)
def test_vmap_agrees_with_a_loop(name):
    total = scalar(TABLE[name][0])

    def both(x, *rest):
        return total(x, *rest), ng.grad(lambda x: total(x, *rest))(x)

    (x, *rest), (y, *others) = operands(name), operands(name, 1)
    one = ng.jit(both)
    cases = [(ng.vmap(lambda x: both(x, *rest))(np.stack([x, y])), [one(x, *rest), one(y, *rest)])]
    if rest:
        stacked = map(np.stack, zip(rest, others))
        cases += [(ng.vmap(lambda *z: both(x, *z))(*stacked), [one(x, *rest), one(x, *others)])]
    for results, rows in cases:
        for result, column in zip(results, zip(*rows)):
            assert_allclose(result, np.stack(column), rtol=1e-10, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("rank", range(4))
def test_det_has_the_derivatives_of_leibnizs_formula_at_any_rank(rank):
    def leibniz(a):
        signs = {p: round(np.linalg.det(np.eye(3)[list(p)])) for p in permutations(range(3))}
        return sum(sign * a[0, i] * a[1, j] * a[2, k] for (i, j, k), sign in signs.items())

    rng = np.random.default_rng(0)
    a = rng.standard_normal((3, rank)) @ rng.standard_normal((rank, 3))
    ours, expected = xp.linalg.det, leibniz
    for _ in range(3):
        ours, expected = ng.jacobian(ours), ng.jacobian(expected)
        assert_allclose(ours(a), expected(a), atol=1e-14)


def test_the_gradient_of_det_survives_a_partial_product_that_overflows():
    sizes = np.repeat([1e6, 1e-6], 60)
    assert_allclose(ng.grad(xp.linalg.det)(np.diag(sizes)), np.diag(1 / sizes), rtol=1e-10)


@pytest.mark.parametrize("shape", [(3, 1), (1, 3)])
def test_the_gradient_of_det_keeps_its_digits_when_scales_differ(shape):
    a, scales = (
        np.random.default_rng(0).standard_normal((3, 3)),
        np.reshape([1e-12, 1, 1e12], shape),
    )
    expected = np.linalg.det(a) * np.linalg.inv(a).T / scales
    assert_allclose(ng.grad(xp.linalg.det)(a * scales), expected, rtol=1e-12)


def test_pinv_is_smooth_along_matrices_of_one_rank():
    rng = np.random.default_rng(0)
    point, direction = ([rng.standard_normal(s) for s in [(4, 2), (2, 3)]] for _ in range(2))
    check_two_orders(scalar(lambda xp, x, y: xp.linalg.pinv(x @ y, 1e-9)), point, direction)


def test_repeated_singular_values_do_no_harm_to_pinv_and_the_nuclear_norm():
    a, direction = np.eye(3, 2), np.random.default_rng(0).standard_normal((3, 2))
    check_two_orders(scalar(lambda xp, x: xp.linalg.pinv(x)), [a], [direction])
    assert_allclose(ng.grad(lambda x: xp.linalg.norm(x, "nuc"))(a), a)


def test_the_singular_vectors_of_a_singular_square_matrix_have_derivatives():
    a, direction = np.diag([2.0, 1, 0]), np.random.default_rng(0).standard_normal((3, 3))
    check_two_orders(scalar(lambda xp, x: xp.linalg.svd(x).U ** 2), [a], [direction])


@pytest.mark.parametrize("order", [1, 2, 3, np.inf])
def test_the_norm_of_zeros_has_a_gradient_of_zero(order):
    assert ng.grad(lambda x: xp.linalg.norm(x, order))(np.zeros(2)).tolist() == [0, 0]


def test_vander_is_smooth_at_zero():
    assert ng.hessian(lambda x: xp.vander(x, 4).sum())(np.zeros(1)).tolist() == [[2]]


@pytest.mark.parametrize("shape", [(0, 0), (0, 2, 2)])
def test_empty_matrices_have_empty_gradients(shape):
    for name in ["cholesky", "det", "diagonal", "inv", "pinv", "qr", "svd", "svdvals"]:
        total = scalar(lambda xp, x, name=name: getattr(xp.linalg, name)(x))
        assert ng.grad(total)(np.zeros(shape)).shape == shape


@pytest.mark.parametrize(
    "basis", [lambda x: xp.linalg.svd(x.T).Vh, lambda x: xp.linalg.qr(x, mode="complete").Q]
)
def test_a_basis_that_is_not_unique_has_no_derivative(basis):
    with pytest.raises(NotImplementedError, match="full_matrices=False"):
        ng.grad(lambda x: basis(x).sum())(np.eye(4, 2))
