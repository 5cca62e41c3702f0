import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng

A, B, REC, N = AXES = ng.make_axes({"A": 2, "B": 3, "REC": 4, "N": 5})
VALUES = np.random.RandomState(0).uniform(-2, 2, AXES.lengths)
FOLDS = {
    ng.sum: np.sum,
    ng.prod: np.prod,
    ng.max: np.max,
    ng.min: np.min,
    ng.mean: np.mean,
    ng.variance: np.var,
}


@pytest.fixture
def x():
    return ng.placeholder(AXES, np.float64)


@pytest.mark.parametrize(
    ("keywords", "dims", "order"),
    [
        ({}, (0, 1), (0, 1)),
        ({"reduction_axes": [N, A]}, (0, 3), (0, 1)),
        ({"over": ["N", A]}, (0, 3), (0, 1)),
        ({"out_axes": [N, A]}, (1, 2), (1, 0)),
        ({"reduction_axes": [B, REC], "out_axes": [N, A]}, (1, 2), (1, 0)),
        ({"out_axes": ()}, (0, 1, 2, 3), ()),
        ({"reduction_axes": ()}, (), (0, 1, 2, 3)),
    ],
)
def test_reductions_choose_their_axes(run, x, keywords, dims, order):
    got = run([f(x, **keywords) for f in FOLDS], {x: VALUES})
    assert_allclose(got, [f(VALUES, dims).transpose(order) for f in FOLDS.values()], 1e-12)


def test_the_positional_order_of_the_axes_arguments(x):
    assert ng.sum(x, [A]).axes == ng.mean(x, [A]).axes == x.mean([A]).axes == B + REC + N
    for function in (ng.variance, ng.squared_L2, ng.L1_norm):
        assert function(x, [A]).axes.names == ("A",)


@pytest.mark.parametrize(
    "keywords",
    [
        {"reduction_axes": [A], "out_axes": [B]},
        {"reduction_axes": [A], "out_axes": AXES},
        {"reduction_axes": [A], "over": A},
        {"over": "missing"},
    ],
)
def test_axes_that_do_not_partition_are_refused(x, keywords):
    with pytest.raises(ValueError, match="Fix"):
        ng.sum(x, **keywords)


def test_an_unknown_keyword_is_ignored_with_a_warning(x):
    with pytest.warns(UserWarning, match="out_axis") as caught:
        assert ng.sum(x, out_axis=()).axes == REC + N
    assert caught[0].filename == __file__


def test_norms_reduce_all_but_the_batch(run, x):
    got = run([ng.squared_L2(x), ng.L1_norm(x), ng.L2_norm(x, eps=3)], {x: VALUES})
    squares = (VALUES**2).sum((0, 1, 2))
    assert_allclose(got, [squares, abs(VALUES).sum((0, 1, 2)), np.sqrt(3 + squares)], 1e-12)


def test_sizes_count_the_reduced_elements(run, x):
    sizes = [ng.tensor_size(x), ng.tensor_size(x, [B]), ng.tensor_size(x, out_axes=())]
    assert run([*sizes, ng.batch_size(x)]) == (24, 3, 120, 5)


def test_batch_size_needs_a_batch_axis():
    with pytest.raises(ValueError, match="batch axis"):
        ng.batch_size(ng.placeholder([A]))


def test_argmax_over_several_axes_is_a_flat_index(run, x):
    got = run(
        [ng.argmax(x), ng.argmin(x, reduction_axes=[REC]), ng.argmax(x, over=())], {x: VALUES}
    )
    assert_array_equal(got[0], VALUES.reshape(6, 4, 5).argmax(0).astype(np.int32), strict=True)
    assert_array_equal(got[1], VALUES.argmin(2))
    assert_array_equal(got[2], np.zeros(AXES.lengths))


def test_argmax_takes_the_first_tie_or_nan(run):
    x = ng.placeholder([A, B])
    got = run([ng.argmax(x, over=B), ng.argmin(x, over=B)], {x: [[1, 3, 3], [0, np.nan, 9]]})
    assert_array_equal(got, [[1, 1], [0, 1]])


def test_integer_reductions_are_exact(run):
    x = ng.placeholder([A], np.int32)
    got = run([ng.sum(x), ng.max(x), ng.min(x), ng.mean(x)], {x: [2**31 - 1, 1]})
    assert got == (2**31, 2**31 - 1, 1, 2**30)
    assert [value.dtype for value in got] == ["int64", "int32", "int32", "float32"]


def test_an_empty_axis_gives_the_neutral_element(run):
    x = ng.placeholder({"E": 0})
    assert run([ng.sum(x), ng.prod(x), ng.dot(x, x)], {x: []}) == (0, 1, 0)


def test_dot_sums_every_shared_axis(run, x):
    y, right = ng.placeholder([N, ng.make_axis(2, "K"), A], np.float64), VALUES[:, :2, 0].T
    got = run([ng.dot(x, y), ng.dot(x, y, over=A)], {x: VALUES, y: right})
    assert_allclose(got[0], np.einsum("abrn,nka->brk", VALUES, right), 1e-12)
    assert_allclose(got[1], np.einsum("abrn,nka->brnk", VALUES, right), 1e-12)


def test_dot_without_shared_axes_is_the_outer_product(run):
    got = run(ng.dot(ng.constant([1, 2], [A]), ng.constant([3, 4, 5], [B])))
    assert got.tolist() == [[3, 4, 5], [6, 8, 10]]
