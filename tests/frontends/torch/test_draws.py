"""Random operators, by their moments and bounds."""

import math

import numpy as np
import pytest
import torch

import ngraph as ng
from ngraph.frontends.torch import load
from tests.frontends.torch.comparing import Function

pytestmark = [
    pytest.mark.usefixtures("default"),
    pytest.mark.parametrize("backend", ["numpy"], indirect=True),
]
COUNT = 20000
EVEN = 12**-0.5
# Each draw from a vector of 0.25, with its mean, its deviation and its bounds.
DRAWS = [
    (lambda x: torch.rand(COUNT), 0.5, EVEN, 0, 1),
    (lambda x: torch.rand_like(x, dtype=torch.float16), 0.5, EVEN, 0, 0.9999),
    (lambda x: x.clone().uniform_(-2, 4), 1, 6 * EVEN, -2, 4),
    (lambda x: torch.randn(COUNT, dtype=torch.float64), 0, 1, -7, 7),
    (torch.randn_like, 0, 1, -7, 7),
    (lambda x: torch.randn(COUNT, dtype=torch.complex64).imag, 0, 0.5**0.5, -7, 7),
    (lambda x: x.clone().normal_(3, 2), 3, 2, -11, 17),
    (lambda x: torch.normal(x, 2.0), 0.25, 2, -14, 14),
    (lambda x: torch.normal(1.0, x), 1, 0.25, -1, 3),
    (lambda x: torch.normal(1.0, 3.0, (COUNT,)), 1, 3, -20, 22),
    (lambda x: x.clone().exponential_(4), 0.25, 0.25, 1e-38, 5),
    (lambda x: x.clone().log_normal_(1, 0.5).log(), 1, 0.5, -3, 5),
    (lambda x: x.clone().geometric_(0.5), 2, 2**0.5, 1, 30),
    (lambda x: x.clone().cauchy_().atan(), 0, math.pi * EVEN, -1.571, 1.571),
    (torch.bernoulli, 0.25, 0.1875**0.5, 0, 1),
    (lambda x: x.bool().bernoulli_(0.9), 0.9, 0.3, 0, 1),
    (lambda x: x.clone().bernoulli_(2 * x), 0.5, 0.5, 0, 1),
    (lambda x: torch.randint(4, (COUNT,)), 1.5, 1.25**0.5, 0, 3),
    (lambda x: torch.randint_like(x, -3, 1), -1.5, 1.25**0.5, -3, 0),
    (lambda x: torch.randint(2**62, (COUNT,)) % 2, 0.5, 0.5, 0, 1),
    (lambda x: x.long().random_(2), 0.5, 0.5, 0, 1),
    (lambda x: torch.multinomial(torch.tensor([0, 3.0, 1]), COUNT, True), 1.25, 0.1875**0.5, 1, 2),
    (lambda x: torch.multinomial(torch.stack([3 * x, x, 0 * x], 1), 1), 0.25, 0.1875**0.5, 0, 1),
]


def test_moments_and_bounds():
    ng.seed(0)
    x = torch.full((COUNT,), 0.25)
    module = Function(lambda x: [draw(x) for draw, *_ in DRAWS])
    imported = load(module, (x,))
    for row, first, second, own in zip(DRAWS, imported(x), imported(x), module(x), strict=True):
        _, mean, deviation, low, high = row
        assert (first.shape, first.dtype) == (own.shape, own.numpy().dtype)
        assert not np.array_equal(first, second)
        values = first.astype(np.float64)
        assert abs(values.mean() - mean) < 5 * deviation / COUNT**0.5
        assert values.std() == pytest.approx(deviation, rel=0.05)
        assert low <= values.min() and values.max() <= high


def test_draws_without_replacement_are_distinct():
    weights = torch.arange(50.0)
    module = Function(lambda x: [torch.randperm(50), torch.multinomial(x, 49), torch.randperm(50)])
    imported = load(module, (weights,))
    order, chosen, other = (x.tolist() for x in imported(weights))
    assert sorted(order) == list(range(50)) and order not in (sorted(order), other)
    assert sorted(chosen) == list(range(1, 50))
    with pytest.raises(ValueError, match="negative"):
        imported(weights - 1)
