"""Attention by blocks, against the same on `numpy`, which stores all its scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.nn.functional import scaled_dot_product_attention
from ngraph.schedule.ir import BlockwiseKernel
from tests.ngraph_cuda.device.test_kernels import compiled, kernels, normal


def with_gradients(is_causal, dtype=None):
    def run(*operands):
        def loss(q, k, v):
            with ng.autocast(dtype):
                y = scaled_dot_product_attention(q, k, v, is_causal=is_causal)
            return ng.sin(y).sum(), y

        gradients, y = ng.grad(loss, argnums=(0, 1, 2), has_aux=True)(*operands)
        return [y, *gradients]

    return run


def assert_as_on_numpy(found, f, operands, tolerance):
    with ngt.allocate_transformer("numpy").as_default():
        for own, expected in zip(found, ng.jit(f)(*operands), strict=True):
            assert_allclose(own, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(("length", "is_causal"), [(128, True), (75, False)])
@pytest.mark.parametrize(
    ("dtype", "factors", "tolerance"),
    [(np.float32, None, 1e-5), (np.float64, None, 1e-13), (np.float32, "bfloat16", 2**-7)],
)
def test_attention_and_its_gradients(gpu, length, is_causal, dtype, factors, tolerance):
    f, operands = with_gradients(is_causal, factors), normal(3, 1, 2, length, 8, dtype=dtype)
    step = compiled(gpu, f, *operands)

    assert_as_on_numpy(step(*operands), f, operands, tolerance)
    assert BlockwiseKernel in map(type, kernels(step))
    assert ("WarpSums<" in step.executable.source) == bool(factors)


def test_open_lengths(gpu):
    f = with_gradients(True)
    step = ng.jit(f, dynamic=True)

    for length in (70, 2, 33):
        operands = normal(3, 1, 2, length, 4)
        with gpu.as_default():
            found = step(*operands)
        assert_as_on_numpy(found, f, operands, 1e-5)


def test_memory_grows_with_the_length_and_not_its_square(gpu):
    def arena(length):
        operands = np.zeros((3, 1, 2, length, 16), np.float32)
        return compiled(gpu, with_gradients(True), *operands).executable.schedule.arena_bytes

    assert arena(8192) <= 8.1 * arena(1024)
