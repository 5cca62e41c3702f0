import re

import pytest

import ngraph as ng
from ngraph.graph.axes import (
    Axes,
    AxesMap,
    DuplicateAxisNames,
    FlattenedAxis,
    IncompatibleAxesError,
    UnmatchedAxesError,
    slice_axis,
)

A, B, D = ng.make_axes({"A": 2, "B": 3, "D": 4})
N, REC, C = ng.make_axes({"N": 5, "REC": 6, "C": 7})


def test_axis_errors_are_value_errors():
    assert issubclass(UnmatchedAxesError, IncompatibleAxesError)
    assert issubclass(IncompatibleAxesError, ValueError)
    assert issubclass(DuplicateAxisNames, ValueError)


def test_unnamed_axes_get_fresh_names():
    first, second = ng.make_axis(1), ng.make_axis(1)
    assert re.fullmatch(r"Axis_\d+", first.name)
    assert first != second


def test_axes_of_one_name_are_equal_and_hash_alike():
    assert ng.make_axis(1, "N") == N
    assert hash(ng.make_axis(1, "N")) == hash(N)


@pytest.mark.parametrize("length", [None, 0, 3])
def test_an_axis_is_always_true(length):
    assert ng.make_axis(length)


@pytest.mark.parametrize("length", [-1, 2.5, "3"])
def test_a_bad_length_names_the_axis(length):
    with pytest.raises(ValueError, match="'rows'"):
        ng.make_axis(name="rows").length = length


def test_named_renames_and_returns_the_axis():
    axis = ng.make_axis(3)
    assert axis.named("N") is axis
    assert (axis.name, len(axis)) == ("N", 3)


def test_roles_follow_from_names():
    roles = [(a.is_batch, a.is_recurrent, a.is_channel) for a in (N, REC, C, A)]
    assert roles == [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)]


def test_an_axis_acts_as_axes_of_one():
    assert [(A + B).names, (A | [B, A]).names, (A & [B, A]).names] == [("A", "B")] * 2 + [("A",)]


def test_make_axes_accepts_every_form():
    forms = [[A, B], (a for a in (A, B)), map(lambda a: a, (A, B)), {0: A, 1: B}.values()]  # noqa: C417
    for form in [*forms, {"A": 2, "B": 3}]:
        axes = ng.make_axes(form)
        assert (axes.names, axes.lengths) == (("A", "B"), (2, 3))
    assert ng.make_axes(A).names == ("A",)
    assert ng.make_axes(None).names == ng.make_axes().names == ()


def test_a_nested_sequence_is_flattened():
    axes = ng.make_axes([A, [B, D]])
    assert axes[1].is_flattened
    assert (axes.lengths, axes.full_lengths, axes.size) == ((2, 12), (2, (3, 4)), 24)


@pytest.mark.parametrize("given", [3, "A", [A, 3], [A, None]])
def test_a_non_axis_is_refused(given):
    with pytest.raises(ValueError, match="expected an Axis"):
        ng.make_axes(given)


def test_a_repeated_name_is_named():
    with pytest.raises(ValueError, match="'B'"):
        ng.make_axes([A, B]) + ng.make_axis(9, "B")


def test_axes_act_as_a_tuple():
    axes = A + B + D
    assert (len(axes), list(axes), axes[-1], axes.index(B)) == (3, [A, B, D], D, 1)
    assert B in axes and N not in axes
    assert isinstance(axes[1:], Axes) and axes[1:] == B + D
    assert hash(axes) == hash(A + B + D)
    assert not ng.make_axes()
    with pytest.raises(TypeError):
        axes[0] = N


def test_set_operations_keep_the_left_order():
    assert (D + A + B) - A == D + B
    assert (D + A) | (B + A) == D + A + B
    assert (D + A + B) & (B + D) == D + B


def test_equality_is_ordered_and_set_tests_are_not():
    assert A + B != B + A
    assert (A + B).is_equal_set(B + A) and (A + B).is_not_equal_set(A)
    assert (A + B).is_sub_set(D + B + A) and not (A + B).is_sub_set(A)
    assert (A + B).is_super_set(B) and not (A + B).is_super_set(D)


def test_axes_are_picked_by_role():
    axes = ng.make_axes([C, A, REC, N])
    assert (axes.batch_axis(), axes.recurrent_axis(), axes.channel_axis()) == (N, REC, C)
    assert axes.batch_axes() == ng.make_axes(N)
    assert axes.sample_axes() == C + A + REC
    assert axes.feature_axes() == C + A
    assert axes.spatial_axes() == ng.make_axes(A)


def test_a_missing_role_is_none():
    axes = A + B
    found = [axes.batch_axis(), axes.recurrent_axis(), axes.channel_axis(), axes.batch_axes()]
    assert found == [None] * 4


def test_axes_are_found_by_name():
    axes = A + B
    assert (axes.find_by_name("B").names, axes.find_by_name("Z").names) == (("B",), ())
    assert axes.get_by_names("B") is B
    assert axes.get_by_names("B", "A") == (B, A)
    with pytest.raises(ValueError, match="'Z'"):
        axes.get_by_names("Z")


def test_set_shape_needs_the_same_rank():
    axes = ng.make_axis() + ng.make_axis()
    axes.set_shape((4, 5))
    assert axes.lengths == (4, 5)
    with pytest.raises(ValueError, match="shape"):
        axes.set_shape((4,))


def test_a_lone_axis_is_flattened_only_by_force():
    assert ng.make_axes(N).flatten() is N
    forced = ng.make_axes(N).flatten(force=True)
    assert forced.is_flattened and not forced.is_batch


def test_flattened_axes_are_equal_when_their_parts_are():
    assert FlattenedAxis([A, B]) == (A + B).flatten() != FlattenedAxis([B, A])
    assert FlattenedAxis([A, B]).axes == A + B


def test_a_flattened_length_follows_its_parts():
    late = ng.make_axis()
    merged = FlattenedAxis([B, late])
    late.length = 5
    assert merged.length == 15


@pytest.mark.parametrize(
    ("picks", "length"),
    [(slice(1, 4), 3), (slice(3, 1), 0), (slice(None, None, -1), 5), (slice(-2, 99), 2)],
)
def test_slice_axis_keeps_the_name(picks, length):
    axis = slice_axis(N, picks)
    assert (axis.name, axis.length) == ("N", length)


def test_slice_axis_refuses_other_steps():
    with pytest.raises(ValueError, match="step"):
        slice_axis(N, slice(0, 4, 2))


def test_axes_map_renames_and_inverts():
    mapping = AxesMap({A: "X", "B": D})
    mapped = mapping.map_axes([B, N, A])
    assert (mapped.names, mapped.lengths) == (("D", "N", "X"), (3, 5, 2))
    assert dict(mapping.invert()) == {"X": "A", "D": "B"}


def test_axes_map_is_read_only():
    with pytest.raises(TypeError):
        AxesMap({"a": "b"})["c"] = "d"


def test_axes_map_names_only_the_clashing_keys():
    with pytest.raises(DuplicateAxisNames) as caught:
        AxesMap({"aaa": "zzz", "bbb": "zzz", "ccc": "yyy"})
    assert caught.value.duplicate_axis_names == {"zzz": {"aaa", "bbb"}}
    named = [name for name in ("aaa", "bbb", "ccc", "yyy", "zzz") if name in str(caught.value)]
    assert named == ["aaa", "bbb", "zzz"]
