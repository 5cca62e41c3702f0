"""Products with sparse matrices, against SciPy and against dense products."""

import copy
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.schedule import pipeline

# Unsorted, with a duplicate at (0, 1), an explicit zero, an empty row and an empty column.
ROWS, COLUMNS = np.array([3, 0, 0, 2, 0, 3]), np.array([4, 1, 2, 0, 1, 2])
VALUES = np.array([2.0, -1.0, 3.0, 0.0, 5.0, 7.0])
A = sp.coo_array((VALUES, (ROWS, COLUMNS)), (4, 5))
DENSE = A.toarray()
FORMATS = ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"]


@pytest.fixture(autouse=True)
def _interpreted():
    with ngt.allocate_transformer("numpy").as_default():
        yield


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def assert_same(actual, expected):
    assert_allclose(np.asarray(actual), expected, 1e-12, 1e-12, strict=True)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_multiplies_a_traced_op_on_either_side(name, kind):
    a, x, y = getattr(sp, f"{name}_{kind}")(A.copy()), normal(5, 3), normal(4)

    left, right = ng.jit(lambda x, y: (a @ x, y @ a))(x, y)

    assert_same(left, DENSE @ x)
    assert_same(right, y @ DENSE)
    assert_same(ng.grad(lambda y, a: (y @ a).sum())(y, a), DENSE.sum(1))


def test_scipy_leaves_an_op_that_has_a_value_as_an_op():
    w = ng.variable(initial_value=normal(5), dtype=np.float64)

    assert_same(ng.deriv((A.tocsr() @ w).sum(), w), DENSE.sum(0))


def test_vectors_matrices_and_batches_follow_numpy(default):
    xs = [normal(5), normal(5, 1), normal(5, 19), normal(2, 5, 3), normal(2, 1, 5, 3), normal(5, 0)]
    ys = [normal(4), normal(1, 4), normal(19, 4), normal(2, 3, 4), normal(0, 4)]

    def products(library, a, xs, ys):
        functions = library.matmul, library.dot
        return [f(a, x) for f in functions for x in xs] + [f(y, a) for f in functions for y in ys]

    found = ng.jit(lambda xs, ys: products(ng, A, xs, ys))(xs, ys)

    for actual, expected in zip(found, products(np, DENSE, xs, ys), strict=True):
        assert_same(actual, expected)


def test_plain_arrays_and_numpys_functions():
    a, x, y = ng.SparseMatrix(A), normal(5, 2), normal(2, 4)

    assert_same(a @ x, DENSE @ x)
    assert_same(y @ a, y @ DENSE)
    assert_same(a.T @ y.T, DENSE.T @ y.T)
    assert_same(ng.jit(lambda x: np.dot(A, x))(x), DENSE @ x)
    assert_same(ng.jit(lambda y: np.matmul(y, A))(y), y @ DENSE)


def test_a_sparse_vector():
    dense, x = np.array([0, 2.0, 0, 3.0]), normal(4, 4)
    v = sp.coo_array(dense)

    found = ng.jit(lambda x: (v @ x, x @ v, v @ x[0]))(x)

    for actual, expected in zip(found, (dense @ x, x @ dense, dense @ x[0])):
        assert_same(actual, expected)


def test_dtypes_are_scipys(default):
    dtypes = ["bool", "int8", "uint8", "int64", "float32", "float64", "complex64"]
    pairs = [(own, other) for own in dtypes for other in ("bool", "int8", "float32", "complex64")]

    def typed(x, dtype):
        return (x * (1 + 2j) if dtype == "complex64" else x).astype(dtype)

    entries = np.array([100, 100, 3, 0, 90, 7])
    matrices = [sp.coo_array((typed(entries, own), (ROWS, COLUMNS))) for own, _ in pairs]
    xs = [typed(np.array([1, 2, 0, 4, 3]), other) for _, other in pairs]

    found = ng.jit(lambda xs: [a @ x for a, x in zip(matrices, xs)])(xs)

    for actual, a, x in zip(found, matrices, xs):
        assert_array_equal(actual, a @ x, strict=True)


def test_half_floats_are_summed_in_float32():
    ones = ng.SparseMatrix(sp.csr_array(np.ones((1, 3000)))).with_values(np.ones(3000, "float16"))

    assert_array_equal(np.asarray(ones @ np.ones(3000, "float16")), np.float16([3000]), strict=True)


def test_only_an_explicit_zero_meets_an_infinity(default):
    x = np.array([np.inf, 1, 1, np.nan, 1])

    assert_array_equal(ng.jit(lambda x: A @ x)(x), [7, 0, np.nan, 9])


