"""Functions that rearrange, search or reduce arrays, against `array_api_strict` and NumPy."""

import functools
import itertools

import array_api_strict
import numpy as np
import pytest

import ngraph as ng
import ngraph.numpy as xp
from tests.array_api import array_cases
from tests.array_api.oracle import FLOATS, agrees, all_agree, assert_same, strictly

STANDARD = array_cases.STANDARD | array_cases.STANDARD_ON_VALUES
JITTED = array_cases.STANDARD | array_cases.EVERYDAY
CASES = JITTED | STANDARD | array_cases.EVERYDAY_ON_VALUES


def both(name):
    call = CASES[name].call
    if name in STANDARD:
        return functools.partial(call, xp), strictly(functools.partial(call, array_api_strict))
    return functools.partial(call, xp), functools.partial(call, np)


def tolerances(name, dtype):
    if not CASES[name].rounds:
        return {}
    # The terms are about 4 in size, and may cancel.
    error = 16 * float(np.finfo("float32" if dtype == "float32" else "float64").eps)
    return {"rtol": error, "atol": error}


def check(name, pairs):
    rng = np.random.default_rng(0)
    for dtype, shape in pairs:
        given = CASES[name].inputs(rng, dtype, shape)
        agrees(*both(name), *given, jit=name in JITTED, **tolerances(name, dtype))


@pytest.mark.parametrize("name", CASES)
def test_each_shape_in_some_dtype(name):
    case = CASES[name]
    check(name, zip(itertools.cycle(case.dtypes[::-2]), case.shapes[::-1]))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_each_shape_in_each_dtype(name):
    check(name, itertools.product(CASES[name].dtypes, CASES[name].shapes))


def on_cpu(names, last):
    rng, cases = np.random.default_rng(1), {}
    for name in names:
        case = CASES[name]
        shape = max(case.shapes, key=lambda s: np.prod(s[0] if isinstance(s, list) else s))
        cases[name] = (*both(name), *case.inputs(rng, case.dtypes[last], shape))
    all_agree(cases, rtol=1e-5, atol=1e-5)


def test_searches_and_scans_compile_natively():
    on_cpu(["searchsorted", "cumulative_prod", "roll along", "median", "any"], -1)


