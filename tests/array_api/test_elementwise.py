from functools import partial

import array_api_strict
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
import ngraph.transformers as ngt
from tests.array_api.oracle import (
    BOOLS,
    DTYPES,
    FLOATS,
    HALVES,
    INTEGERS,
    NUMBERS,
    agrees,
    arrays,
    assert_same,
    broadcastable,
    examples,
    sample,
    special_values,
    strictly,
)


def table(*rows):
    return {name: dtypes for names, dtypes in rows for name in names.split()}


# The dtypes of each function's operands.
UNARY = table(
    ("abs absolute ceil floor trunc square real imag logical_not", DTYPES),
    ("isfinite isinf isnan isposinf isneginf signbit nan_to_num", DTYPES),
    ("sqrt cbrt exp exp2 expm1 log log1p log2 log10 rint fabs", DTYPES),
    ("sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh", DTYPES),
    ("arcsin arccos arctan arcsinh arccosh arctanh deg2rad radians rad2deg degrees", DTYPES),
    ("negative positive conj conjugate sign round around", NUMBERS),
    ("reciprocal sinc", FLOATS),
    ("bitwise_invert bitwise_not invert", BOOLS + INTEGERS),
)
BINARY = table(
    ("add multiply divide true_divide floor_divide remainder mod divmod fmod pow power", DTYPES),
    ("maximum minimum fmax fmin hypot atan2 arctan2 logaddexp logaddexp2", DTYPES),
    ("copysign nextafter heaviside isclose logical_and logical_or logical_xor", DTYPES),
    ("equal not_equal less less_equal greater greater_equal", DTYPES),
    ("subtract", NUMBERS),
    ("bitwise_and bitwise_or bitwise_xor", BOOLS + INTEGERS),
    ("bitwise_left_shift left_shift bitwise_right_shift right_shift", BOOLS + INTEGERS),
)
FUNCTIONS = UNARY | BINARY
EXACT = ("nextafter", "copysign", "fmod", "heaviside", "trunc", "rint", "around", "nan_to_num")
SMOOTH = (
    "tan", "sinh", "cosh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "arctan2",
    "sinc", "cbrt", "exp2", "log2", "log10", "hypot", "logaddexp", "logaddexp2", "radians",
    "degrees", "fmod", "fmax", "copysign",
)  # fmt: skip
# The standard defines `imag` for complex numbers alone.
STANDARD = [name for name in FUNCTIONS if name in array_api_strict.__all__ and name != "imag"]
# One name of each function.
DISTINCT = sorted({getattr(xp, name): name for name in FUNCTIONS}.values())


def operands_for(name, *given):
    """NumPy refuses integers to negative powers."""
    if name.startswith("pow") and np.result_type(*given).kind == "i" == given[1].dtype.kind:
        return given[0], np.asarray(np.maximum(given[1], 0))
    return given


def tolerances(name, dtype):
    """A tie of 0 and -0 may go either way. Some sums cancel, and keep their absolute error.

    At the zeros of `sinc`, NumPy gives rounding errors of either sign.
    """
    epsilon = xp.finfo(xp.result_type(dtype, "float16")).eps
    return {
        "rtol": 0 if name in EXACT else None,
        "atol": epsilon if name in ("logaddexp", "logaddexp2", "sinc") else 0,
        "signed_zeros": name not in ("maximum", "minimum", "fmax", "fmin", "sinc"),
    }


