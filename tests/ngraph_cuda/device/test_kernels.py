"""Each family of kernels against NumPy, at sizes that fill several blocks and leave a rest."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.graph.positions import positional_axes
from ngraph_cuda.open_sums import SplitProduct
from ngraph_cuda.scans import SplitScan
from ngraph_cuda.scatters import SortedScatter
from ngraph_cuda.schedule import Bundle, LibraryCall
from tests.variants import stressed_gpu

rng = np.random.default_rng(0)


def compiled(transformer, f, *arrays):
    given = [ng.placeholder(positional_axes(x.shape), x.dtype) for x in arrays]
    return transformer.computation(f(*given), *given)


def kernels(computation):
    return computation.executable.schedule.kernels


def normal(*shape, dtype=np.float32):
    return rng.normal(size=shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.int8])
def test_elementwise_kernels_move_whole_packs(gpu, dtype):
    x, row = (normal(*shape) * 5 for shape in [(37, 48), (48,)])
    x, row = x.astype(dtype), row.astype(dtype)
    step = compiled(gpu, lambda x, row: (x + row)[::-1] * x, x, row)

    assert_array_equal(step(x, row), (x + row)[::-1] * x)
    assert "Pack<" in step.executable.source.partition("__global__")[2]


def test_shifted_and_padded_views_are_read_unaligned(gpu):
    x = normal(9, 33)
    step = compiled(gpu, lambda x: [x[:, 1:] - x[:, :-1], ng.pad(x, [(1, 2), (3, 0)])], x)

    differences, padded = step(x)

    assert_array_equal(differences, np.diff(x))
    assert_array_equal(padded, np.pad(x, [(1, 2), (3, 0)]))


@pytest.mark.parametrize("shape", [(3, 70_001), (2100, 5), (67, 1031), (301, 300), (8, 9, 129)])
def test_folds_along_each_axis(gpu, shape):
    x, axes = normal(*shape), [None, *range(len(shape))]
    results = compiled(gpu, lambda x: [f(x, axis=a) for a in axes for f in (ng.sum, ng.max)], x)(x)

    for axis, total, largest in zip(axes, results[::2], results[1::2]):
        assert_allclose(total, x.sum(axis, np.float64), rtol=2e-7)
        assert_array_equal(largest, x.max(axis))


@pytest.mark.parametrize("shape", [(131, 10), (130, 1000), (70, 77)])
def test_softmax_and_normalisation_are_one_kernel_each(gpu, shape):
    x = normal(*shape)
    softmax, norm = compiled(gpu, ng.softmax, x), compiled(gpu, ng.layer_norm, x)

    assert_allclose(softmax(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    spread = np.sqrt(x.var(1, keepdims=True) + 1e-5)
    assert_allclose(norm(x), (x - x.mean(1, keepdims=True)) / spread, atol=1e-5)
    assert len(kernels(softmax)) == len(kernels(norm)) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch", ["", "b"])
def test_cublas_takes_every_transposition(dtype, batch):
    lengths = {"b": 2, "m": 19, "n": 23, "k": 3}
    forms = itertools.product(["mk", "km"], ["kn", "nk"], ["mn", "nm"])
    for a, b, result in ([batch + part for part in form] for form in forms):
        x, y = (normal(*map(lengths.get, own), dtype=dtype) for own in (a, b))
        formula = f"{a},{b}->{result}"
        step = compiled(stressed_gpu(), lambda x, y: ng.einsum(formula, x, y), x, y)  # noqa: B023

        assert_allclose(step(x, y), np.einsum(formula, x, y), atol=50 * np.finfo(dtype).eps)
        assert isinstance(kernels(step)[0], LibraryCall)


def test_tf32_is_used_only_when_asked_for(gpu):
    x = np.eye(256, dtype=np.float32) * np.float32(1 + 2**-15)
    fast = ngt.allocate_transformer("gpu", tf32=True)

    exact, rounded = (compiled(t, ng.matmul, x, x)(x, x)[0, 0] for t in (gpu, fast))

    assert (exact, rounded) == (x[0, 0] ** 2, 1)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(70, 50, 33), (1031, 1040, 2), (5, 300, 17), (9000, 28, 3)]
)
def test_generated_products_with_an_epilogue(gpu, m, n, k):
    x, w, bias = normal(m, k), normal(k, n), normal(n)
    step = compiled(gpu, lambda x, w, bias: ng.relu(x @ w + bias), x, w, bias)

    assert_allclose(step(x, w, bias), np.maximum(x @ w + bias, 0), atol=2e-5)
    assert len(kernels(step)) == 1


def test_convolution_and_its_gradients(gpu):
    def with_gradients(x, w):
        y = ng.conv(x, w, stride=2, padding=1)
        return [y, *(ng.deriv(ng.sum(y * y), by) for by in (x, w))]

    x, w = normal(5, 7, 19, 21), normal(18, 7, 3, 3)
    expected = compiled(ngt.allocate_transformer("numpy"), with_gradients, x, w)(x, w)

    for got, wanted in zip(compiled(gpu, with_gradients, x, w)(x, w), expected, strict=True):
        assert_allclose(got, wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize(("count", "row"), [(50, (3,)), (777, ()), (777, (70,)), (4500, (5,))])
def test_a_scatter_adds_every_update(gpu, count, row):
    # Few updates are added in order. Many are added by chunks, so these are whole numbers.
    table, updates = normal(50, *row), normal(count, *row) * 1000
    table, updates = (x.round() if count > 64 else x for x in (table, updates))
    # One row gets half of them, and some get none.
    ids = np.where(rng.random(count) < 0.5, 7, rng.integers(30, size=count))
    expected = table.copy()
    np.add.at(expected, ids, updates)

    def add_and_gather(table, ids, updates):
        write = ng.scatter_add(table, ng.IndexedSlices(updates, ids, table.shape))
        return ng.sequential([write, table]), ng.sequential([write, table[ids]])

    step = compiled(gpu, add_and_gather, table, ids, updates)

    added, gathered = step(table, ids, updates)

    assert_array_equal(added, expected)
    assert_array_equal(gathered, expected[ids])
    assert (SortedScatter in map(type, kernels(step))) == (count > 64)


def test_a_scatter_of_open_length_sets_the_last_and_repeats_its_bits(gpu):
    @ng.jit(dynamic=["ids", "updates"])
    def scattered(ids, updates):
        table = ng.numpy.zeros((20, 3))
        return table.at[ids].set(updates), table.at[ids].add(updates)

    for count in (2, 33, 300):
        ids, updates = rng.integers(20, size=count), normal(count, 3)
        last, total = np.zeros((2, 20, 3))
        last[ids] = updates
        np.add.at(total, ids, updates)
        with gpu.as_default():
            found, again = scattered(ids, updates), scattered(ids, updates)

        assert_array_equal(found[0], last)
        assert_allclose(found[1], total, atol=1e-5)
        assert_array_equal(found[1], again[1])


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
@pytest.mark.parametrize("shape", [(40_003,), (3, 2500), (70, 45), (2100, 2)])
def test_running_sums_along_each_axis(gpu, shape, dtype):
    x = rng.integers(-9, 10, shape).astype(dtype)
    step = compiled(gpu, lambda x: [ng.cumsum(x, axis=a) for a in range(x.ndim)], x)

    for axis, found in enumerate(step(x)):
        assert_array_equal(found, x.cumsum(axis, found.dtype))
    assert (SplitScan in map(type, kernels(step))) == (max(shape) > 2048)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_transposes_go_through_tiles(gpu, dtype):
    x, y = (rng.integers(9, size=shape).astype(dtype) for shape in [(2, 70, 45), (2, 45, 70)])
    step = compiled(gpu, lambda x, y: [x.mT + y, x * y.mT - x, x.mT], x, y)

    for found, expected in zip(step(x, y), [x.mT + y, x * y.mT - x, x.mT], strict=True):
        assert_array_equal(found, expected)
    assert "[33])(scratch" in step.executable.source


def test_only_kernels_after_a_check_read_the_status(gpu):
    x, ids = normal(3000, 4), rng.integers(9, size=5000)
    plain = compiled(gpu, lambda x: ng.softmax(x) * 2, x)
    checked = compiled(gpu, lambda x, ids: x[ids], x, ids)

    assert "if (status[0])" not in plain.executable.source
    *earlier, last = checked.executable.source.split("__global__")
    assert "if (status[0])" in last and "if (status[0])" not in "".join(earlier)


def test_a_product_of_scattered_dims_is_copied_for_cublas():
    x, y = normal(3, 20, 2, 6), normal(3, 19, 2, 6)
    step = compiled(stressed_gpu(), lambda x, y: ng.einsum("bqhd,bkhd->bhqk", x, y), x, y)

    assert_allclose(step(x, y), np.einsum("bqhd,bkhd->bhqk", x, y), atol=1e-5)
    assert LibraryCall in map(type, kernels(step))


def test_a_large_update_reads_only_old_values(gpu):
    x = ng.variable(positional_axes((100_001,)), initial_value=np.arange(100_001))

    gpu.computation(ng.assign(x, x + x[::-1]))()

    assert (gpu.get(x) == 100_000).all()


def test_many_small_updates_share_a_launch(gpu):
    weights = [ng.variable(positional_axes((3000 + n,)), initial_value=n) for n in range(20)]
    step = gpu.computation(ng.optim.SGD(0.5).apply_gradients([(w, w) for w in weights]))

    step()

    assert [set(gpu.get(w)) for w in weights] == [{n / 2} for n in range(20)]
    assert [type(kernel) for kernel in kernels(step)] == [Bundle]


def test_experts_store_no_matrix_for_each_row(gpu):
    def with_gradients(x, w, ids):
        y = ng.einsum("nk,nkm->nm", x, w[ids])
        return [y, *(ng.deriv(ng.sum(y * y), by) for by in (x, w))]

    # One group takes several turns, and one is empty.
    given = normal(400, 70), normal(6, 70, 67), rng.integers(-6, 5, size=400).clip(0)
    expected = compiled(ngt.allocate_transformer("numpy"), with_gradients, *given)(*given)
    step = compiled(gpu, with_gradients, *given)

    for found, wanted in zip(step(*given), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-5 * np.abs(wanted).max())
    assert step.executable.schedule.arena_bytes < 400 * 70 * 67


@pytest.mark.parametrize("how", ["add", "set"])
def test_a_batch_of_scatters_is_sorted_too(gpu, how):
    table, updates = normal(3, 20, 2).round(), normal(3, 300, 2).round()
    ids, expected = rng.integers(-20, 20, size=(3, 300)), table.copy()
    for own, rows, values in zip(expected, ids, updates):
        np.add.at(own, rows, values) if how == "add" else own.__setitem__(rows, values)
    step = compiled(gpu, ng.vmap(lambda t, i, u: getattr(t.at[i], how)(u)), table, ids, updates)

    assert_array_equal(step(table, ids, updates), expected)
    assert SortedScatter in map(type, kernels(step))


def test_a_sum_of_open_length_is_shared_by_blocks(gpu):
    x, y = (ng.placeholder([ng.make_axis(None, "N"), ng.make_axis(n, f"F{n}")]) for n in (20, 70))
    step = gpu.computation(ng.dot(x, y) + 1, x, y)

    for length in (700, 2, 129):
        a, b = normal(length, 20).round(), normal(length, 70).round()
        assert_array_equal(step(a, b), a.T @ b + 1)
    assert SplitProduct in map(type, kernels(step._latest))
