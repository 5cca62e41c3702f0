"""Gradients that fit their dtype, though a slope or a square on the way does not."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.numpy as xp
from ngraph.nn import functional as F


def gradient(f, *args):
    return ng.jit(ng.grad(f))(*args)


def test_a_slope_is_not_rounded_to_16_bits_before_it_meets_its_cotangent(default):
    y = np.full(64, 2.0**-17, np.float16)

    assert_array_equal(gradient(lambda y: ng.log(y).mean(), y), np.full_like(y, 2048), strict=True)
    _, tangent = ng.jit(lambda y: (y, ng.jvp(ng.log(y), y, ng.ones_like(y) / 64)))(y)
    assert_array_equal(tangent, np.full_like(y, 2048), strict=True)


def test_16_bit_terms_are_summed_before_they_are_rounded(default):
    x, one = np.full(1024, 2.0**-14, np.float16), np.float16(1)

    def both(w, x):
        return [ng.vjp(y, w, x) for y in (x * w, x / w)]

    assert ng.jit(both)(one, x) == [2.0**-18, -(2.0**-18)]


def test_slopes_are_the_same_in_both_tails(default):
    x = np.float32([-17, 17])
    tail = math.exp(-17) / (1 + math.exp(-17)) ** 2

    def slopes(x):
        first = [ng.vjp(y, x, ng.ones_like(x)) for y in (ng.sigmoid(x), ng.tanh(x / 2) / 2)]
        return first, [ng.vjp(y, x, ng.ones_like(x)) for y in first]

    first, second = ng.jit(slopes)(x)

    assert_allclose(first, [[tail, tail]] * 2, rtol=1e-6)
    assert_allclose(second, [[tail, -tail]] * 2, rtol=1e-6)


def test_higher_derivatives_at_zero_have_no_kink(default):
    def third(f):
        return ng.jit(ng.grad(ng.grad(ng.grad(f))))(np.float64(0))

    assert [third(ng.tanh), third(ng.sigmoid)] == [-2, -1 / 8]


@pytest.mark.parametrize(
    ("dtype", "size"), [(np.float32, 1e15), (np.float32, 1e30), (np.float64, 1e300)]
)
def test_the_gradient_of_a_normalization_scales_with_its_input(default, dtype, size):
    def gradients(x):
        ys = [ng.layer_norm(x), F.batch_norm(x[:, None], None, None, training=True)[:, 0]]
        return [ng.deriv(y[0] * size, x) for y in ys]

    found = ng.jit(gradients)(np.array([-size, 0, size], dtype))

    assert_allclose(found, [np.array([1, -2, 1]) / math.sqrt(24)] * 2, rtol=2e-6)


def test_a_normalization_that_is_written_out_keeps_its_gradient(default):
    def gradients(x):
        ys = [(x - x.mean()) * ng.rsqrt(x.var()), (x - x.mean()) / x.std()]
        return [ng.deriv(y[0] * 1e15, x) for y in ys]

    found = ng.jit(gradients)(np.float32([-1e15, 0, 1e15]))

    assert_allclose(found, [np.array([1, -2, 1]) / math.sqrt(24)] * 2, rtol=2e-6)


def test_a_normalization_has_a_derivative_by_eps(default):
    def first(eps, x):
        return ng.layer_norm(x, eps=eps)[0]

    # The first result is 1 / sqrt(1 + eps).
    assert_allclose(gradient(first, np.float64(3), np.float64([1, -1])), -1 / 16, rtol=1e-15)


def test_correlations_do_not_depend_on_the_size_of_a_row(default):
    rows = np.array([[1, 2, 4], [3, 1, 0]])

    found = ng.jit(xp.corrcoef)(np.float32(rows * [[1e30], [1e-30]]))

    assert_allclose(found, np.corrcoef(rows), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_slopes_at_the_ends_of_domains_and_at_poles(default, dtype):
    table = [
        *[(f, 0, math.inf) for f in (ng.sqrt, ng.log, xp.log2, xp.cbrt, ng.special.logit)],
        *[(f, 0, -math.inf) for f in (ng.rsqrt, ng.reciprocal)],
        *[(f, 1, math.inf) for f in (xp.arcsin, xp.arccosh, xp.arctanh, ng.special.erfinv)],
        *[(f, 0, 0) for f in (ng.norm, ng.std, ng.absolute, lambda x: xp.hypot(x, x))],
        (xp.arccos, 1, -math.inf),
        (ng.log1p, -1, math.inf),
        (lambda x: x**0.5, 0, math.inf),
        (lambda x: x**0, 0, 0),
        (lambda x: ng.where(x > 0, 1 / x + ng.log(x) + ng.rsqrt(x), x), 0, 1),
    ]

    def slopes(xs):
        return [ng.deriv(f(x).sum(), x)[0] for (f, *_), x in zip(table, xs)]

    found = ng.jit(slopes)([np.array([x], dtype) for _, x, _ in table])

    assert list(map(float, found)) == [slope for *_, slope in table]
