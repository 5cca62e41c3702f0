import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng

RNG = np.random.default_rng(0)
Z, W = RNG.normal(size=(2, 3, 4)) + 1j * RNG.normal(size=(2, 3, 4))

FUNCTIONS = {
    "arithmetic": lambda xp, z, w: -z * w + 2 * z - w.real * 1j + 1.5,
    "views": lambda xp, z, w: xp.concatenate([z.T[::-1], w.reshape(4, 3)])[1:, None],
    "lookup": lambda xp, z, w: z[[2, 0, 2]] + xp.where(w.real > 0, w, 0),
    "sums": lambda xp, z, w: z.sum(axis=0) + w.cumsum(axis=1) + z.conj().sum(),
    "products": lambda xp, z, w: z @ w.T + z.imag @ w.T,
}


def square(z):
    return (z * z.conj()).real.sum()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients(default, name):
    def f(z, w):
        return FUNCTIONS[name](ng.numpy, z, w)

    def loss(z):
        return square(FUNCTIONS[name](np, z, W))

    expected = FUNCTIONS[name](np, Z, W)
    assert_allclose(np.asarray(f(ng.numpy.asarray(Z), ng.numpy.asarray(W))), expected, strict=True)
    found, slope = ng.jit(lambda z, w: (f(z, w), ng.grad(lambda z: square(f(z, w)))(z)))(Z, W)
    assert_allclose(found, expected, strict=True)
    along = (loss(Z + 1e-6 * W) - loss(Z - 1e-6 * W)) / 2e-6
    assert_allclose((slope.conj() * W).real.sum(), along, rtol=1e-6)


def test_dtypes_promote_as_in_numpy():
    single = ng.numpy.ones(2, np.float32)
    assert (single * 1j).dtype == (single * 1j + 1.0).dtype == np.complex64
    assert (single * 1j + np.ones(2)).dtype == (ng.numpy.arange(2) * 1j).dtype == np.complex128
    assert (ng.placeholder({"a": 2}) * 1j).dtype == np.complex64


def test_a_real_factor_meets_no_zero_part():
    assert complex(ng.numpy.asarray(complex(np.inf, 1)) * 2) == complex(np.inf, 2)


def test_equality_and_truth():
    z = ng.numpy.asarray([0, 1j, 1])
    assert (z == 1j).tolist() == [False, True, False] and (z != 1).tolist() == [True, True, False]
    assert z.astype(bool).tolist() == [False, True, True]


def test_loops_branches_and_vmap(default):
    def f(z, w):
        last, every = ng.scan(lambda c, x: (c * x, c), 1 + 0j, z)
        chosen = ng.cond(last.real > 0, lambda: every, lambda: every.conj())
        doubled = ng.while_loop(lambda c: square(c) < 9, lambda c: c * 2j, w, max_steps=9)
        return chosen, doubled

    chosen, doubled = ng.jit(ng.vmap(f))(Z, W)
    for z, w, found, more in zip(Z, W, chosen, doubled):
        every = np.cumprod([1, *z[:-1]])
        assert_allclose(found, every if z.prod().real > 0 else every.conj())
        while square(w) < 9:
            w = w * 2j
        assert_allclose(more, w)
    slope = ng.grad(lambda z: ng.scan(lambda c, x: (c * x, None), 1 + 0j, z)[0].real)(Z[0])
    assert_allclose(slope, (Z[0].prod() / Z[0]).conj())


def test_storage_and_named_axes(default, tmp_path):
    w = ng.variable({"a": 3, "b": 4}, np.complex128, Z)
    x = ng.placeholder({"b": 4}, np.complex128)
    step = default.computation([ng.dot(w, x), ng.assign(w, w * x)], x)
    assert_allclose(step(W[0])[0], Z @ W[0])
    assert_allclose(w.value, Z * W[0])
    ng.save(tmp_path / "w.npz", [w])
    w.value = 1j
    assert_array_equal(w.value, 1j)
    ng.load(tmp_path / "w.npz", [w])
    assert_allclose(w.value, Z * W[0])


def test_open_lengths_and_disable_jit(default):
    f = ng.jit(lambda z: (z * z).sum(axis=0), dynamic=True)
    for z in (Z, Z[:2].astype(np.complex64), Z.T):
        assert_allclose(f(z), (z * z).sum(0), rtol=1e-5, strict=True)
    with ng.disable_jit():
        assert ng.jit(lambda z: z * complex(z[0]))(np.array([1j, 2])).tolist() == [-1, 2j]


@pytest.mark.parametrize("function", [ng.relu, ng.softmax, ng.max, lambda z: ng.cast(z, float)])
def test_what_takes_only_reals_says_so(function):
    with pytest.raises(TypeError, match=r"take `.real`"):
        function(Z)


def test_real_storage_refuses_a_complex_value():
    with pytest.raises(ValueError, match="holds only real numbers"):
        ng.variable(initial_value=Z)
