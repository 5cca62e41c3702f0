import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.numpy as xp
from tests.marks import slow

RNG = np.random.default_rng(0)
Z, W = RNG.normal(size=(2, 3, 5)) + 1j * RNG.normal(size=(2, 3, 5))
UNARY = [
    *("abs", "angle", "sign", "square", "reciprocal", "sqrt", "exp", "exp2", "expm1", "log"),
    *("log1p", "log2", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos"),
    *("atan", "asinh", "acosh", "atanh"),
]
SMOOTH = {
    **{name: lambda xp, z, name=name: getattr(xp, name)(z) for name in UNARY},
    "divide": lambda xp, z: (z + 1) / z[::-1] + z / z.real + 2 / z,
    "power": lambda xp, z: z ** z[::-1] + z**5 + z**-2 + z**0 + z**0.5 + z**1.5 + 2**z,
    "prod": lambda xp, z: z.prod(axis=1) * z.prod() + z[:0].prod(),
    "cumprod": lambda xp, z: xp.cumprod(z, axis=1),
    "spread": lambda xp, z: z.var(axis=0) + z.std() + z.mean() + xp.linalg.norm(z),
}


def grid(*sizes):
    parts = [sign * size for size in sizes for sign in (1, -1)]
    return np.array([complex(a, b) for a, b in itertools.product(parts, parts)])


def assert_near(found, expected, epsilons, name=""):
    """Relative to the size of each number. Where NumPy finds no finite one, neither do we."""
    assert found.dtype == expected.dtype, name
    is_finite = np.isfinite(expected)
    assert_array_equal(np.isfinite(found), is_finite, name)
    limits = np.finfo(found.dtype)
    assert_allclose(
        found[is_finite], expected[is_finite], epsilons * limits.eps, limits.tiny, err_msg=name
    )


@pytest.mark.slow_on("cpu", "gpu")
@pytest.mark.parametrize("dtype", [np.complex64, slow(np.complex128)])
def test_values_on_both_sides_of_each_cut_and_far_out(default, dtype):
    huge = float(np.finfo(dtype).max) ** 0.7
    z = grid(0.0, 1 / huge, 1e-5, 0.3, 0.8, 1.0, 1.001, 2.5, 30.0, huge).astype(dtype)
    # NumPy's log1p loses a small real part, and its exp2 rounds the product with log(2).
    names = [name for name in UNARY if name not in ("log1p", "exp2")]
    found = ng.jit(lambda z: [getattr(xp, name)(z) for name in names])(z)
    for name, values in zip(names, found):
        with np.errstate(all="ignore"):
            assert_near(values, getattr(np, name)(z), 8, name)


def test_log1p_near_zero_and_on_its_cut():
    z = grid(0.0, 1e-20, 1e-7)
    assert_near(np.asarray(xp.log1p(z)), z - z**2 / 2 + z**3 / 3, 4)
    assert np.asarray(xp.log1p([complex(-2, 0.0), complex(-2, -0.0)]).imag).tolist() == [
        np.pi,
        -np.pi,
    ]


@pytest.mark.slow_on("cpu", "gpu")
@pytest.mark.parametrize(
    "name", [x if x in ("abs", "sqrt", "divide", "prod") else slow(x) for x in SMOOTH]
)
def test_two_orders_of_derivatives(default, name):
    def loss(xp, z):
        return (SMOOTH[name](xp, z) * (1 + 2j)).real.sum()

    def derivatives(z, w):
        slope = ng.grad(lambda z: loss(xp, z))(z)
        return SMOOTH[name](xp, z), slope, ng.jvp(slope, z, w)

    value, slope, curvature = ng.jit(derivatives)(Z, W)
    assert_allclose(value, SMOOTH[name](np, Z), strict=True)
    below, at, above = (loss(np, Z + step * W) for step in (-2e-5, 0, 2e-5))
    assert_allclose(np.vdot(slope, W).real, (above - below) / 4e-5, rtol=1e-5)
    assert_allclose(np.vdot(curvature, W).real, (above - 2 * at + below) / 4e-10, rtol=1e-3)


def test_division_does_not_overflow(default):
    z = np.array([1e300 + 1e300j, 1e-300 + 2e-300j, 1e200j])
    assert_allclose(ng.jit(lambda x, y: x / y)(2j * z, z), 2j)


def test_powers_and_derivatives_at_zero(default):
    def slopes(z, exponents):
        whole = [ng.grad(lambda z, n=n: (z**n).real)(z) for n in range(4)]
        traced = ng.vmap(lambda n: ng.grad(lambda z: (z**n).real)(z))(exponents)
        product = ng.grad(lambda x: x.prod().real)(xp.stack([z, z + 2j, z + 3]))
        return whole, traced, z**exponents, ng.grad(lambda z: abs(z) ** 2)(z), product

    whole, traced, values, squared, product = ng.jit(slopes)(np.array(0j), np.arange(4))
    assert whole == traced.tolist() == [0, 1, 0, 0] and values.tolist() == [1, 0, 0, 0]
    assert squared == 0 and product.tolist() == [-6j, 0, 0]


def test_the_squared_size_curves_at_zero(default):
    curvature = ng.jit(lambda z, w: ng.hvp((abs(z) ** 2).sum(), z, w))(0 * W, W)
    assert_allclose(curvature, 2 * W)
    by_size = ng.jit(lambda z: ng.deriv(ng.square(size := abs(z)).sum(), size))(W)
    assert_allclose(by_size, 2 * abs(W))


@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite", "round", "nan_to_num"])
def test_special_values(name):
    z = grid(0.0, 2.5, 1.7e308, np.inf, np.nan)
    assert_array_equal(np.asarray(getattr(xp, name)(z)), getattr(np, name)(z), strict=True)


@pytest.mark.slow_on("cpu", "gpu")
def test_products_of_open_lengths_under_vmap(default):
    f = ng.jit(ng.vmap(lambda z: (z.prod(), z.cumprod())), dynamic=True)
    for z in (Z, Z.T, Z[:, :4]):
        assert_allclose(f(z)[0], z.prod(1))
        assert_allclose(f(z)[1], z.cumprod(1))


@pytest.mark.parametrize("how", ["set", "add", "subtract", "multiply"])
@pytest.mark.parametrize(
    "item", [np.s_[1:, ::2], [2, 0], Z.real > 0], ids=["slice", "list", "mask"]
)
def test_updates(how, item):
    expected = Z.copy()
    expected[item] = 2j if how == "set" else getattr(np, how)(Z[item], 2j)
    assert_allclose(np.asarray(getattr(xp.asarray(Z).at[item], how)(2j)), expected)


def test_factors_that_meet_in_one_place():
    expected, places = Z[0].copy(), [3, 0, 3, 3, 0]
    np.multiply.at(expected, places, W[0])
    assert_allclose(np.asarray(xp.asarray(Z[0]).at[places].multiply(W[0])), expected)


def test_writes_to_slices_and_prints(default, capsys):
    w, expected = ng.variable({"a": 3, "b": 5}, np.complex128, Z), Z.copy()
    default.computation(ng.set_item(w, np.s_[1, ::2], 2j))()
    ng.jit(lambda: ng.assign(w[2], w[0] * 1j))()
    expected[1, ::2], expected[2] = 2j, Z[0] * 1j
    assert_allclose(w.value, expected)
    default.computation(ng.PrintOp(w[1, 0], "graph"))()
    ng.jit(lambda z: ng.PrintOp(z, "trace"))(np.array([1 - 1j]))
    assert capsys.readouterr().out == "graph 2j\ntrace [1.-1.j]\n"
