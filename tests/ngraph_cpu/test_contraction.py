"""Contractions large enough for every level of blocking. Small integers make the sums exact."""

import itertools

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from tests.variants import stressed

SIZES = [(131, 1031, 67), (5, 70, 3001), (257, 19, 523), (2, 300_007, 3)]


def integers(*shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)


@pytest.mark.parametrize("m, k, n", SIZES)
def test_every_transposition_with_an_update_in_the_epilogue(m, k, n):
    M, K, N = ng.make_axis(m, "M"), ng.make_axis(k, "K"), ng.make_axis(n, "P")
    a, b = integers(m, k), integers(k, n)
    for left, right in itertools.product((1, -1), repeat=2):
        transformer = ngt.allocate_transformer("cpu", threads=3)
        x, y = ng.placeholder([M, K][::left]), ng.placeholder([K, N][::right])
        total = ng.variable([M, N], initial_value=1)
        step = transformer.computation(ng.assign(total, total + ng.dot(x, y)), x, y)

        step(a if left == 1 else a.T, b if right == 1 else b.T)

        np.testing.assert_array_equal(transformer.get(total), 1 + a @ b)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_batches_and_several_summed_axes(vector_bytes):
    x = ng.placeholder({"K": 3, "B": 2, "M": 29, "L": 7, "O": 2})
    y = ng.placeholder({"L": 7, "P": 37, "B": 2, "K": 3})
    product = stressed(vector_bytes=vector_bytes).computation(ng.dot(x, y, over=["K", "L"]), x, y)
    a, b = integers(*x.axes.lengths), integers(*y.axes.lengths)

    np.testing.assert_array_equal(product(a, b), np.einsum("kbmlo,lpbk->bmop", a, b))


def test_a_long_contraction_keeps_its_accuracy(backend):
    x, y = (ng.placeholder({"K": 4_000_000, name: 2}) for name in "AB")

    result = backend.computation(ng.dot(x, y), x, y)(0.1, 1)

    np.testing.assert_allclose(result, np.full((2, 2), 400_000), rtol=1e-5)
