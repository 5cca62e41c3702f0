"""The arguments that PyTorch tests its own operators with."""

import torch
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from tests.frontends.torch.comparing import assert_same

# The import forbids setting PyTorch's flags, which the benchmarks' peers do. This undoes that.
with torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal.common_methods_invocations import op_db

INFOS = {info.full_name: info for info in op_db}


def _leaf(x):
    return x.detach().contiguous().clone().requires_grad_(x.requires_grad)


def samples_of(name, dtype, most):
    """Up to `most` calls, evenly spread over the samples, as a function and its arguments."""
    info = INFOS[name]
    has_slope = dtype.is_floating_point and info.supports_autograd
    torch.manual_seed(0)
    samples = list(info.sample_inputs("cpu", dtype, requires_grad=has_slope))
    count = min(most, len(samples))
    chosen = [samples[n * (len(samples) - 1) // max(count - 1, 1)] for n in range(count)]
    return [(info.op, (x.input, *x.args), x.kwargs) for x in chosen]


def assert_calls_agree(calls, tolerance=None):
    """One export serves all. Complex results are compared by parts, and so have gradients."""
    leaves, structure = tree_flatten([call[1:] for call in calls])
    tensors = [_leaf(x) for x in leaves if torch.is_tensor(x)] or [torch.zeros(1)]

    def function(*tensors):
        given = iter(tensors)
        filled = tree_unflatten(
            [next(given) if torch.is_tensor(x) else x for x in leaves], structure
        )
        results = [call[0](*args, **kwargs) for call, (args, kwargs) in zip(calls, filled)]
        return tree_map_only(torch.Tensor, _by_parts, results)

    assert_same(function, *tensors, tolerance=tolerance)


def _by_parts(x):
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
