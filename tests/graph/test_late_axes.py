import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng


def test_ops_and_derivatives_see_a_late_length(run):
    axis = ng.make_axis(name="A")
    x = ng.placeholder([axis])
    joined = ng.concat_along_axis([x[1:], ng.pad(x, [(1, 0)])], axis)
    results = [joined, x[-1], ng.mean(x), ng.deriv(ng.mean(x), x), ng.deriv(ng.sum(joined), x)]
    axis.length = 4
    got = run(results, {x: [1, 2, 3, 6]})
    for actual, expected in zip(got, [[2, 3, 6, 0, 1, 2, 3, 6], 6, 3, [0.25] * 4, [1, 2, 2, 2]]):
        assert_array_equal(actual, expected)


def test_an_initial_value_is_broadcast_to_a_late_length(run):
    axis = ng.make_axis()
    w = ng.variable([axis], initial_value=2)
    axis.length = 3
    assert run(w).tolist() == [2, 2, 2]


def test_a_computation_keeps_the_lengths_and_names_it_was_compiled_with(backend):
    axis = ng.make_axis(2, "A")
    x = ng.placeholder([axis])
    mean = ng.mean(x)
    short = backend.computation(mean, x)
    axis.named("B").length = 4
    assert backend.computation(mean, x)([1, 2, 3, 6]) == 3
    assert short([1, 2]) == 1.5


def test_one_name_has_two_lengths_in_two_graphs(run):
    x, y = ng.placeholder({"N": 1}), ng.placeholder({"N": 3})
    assert run([ng.batch_size(x), ng.batch_size(y)]) == (1, 3)


def test_ops_see_a_late_rename(run):
    a, b = ng.make_axis(2), ng.make_axis(3)
    x = ng.constant(np.arange(6).reshape(2, 3), [a, b])
    y = ng.sum(x[:, 1:], reduction_axes=[a])
    a.name, b.name = "rows", "columns"
    assert y.axes.names == ("columns",)
    assert run(y).tolist() == [5, 7]


def test_a_missing_length_is_named_when_compiling(backend):
    late = ng.make_axis(name="late")
    x, w = ng.placeholder([late]), ng.variable([late])
    with pytest.raises(ValueError, match="'late' has no length"):
        backend.computation(x + w, x)
    with pytest.raises(ValueError, match="'late' has no length"):
        backend.computation(ng.ones([late]))


@pytest.mark.parametrize("combine", [ng.add, ng.dot, ng.assign])
def test_late_lengths_that_disagree_are_named(backend, combine):
    first, second = ng.make_axis(name="A"), ng.make_axis(name="A")
    result = combine(ng.variable([first]), ng.variable([second]))
    first.length, second.length = 2, 3
    with pytest.raises(ValueError, match=r"(?s)'A' is both 2 and 3.*result = combine"):
        backend.computation(result)


@pytest.mark.parametrize(
    "build",
    [
        lambda late: ng.cast_axes(ng.ones({"A": 2}), [late]),
        lambda late: ng.stack([1, 2], late),
        lambda late: ng.deriv(x := ng.variable([late]), x, ng.ones({"late": 2})),
    ],
    ids=["cast_axes", "stack", "deriv"],
)
def test_a_late_length_must_suit_what_was_built(run, build):
    late = ng.make_axis(name="late")
    result = build(late)
    late.length = 2
    assert run(result).shape == (2,)
    late.length = 3
    with pytest.raises(ValueError, match=r"late=3|both 2 and 3"):
        run(result)


def test_a_late_index_outside_the_axis_is_refused(backend):
    axis = ng.make_axis()
    y = ng.variable([axis])[3]
    axis.length = 3
    with pytest.raises(IndexError, match="index 3"):
        backend.computation(y)


@pytest.mark.parametrize("combine", [ng.add, ng.dot])
def test_a_rename_that_repeats_a_name_is_refused(backend, combine):
    a, b = ng.make_axis(2, "A"), ng.make_axis(2, "B")
    y = combine(ng.variable([a]), ng.variable([b]))
    b.name = "A"
    with pytest.raises(ValueError, match="'A' appears twice"):
        backend.computation(y)


@pytest.mark.parametrize("combine", [ng.add, ng.dot])
def test_a_rename_that_parts_matched_axes_is_refused(backend, combine):
    first, second = ng.make_axis(2, "A"), ng.make_axis(2, "A")
    y = combine(ng.variable([first]), ng.variable([second]))
    second.name = "B"
    with pytest.raises(ValueError, match="renamed after use"):
        backend.computation(y)


@pytest.mark.parametrize(
    "build",
    [lambda x: x[1:], lambda x: ng.pad(x, [1]), lambda x: ng.concat_along_axis([x, x], "A")],
    ids=["slice", "pad", "concatenate"],
)
def test_a_length_that_an_op_worked_out_cannot_be_changed(backend, build):
    y = build(ng.variable({"A": 3}))
    y.axes[0].length = 100
    with pytest.raises(ValueError, match="'A' was given the length"):
        backend.computation(y + 1)


def test_allocated_storage_cannot_be_resized(backend):
    axis = ng.make_axis(2)
    w = ng.variable([axis])
    backend.computation(w)
    axis.length = 3
    with pytest.raises(ValueError, match="cannot be resized"):
        backend.computation(w)
