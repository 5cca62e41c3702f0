import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ngraph as ng
import ngraph.numpy as xp
import ngraph.transformers as ngt
from tests.array_api.oracle import (
    DTYPES,
    FLOATS,
    HALVES,
    NUMBERS,
    SHAPES,
    agrees,
    all_agree,
    arrays,
    assert_same,
    broadcastable,
    examples,
)

ANY_DTYPE = st.sampled_from([None, *DTYPES, *HALVES])
LENGTHS, OFFSETS = st.integers(0, 4), st.integers(-5, 5)


def same(call, *given, **tolerances):
    """`call(namespace, *arrays)` gives with ours what it gives with NumPy."""
    agrees(lambda *x: call(xp, *x), lambda *x: call(np, *x), *given, **tolerances)


@examples(20)
@given(SHAPES | LENGTHS, ANY_DTYPE, st.sampled_from([True, 7, 2.0, np.float32(3)]))
def test_filled(shape, dtype, value):
    same(
        lambda xp: (
            xp.zeros(shape, dtype),
            xp.ones(shape, dtype=dtype),
            xp.full(shape, value, dtype),
        )
    )
    agrees(lambda: xp.empty(shape, dtype), lambda: np.zeros(shape, dtype))


@examples(20)
@given(arrays(DTYPES + HALVES), ANY_DTYPE, st.none() | SHAPES)
def test_filled_like(x, dtype, shape):
    options = {"dtype": dtype, "shape": shape}
    same(lambda xp, x: (xp.zeros_like(x, **options), xp.ones_like(x, **options)), x)
    same(lambda xp, x: (xp.full_like(x, 2.5, **options), xp.full((2, *x.shape), x)), x)
    agrees(xp.empty_like, np.zeros_like, x)


@examples(30)
@given(
    OFFSETS, OFFSETS, st.sampled_from([1, 2, -1, -3, 0.25, -1.5]), st.sampled_from([None, *FLOATS])
)
def test_arange(start, stop, step, dtype):
    same(lambda xp: (xp.arange(start, stop, step, dtype), xp.arange(stop), xp.arange(start / 2)))
    same(
        lambda xp: (
            xp.arange(stop, dtype="int8"),
            xp.arange(start, step=step),
            xp.arange(np.int64(3)),
        )
    )


@examples(20)
@given(LENGTHS, st.none() | LENGTHS, OFFSETS, ANY_DTYPE)
def test_matrices(rows, columns, k, dtype):
    same(lambda xp: (xp.eye(rows, columns, k=k, dtype=dtype), xp.identity(rows, dtype)))
    same(lambda xp: xp.tri(rows, columns, k, dtype or float))


@examples(20)
@given(arrays(shapes=SHAPES.filter(len)), OFFSETS)
def test_triangles(x, k):
    same(lambda xp, x: (xp.tril(x, k=k), xp.triu(x, k)), x)


@examples(25)
@given(
    broadcastable(2, NUMBERS, special=False),
    st.integers(0, 6),
    st.booleans(),
    st.sampled_from([0, -1]),
)
def test_spaced(ends, num, endpoint, axis):
    options = {"num": num, "endpoint": endpoint, "axis": axis}
    # The values are sums of terms up to 10 or so, and the exponents of powers.
    error = 20 * np.finfo(np.result_type(*ends, 1.0)).eps
    same(lambda xp, a, b: xp.linspace(a, b, **options), *ends, atol=error)
    same(lambda xp, a, b: xp.logspace(a, b, base=2, **options), *ends, rtol=error)
    ends = [np.asarray(-1 - abs(x.astype(float))) for x in ends]
    same(lambda xp, a, b: xp.geomspace(a, b, **options), *ends, rtol=1e-14)


def test_spaced_between_numbers():
    same(lambda xp: (xp.linspace(0, 1), xp.linspace(0.1, 0.7, 7, retstep=True)), rtol=0)
    same(lambda xp: (xp.linspace(-3, 4, 5, dtype=int), xp.linspace(0, 1, 3, dtype="float16")))
    same(lambda xp: (xp.geomspace(1, 1000, 4, dtype=int), xp.logspace(0, 3, 4, dtype=int)))
    assert ng.grad(lambda stop: xp.linspace(0, stop, 5).sum())(1.0) == 2.5


