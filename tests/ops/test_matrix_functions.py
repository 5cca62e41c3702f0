"""`expm`, `lstsq`, and the points at which a factorization has no derivative."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from tests.ops.test_linear_systems import interpreted, normal  # noqa: F401

la = ng.linalg
pytestmark = pytest.mark.usefixtures("interpreted")


def test_expm_at_every_norm_in_one_batch(default):
    a = normal(3, 3)
    sizes = [0, 1e-300, 1e-8, 0.3, 1, 7, 100]
    batch = [a * size for size in sizes] + [(a - a.T) * 1e3, -a @ a.T * 30]
    # Plain squaring would lose the digits of these diagonals.
    batch += [[[1, size, 0], [0, -1, 0], [0, 0, 2]] for size in (1e8, 1e17)]
    for got, matrix in zip(ng.jit(la.expm)(np.array(batch)), np.array(batch)):
        with mpmath.workdps(60):
            expected = np.array(mpmath.expm(mpmath.matrix(matrix)).tolist(), float)
        tolerance = 1e-15 * max(1, abs(np.linalg.eigvals(matrix)).max()) * 8
        assert abs(got - expected).max() <= tolerance * abs(expected).max()


def test_expm_of_a_stiff_matrix_has_the_digits_of_each_rate():
    rates = np.array([-1e20, -50, 1e-9, 1])
    assert_allclose(la.expm(np.diag(rates)), np.diag(np.exp(rates)), rtol=1e-13)


def test_expm_of_a_huge_norm_ends(default):
    got = ng.jit(la.expm)(np.array([-1e300 * np.eye(2), [[0, 1e300], [0, 0]]]))
    assert_array_equal(got, [np.zeros((2, 2)), [[1, 1e300], [0, 1]]])


@pytest.mark.parametrize("size", [0, 0.1, 20])
def test_expm_has_the_frechet_derivative(size):
    a, e = normal(4, 4) * size, normal(4, 4, seed=1)
    forward = ng.jit(lambda a, e: ng.jvp(la.expm(a), a, e))(a, e)
    backward = ng.grad(lambda a: (la.expm(a) * e).sum())(a)
    assert_allclose(forward, scipy.linalg.expm_frechet(a, e)[1], rtol=1e-11)
    assert_allclose(backward, scipy.linalg.expm_frechet(a.T, e)[1], rtol=1e-11)


def test_expm_keeps_names_and_dtype(run):
    a, values = ng.placeholder({"N": 2, "row": 12, "column": 12}), normal(2, 12, 12).astype("f")
    result = la.expm(a)
    assert (result.axes, result.dtype) == (a.axes, np.float32)
    assert_allclose(run(result, {a: values}), scipy.linalg.expm(values.astype("d")), rtol=1e-7)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (1, 1)])
@pytest.mark.parametrize("sides", [(), (2,)])
def test_lstsq_fits_each_matrix_of_a_batch(shape, sides):
    a, b = normal(2, *shape), normal(shape[0], *sides, seed=1)
    a[1, :, -1] = a[1, :, 0]
    for matrix, *got in zip(a, *map(np.asarray, la.lstsq(a, b))):
        x, _, rank, singular_values = np.linalg.lstsq(matrix, b)
        for part, expected in zip(got, [x, ((matrix @ x - b) ** 2).sum(0), rank, singular_values]):
            assert_allclose(part, expected, atol=1e-14)
            assert part.shape == np.shape(expected)


REPEATED, WEIGHTS = np.diag([1.0, 1, 3]), normal(3, 3)


@pytest.mark.parametrize(
    ("vectors", "simple", "repeated"),
    [(lambda a: la.eigh(a)[1], 2, 0), (lambda a: la.svd(a)[0], 0, 2)],
    ids=["eigh", "svd"],
)
def test_only_the_vectors_of_a_repeated_value_have_no_derivative(vectors, simple, repeated):
    def weighed(a, column):
        return (vectors(a)[:, column] @ WEIGHTS[0]) ** 2

    assert not np.isfinite(ng.grad(weighed)(REPEATED, repeated)).all()
    high, low = (float(weighed(REPEATED + step * WEIGHTS, simple)) for step in (1e-6, -1e-6))
    slope = (ng.grad(weighed)(REPEATED, simple) * WEIGHTS).sum()
    assert_allclose(slope, (high - low) / 2e-6, rtol=1e-6)


def test_a_repeated_eigenvalue_has_the_gradient_of_the_vector_that_lapack_chose():
    vector = np.asarray(la.eigh(REPEATED)[1])[:, 0]
    assert_allclose(ng.grad(lambda a: la.eigh(a)[0][0])(REPEATED), np.outer(vector, vector))


def test_qr_has_no_derivative_without_full_rank():
    with pytest.raises(np.linalg.LinAlgError, match="the derivative of qr"):
        ng.grad(lambda a: la.qr(a)[0].sum())(np.diag([1.0, 0]))


def test_the_derivative_of_pinv_keeps_the_rank():
    assert_allclose(ng.grad(lambda a: la.pinv(a).trace())(np.diag([2.0, 0])), np.diag([-0.25, 0]))
