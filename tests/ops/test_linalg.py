import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng

M = np.random.default_rng(0).standard_normal((2, 3, 3))
POSITIVE = M @ M.mT + np.eye(3)


def matrices(shape, dtype=np.float64):
    return ng.placeholder(dict(zip(["N", "row", "column"][-len(shape) :], shape)), dtype)


@pytest.mark.parametrize("form", [ng.as_op, ng.positional])
def test_factors_multiply_back(run, form):
    a = matrices(M.shape)
    results = [*ng.linalg.eigh(form(a)), ng.linalg.cholesky(form(a))]
    results += [z for part in (a, a[:, :2], a[:, :, :2]) for z in ng.linalg.qr(form(part))]
    values, vectors, lower, *rest = run(results, {a: POSITIVE})

    assert {op.is_positional for op in results} == {form is ng.positional}
    assert (np.diff(values) > 0).all() and not np.triu(lower, 1).any()
    assert_allclose(vectors * values[:, None] @ vectors.mT, POSITIVE)
    assert_allclose(lower @ lower.mT, POSITIVE)
    for q, r, part in zip(rest[::2], rest[1::2], [POSITIVE, POSITIVE[:, :2], POSITIVE[..., :2]]):
        assert_allclose(q @ r, part)
        assert_allclose(q.mT @ q, [np.eye(min(part.shape[1:]))] * 2, atol=1e-14)
        assert not np.tril(r, -1).any()


def test_solve_by_name_with_a_late_length(run):
    row, column = ng.make_axis(name="row"), ng.make_axis(name="column")
    a, b = ng.placeholder([row, column]), ng.placeholder([ng.make_axis(2, "N"), row])
    x, lower = ng.linalg.solve(a, b), ng.linalg.cholesky(a)
    row.length = column.length = 3
    got = run([x, lower], {a: POSITIVE[0], b: M[0, :2]})
    assert (x.axes.names, got[0].dtype) == (("N", "column"), np.float32)
    assert_allclose(POSITIVE[0] @ got[0].T, M[0, :2].T, atol=1e-6)
    assert_allclose(got[1] @ got[1].T, POSITIVE[0], rtol=1e-6)


def test_solve_by_position_broadcasts_as_numpy_does(run):
    a = matrices(M.shape)
    cases = [
        (..., M[0, 0]),
        (..., M[0, :, :2]),
        (0, M),
        (slice(1), M[:, None, :, :1]),
        (0, M[0, 0]),
    ]
    got = run([ng.linalg.solve(ng.positional(a)[at], b) for at, b in cases], {a: POSITIVE})
    for x, (at, b) in zip(got, cases):
        assert_allclose(x, np.linalg.solve(POSITIVE[at], b), strict=True)


def test_a_matrix_with_nan_gives_nan_and_leaves_the_others(run):
    a, values = matrices(M.shape), POSITIVE.copy()
    values[0, 1, 1] = np.nan
    results = [*ng.linalg.eigh(a), *ng.linalg.qr(a), ng.linalg.cholesky(a)]
    for value in run([*results, ng.linalg.solve(a, a[:, :, 0])], {a: values}):
        assert np.isnan(value[0]).all() and np.isfinite(value[1]).all()


@pytest.mark.parametrize(
    ("build", "words"),
    [(ng.linalg.cholesky, "positive definite"), (lambda a: ng.linalg.solve(a, a[:, 0]), "ingular")],
)
def test_a_matrix_without_an_answer_is_an_error_and_the_next_call_works(backend, build, words):
    a = matrices((2, 2))
    compute = backend.computation(build(a), a)
    with pytest.raises(np.linalg.LinAlgError, match=words):
        compute(np.zeros((2, 2)))
    assert compute(np.eye(2)).ravel()[0] == 1


def test_repeated_eigenvalues_have_a_gradient(run):
    a = matrices((2, 2))
    assert_allclose(run(ng.deriv(ng.sum(ng.linalg.eigh(a)[0]), a), {a: np.eye(2)}), np.eye(2))


def test_inverses_and_determinants_by_name(run):
    a, wide = matrices((2, 3, 3)), matrices((2, 3))
    cases = [
        (ng.linalg.inv(a), np.linalg.inv(M), "N column row"),
        (ng.linalg.pinv(wide), np.linalg.pinv(M[0, :2]), "column row"),
        (ng.linalg.det(a), np.linalg.det(M), "N"),
        *zip(ng.linalg.slogdet(a), np.linalg.slogdet(M), "NN"),
        *zip(
            ng.linalg.svd(wide),
            np.linalg.svd(M[0, :2], full_matrices=False),
            ["row column", "column", "row column"],
        ),
    ]
    values = run([case[0] for case in cases], {a: M, wide: M[0, :2]})
    for value, (op, expected, names) in zip(values, cases):
        assert list(op.axes.names) == names.split()
        assert_allclose(value, expected, strict=True)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ng.linalg.eigh(matrices((2, 3))), "square matrix"),
        (lambda: ng.linalg.qr(matrices((3,))), "a matrix"),
        (lambda: ng.linalg.solve(matrices((3, 3)), matrices((3,))), "rows of `a`"),
        (lambda: ng.linalg.solve(ng.ones((3, 3)), np.ones((2, 3))), "rows of `a`"),
    ],
)
def test_a_bad_shape_is_refused(build, words):
    with pytest.raises(ValueError, match=words):
        build()


def test_the_gradient_of_qr_waits_for_a_late_length(backend):
    late = ng.make_axis(name="row")
    a = ng.placeholder([late, ng.make_axis(2, "column")], np.float64)
    # The triangle has the norm of the matrix.
    slope = ng.deriv(ng.squared_L2(ng.linalg.qr(a)[1]), a)
    late.length = 3
    assert_allclose(backend.computation(slope, a)(M[0, :, :2]), 2 * M[0, :, :2])
    late.length = 1
    assert_allclose(backend.computation(slope, a)(M[0, :1, :2]), 2 * M[0, :1, :2])


@pytest.mark.parametrize(
    "build",
    [
        lambda a: ng.linalg.eigh(a)[0],
        ng.linalg.cholesky,
        lambda a: ng.linalg.solve(a, a[:, 0]),
        ng.linalg.det,
        ng.linalg.inv,
    ],
)
def test_a_late_length_that_is_not_square_is_refused(backend, build):
    late = ng.make_axis(name="column")
    result = build(ng.variable([ng.make_axis(2, "row"), late]))
    late.length = 3
    with pytest.raises(ng.IncompatibleAxesError, match=__file__):
        backend.computation(result)
