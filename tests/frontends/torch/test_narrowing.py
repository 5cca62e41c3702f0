"""What only a slice reads is computed only there."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import ngraph as ng
from ngraph.frontends.torch import load
from tests.frontends.torch.comparing import Function, assert_same


def layer(x, w, mask, is_causal=False):
    batch, tokens, width = x.shape
    q = functional.linear(x, w).view(batch, tokens, 2, -1).transpose(1, 2)
    k = x.view(batch, tokens, 2, -1).transpose(1, 2)
    y = functional.scaled_dot_product_attention(q, k, k, mask, is_causal=is_causal)
    x = functional.layer_norm(x + y.transpose(1, 2).reshape(batch, tokens, -1), [width], w[0])
    return x * x[:1, :1].detach().sum() if is_causal else x + functional.linear(x, w).tanh() * w[1]


def tensors(tokens=5):
    torch.manual_seed(0)
    shapes = (3, tokens, 4), (4, 4), (3, 1, tokens, tokens)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("dynamic", [False, True])
def test_any_slice_gives_pytorchs_values_and_gradients(dynamic):
    items = [np.s_[:, 0], np.s_[:, -1], np.s_[:, -2:], np.s_[1], np.s_[..., 2], np.s_[:, 1:3, 1]]
    items += [np.s_[:, ::2], np.s_[:, 9:], np.s_[:2, -2]]

    def function(x, w, mask):
        twice = layer(x, w, mask[0, 0, :1])
        masked = [layer(x, w, mask)[item] for item in items[: 3 if dynamic else None]]
        return *masked, twice[:, 0], twice[:, 1], layer(x, w, None, True)[:, 3]

    imported = load(Function(function), tensors(), dynamic=dynamic)
    for tokens in (5, 7) if dynamic else (5,):
        assert_same(function, *tensors(tokens), imported=imported)


def test_the_products_have_only_the_rows_that_are_read():
    def function(x, w, mask):
        return functional.linear(functional.dropout(layer(x, w, mask)), w)[:, 0]

    given = tensors(11)
    listing = str(ng.jit(load(Function(function), given)).explain(*given))
    products = [line for line in listing.splitlines() if "Contract(" in line]

    assert products
    assert not [line for line in products if "[3, 11, 4]" in line or "11, 11]" in line]
