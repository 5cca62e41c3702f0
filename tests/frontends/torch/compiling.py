"""Comparing a function under `torch.compile` with PyTorch's own, forward and backward."""

import torch


def assert_compiles_the_same(function, *arguments, dynamic=False):
    torch.compiler.reset()
    compiled = torch.compile(function, backend="ngraph", fullgraph=True, dynamic=dynamic)
    wrt = [x for x in arguments if torch.is_tensor(x) and x.requires_grad]

    def with_gradients(ys):
        torch.manual_seed(0)
        sloped = [y for y in ys if y.requires_grad]
        seeds = [torch.randn(y.shape, dtype=y.dtype) for y in sloped]
        return ys, torch.autograd.grad(sloped, wrt, seeds, materialize_grads=True)

    actual, expected = (with_gradients(f(*arguments)) for f in (compiled, function))
    torch.testing.assert_close(actual, expected, equal_nan=True)
