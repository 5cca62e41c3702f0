import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng

RNG = np.random.default_rng(0)
X, W, DY = (RNG.normal(size=shape).astype(np.float32) for shape in [(5, 300), (300, 7), (5, 7)])


def rounded(x, dtype):
    return x.astype(dtype).astype(np.float64)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_factors_are_rounded_and_sums_are_not(default, dtype):
    @ng.jit
    def f(x, w):
        with ng.autocast(dtype):
            y = x @ w
        return y, ng.deriv((y * DY).sum(), x), ng.deriv((y * DY).sum(), w)

    x, w, dy = (rounded(a, dtype) for a in (X, W, DY))
    for found, expected in zip(f(X, W), [x @ w, dy @ w.T, x.T @ dy]):
        assert found.dtype == np.float32
        assert_allclose(found, expected, atol=2e-5)
    assert np.abs(x @ w - X @ W).max() > 1e-3


def test_a_convolution_and_its_gradients_are_rounded(default):
    x, w = X.reshape(5, 30, 10), W[:210, 0].reshape(7, 30, 1)
    dy = RNG.normal(size=(5, 7, 10)).astype(np.float32)
    f = ng.grad(lambda x, w: (ng.conv(x, w) * dy).sum(), argnums=(0, 1), return_value=True)
    with ng.autocast("bfloat16"):
        (dx, dw), value = ng.jit(f)(x, w)
    x16, w16, dy16 = (rounded(a, "bfloat16") for a in (x, w[..., 0], dy))
    assert_allclose(value, (np.einsum("nct,kc->nkt", x16, w16) * dy).sum(), rtol=1e-5)
    assert_allclose(dx, np.einsum("nkt,kc->nct", dy16, w16), atol=1e-5)
    assert_allclose(dw[..., 0], np.einsum("nkt,nct->kc", dy16, x16), atol=1e-5)


def test_attention_rounds_both_products(default):
    q, k, v = X[:, :16], W[:20, :].T[:, :16], DY.T
    with ng.autocast("bfloat16"):
        found = ng.jit(ng.attention)(q, k, v)
    scores = np.exp(rounded(q, "bfloat16") @ rounded(k, "bfloat16").T / 4)
    weights = (scores / scores.sum(-1, keepdims=True)).astype(np.float32)
    assert_allclose(found, rounded(weights, "bfloat16") @ rounded(v, "bfloat16"), atol=1e-6)


def test_a_jitted_function_follows_the_setting_of_each_call(default):
    f = ng.jit(ng.matmul)
    exact = f(X, W)
    with ng.autocast("bfloat16"):
        assert np.abs(f(X, W) - exact).max() > 1e-2
        with ng.autocast(None):
            assert_array_equal(f(X, W), exact)
    assert_array_equal(f(X, W), exact)


def test_float64_and_scalar_products_stay_exact():
    x, w = X.astype(np.float64), W.astype(np.float64)
    with ng.autocast("bfloat16"):
        assert_allclose(np.asarray(ng.matmul(x, w)), x @ w, rtol=1e-12)
        assert_allclose(float(ng.dot(X[0], X[1])), x[0] @ x[1], rtol=1e-5)


def test_an_optimizer_works_in_full_precision():
    def stepped():
        w = ng.variable(initial_value=DY)
        ng.optim.Muon(0.1).update([w], [X[:, :7]])
        return w.value

    with ng.autocast("bfloat16"):
        inside = stepped()
    assert_array_equal(inside, stepped())


def test_only_16_bit_floats_are_taken():
    with pytest.raises(ValueError, match="cannot autocast to int8"):
        ng.autocast("int8")
