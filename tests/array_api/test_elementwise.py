import ml_dtypes
import numpy as np
import pytest

import ngraph as ng
import ngraph.numpy as xp
from tests.array_api.oracle import (
    BOOLS,
    DTYPES,
    FLOATS,
    HALVES,
    INTEGERS,
    NUMBERS,
    agrees,
    assert_same,
    sample,
    special_values,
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
# One name of each function.
DISTINCT = sorted({getattr(xp, name): name for name in FUNCTIONS}.values())


def operands_for(name, *given):
    """NumPy refuses integers to negative powers."""
    if name.startswith("pow") and np.result_type(*given).kind == "i" == given[1].dtype.kind:
        return given[0], np.asarray(np.maximum(given[1], 0))
    return given


def tolerances(name, dtype):
    """A tie of 0 and -0 may go either way. Some sums cancel, and keep their absolute error."""
    epsilon = xp.finfo(xp.result_type(dtype, "float16")).eps
    return {
        "rtol": 0 if name in EXACT else None,
        "atol": epsilon if name in ("logaddexp", "logaddexp2", "sinc") else 0,
        "signed_zeros": name not in ("maximum", "minimum", "fmax", "fmin"),
    }


def reference(name):
    """NumPy's function. 16-bit floats are computed in float32, and rounded once."""

    def function(*given):
        dtype = given[0].dtype
        if name == "nextafter" and dtype.name in HALVES:
            # From 0 to -0, NumPy's float16 stays where the standard takes the second operand.
            return np.where(np.equal(*given), given[1], np.nextafter(*given))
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

    for name, (_, function, *given), result in zip(names, cases, results):
        with np.errstate(all="ignore"):
            assert_same(result, function(*given), name, **tolerances(name, dtype))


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
            getattr(np, name),
            *operands_for(name, *given),
            **tolerances(name, common),
        )
