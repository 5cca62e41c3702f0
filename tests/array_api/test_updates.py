"""Subscripts, `x.at[item]`, and reductions by segment."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as hnp

import ngraph as ng
import ngraph.numpy as xp
from tests.array_api.oracle import DTYPES, agrees, all_agree, assert_same, examples, sample

S = np.s_
SHAPE = (3, 4, 2)
MASK = np.array([[1, 0, 0, 1], [0, 0, 0, 0], [1, 1, 0, 1]], bool)
ITEMS = [
    *(S[...], S[()], S[1], S[-1, ::-2], S[None, 1:, ..., None, 0], S[2:1], S[0, 1, 1]),
    *(S[[2, 0, 2, -1]], S[:, [[1, 1], [3, 1]]], S[[0, 0, 1], :, [1, 1, 0]], S[1, ::2, [0, 0]]),
    *(S[None, 1:, [[0], [0]], [1, 1, 0]], S[[]], S[np.array(1), None, range(2)], S[:, (1, 1)]),
    *(S[MASK], S[:, MASK[0], 1:], S[MASK, [1]], S[1, :, [True, False]], S[MASK[:, 0], ..., 0]),
    *(S[True], S[np.False_], S[..., 1, np.array(True)], S[np.ones(SHAPE, bool)]),
]
UFUNCS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}
WAYS = ["set", *UFUNCS]


def both(item, how):
    def in_numpy(x, values):
        x, places = x.copy(), np.arange(x.size).reshape(x.shape)[item]
        if how == "set":
            x[item] = values
        else:
            UFUNCS[how].at(
                x.reshape(-1), places.ravel(), np.broadcast_to(values, places.shape).ravel()
            )
        return x

    return (lambda x, values: getattr(xp.asarray(x).at[item], how)(values)), in_numpy


def operands(rng, item, how, dtype, dropped=0):
    # The order of sums and products matters at the extremes of floats.
    special = how in ("set", "min", "max") or not dtype.startswith("float")
    shapes = SHAPE, np.empty(SHAPE)[item].shape[dropped:]
    return [sample(rng, dtype, shape, special) for shape in shapes]


@pytest.mark.parametrize("item", ITEMS, ids=range(len(ITEMS)))
def test_subscripts_read_and_update_as_in_numpy(item):
    rng = np.random.default_rng(0)
    agrees(lambda x: xp.asarray(x).at[item].get(), lambda x: x[item], sample(rng, "int8", SHAPE))
    for how, dropped in zip(WAYS, [0, 1, 9, 0, 0, 1]):
        agrees(*both(item, how), *operands(rng, item, how, "float64", dropped), atol=1e-14)
    agrees(*both(item, "set"), *operands(rng, item, "set", "uint8", 9), jit=False)


@pytest.mark.parametrize("dtype", [*DTYPES, "float16"])
def test_updates_keep_the_dtype(dtype):
    rng = np.random.default_rng(1)
    for how in [how for how in WAYS if (how, dtype) != ("subtract", "bool")]:
        for item in S[[2, 0, 2, 2], 1:], S[1:]:
            error = 16 * np.finfo(dtype).eps if dtype.startswith("float") else 0
            given = operands(rng, item, how, dtype)
            agrees(*both(item, how), *given, jit=False, atol=error)


@examples(25)
@given(hnp.basic_indices(SHAPE, allow_newaxis=True) | hnp.integer_array_indices(SHAPE))
def test_drawn_subscripts(item):
    rng = np.random.default_rng(2)
    for how in "set", "max":
        agrees(*both(item, how), *operands(rng, item, how, "int16"), jit=False)


def test_updates_compile_natively():
    rng, item = np.random.default_rng(3), S[[0, 2, 0, 0], 1:]
    cases = {how: (*both(item, how), *operands(rng, item, how, "float64")) for how in WAYS}
    all_agree(cases, atol=1e-14)


@pytest.mark.parametrize("how", WAYS)
def test_traced_masks_and_indices(how):
    x, value = np.arange(24.0).reshape(SHAPE), np.array([5.0, -2])
    for index, within in [
        (MASK, lambda i: i),
        (MASK[0], lambda i: S[1:, i]),
        ([3, 3], lambda i: S[0, i]),
    ]:
        index = np.asarray(index)
        agrees(
            lambda x, i, within=within: both(within(i), how)[0](x, value),
            lambda x, i, within=within: both(within(i), how)[1](x, value),
            *(x, index),
        )


def test_basic_subscripts_need_no_scatter():
    text = str(ng.jit(lambda x: x.at[1:, ::2].add(1).at[0].max(2)).explain(np.ones((3, 4))))
    assert "UpdateSlice" in text
    assert "Scatter" not in text


def test_ties_share_the_derivative_of_an_extreme():
    slopes = ng.grad(lambda x, v: x.at[[0, 0, 1, 1]].max(v).sum(), argnums=(0, 1))
    by_x, by_values = slopes(np.array([1.0, 5, 0]), np.array([3.0, 3, 5, 2]))
    assert (by_x.tolist(), by_values.tolist()) == ([0, 0.5, 1], [0.5, 0.5, 0.5, 0])


def test_segments():
    data, ids = np.array([[1.0, 2], [3, -4], [5, 6]]), np.array([2, 0, 2])
    assert_same(xp.segment_sum(data, ids), np.array([[3.0, -4], [0, 0], [6, 8]]))
    assert_same(xp.segment_max(data, ids), np.array([[3.0, -4], [-np.inf, -np.inf], [5, 6]]))
    assert_same(xp.segment_min(ids, ids, 4), np.array([0, 2**63 - 1, 2, 2**63 - 1]))
    assert_same(xp.segment_sum(data, [[0, 1], [1, 1], [0, 0]]), np.array([12.0, 1]))
    assert_same(xp.segment_sum(data[:0], ids[:0]), np.zeros((0, 2)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.at[3].set(0), IndexError, "index 3 is outside"),
        (lambda x: x.at[[0], [-5]].add(1), IndexError, "-5"),
        (lambda x: x.at[[0, 3]].max(1), IndexError, "3"),
        (lambda x: x.at[0, 0, 0].set(1), IndexError, "too many indices"),
        (lambda x: x.at[MASK[0]].set(1), IndexError, "a mask of length 4"),
        (lambda x: x.at[MASK.T].set(1), IndexError, "a mask of length 4"),
        (lambda x: x.at[[0.5]].set(1), IndexError, "cannot index with float64"),
        (lambda x: x.at[0].set([1, 2]), ValueError, r"shape \(2,\) does not fit \(4,\)"),
        (lambda x: x.at[0].add(0.5), ValueError, "cannot add floats into int8"),
        (lambda x: x.at[0].set(300), ValueError, "300 does not fit in int8"),
        (ng.jit(lambda x: x.at[x > 0].set(x[0])), IndexError, "mask that has no value yet"),
    ],
)
def test_bad_updates_are_refused_by_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        np.asarray(call(xp.asarray(np.ones((3, 4), "int8"))))
