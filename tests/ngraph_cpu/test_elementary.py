"""Generated functions and casts, against NumPy and SciPy in higher precision."""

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
    "erf": lambda x: scipy.special.erf(x.astype(np.float64)),
}


def run(function, values):
    x = ng.placeholder({"A": len(values)}, values.dtype)
    return ngt.allocate_transformer("cpu").computation(function(x), x)(values)


def samples(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(100_000 * info.bits // 8), dtype)
    limit = 1.2 * np.log(info.max)
    ranges = [rng.uniform(-size, size, 100_000) for size in (1e-3, 1, 5, limit)]
    edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    return np.concatenate([any_bits, *(np.array(x, dtype) for x in (*ranges, edges))])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_three_units_in_the_last_place(name, dtype):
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