@examples(20)
@given(
    st.lists(arrays(shapes=st.tuples(LENGTHS)), max_size=3),
    st.sampled_from(["xy", "ij"]),
    st.booleans(),
)
def test_grids(vectors, indexing, sparse):
    same(lambda xp, *x: xp.meshgrid(*x, indexing=indexing, sparse=sparse), *vectors)
    same(lambda xp: xp.indices([len(x) for x in vectors], "int32", sparse))


@examples(20)
@given(arrays(DTYPES + HALVES, special=False), st.sampled_from(("bool", "int16", *FLOATS, *HALVES)))
def test_conversions(x, dtype):
    same(lambda xp, x: (xp.asarray(x), xp.asarray(x, dtype=dtype), xp.astype(x, dtype)), x)
    same(lambda xp, x: (xp.copy(x), xp.array(x, ndmin=2), xp.array([x, x]), xp.asarray(x.shape)), x)
    op = xp.asarray(x)
    assert (xp.ndim(op), xp.shape(op), xp.size(op)) == (x.ndim, x.shape, x.size)
    assert [xp.size(x, axis) for axis in range(x.ndim)] == list(x.shape)


def test_from_dlpack():
    assert_same(xp.from_dlpack(array_api_strict.arange(3)), np.arange(3))
    with pytest.raises(AttributeError, match="list has no `__dlpack__`"):
        xp.from_dlpack([1])


def test_compiled():
    def made(xp, x):
        return [
            *(xp.arange(2, 9, 3), xp.eye(2, 3, 1), xp.tri(3), xp.zeros(()), xp.full_like(x, 3)),
            *(xp.linspace(x, 4, 3), xp.geomspace(x, 8, 3), xp.indices((2, 3)), *xp.meshgrid(x, x)),
        ]

    all_agree({"all": (lambda x: made(xp, x), lambda x: made(np, x), np.array([1.0, 2]))})


def test_new_arrays_are_arguments_of_jit():
    made = [xp.zeros(2), xp.ones(()), xp.arange(3), xp.eye(2), xp.tri(2), xp.linspace(0, 1, 2)]
    with ngt.allocate_transformer("numpy").as_default():
        for x in [*made, xp.indices((2,)), xp.zeros_like(ng.zeros(2))]:
            assert ng.jit(lambda x: x + 1)(x).is_constant


def test_lengths_stay_open(default):
    traces = []

    def made(xp, x):
        n = x.shape[0]
        traces.append(xp)
        counted = xp.arange(n) + xp.arange(1, n + 1) + xp.linspace(0, 1, n) + xp.zeros(n)
        return counted + xp.eye(n) + xp.tri(n) + xp.ones_like(x) + xp.asarray(x.shape) + xp.sqrt(n)

    jitted = ng.jit(lambda x: made(xp, x), dynamic=True)
    for n in (5, 7, 12):
        assert_same(jitted(np.zeros(n)), made(np, np.zeros(n)))
    assert traces.count(xp) == 1


def test_like_keeps_named_axes(run):
    x = ng.placeholder({"a": 2}, "int32")
    like = xp.full_like(x, 3)
    assert like.axes == x.axes
    assert_same(run(like + x, {x: [1, 2]}), np.int32([4, 5]))


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: xp.zeros((2, -1)), "a length must be an integer of at least 0, not -1"),
        (lambda: xp.ones(2.0), "a length must be an integer"),
        (lambda: xp.linspace(0, 1, -2), "a length must be an integer"),
        (lambda: xp.arange(0, 5, 0), "a step other than 0"),
        (lambda: xp.geomspace(0, 1), "cannot start or stop at 0"),
        (lambda: xp.logspace(0, 1, base=[2, 3]), "must be one number"),
        (lambda: xp.meshgrid([1], indexing="yx"), "indexing must be"),
        (lambda: xp.zeros(2, device="gpu"), "there is no device 'gpu'"),
        (lambda: xp.asarray(np.ones(2), copy=False), "cannot share memory"),
        (lambda: xp.asarray(["a"]), "must hold numbers"),
    ],
)
def test_bad_arguments_are_named(call, problem):
    with pytest.raises(ValueError, match=problem):
        call()
