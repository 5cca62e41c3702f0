"""Faults at the edges of the graph API, each with its right value."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng

A, B = ng.make_axis(2, "A"), ng.make_axis(3, "B")


@pytest.mark.parametrize("start", [lambda axes: 0.5, ng.constant(0.5)])
def test_storage_takes_its_axes_from_an_iterator(start):
    assert ng.variable(iter([A, B]), initial_value=start).axes == [A, B]


def test_a_misspelt_keyword_of_storage_is_named():
    with pytest.raises(TypeError, match="no keyword 'initial_valu'"):
        ng.variable([A], initial_valu=1)


def test_argmax_refuses_a_dtype_that_cannot_hold_its_positions(backend):
    with pytest.raises(ValueError, match="int8 cannot hold"):
        backend.computation(ng.argmax(ng.arange(ng.make_axis(300)), dtype="int8"))
    assert ng.argmax(ng.placeholder([ng.make_axis(2**31 + 7)])).dtype == np.int64
    with pytest.raises(ValueError, match="over="):
        ng.argmax(ng.placeholder([A]), [A])


@pytest.mark.parametrize("label", [np.nan, 2**32 + 1])
def test_an_argument_that_its_integer_dtype_cannot_hold_draws_a_warning(backend, label):
    labels = ng.placeholder([B], "int32")
    with pytest.warns(UserWarning, match=f"{label} does not fit"):
        backend.computation(labels + 1, labels)(np.array([label, 0, 0]))


def test_unary_plus_is_a_read(backend):
    w = ng.variable([], initial_value=1)
    assert backend.computation([+w, ng.assign(w, 2)])()[0] == 1


def test_a_comparison_belongs_to_the_block_that_it_is_written_in():
    v = ng.variable([A])
    with ng.metadata(a=1), ng.name_scope("comparing") as scope:
        mask = v == 1
    with ng.metadata(b=2):
        assert mask.metadata == {"a": 1}
    assert mask.scope is scope
    assert (v == None) is False  # noqa: E711


def test_flattened_axes_must_agree_in_their_parts():
    x, y = (ng.flatten(ng.placeholder(axes)) for axes in ({"A": 2, "B": 3}, {"A": 3, "B": 2}))
    with pytest.raises(ng.IncompatibleAxesError, match=r"both \(2, 3\) and \(3, 2\)"):
        x + y


def test_a_fresh_axis_avoids_names_that_came_from_elsewhere():
    taken = pickle.loads(pickle.dumps(ng.make_axis(2, f"Axis_{int(ng.make_axis().name[5:]) + 1}")))
    assert ng.make_axis(2) != taken


@pytest.mark.parametrize("offset", [1e6, 1e8, -1e8])
def test_fused_cross_entropy_keeps_its_precision_at_large_logits(backend, offset):
    loss = ng.cross_entropy_multi(ng.softmax(ng.constant(offset, [B])), ng.one_hot(1, B))
    assert_allclose(backend.computation(loss)(), np.log(3), rtol=1e-6)


def test_two_counts_of_padding_are_by_axis_only_on_positional_ops():
    x = ng.placeholder({"H": 5, "W": 5})
    window = {"H": 3, "W": 3}
    assert ng.max_pool(x, window, 1, (1, 2)).axes.lengths == (6, 6)
    assert ng.max_pool(ng.positional(x), {0: 3, 1: 3}, 1, (1, 2)).shape == (5, 7)