def reference(name):
    """NumPy's function. 16-bit floats are computed in float32, and rounded once."""

    def function(*given):
        dtype = given[0].dtype
        if name == "nextafter" and dtype.name in HALVES:
            # From 0 to -0, NumPy's float16 stays where the standard takes the second operand.
            return np.where(np.equal(*given), given[1], np.nextafter(*given))
        if name == "sinc":
            # NumPy gives NaN where pi * x overflows. Such an x is whole, and so a zero as 1 is.
            given = [
                np.where(np.isfinite(x) & (abs(x) > np.float64(1e37)), dtype.type(1), x)
                for x in given
            ]
        if dtype.name not in HALVES:
            return getattr(np, name)(*given)
        result = np.array(getattr(np, name)(*(x.astype("float32") for x in given)))
        if name == "nan_to_num":
            result = np.clip(result, ml_dtypes.finfo(dtype).min, ml_dtypes.finfo(dtype).max)
        result = result.astype(dtype) if result.dtype.kind == "f" else result
        return list(result) if name == "divmod" else result

    return function


def special_case(name, dtype):
    """The function on all special values, or on all pairs of them."""
    values = special_values(dtype)
    given = [values] if name in UNARY else [x.ravel() for x in np.meshgrid(values, values)]
    return getattr(xp, name), reference(name), *operands_for(name, *given)


def dtypes_of(name):
    return FUNCTIONS[name] + (HALVES if "float32" in FUNCTIONS[name] else ())


@pytest.mark.parametrize("name", DISTINCT)
def test_special_values(name):
    for dtype in dtypes_of(name):
        agrees(*special_case(name, dtype), jit=False, **tolerances(name, dtype))


@pytest.mark.parametrize(
    "dtype",
    [
        pytest.param(dtype, marks=[] if dtype in ("float32", "int8") else [pytest.mark.slow])
        for dtype in DTYPES + HALVES
    ],
)
def test_special_values_compiled(default, dtype):
    names = [name for name in DISTINCT if dtype in dtypes_of(name)]
    cases = [special_case(name, dtype) for name in names]

    results = ng.jit(lambda inputs: [case[0](*x) for case, x in zip(cases, inputs)])(
        [case[2:] for case in cases]
    )

    for name, (_, function, *inputs), result in zip(names, cases, results):
        with np.errstate(all="ignore"):
            assert_same(result, function(*inputs), name, **tolerances(name, dtype))


