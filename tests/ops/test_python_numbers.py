"""Python's numbers and NumPy's scalars keep their digits, and neither wrap nor widen unsaid."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
from ngraph.nn import functional

A = ng.Axis(2, "a")
BYTES = np.array([0, 100, 255], np.uint8)
SINGLE, DOUBLE = np.ones(2, np.float32), np.ones(2)

OF_NUMBERS = [
    (lambda n: ng.log(n(2 * np.pi)), math.log(2 * math.pi)),
    (lambda n: ng.exp(n(100.0)), math.exp(100)),
    (lambda n: ng.exp(n(100)) / ng.exp(99.0) * 2, 2 * math.e),
    (lambda n: n(0.1) * ng.sqrt(2), 0.1 * math.sqrt(2)),
    (lambda n: ng.power(n(10.0), -60), 1e-60),
    (lambda n: ng.clip(n(0.7), 0.1, 0.3), 0.3),
    (lambda n: ng.where(True, n(0.1), 0.2), 0.1),
    (lambda n: ng.where(ng.exp(n(101.0)) > ng.exp(100.0), 0.1, 0.2), 0.1),
    (lambda n: ng.stop_gradient(n(0.1)), 0.1),
    (lambda n: ng.as_op(n(0.1)), 0.1),
    (lambda n: ng.mean(n(0.1)) + ng.norm(0.1) + ng.logsumexp(0.1), 0.3),
    (lambda n: ng.dot(n(0.1), 0.3), 0.03),
    (lambda n: ng.silu(n(0.1)), 0.1 / (1 + math.exp(-0.1))),
    (lambda n: ng.gelu(n(0.1)), 0.05 * (1 + math.erf(0.1 / math.sqrt(2)))),
    (lambda n: ng.safelog(n(0.1)), math.log(0.1)),
    (lambda n: ng.cross_entropy_binary(n(0.1), 1.0), -math.log(0.1)),
    (lambda n: ng.special.gammaln(n(0.1)), math.lgamma(0.1)),
    (lambda n: functional.elu(n(-0.1)), math.expm1(-0.1)),
    (lambda n: xp.hypot(n(1e200), 1e200), math.hypot(1e200, 1e200)),
]


@pytest.mark.parametrize("axes", [None, ["a"]])
@pytest.mark.parametrize("is_traced", [False, True])
def test_functions_of_numbers_keep_float64_and_leave_float32_alone(default, axes, is_traced):
    def products(x, one):
        number = (lambda n: n * one) if is_traced else (lambda n: n)
        return [x * f(number) for f, _ in OF_NUMBERS]

    step = ng.jit(products, axes=axes and (axes, None))
    assert_allclose([y[0] for y in step(DOUBLE, 1)], [y for _, y in OF_NUMBERS], rtol=1e-13)
    assert {y.dtype for y in step(SINGLE, 1)} == {SINGLE.dtype}


def test_functions_of_numbers_keep_float64_in_a_graph(run):
    x = ng.placeholder([A], np.float64)
    made = [f(lambda n: n) for f, _ in OF_NUMBERS] + [ng.sum(0.1), ng.where(x > 0, 0.1, 1e60)]
    found = run([x * y for y in made], {x: DOUBLE})
    assert_allclose([y[0] for y in found], [y for _, y in OF_NUMBERS] + [0.1, 0.1], rtol=1e-13)


def test_a_function_of_numbers_is_float32_by_itself_and_has_derivatives(run):
    inner = ng.exp(1.0)
    cost = ng.constant(3, dtype=np.float64) * (inner * 2)
    assert inner.dtype == np.float32
    assert run([inner, ng.deriv(cost, inner)]) == (np.float32(math.e), 6)


def test_numbers_keep_their_digits_as_complex_numbers_integers_and_fills(default):
    @ng.jit
    def made(x):
        third = ng.divide(1, 3)
        fills = (
            xp.full(2, third, np.float64),
            xp.pad(x, 1, constant_values=third),
            x.at[0].set(third),
        )
        return x * ng.exp(1j), ng.cast(ng.add(2**40, 1), np.int64), *(y[0] for y in fills)

    turned, whole, *fills = made(DOUBLE)
    assert_allclose(turned, complex(math.cos(1), math.sin(1)), rtol=1e-14)
    assert whole == 2**40 + 1 and fills == [1 / 3] * 3


def test_clip_takes_integer_bounds_beyond_the_dtype(default):
    for clip in ng.clip, xp.clip, ng.jit(ng.clip), ng.jit(xp.clip):
        assert np.asarray(clip(BYTES, -1, 300)).tolist() == [0, 100, 255]
        assert np.asarray(clip(BYTES, 5, 300)).tolist() == [5, 100, 255]


def _assigned(x, n):
    storage = ng.persistent_tensor(initial_value=BYTES, dtype=np.uint8)
    storage.value = n
    return storage.value


@pytest.mark.parametrize(
    "use",
    [
        lambda x, n: x * 0 + n,
        lambda x, n: ng.clip(x, n, n),
        lambda x, n: ng.where(x > 0, x, n),
        lambda x, n: ng.cast(n, x.dtype),
        lambda x, n: xp.full_like(x, n),
        lambda x, n: xp.asarray([n, 1], x.dtype),
        lambda x, n: xp.pad(x, 1, constant_values=n),
        lambda x, n: x.at[0].set(n),
        lambda x, n: ng.put(x, 0, 0, n),
        lambda x, n: ng.cond(x[0] > 0, lambda: x[0], lambda: n),
        lambda x, n: ng.scan(lambda carry, row: (row, carry), n, x)[1],
        _assigned,
    ],
)
def test_a_traced_integer_must_fit_the_dtype_that_it_takes(default, use):
    step = ng.jit(use)
    assert step(BYTES, 255).flat[0] == 255
    for number in 256, -1:
        with pytest.raises(ValueError, match=r"does not fit in uint8 .*wider dtype"):
            step(BYTES, number)


def test_a_negative_traced_integer_is_a_seed_and_a_bound(default):
    drawn = ng.jit(lambda seed, low: ng.randint((4,), low, low + 1, key=ng.key(seed)))(-5, -3)
    assert drawn.tolist() == [-3] * 4


STORES = [
    lambda value, dtype: ng.constant(value, [A], dtype).value,
    lambda value, dtype: ng.variable([A], dtype, value).value,
    lambda value, dtype: ng.default_transformer().computation(x := ng.placeholder([A], dtype), x)(
        value
    ),
    lambda value, dtype: ng.default_transformer().computation(
        ng.sequential([ng.assign(x := ng.variable([A], dtype), value), x])
    )(),
]


@pytest.mark.parametrize("store", STORES)
def test_stored_integers_are_exact_or_said_not_to_fit(default, store):
    assert store([2**64 - 2, 1], np.uint64).tolist() == [2**64 - 2, 1]
    for value, dtype in (
        (300, "uint8"),
        ([0, -1], "uint32"),
        (2**64, "uint64"),
        (-(2**63) - 1, "int64"),
    ):
        with pytest.warns(UserWarning, match=r"does not fit in .*\nFix: .*wider dtype"):
            store(value, dtype)


def test_positions_beyond_int32(run):
    long = ng.Axis(2**31 + 1000, "long")
    assert run(ng.arange(len(long))[-1]) == 2147484647
    assert run(ng.arange(long)[-2:]).tolist() == [2147484646, 2147484647]
    x = ng.placeholder([long])
    made = ng.argsort(x, long), ng.top_k(x, 1, long)[1], ng.argmax(x), ng.cumsum(ng.arange(A), A)
    assert [y.dtype for y in made] == [np.int64] * 4
    assert ng.arange(2**31).dtype == np.int32


@pytest.mark.parametrize(
    "make",
    [
        lambda: ng.arange(257, dtype=np.uint8),
        lambda: ng.arange(3, -2, -1, dtype=np.uint32),
        lambda: ng.arange(2**63 - 2, 2**63 + 2),
        lambda: xp.arange(129, dtype=np.int8),
        lambda: xp.indices([129], np.int8),
    ],
)
def test_a_range_that_wraps_is_said(run, make):
    assert run(ng.arange(256, dtype=np.uint8))[-1] == 255
    with pytest.warns(UserWarning, match="wrap(.|\n)*wider `dtype`"):
        run(make())


def test_integers_are_not_rounded_to_be_compared(run):
    odd, even = (ng.constant(2**24 + n, [A], dtype) for n, dtype in ((1, "int32"), (0, "float32")))
    found = run([odd > even, ng.greater(2**70 + 1, 2**70), ng.less(2.0**53, 2**53 + 1)])
    assert all(map(np.all, found))


def test_python_integers_are_found_exactly(default):
    ends = np.array([2**64 - 2, 2**64 - 1], np.uint64)

    @ng.jit
    def found(x):
        return xp.isin(x, [1, 2**64 - 1]), xp.isin(x, 2**64), xp.searchsorted(x, 2**64)

    assert [y.tolist() for y in found(ends)] == [[False, True], [False, False], 2]


@pytest.mark.parametrize(
    "scale",
    [
        lambda x, s: x / np.sqrt(64),
        lambda x, s: np.sqrt(1 / 64) * x,
        lambda x, s: x / np.prod((2, 4)),
        lambda x, s: x / ng.sqrt(s),
        lambda x, s: xp.where(x < 0, x, np.float64(0.125)),
        lambda x, s: xp.copysign(np.float64(0.125), x),
    ],
)
def test_a_numpy_scalar_that_widens_a_model_is_said_once(default, scale):
    step = ng.jit(lambda x, s: [scale(x, s) for _ in range(3)])
    with pytest.warns(UserWarning, match=r"float32 tensor to float64(.|\n)*float\(\)") as said:
        [y, *_], _ = (step(SINGLE, np.float64(64)) for _ in range(2))
    assert [x.filename for x in said] == [__file__]
    assert y.dtype == np.float64 and y.tolist() == [0.125] * 2


def test_nothing_is_said_where_no_numpy_scalar_widens(default):
    eight = np.sqrt(64)

    @ng.jit
    def step(x, y):
        wide = y / eight, x * y, x.astype(np.float64) / eight, x.astype(int) / eight
        cast_back = xp.clip(x, 0, eight), ng.layer_norm(x, eps=eight), ng.normal(x, scale=eight)
        return wide, (x / float(eight), x / np.float32(8), *cast_back), x < eight

    with warnings.catch_warnings(action="error"):
        wide, narrow, _ = step(SINGLE, DOUBLE)
    assert [y.dtype for y in (*wide, *narrow)] == [np.float64] * 4 + [np.float32] * 5