@pytest.mark.parametrize("shape", [(3, 2), (0, 2), (3, 0)])
def test_no_entries(default, shape):
    a, x = ng.SparseMatrix(sp.csr_array(shape)), normal(shape[1], 2)

    by_entries, by_x = ng.grad(lambda a, x: (a @ x).sum(), argnums=(0, 1))(a, x)

    assert_same(a @ x, np.zeros((shape[0], 2)))
    assert_same(ng.jit(ng.SparseMatrix.to_dense)(a), np.zeros(shape))
    assert_same(by_x, np.zeros_like(x))
    assert by_entries.values.shape == (0,)


def test_the_gradient_has_the_matrixs_pattern(default):
    x, weights = normal(5, 3), normal(4, 3) + 1

    def f(a, x):
        return (a @ x * weights).sum()

    by_entries, by_x = ng.grad(f, argnums=(0, 1))(ng.SparseMatrix(A), x)

    assert_same(by_entries.values, (weights @ x.T)[ROWS, COLUMNS])
    assert_array_equal(by_entries.to_scipy().coords, [ROWS, COLUMNS])
    assert_same(by_x, DENSE.T @ weights)


def sparse_of(values):
    return ng.SparseMatrix(A).with_values(values)


def dense_of(values):
    return np.eye(4)[ROWS].T @ (values[:, None] * np.eye(5)[COLUMNS])


def looped(matrix):
    def f(values, x):
        a = matrix(values / 8)
        return ng.scan(lambda h, _: (ng.tanh(h @ a.T) @ a, None), x, length=3)[0].sum()

    return f


@pytest.mark.parametrize("outer", ["forward", "reverse"])
@pytest.mark.parametrize("inner", ["forward", "reverse"])
def test_second_derivatives_through_a_scan(outer, inner):
    def blocks(matrix):
        first = ng.jacobian(looped(matrix), (0, 1), mode=inner)
        return ng.tree.leaves(ng.jacobian(first, (0, 1), mode=outer)(VALUES, normal(2, 5)))

    for actual, expected in zip(blocks(sparse_of), blocks(dense_of), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("in_axes", [(0, None), (None, 1), (0, 1)])
def test_vmap_over_values_and_operands_with_gradients(default, in_axes):
    values = VALUES if in_axes[0] is None else normal(3, 6)
    x = normal(2, 5) if in_axes[1] is None else normal(2, 3, 5)

    def gradients(matrix):
        mapped = ng.vmap(looped(matrix), in_axes)
        return ng.grad(lambda *given: (mapped(*given) ** 2).sum(), argnums=(0, 1))(values, x)

    for actual, expected in zip(gradients(sparse_of), gradients(dense_of)):
        assert_same(actual, expected)


def test_an_open_batch(default):
    shapes = []

    @ng.jit(dynamic=True)
    def gradient(a, x):
        shapes.append(None)
        return ng.grad(lambda a: (x @ a).sum())(a).values, x @ a

    for batch in (7, 3, 21):
        x = normal(batch, 4)
        by_entries, product = gradient(ng.SparseMatrix(A), x)
        assert_same(by_entries, x.sum(0)[ROWS])
        assert_same(product, x @ DENSE)
    assert len(shapes) == 1


def test_a_pattern_compiles_once_and_another_is_not_mistaken_for_it():
    traces, x = [], normal(5)
    other = sp.coo_array((VALUES, (ROWS, COLUMNS[::-1])), (4, 5))
    product = ng.jit(lambda a: traces.append(None) or a @ x)

    for a in (A, sp.coo_array((-VALUES, (ROWS, COLUMNS))), other):
        assert_same(product(ng.SparseMatrix(a)), a @ x)
    assert len(traces) == 2


def test_a_variable_as_values_is_trained_in_a_module():
    class Layer(ng.Module):
        def __init__(self):
            self.weights = sparse_of(ng.variable(initial_value=VALUES, dtype=np.float64))

    layer, x = Layer(), normal(5)
    [w] = ng.tree.leaves(layer.train_vars())

    @ng.jit
    def step():
        w.value -= ng.grad(lambda: (layer.weights @ x).sum(), w)()

    step()

    assert_same(layer.weights.to_scipy().data, VALUES - x[COLUMNS])
    assert list(layer.state_dict()) == ["weights.values"]
    assert layer.astype(np.float32).weights.dtype == np.float32


def test_named_axes(run):
    rows, columns, batch = ng.make_axis(4, "R"), ng.make_axis(5, "C"), ng.make_axis(2, "N")
    values = ng.variable([ng.make_axis(6, "E")], initial_value=VALUES, dtype=np.float64)
    a, array = ng.SparseMatrix(A, [rows, columns]).with_values(values), normal(2, 5)
    x = ng.constant(array, [batch, columns], np.float64)
    y = ng.dot(a, x)
    back, dense = y @ a, a.to_dense()

    found = run([y, back, dense, ng.deriv(ng.sum(y, out_axes=()), values)])

    assert [z.axes.names for z in (y, back, dense)] == [("R", "N"), ("N", "C"), ("R", "C")]
    expected = DENSE @ array.T, array @ DENSE.T @ DENSE, DENSE, array.sum(0)[COLUMNS]
    for actual, wanted in zip(found, expected):
        assert_same(actual, wanted)
    assert_same(a.to_scipy().toarray(), DENSE)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, np.complex64])
