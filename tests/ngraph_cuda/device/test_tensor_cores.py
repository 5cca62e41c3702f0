"""Products of 16-bit floats and TF32. Small integers make every sum exact."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph_cuda.schedule import LibraryCall
from tests.ngraph_cuda.device.test_kernels import compiled, kernels
from tests.variants import stressed_gpu

KINDS = ["bfloat16", "float16", "tf32"]


def integers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def on_tensor_cores(kind, f, *arrays, transformer=None):
    transformer = transformer or ngt.allocate_transformer("gpu")
    transformer.tf32 = kind == "tf32"
    with ng.autocast(None if kind == "tf32" else kind):
        return compiled(transformer, f, *arrays)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("m", "n", "k"), [(72, 40, 80), (35, 19, 37)])
def test_every_transposition_with_an_epilogue(kind, m, n, k):
    a, b, bias = integers(m, k), integers(k, n), integers(n)
    given = a, a.T.copy(), b, b.T.copy(), bias

    def products(a, turned_a, b, turned_b, bias):
        pairs = itertools.product([a, turned_a.T], [b, turned_b.T])
        return [ng.relu(x @ y + bias) for x, y in pairs]

    step = on_tensor_cores(kind, products, *given)

    for found in step(*given):
        assert_array_equal(found, np.maximum(a @ b + bias, 0))
    assert "WarpSums<" in step.executable.source.partition("__global__")[2]
    assert "multiply_add(" not in step.executable.source.partition("__global__")[2]


@pytest.mark.parametrize("tile", [(128, 128), (128, 64), (64, 128), (128, 16), (16, 128), (64, 32)])
def test_each_shape_of_tile(tile, monkeypatch):
    monkeypatch.setattr("ngraph_cuda.tensor_product.TensorProduct.tiles", lambda _: [tile])
    a, b = integers(2, 136, 40), integers(2, 40, 144)

    assert_array_equal(on_tensor_cores("bfloat16", ng.matmul, a, b)(a, b), a @ b)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_cublas_takes_16_bits_and_gives_either_width(dtype):
    a, b = integers(3, 20, 8), integers(3, 8, 17)
    narrow = a.astype(dtype), b.astype(dtype)
    wide = on_tensor_cores(dtype, ng.matmul, a, b, transformer=stressed_gpu())
    own = compiled(stressed_gpu(), ng.matmul, *narrow)

    assert_array_equal(wide(a, b), a @ b)
    assert_array_equal(own(*narrow), (a @ b).astype(dtype))
    [call] = kernels(own)
    assert call.gemm.left.buffer.dtype == call.gemm.result.buffer.dtype == dtype
    [call] = (x for x in kernels(wide) if isinstance(x, LibraryCall))
    assert (call.gemm.left.buffer.dtype, call.gemm.result.buffer.dtype) == (dtype, np.float32)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("channels", "stride"), [(8, 1), (3, 2)])
def test_a_convolution_and_its_gradients(kind, channels, stride):
    def with_gradients(x, w):
        y = ng.conv(x, w, stride=stride, padding=1)
        loss = ng.sum(y * integers(*y.shape))
        return [y, *(ng.deriv(loss, by) for by in (x, w))]

    x, w = integers(3, channels, 10, 9), integers(16, channels, 3, 3)
    expected = compiled(ngt.allocate_transformer("numpy"), with_gradients, x, w)(x, w)
    # Its thresholds are low enough to choose layouts, and to split the weight's gradient.
    step = on_tensor_cores(kind, with_gradients, x, w, transformer=stressed_gpu())

    for found, wanted in zip(step(x, w), expected, strict=True):
        assert_array_equal(found, wanted)
    assert "multiply_add(" not in step.executable.source.partition("__global__")[2]


def test_tf32_rounds_to_the_nearest():
    x = np.eye(32, dtype=np.float32) * np.float32(1 + 3 * 2**-12)
    y = np.eye(32, dtype=np.float32)

    assert on_tensor_cores("tf32", ng.matmul, x, y)(x, y)[0, 0] == 1 + 2**-10


def test_open_lengths(gpu):
    @ng.jit(dynamic=True)
    def products(x, y):
        with ng.autocast("bfloat16"):
            return x @ y.T, x.T @ y

    for rows, columns in [(9, 6), (2, 2), (70, 33), (3, 140)]:
        a, b = integers(rows, columns), integers(rows, columns, 1)[..., 0]
        with gpu.as_default():
            for found, expected in zip(products(a, b), (a @ b.T, a.T @ b)):
                assert_array_equal(found, expected)


def test_experts_stay_grouped_under_autocast():
    def with_gradients(x, w, ids):
        y = ng.einsum("nk,nkm->nm", x, w[ids])
        loss = ng.sum(y * integers(*y.shape))
        return [y, *(ng.deriv(loss, by) for by in (x, w))]

    given = integers(200, 40), integers(4, 40, 35), np.arange(200) ** 2 % 3
    expected = compiled(ngt.allocate_transformer("numpy"), with_gradients, *given)(*given)
    step = on_tensor_cores("bfloat16", with_gradients, *given)

    for found, wanted in zip(step(*given), expected, strict=True):
        assert_array_equal(found, wanted)
    assert step.executable.schedule.arena_bytes < 200 * 40 * 35
    # The matrices' gradient sums outer products, which `autocast` does not round.
    assert step.executable.source.partition("__global__")[2].count("WarpSums<bf16") == 2
