"""Generated functions and casts, against NumPy and SciPy in higher precision."""

import sys

import numpy as np
import pytest
import scipy.special

import ngraph as ng
import ngraph.transformers as ngt

FUNCTIONS = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "erf": lambda x: scipy.special.erf(x.astype(np.float64)),
}


def run(function, values):
    x = ng.placeholder({"A": len(values)}, values.dtype)
    return ngt.allocate_transformer("cpu").computation(function(x), x)(values)


def samples(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(100_000 * info.bits // 8), dtype)
    limit = 1.2 * np.log(info.max)
    ranges = [rng.uniform(-size, size, 100_000) for size in (1e-3, 1, 5, limit, 1e5, 1e9)]
    ranges.append(np.arange(100_000) * np.pi / 2)
    edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    return np.concatenate([any_bits, *(np.array(x, dtype) for x in (*ranges, edges))])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_three_units_in_the_last_place(name, dtype, request):
    if (name, dtype, sys.platform) == ("erf", np.float64, "win32"):
        reason = "this one is the C library's, and Microsoft's is up to 3.9 units off"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    values = samples(dtype)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name](values.astype(np.longdouble))
        rounded = exact.astype(dtype)

    result = run(getattr(ng, name), values)

    finite = np.abs(rounded) < np.finfo(dtype).max
    np.testing.assert_array_equal(result[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(result[finite]), np.signbit(rounded[finite]))
    errors = np.abs(result[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
    assert errors.max() <= 3


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_every_half_float_widens_exactly(half):
    values = np.arange(2**16, dtype=np.uint16).view(half)

    np.testing.assert_array_equal(run(lambda x: ng.cast(x, "float32"), values), values.astype("f4"))


@pytest.mark.parametrize("wide", ["float32", "float64"])
@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_narrowing_rounds_ties_and_their_neighbours_as_numpy_does(half, wide):
    with np.errstate(all="ignore"):
        grid = np.arange(2**16, dtype=np.uint16).view(half).astype(wide)
        ties = grid[:-1] / 2 + grid[1:] / 2
        beside = [np.nextafter(ties, end) for end in (-np.inf, np.inf)]
        values = np.concatenate([grid, ties, *beside, np.array([65519.9, 65520, 1e30], wide)])
        expected = values.astype(half).astype("float32")

    result = run(lambda x: ng.cast(x, half), values)

    np.testing.assert_array_equal(result.astype("float32"), expected)


def powers(x, y):
    ops = [ng.placeholder({"A": len(x)}, x.dtype) for _ in range(2)]
    return ngt.allocate_transformer("cpu").computation(ng.power(*ops), *ops)(x, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_are_within_one_unit_in_the_last_place(dtype):
    rng, limit = np.random.default_rng(0), 1.1 * np.log(np.finfo(dtype).max)
    with np.errstate(all="ignore"):
        x = np.abs(np.concatenate([samples(dtype), rng.uniform(0.5, 2, 300_000).astype(dtype)]))
        y = (rng.uniform(-limit, limit, len(x)) / np.log(x)).astype(dtype)
        exact = np.power(x.astype(np.longdouble), y)
        rounded = exact.astype(dtype)

    result = powers(x, y)

    finite = rounded < np.finfo(dtype).max
    np.testing.assert_array_equal(result[~finite], rounded[~finite])
    assert (np.abs(result[finite] - exact[finite]) / np.spacing(rounded[finite])).max() <= 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_and_exact_powers_are_those_of_the_c_library(dtype):
    special = [0.0, -0.0, 1, -1, 4, -4, 0.25, -0.25, np.inf, -np.inf, np.nan]
    pairs = [(x, y) for x in special for y in [*special[:6], *special[8:], 3, -3, 0.5, -0.5, 1e30]]
    pairs += [(x, y) for x in range(-30, 30) for y in range(40) if abs(x) ** y < 2**53]
    x, y = np.array(pairs, dtype).T.copy()
    with np.errstate(all="ignore"):
        exact = np.power(x.astype(np.longdouble), y)
    is_exact = (exact.astype(dtype) == exact) | np.isnan(exact)

    result, expected = powers(x, y)[is_exact], exact.astype(dtype)[is_exact]

    np.testing.assert_array_equal(result, expected)
    assert (np.signbit(result) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize(("dtype", "most"), [(np.float32, 1), (np.float64, 7)])
@pytest.mark.parametrize("count", [5, 6, 8, 33, -2, -7])
def test_whole_powers(count, dtype, most):
    x = np.random.default_rng(0).uniform(-9, 9, 100_000).astype(dtype)
    x = x[np.abs(x) > 0.2]
    exact = x.astype(np.longdouble) ** count

    errors = np.abs(run(lambda x: x**count, x) - exact) / np.spacing(np.abs(exact).astype(dtype))

    assert errors.max() <= most