def test_conversions(dtype):
    given = sp.coo_array((VALUES.astype(dtype), (ROWS, COLUMNS)), copy=True)
    a, expected = ng.SparseMatrix(given), given.toarray()
    given.data[:], given.row[:] = 0, 0

    assert (a.shape, a.T.shape, a.nnz, a.dtype) == ((4, 5), (5, 4), 6, dtype)
    assert_array_equal(ng.jit(lambda a: a.T.to_dense())(a), expected.T, strict=True)
    for own in (a, copy.deepcopy(a), pickle.loads(pickle.dumps(a))):
        assert_array_equal(own.to_dense(), expected, strict=True)


def test_a_huge_matrix_costs_only_its_entries():
    n = 200_000
    a, x = sp.csr_array(([2.0], ([n - 1], [5])), (n, n)), np.arange(float(n))
    tracemalloc.start()
    y = ng.jit(lambda x: a @ x)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert y[-1] == y.sum() == 10
    assert peak < 20 * x.nbytes


def test_a_gradient_through_a_scan_stores_nothing_for_each_entry_and_example():
    a, x = ng.SparseMatrix(sp.csr_array(np.tri(200))), normal(16, 200)
    schedules = []

    def f(a):
        return ng.scan(lambda h, _: (ng.tanh(h @ a), None), x, length=5)[0].sum()

    with ngt.allocate_transformer("cpu").as_default(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "verify", schedules.append)
        ng.jit(ng.grad(f))(a)

    assert schedules[0].arena_bytes < a.nnz * 16 * 8 / 4


def named(*lengths):
    return ng.placeholder(dict(zip("RC", lengths)))


def with_a_bad_index():
    a = sp.csr_array(DENSE)
    a.indices[0] = 5
    return a


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ng.matmul(A, np.ones(4)), r"shapes \(4, 5\) and \(4,\)"),
        (lambda: ng.dot(np.ones((2, 5)), A), r"shapes \(2, 5\) and \(4, 5\)"),
        (lambda: ng.matmul(A, 2.0), r"shapes \(4, 5\) and \(\)"),
        (lambda: A.T @ ng.SparseMatrix(A), "two sparse matrices"),
        (lambda: ng.SparseMatrix(DENSE), "takes a SciPy sparse matrix"),
        (lambda: ng.SparseMatrix(with_a_bad_index()), "exceeds matrix dimension"),
        (lambda: sparse_of(np.ones(5)), r"6 entries cannot have values of shape \(5,\)"),
        (lambda: ng.jit(lambda a: a)(A), r"Fix: pass ng.SparseMatrix"),
        (lambda: ng.jit(lambda a: a)(A.copy().todok()), r"Fix: pass ng.SparseMatrix"),
        (lambda: ng.jit(lambda x: x + A)(DENSE), "cannot be a sparse matrix"),
        (lambda: ng.jit(lambda x: sp.csr_matrix(DENSE) * x)(np.ones(5)), "multiply by it with `@`"),
        (lambda: A @ named(5), "sparse matrix has none"),
        (lambda: ng.SparseMatrix(A, named(5, 4).axes), "does not fit the axes"),
        (lambda: ng.SparseMatrix(A, named(4, 5).axes) @ named(4, 5), "must share one axis"),
        (lambda: ng.SparseMatrix(A, named(4, 5).axes) @ named(3), "'R'"),
        (lambda: ng.SparseMatrix(A, named(4, 5).axes) @ np.ones(5), "do not mix"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


@pytest.mark.slow
def test_dense_products_do_not_import_scipy():
    program = "import sys, ngraph as ng; ng.dot([1], [2]).item(); sys.exit('scipy' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
