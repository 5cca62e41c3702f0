"""Comparing an imported function with PyTorch, forward and backward."""

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import ngraph as ng
from ngraph.frontends.torch import load
from ngraph.frontends.torch.tensors import to_array

# Relative and absolute.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return tree_leaves(self.function(*tensors))


def assert_close(actual, expected, tolerance=None):
    assert (actual.shape, actual.dtype) == (expected.shape, to_array(expected).dtype)
    if expected.is_floating_point() or expected.is_complex():
        tolerance = tolerance or TOLERANCES[expected.real.dtype]
        wide = np.complex128 if expected.is_complex() else np.float64
        np.testing.assert_allclose(
            actual.astype(wide), to_array(expected).astype(wide), tolerance, tolerance
        )
    else:
        np.testing.assert_array_equal(actual, to_array(expected))


def assert_same(function, *tensors, imported=None, tolerance=None):
    """Compares results, and gradients by the tensors that require them, for a random cotangent.

    An export takes far longer than an operator, so let `function` give many results.
    """
    module = Function(function)
    imported = imported or load(module, tensors)
    expected = module(*(x.clone() for x in tensors))
    wrt = [n for n, x in enumerate(tensors) if x.requires_grad]
    seeds = {
        n: torch.randn(y.shape, generator=torch.Generator().manual_seed(n)).to(y.dtype)
        for n, y in enumerate(expected)
        if y.requires_grad and y.is_floating_point()
    }

    def weighted(*arrays):
        results = imported(*arrays)
        return sum((results[n] * to_array(x)).sum() for n, x in seeds.items()), results

    arrays = list(map(to_array, tensors))
    if seeds:
        gradients, results = ng.jit(ng.grad(weighted, argnums=wrt, has_aux=True))(*arrays)
    else:
        gradients, results = [], imported(*arrays)
    for actual, y in zip(results, expected, strict=True):
        assert_close(actual, y, tolerance)
    if seeds:
        outputs, inputs = [expected[n] for n in seeds], [tensors[n] for n in wrt]
        wanted = torch.autograd.grad(outputs, inputs, list(seeds.values()), materialize_grads=True)
        for actual, gradient in zip(gradients, wanted, strict=True):
            assert_close(actual, gradient, tolerance)
    return imported
