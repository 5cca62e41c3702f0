"""Products by groups of rows, against one NumPy product for each group."""

import numpy as np
import pytest

import ngraph as ng
from ngraph.ops.linalg.grouped import grouped_inner, grouped_matmul

pytestmark = pytest.mark.usefixtures("default")


def test_values_and_gradients_for_any_ends_and_lengths():
    traces = []

    @ng.jit(dynamic=["x", "seed"])
    def results(x, seed, matrices, ends):
        traces.append(1)
        slope = ng.grad(lambda own: (grouped_matmul(x, own, ends) * seed).sum())(matrices)
        return grouped_matmul(x, matrices, ends), grouped_inner(x, seed, ends), slope

    matrices = np.random.randn(3, 4, 2)
    for length, ends in [(7, [2, 2, 7]), (12, [0, 0, 12]), (11, [1, 6, 8]), (9, [0, 0, 0])]:
        x, seed = np.random.randn(length, 4), np.random.randn(length, 2)
        *parts, rest = np.split(x, ends)
        products = [*map(np.matmul, parts, matrices), np.zeros((len(rest), 2))]
        inner = [part.T @ own for part, own in zip(parts, np.split(seed, ends))]
        expected = np.concatenate(products), inner, inner
        for actual, wanted in zip(results(x, seed, matrices, np.array(ends)), expected):
            np.testing.assert_allclose(actual, wanted, atol=1e-12)
    assert len(traces) == 1


@pytest.mark.parametrize("ends", [[2, 1], [1, 5], [-1, 2]])
def test_ends_that_fall_or_pass_the_rows_are_an_error(ends):
    with pytest.raises(ValueError, match="ends of groups"):
        ng.jit(grouped_matmul)(np.ones((4, 2)), np.ones((2, 2, 2)), np.array(ends))
