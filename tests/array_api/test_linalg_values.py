"""The products, `linalg` and the numerical functions give NumPy's values."""

import inspect
from functools import partial

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.numpy as xp
from tests.array_api import oracle
from tests.array_api.linalg_table import POLYNOMIALS, PRODUCTS, QUOTIENTS, TABLE, operands, positive
from tests.array_api.oracle import agrees, all_agree, sample

A = np.random.default_rng(0).standard_normal((2, 3, 3))
DEFICIENT = np.stack([np.arange(1.0, 10).reshape(3, 3), np.ones((3, 3)), np.zeros((3, 3))])


def check(name, given, **keywords):
    """Sums cancel, so the tolerance is absolute too. It follows the narrowest float."""
    rounding = 100 * max(np.finfo(x.dtype if x.dtype.kind == "f" else float).eps for x in given)
    use = TABLE[name][0]
    agrees(partial(use, xp), partial(use, np), *given, rtol=rounding, atol=rounding, **keywords)


def draw(rng, name, dtype, shape):
    if name in QUOTIENTS:
        return (rng.standard_normal(shape) * (9 if dtype == "int64" else 1)).astype(dtype)
    x = sample(rng, dtype, shape, special=name in PRODUCTS or dtype in oracle.INTEGERS)
    # Whether a sum of huge floats overflows depends on its order.
    return np.where(abs(x) == np.finfo(dtype).max, 1, x) if dtype in oracle.FLOATS else x


def dtypes_of(name):
    if name in QUOTIENTS:
        return "float64", "float32", "int64"
    return oracle.NUMBERS if name in POLYNOMIALS else oracle.DTYPES


