"""Compares functions of `ngraph.numpy` with NumPy or `array_api_strict`, and draws their inputs."""

import functools
import warnings

import array_api_strict
import hypothesis
import ml_dtypes
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.graph.origins import is_eager
from ngraph.util import trees
from ngraph.util.dtypes import is_float

BOOLS = ("bool",)
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float32", "float64")
HALVES = ("float16", "bfloat16")
NUMBERS = INTEGERS + FLOATS
# The standard's dtypes, which are all that `array_api_strict` takes.
DTYPES = BOOLS + NUMBERS

SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
# The default relative tolerance, in units of a dtype's epsilon.
ROUNDINGS = 4


def examples(count):
    """Settings for a `given` test that draws the same `count` examples on each run."""
    return hypothesis.settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )


def special_values(dtype):
    """A vector of the values of `dtype` at which functions go wrong, and a few plain ones."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if not is_float(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, high - 1, high]
        return np.array(sorted({n for n in values if n >= low}), dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, info.max, np.inf]
    sizes = np.array([float(size) for size in sizes])
    return np.array([*sizes, *-sizes, np.nan]).astype(dtype)


def sample(rng, dtype, shape, special=True):
    """An array of small numbers with ties. With `special`, a third are `special_values`."""
    dtype = np.dtype(dtype)
    plain = rng.integers(0 if dtype.kind in "ub" else -4, 2 if dtype.kind == "b" else 5, shape)
    if is_float(dtype):
        plain = np.where(rng.random(shape) < 0.5, plain, rng.normal(0, 2, shape))
    is_special = rng.random(shape) < special / 3
    return np.where(is_special, rng.choice(special_values(dtype), shape), plain.astype(dtype))


@st.composite
def arrays(draw, dtypes=DTYPES, shapes=SHAPES, special=True):
    """A `sample` of one of `dtypes`. `shapes` is a strategy, or one shape."""
    dtype = dtypes if isinstance(dtypes, str | np.dtype) else draw(st.sampled_from(dtypes))
    shape = shapes if isinstance(shapes, tuple) else draw(shapes)
    return sample(np.random.default_rng(draw(st.integers(0, 2**32))), dtype, shape, special)


@st.composite
def broadcastable(draw, count, dtypes=DTYPES, special=True):
    """`count` arrays whose shapes broadcast, each with a dtype of its own."""
    shapes = hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, min_side=0, max_side=4)
    return [draw(arrays(dtypes, shape, special)) for shape in draw(shapes).input_shapes]


def strictly(function):
    """`function` of `array_api_strict`, or a lambda that calls some, as one of NumPy's arrays."""

    def on_arrays(*given):
        return function(*map(array_api_strict.asarray, given))

    return on_arrays


def _leaves(result):
    """The arrays of a result, which may be a list, a tuple or a named tuple of them."""
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _leaves(item)]
    is_strict = type(result).__module__.startswith("array_api_strict")
    return [np.from_dlpack(result) if is_strict else np.asarray(result)]


def _expected(reference, given):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return _leaves(reference(*given))


def assert_same(actual, expected, note="", rtol=None, atol=0, signed_zeros=False):
    """Equal dtypes and shapes, equal integers, and floats within `ROUNDINGS` or `rtol`."""
    actual, expected = _leaves(actual), _leaves(expected)
    assert len(actual) == len(expected), note
    for got, wanted in zip(actual, expected):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), note
        if not is_float(wanted.dtype):
            assert_array_equal(got, wanted, note)
            continue
        relative = ROUNDINGS * float(ml_dtypes.finfo(wanted.dtype).eps) if rtol is None else rtol
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        with np.errstate(all="ignore"):
            assert_allclose(got, wanted, relative, atol, err_msg=note)
        if signed_zeros:
            zeros = (got == 0) & (wanted == 0)
            assert_array_equal(np.signbit(got) & zeros, np.signbit(wanted) & zeros, note)


@functools.cache
def _transformer(backend):
    return ngt.allocate_transformer(backend)


def _jitted(function, given, backend):
    with _transformer(backend).as_default():
        return ng.jit(function)(*given)


def agrees(ours, reference, *given, jit=True, **tolerances):
    """`ours(*given)` is `reference(*given)`, on values and under `jit` on the `numpy` back end.

    Bind other arguments with a lambda. `tolerances` are those of `assert_same`.
    """
    expected, result = _expected(reference, given), ours(*given)
    assert all(map(is_eager, trees.flatten(result)[0])), "the result does not count as an array"
    assert_same(result, expected, f"on the values {given}", **tolerances)
    if jit:
        assert_same(_jitted(ours, given, "numpy"), expected, f"under jit, on {given}", **tolerances)


def all_agree(cases, backend="cpu", **tolerances):
    """Checks `{name: (ours, reference, *arrays)}` in one compilation for `backend`."""

    def all_of_ours(inputs):
        return [case[0](*given) for case, given in zip(cases.values(), inputs)]

    results = _jitted(all_of_ours, [[case[2:] for case in cases.values()]], backend)
    for (name, (_, reference, *given)), result in zip(cases.items(), results, strict=True):
        assert_same(result, _expected(reference, given), f"{name} on {backend}", **tolerances)