@pytest.mark.slow
@pytest.mark.parametrize("position", [0, -2, -1])
def test_all_compile_natively(position):
    on_cpu(JITTED, position)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_keep_their_dtype(dtype):
    x = np.array([[2, 0.5, -3, 1], [1, 4, 0.25, 1]])
    for name in (
        "sum",
        "var",
        "median",
        "cumprod",
        "nanmean",
        "nanstd",
        "nanmax",
        "average",
        "sort",
    ):
        expected = getattr(np, name)(x, axis=1).astype(dtype)
        assert_same(getattr(xp, name)(x.astype(dtype), axis=1), expected, name)
    assert_same(xp.unique(x.astype(dtype)), np.unique(x).astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_descending_sort_is_stable_and_puts_nan_last(dtype):
    x = np.array([1, np.nan, -0.0, np.inf, 1, 0.0], dtype)
    assert xp.argsort(x, descending=True).tolist() == [3, 0, 4, 2, 5, 1]
    assert_same(xp.sort(x, descending=True), x[[3, 0, 4, 2, 5, 1]], signed_zeros=True)


def test_quantiles_keep_infinities():
    x = np.array([-np.inf, 1, 3, np.inf, np.inf])
    assert xp.quantile(x, [0, 0.1, 0.25, 0.375, 0.6, 0.9]).tolist() == [
        *(-np.inf, -np.inf, 1, 2, np.inf, np.inf)
    ]


def test_broadcast_shapes():
    assert xp.broadcast_shapes((3, 1), (2, 1, 4), ()) == (2, 3, 4)
    assert xp.broadcast_shapes() == ()


X = np.array([3, 0, 3, 1, 0, 3])
SIZED = {
    "nonzero cut": (lambda x: xp.nonzero(x, size=2), [[0, 2]]),
    "nonzero filled": (
        lambda x: xp.nonzero(x.reshape(2, 3), size=5, fill_value=(-1, 9)),
        [[0, 0, 1, 1, -1], [0, 2, 0, 2, 9]],
    ),
    "where": (lambda x: xp.where(x == 0, size=3), [[1, 4, 0]]),
    "argwhere": (lambda x: xp.argwhere(x.reshape(2, 3) == 1, size=2), [[1, 0], [0, 0]]),
    "flatnonzero": (lambda x: xp.flatnonzero(x == 1, size=2, fill_value=6), [3, 6]),
    "unique cut": (lambda x: xp.unique_counts(x, size=2), [[0, 1], [2, 1]]),
    "unique filled": (
        lambda x: xp.unique(x, True, return_counts=True, size=4),
        [[0, 1, 3, 0], [1, 3, 0, 1], [2, 1, 3, 0]],
    ),
    "unique_values": (lambda x: xp.unique_values(x, size=4, fill_value=-1), [0, 1, 3, -1]),
    "unique of nothing": (lambda x: xp.unique_values(x[:0], size=2, fill_value=7), [7, 7]),
    "unique_inverse": (lambda x: xp.unique_inverse(x, size=3).inverse_indices, [2, 0, 2, 1, 0, 2]),
    "bincount": (lambda x: xp.bincount(x, length=5), [2, 1, 0, 3, 0]),
    "repeat": (lambda x: xp.repeat(xp.arange(4), x[:4], size=8), [0, 0, 0, 2, 2, 2, 3, 3]),
    "of constants": (
        lambda x: x[xp.unique([4, 2, 4])] + xp.bincount([1]) + xp.nonzero([0, 1])[0],
        [4, 2],
    ),
    "segment_sum": (lambda x: xp.segment_sum(xp.arange(6), x, 4), [5, 3, 0, 7]),
}


@pytest.mark.parametrize("name", SIZED)
def test_a_size_fixes_the_shape_under_jit(name):
    function, expected = SIZED[name]
    agrees(lambda x: xp.asarray(list(xp.asarray(function(x)))), lambda x: np.array(expected), X)


@pytest.mark.parametrize(
    "function", [xp.nonzero, xp.unique, xp.unique_all, xp.bincount, lambda x: xp.repeat(x, x)]
)
def test_without_a_size_jit_asks_for_one(function):
    with pytest.raises(ValueError, match="`size=`"):
        ng.jit(function)(X)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.max(X[:0]), ValueError, "max of no elements"),
        (lambda: xp.median(X[:0]), ValueError, "quantile of no elements"),
        (lambda: xp.sum(X, 1), ValueError, "no axis at position 1"),
        (lambda: xp.cumulative_sum(X[None]), ValueError, "needs an `axis`"),
        (lambda: xp.var(X, ddof=1, correction=1), ValueError, "not both"),
        (lambda: xp.quantile(X, 1.5), ValueError, "from 0 to 1"),
        (lambda: xp.quantile(X, 0.5, method="hazen"), ValueError, "no quantile method 'hazen'"),
        (lambda: xp.average(X[None], weights=X), ValueError, "cannot average"),
        (lambda: xp.pad(X, -1), ValueError, "pad_width must be a whole number"),
        (lambda: xp.pad(X, [(1, 1), (1, 1)]), ValueError, "does not fit"),
        (lambda: xp.pad(X, 1, "mean"), ValueError, "no padding mode 'mean'"),
        (lambda: xp.pad(X[:0], 1, "edge"), ValueError, "empty axis"),
        (lambda: xp.pad(X, 1, "edge", constant_values=2), ValueError, "takes no constant_values"),
        (lambda: xp.roll(X, 0.5), ValueError, "must be integers"),
        (lambda: xp.tile(X, -1), ValueError, "from 0 up"),
        (lambda: xp.repeat(X, -X), ValueError, "repeats are negative"),
        (lambda: xp.repeat(X, [1, 2]), ValueError, "does not fit"),
        (lambda: xp.take(X, [0.5]), ValueError, "must be integers"),
        (lambda: xp.take(X, [6]), IndexError, "6"),
        (lambda: xp.nonzero(1), ValueError, "array with axes"),
        (lambda: xp.where(X, 1), ValueError, "both `x1` and `x2`"),
        (lambda: xp.searchsorted(X[None], 1), ValueError, "must have one axis"),
        (lambda: xp.unravel_index(6, (2, 3)), IndexError, "unravel_index"),
        (lambda: xp.bincount(-X), ValueError, "negative"),
        (lambda: xp.bincount(X, size=3), IndexError, "3"),
        (lambda: xp.digitize(1, X), ValueError, "neither rise nor fall"),
        (lambda: xp.histogram([np.nan, 1]), ValueError, "not finite"),
        (lambda: xp.histogram(X, 2, (1, 0)), ValueError, "do not rise"),
        (lambda: xp.histogram(X, "auto"), ValueError, "number of bins"),
        (lambda: xp.broadcast_shapes((2,), (3,)), ValueError, "do not broadcast"),
        (lambda: xp.segment_sum(X, X[1:]), ValueError, "first lengths of the data"),
        (lambda: xp.segment_sum(X, X - 1), IndexError, "-1"),
    ],
)
def test_bad_input_is_refused_by_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        np.asarray(call())