@pytest.mark.parametrize("rounds", [1, pytest.param(12, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", TABLE)
def test_shapes_and_dtypes(name, rounds):
    rng = np.random.default_rng([rounds, *name.encode()])
    for n, shapes in enumerate(TABLE[name][1:] * rounds):
        dtype = str(rng.choice(dtypes_of(name)))
        check(name, [draw(rng, name, dtype, shape) for shape in shapes], jit=rounds > 1 or n < 2)


@pytest.mark.parametrize("name", [name for name in TABLE if len(TABLE[name][1]) == 2])
def test_mixed_dtypes_promote(name):
    x, y = operands(name)
    check(name, [np.float32(x), np.int32(4 * y)], jit=False)


@pytest.mark.parametrize("step", [6, pytest.param(1, marks=pytest.mark.slow)])
def test_native_code(step):
    cases = {
        name: (partial(TABLE[name][0], xp), partial(TABLE[name][0], np), *operands(name))
        for name in list(TABLE)[::step]
    }
    x, y = np.array([2**60 + 1, -3, 5]), np.array([1, 2])
    all_agree(cases | {"integers": (xp.convolve, np.convolve, x, y)}, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("dtype", oracle.HALVES)
def test_16_bit_floats_are_rounded_once(dtype):
    a = positive(A).astype(dtype)
    for name in [
        "cholesky",
        "cond",
        "det",
        "eigvalsh",
        "inv",
        "matrix_norm",
        "norm",
        "pinv",
        "svdvals",
        "trace",
    ]:
        expected = getattr(np.linalg, name)(np.float64(a)).astype(dtype)
        oracle.assert_same(getattr(xp.linalg, name)(a), expected, name)


def test_the_standards_functions_take_its_arguments():
    for name in set(array_api_strict.linalg.__all__) - {"eig", "eigvals"}:
        ours = inspect.signature(getattr(xp.linalg, name)).parameters
        theirs = inspect.signature(getattr(array_api_strict.linalg, name)).parameters.values()
        for p in theirs:
            assert p.kind is p.POSITIONAL_ONLY or ours[p.name].default == p.default, name


@pytest.mark.parametrize("name", ["eigh", "qr", "slogdet", "svd"])
def test_results_have_the_standards_fields_and_numpys_signs(name):
    ours, theirs = getattr(xp.linalg, name), getattr(array_api_strict.linalg, name)
    assert ng.jit(ours)(A)._fields == oracle.strictly(theirs)(A)._fields
    agrees(ours, oracle.strictly(theirs), A)


def test_numpy_dispatches_to_linalg():
    slope = ng.grad(lambda a: np.linalg.slogdet(a).logabsdet + np.trace(a))(A[0])
    assert_allclose(slope, np.linalg.inv(A[0]).T + np.eye(3))


@pytest.mark.parametrize("dtype", oracle.FLOATS)
@pytest.mark.parametrize("rtol", [None, 0.1, np.array([0.1, 1e-4, 0])])
@pytest.mark.parametrize("name", ["pinv", "matrix_rank"])
def test_small_singular_values_count_as_zero(name, rtol, dtype):
    ours, theirs = (partial(getattr(m.linalg, name), rtol=rtol) for m in (xp, np))
    agrees(ours, theirs, DEFICIENT.astype(dtype), atol=8 * np.finfo(dtype).eps)


def test_singular_matrices():
    assert_array_equal(xp.linalg.matrix_rank(DEFICIENT, 2.0), [1, 1, 0])
    for name in ("det", "slogdet", "svdvals"):
        agrees(getattr(xp.linalg, name), getattr(np.linalg, name), DEFICIENT)
    for order in (2, -2, 1, "fro"):
        agrees(*(partial(m.linalg.cond, p=order) for m in (xp, np)), DEFICIENT[2:])
    with pytest.raises(xp.linalg.LinAlgError, match="ingular"):
        np.asarray(xp.linalg.inv(DEFICIENT))
    x, squares, rank, _ = xp.linalg.lstsq(np.ones((3, 2)), [1.0, 2, 6])
    assert_allclose([*x, *squares, rank], [1.5, 1.5, 14, 1])


def test_a_matrix_that_is_not_finite_spoils_only_its_own_results():
    a = np.stack([positive(A[0]), np.full((3, 3), np.inf), np.diag([1, np.nan, 1])])
    for name in ["cholesky", "cond", "det", "eigvalsh", "inv", "pinv", "svdvals"]:
        result = np.asarray(getattr(xp.linalg, name)(a))
        assert_allclose(result[0], getattr(np.linalg, name)(a[0]), err_msg=name)
        assert np.isnan(result[1:]).all(), name


def test_the_other_triangle_is_not_read():
    a = np.where(np.tri(3), positive(A[0]), np.nan)
    agrees(xp.linalg.cholesky, np.linalg.cholesky, a)
    agrees(xp.linalg.eigh, np.linalg.eigh, a)


@pytest.mark.parametrize("order", [0, 1, 2, 3, -1, np.inf, -np.inf])
def test_norms_of_special_values(order):
    x = np.array([[0, 0], [np.inf, 1], [np.nan, np.inf], [-0.0, -2], [-np.inf, np.inf]])
    agrees(*(partial(m.linalg.vector_norm, ord=order, axis=1) for m in (xp, np)), x)


def test_interp_at_knots_jumps_and_special_values():
    x = np.array([-np.inf, -1, 0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, np.inf, np.nan])
    knots = np.array([0.0, 1, 1, 2, 3, 4, 4])
    for values in ([0.1, 7, 3, 3, 1e17, 0.3, 2], [np.inf, 1, 2, np.nan, -np.inf, -np.inf, 0]):
        agrees(xp.interp, np.interp, x, knots, np.array(values))


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
def test_the_indices_of_triangles(name):
    for given in [(3,), (3, -1), (2, 1, 4), (0,)]:
        agrees(partial(getattr(xp, name), *given), partial(getattr(np, name), *given))


def test_powers_of_bools_say_where_paths_lead():
    for a in (np.eye(3, k=1, dtype=bool), np.ones((2, 2), bool)):
        for n in (0, 2, 100):
            agrees(*(lambda a, m=m, n=n: m.linalg.matrix_power(a, n) for m in (xp, np)), a)


def test_unsigned_coordinates_may_fall():
    assert float(xp.trapezoid([1, 3], np.uint8([5, 2]))) == -6


def test_the_dtype_of_a_result_can_be_chosen():
    x = np.full((2, 2), 100, np.int8)
    agrees(*(partial(m.linalg.trace, dtype=np.float32) for m in (xp, np)), x)
    agrees(*(partial(m.cov, dtype=np.float32) for m in (xp, np)), A[0], atol=1e-6)


def test_multi_dot_takes_the_cheapest_order():
    column, row = np.ones((50, 1)), np.ones((1, 50))
    with ng.Op.all_ops() as ops:
        result = xp.linalg.multi_dot([column, row, column, row, column])
    assert max(op.size for op in ops) == 50
    assert_array_equal(result, 2500 * column)


def test_autocast_rounds_only_plain_products():
    def results(a):
        parts = [xp.linalg.matrix_power(a, 3), xp.linalg.pinv(a), xp.linalg.det(a), xp.cov(a)]
        parts += [*xp.linalg.svd(a), *xp.linalg.qr(a), xp.linalg.lstsq(a, a.T)[0]]
        return sum(x.sum() for x in parts)

    a = np.float32(A[0])
    exact = (results(a), ng.grad(results)(a))
    with ng.autocast():
        oracle.assert_same((results(a), ng.grad(results)(a)), exact, rtol=0)
        coarse = np.float32(a.astype("bfloat16"))
        assert_allclose(xp.tensordot(a, a, 1), coarse @ coarse, rtol=1e-6)


def test_lengths_stay_open(default):
    traces = []

    def results(m, x):
        fit = m.linalg.lstsq(x, x[:, 0] ** 2)[0]
        sampled = m.gradient(x, axis=0), m.trapezoid(x, axis=0), m.convolve(x[:, 0], x[0])
        return fit, m.linalg.svdvals(x), m.cov(x.T), m.kron(x, x[0]), m.diagonal(x), sampled

    jitted = ng.jit(lambda x: traces.append(1) or results(xp, x), dynamic=True)
    for length in (5, 6, 9):
        x = np.random.default_rng(0).standard_normal((length, 3))
        oracle.assert_same(jitted(x), results(np, x), rtol=1e-12, atol=1e-12)
    assert len(traces) == 1


def test_named_axes(run):
    a = ng.constant(positive(A), {"N": 2, "row": 3, "column": 3}, np.float64)
    x, times = positive(A), np.array([0.0, 1, 3])
    cases = [
        (xp.linalg.inv(a), np.linalg.inv(x), "N column row"),
        (xp.linalg.pinv(a, rtol=xp.linalg.det(a) * 0), np.linalg.inv(x), "N column row"),
        (xp.linalg.det(a), np.linalg.det(x), "N"),
        (xp.linalg.cholesky(a, upper=True), np.linalg.cholesky(x, upper=True), "N row column"),
        (xp.linalg.matrix_rank(a), [3, 3], "N"),
        (xp.linalg.cond(a, 1), np.linalg.cond(x, 1), "N"),
        (xp.linalg.matrix_power(a, 2), x @ x, "N row column"),
        (xp.linalg.norm(a, 1, "row"), abs(x).sum(1), "N column"),
        (xp.linalg.norm(a, 2, ("column", "N")), np.linalg.norm(x, 2, (2, 0)), "row"),
        (xp.linalg.vector_norm(a), np.linalg.norm(x), ""),
        (xp.matrix_transpose(a), x.mT, "N column row"),
        (xp.vecdot(a, a, axis="row"), (x * x).sum(1), "N column"),
        (xp.cross(a, a * a, axis="row"), np.cross(x, x * x, axis=1), "N row column"),
        (xp.diagonal(a, 1, "N", "row"), np.diagonal(x, 1), "column row"),
        (xp.linalg.trace(a), np.linalg.trace(x), "N"),
        (xp.gradient(a, times, axis="row"), np.gradient(x, times, axis=1), "N row column"),
        (xp.trapezoid(a, times, axis="row"), np.trapezoid(x, times, axis=1), "N column"),
        (xp.interp(a, times, times**2), np.interp(x, times, times**2), "N row column"),
        (xp.polyval(times, a), np.polyval(times, x), "N row column"),
    ]
    for value, (op, expected, names) in zip(run([case[0] for case in cases]), cases):
        assert list(op.axes.names) == names.split()
        assert_allclose(value, expected, atol=1e-14)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: xp.linalg.det(A[0, :2]), "square matrix"),
        (lambda: xp.linalg.cholesky(A[0, 0]), "cannot take cholesky"),
        (lambda: xp.linalg.eigh(A, "X"), "no triangle 'X'"),
        (lambda: xp.linalg.qr(A, "raw"), "no mode 'raw'"),
        (lambda: xp.linalg.pinv(A, 0.1, rtol=0.1), "both rcond and rtol"),
        (lambda: xp.linalg.pinv(A, rtol=np.ones(3)), "does not fit"),
        (lambda: xp.linalg.lstsq(A[0], A[0, :2]), "as many rows"),
        (lambda: xp.linalg.matrix_power(A, 0.5), "integer"),
        (lambda: xp.linalg.matrix_norm(A, ord=3), "no norm of order 3"),
        (lambda: xp.linalg.norm(A[0, 0], "fro"), "no norm of order 'fro'"),
        (lambda: xp.linalg.norm(A, 2), "over 3 axes"),
        (lambda: xp.linalg.cond(np.ones((0, 0))), "empty"),
        (lambda: xp.linalg.multi_dot([A[0]]), "two matrices or more"),
        (lambda: xp.linalg.outer(A, A), "two vectors"),
        (lambda: xp.tensordot(A, A), "equal lengths"),
        (lambda: xp.vecdot(A, np.ones(1)), "one length"),
        (lambda: xp.cross(A[..., :2], A[..., :2]), "length 3"),
        (lambda: xp.diagonal(A, 0, 1, -2), "twice"),
        (lambda: xp.diag(A), "a vector or a matrix"),
        (lambda: xp.einsum(A, [0, 1, 99]), "no subscripts"),
        (lambda: xp.interp(1, [1, 2], [1]), "one length"),
        (lambda: xp.interp(1, [1], [1], period=0), "period of 0"),
        (lambda: xp.convolve([], [1]), "not empty"),
        (lambda: xp.correlate([1], [1], "wrap"), "no mode 'wrap'"),
        (lambda: xp.gradient(A, edge_order=2), "3 samples or more"),
        (lambda: xp.gradient(A, 1, 2), "2 spacings were given for 3 axes"),
        (lambda: xp.trapezoid(A, [1, 2]), "one coordinate for each sample"),
        (lambda: xp.cov(A[0], aweights=[1]), "one weight for each observation"),
        (lambda: xp.cov(A), "vectors or matrices"),
        (lambda: xp.vander(A), "give a vector"),
    ],
)
def test_bad_input_is_refused(build, words):
    with pytest.raises(ValueError, match=words):
        build()
