"""Layers and losses against PyTorch's, on the arguments that it tests its own with."""

import functools

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from tests.frontends.torch.compiling import assert_compiles_the_same
from tests.frontends.torch.samples import INFOS, assert_calls_agree, samples_of

# `torch.compile` brings backward operators for these.
WITH_BACKWARD = """
    silu mish hardshrink softshrink conv1d conv2d conv_transpose2d conv_transpose3d bilinear unfold
    max_pool2d max_pool3d avg_pool2d avg_pool3d adaptive_avg_pool2d adaptive_avg_pool3d
    adaptive_max_pool2d adaptive_max_pool3d layer_norm group_norm embedding embedding_bag
    nll_loss cdist pdist pad.reflect pad.replicate pad.circular _upsample_bilinear2d_aa grid_sample
"""
OTHERS = """
    relu gelu elu selu celu leaky_relu hardtanh softplus hardswish logsigmoid prelu glu
    softmax log_softmax torch.ops.aten._safe_softmax.default linear conv3d conv_transpose1d
    max_pool1d avg_pool1d max_unpool2d.grad rms_norm native_layer_norm scaled_dot_product_attention
    cross_entropy binary_cross_entropy binary_cross_entropy_with_logits mse_loss smooth_l1_loss
    huber_loss pad.replicate_negative interpolate.nearest interpolate.nearest-exact
    interpolate.linear interpolate.bilinear interpolate.bicubic interpolate.trilinear
"""
# These are random, or refused.
LEFT_OUT = ("dropout_p", "max_norm", "scale_grad_by_freq", "sparse")
on_numpy = pytest.mark.parametrize("backend", ["numpy"], indirect=True)


def calls_of(name, dtype, most):
    name = name if name in INFOS else f"nn.functional.{name}"
    calls, is_loss = [], "loss" in name or "entropy" in name
    for function, args, kwargs in samples_of(name, dtype, most):
        # A loss has no derivative by these, so they are constants, as in a module.
        weights = {
            key: kwargs.pop(key) for key in ("weight", "pos_weight") if is_loss and key in kwargs
        }
        kwargs = {key: x for key, x in kwargs.items() if key not in LEFT_OUT}
        calls.append((functools.partial(function, **weights), args, kwargs))
    return calls


@on_numpy
@pytest.mark.parametrize("name", (WITH_BACKWARD + OTHERS).split())
def test_loaded(backend, name):
    assert_calls_agree(calls_of(name, torch.float64, 4))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_loaded_as_native_code(dtype):
    # PyTorch's slope of `hardsigmoid` has 32 bits even in float64.
    names = "hardsigmoid softmax layer_norm rms_norm max_pool2d avg_pool2d embedding nll_loss"

    assert_calls_agree([call for name in names.split() for call in calls_of(name, dtype, 1)])


@on_numpy
@pytest.mark.parametrize("name", WITH_BACKWARD.split())
def test_compiled(backend, name):
    calls = calls_of(name, torch.float64, 3)
    leaves, structure = tree_flatten([call[1:] for call in calls])

    def function(*leaves):
        given = tree_unflatten(leaves, structure)
        return tree_leaves([call[0](*args, **kwargs) for call, (args, kwargs) in zip(calls, given)])

    assert_compiles_the_same(function, *leaves)