@pytest.mark.parametrize("count", [3, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_shapes_and_mixed_dtypes(name, count):
    rng = np.random.default_rng(list(name.encode()))
    for _ in range(count):
        shape = rng.integers(0, 5, rng.integers(4))
        shapes = [shape, np.where(rng.random(len(shape)) < 0.5, shape, 1)[rng.integers(2) :]]
        given = [
            sample(rng, rng.choice(FUNCTIONS[name]), s) for s in shapes[: 1 + (name in BINARY)]
        ]
        common = np.result_type(*given)
        if "float32" not in FUNCTIONS[name] and common.kind == "f":
            continue
        agrees(
            getattr(xp, name),
            reference(name) if name == "sinc" else getattr(np, name),
            *operands_for(name, *given),
            **tolerances(name, common),
        )


@pytest.mark.parametrize("name", STANDARD)
def test_the_standard_with_python_numbers_on_either_side(name):
    dtype = "float32" if "float32" in FUNCTIONS[name] else "int8"
    number = True if name.startswith("logical") else 2
    x = np.array([0, 1, 3], bool if number is True else dtype)
    ours, strict = getattr(xp, name), getattr(array_api_strict, name)
    if name in UNARY:
        agrees(ours, strictly(strict), x)
    else:
        agrees(
            lambda x: (ours(x, number), ours(number, x)),
            strictly(lambda x: (strict(x, number), strict(number, x))),
            x,
        )


@pytest.mark.parametrize("dtype", FLOATS)
def test_accuracy_over_all_magnitudes(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    powers = [rng.uniform(info.minexp - info.nmant, info.maxexp - 1, 999), rng.normal(0, 3, 2999)]
    edge = np.log(info.max) + np.array([0.1, 0.6, 0.8])
    sizes = np.concatenate([2 ** np.concatenate(powers), edge, 1 - rng.random(500) ** 9])
    x = (sizes * rng.choice([-1, 1], sizes.size)).astype(dtype)
    names = [name for name in DISTINCT if name in SMOOTH or name in EXACT]
    for name in names:
        given = [x, rng.permutation(x)][: 1 + (name in BINARY)]
        limits = tolerances(name, dtype)
        limits["atol"] += 0 if name in EXACT else float(info.smallest_subnormal)
        agrees(getattr(xp, name), reference(name), *given, jit=False, **limits)


@pytest.mark.parametrize("dtype", HALVES)
def test_every_16_bit_float_has_its_neighbours(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    x = x[(x.view(np.uint16) & 0x7FFF) <= np.array(np.inf, dtype).view(np.uint16)]
    for goal in np.array([np.inf, -np.inf], dtype):
        agrees(xp.nextafter, np.nextafter, x, np.asarray(goal), rtol=0, signed_zeros=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_logarithms_and_roots_of_powers_are_whole(default, dtype):
    n = np.arange(-30, 31).astype(dtype)
    tens = np.array([float(f"1e{k}") for k in range(-30, 31)], dtype)

    def inverses(twos, tens, cubes):
        return xp.log2(twos), xp.log10(tens), xp.cbrt(cubes)

    assert_same(ng.jit(inverses)(np.exp2(n), tens, n * n * n), [n, n, n], rtol=0)


def test_integers_compare_exactly_across_signs(default):
    signed, unsigned = special_values("int64")[:, None], special_values("uint64")
    unsigned = np.append(unsigned, np.uint64([2**63 - 1, 2**63]))

    def comparisons(x, y, number):
        return x < y, x == y, y <= x, y > -1, y != -1, x >= 2**63, number < y

    assert_same(ng.jit(comparisons)(signed, unsigned, -1), comparisons(signed, unsigned, -1))


def test_python_numbers_alone_give_a_weak_result():
    root = xp.sqrt(2)
    assert_same([root, xp.hypot(3, 4), xp.add(1, 2)], [np.sqrt(2), np.float64(5), np.int64(3)])
    assert int(xp.add(2**63, 1)) == 2**63 + 1
    assert (root * xp.ones(2, "float32")).dtype == np.float32
    assert (xp.arctan(1.0) * xp.ones(2, "float32")).dtype == np.float32
    with pytest.warns(UserWarning, match="scalar promotes"):
        assert (xp.sqrt(np.float64(2)) * xp.ones(2, "float32")).dtype == np.float64


def test_bad_operands_are_named():
    with pytest.raises(ValueError, match="cannot hypot: the shapes"):
        xp.hypot([1, 2], [3, 4, 5])
    with pytest.raises(TypeError, match="cannot be interpreted as an integer"):
        xp.round([1.0], 1.5)
    with pytest.raises(ValueError, match="takes integers, not float64"):
        xp.bitwise_and([1.0], 1)


@examples(25)
@given(arrays(NUMBERS, special=False), st.integers(-2, 3))
def test_round_to_decimals(x, decimals):
    x = np.asarray(x * x.dtype.type(17))
    agrees(lambda x: xp.round(x, decimals), lambda x: np.round(x, decimals), x)


def test_round_keeps_numbers_that_are_too_large_to_scale():
    x = np.array([6e4, 0.126], np.float16)
    assert_same(xp.round(x, 2), np.array([6e4, 0.13], np.float16), rtol=0)
    assert (float(xp.round(1e308, 5)), float(xp.round(0.1, 400))) == (1e308, 0.1)


@examples(25)
@given(st.sampled_from(NUMBERS).flatmap(lambda dtype: broadcastable(3, dtype)))
def test_clip(given):
    agrees(xp.clip, np.clip, *given)
    agrees(lambda x, y: xp.clip(x, max=y), np.minimum, *given[:2])
    agrees(lambda x: xp.clip(x, a_min=-1000, a_max=2.5), lambda x: x.clip(-1000, 2.5), given[0])


def test_clip_keeps_the_dtype():
    x, high = np.float32([1, 5]), np.float64([2, 3])
    agrees(xp.clip, strictly(array_api_strict.clip), x)
    assert_same(xp.clip(x, 0, high), np.float32([1, 3]))
    assert_same(xp.clip(np.uint8([0, 255]), -1, 300), np.uint8([0, 255]))
    assert_same(xp.clip(np.int8([0, 1]), np.int64([200, 2]), None), np.int8([127, 2]))


@examples(20)
@given(broadcastable(2), st.booleans())
def test_closeness_and_equality(given, equal_nan):
    for pair in [(xp.allclose, np.allclose), (xp.array_equal, np.array_equal)]:
        ours, numpys = (partial(function, equal_nan=equal_nan) for function in pair)
        agrees(ours, numpys, *given)
        agrees(ours, numpys, given[0], given[0].copy())
    options = {"rtol": 0.5, "atol": 0.25, "equal_nan": equal_nan}
    agrees(partial(xp.isclose, **options), partial(np.isclose, **options), *given)


def test_nan_to_num_takes_replacements():
    options = {"nan": 1, "posinf": 2.5, "neginf": -3}
    x = special_values("float32")
    agrees(partial(xp.nan_to_num, **options), partial(np.nan_to_num, **options), x)


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_match_finite_differences(name):
    points = np.array([[-0.8, -0.3, 0.0, 0.01, 0.45, 0.9], [0.7, -1.3, 0.4, -0.6, 0.45, 0.35]])
    points = points[: 1 + (name in BINARY)] + 2 * (name in ("arccosh", "log2", "log10", "cbrt"))
    points = (
        points + 0.02 * np.array([[1], [0]]) if name in ("fmod", "fmax", "copysign") else points
    )
    ours, numpys = getattr(xp, name), getattr(np, name)
    steps = 1e-4 * np.eye(len(points))[..., None]

    def slopes(function, at):
        return np.array([(function(at + h) - function(at - h)) / 2e-4 for h in steps])

    def total(at):
        return ours(*at).sum()

    first = slopes(lambda at: numpys(*at), points)
    second = slopes(lambda at: slopes(lambda at: numpys(*at), at)[0], points)
    with ngt.allocate_transformer("numpy").as_default():
        assert_allclose(ng.vmap(ng.grad(total))(points.T).T, first, 1e-6, 1e-7)
        assert_allclose(ng.grad(lambda at: ng.grad(total)(at)[0].sum())(points), second, 1e-5, 1e-6)


def test_derivatives_are_finite_at_the_edges(default):
    def slopes(function, *at):
        return [float(g) for g in ng.grad(function, argnums=(0, 1))(*map(np.float64, at))]

    assert slopes(xp.hypot, 0, 0) == slopes(xp.atan2, 0, 0) == [0, 0]
    assert slopes(xp.logaddexp, -np.inf, -np.inf) == [0.5, 0.5]
    assert slopes(xp.logaddexp, -np.inf, 1) == slopes(xp.fmax, np.nan, 1) == [0, 1]
    assert slopes(xp.nextafter, 0, 1) == slopes(xp.fmod, 0, 2) == [1, 0]


def test_named_axes_broadcast_by_name():
    a, b = np.float32([-2.5, -0.0, 0.5]), np.float32([np.inf, 2, np.nan, -1])
    x, y = ng.placeholder({"a": 3}), ng.placeholder({"b": 4})
    names = [name for name in DISTINCT if "float32" in FUNCTIONS[name] and name != "divmod"]
    ops = [getattr(xp, name)(*[x, y][: 1 + (name in BINARY)]) for name in names]
    ops = [ng.axes_with_order(op, [*x.axes, *y.axes][: op.ndim]) for op in ops]

    results = ngt.allocate_transformer("numpy").computation(ops, x, y)(a, b)

    for name, result in zip(names, results):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*([a[:, None], b] if name in BINARY else [a]))
        assert_same(result, expected.astype(np.float32), name, **tolerances(name, "float32"))
