import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng

A, B, D = ng.make_axes({"A": 2, "B": 3, "D": 4})
P, Q, R = ng.make_axes({"P": 2, "Q": 3, "R": 4})
V = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
ALL = slice(None)

# Each row: how to build it from x[A, B, D], the names of its axes, and its value.
VIEWS = [
    (lambda x: ng.broadcast(x[0, 0], [D, P]), "DP", np.stack([V[0, 0]] * 2, 1)),
    (lambda x: ng.axes_with_order(x, [D, A, B]), "DAB", V.transpose(2, 0, 1)),
    (lambda x: ng.expand_dims(x, P, 1), "APBD", np.stack([V, V], 1)),
    (lambda x: ng.expand_dims(x, D, 0), "ABD", V),
    (lambda x: ng.cast_axes(x, [P, Q, R]), "PQR", V),
    (lambda x: ng.cast_role(x, [R, A, P]), "RAP", V),
    (lambda x: ng.map_roles(x, {"A": "B", "B": "A"}), "BAD", V),
    (lambda x: ng.rename(x, {D: "A", "A": P}), "PBA", V),
    (lambda x: ng.split_axis(x, D, [P, ng.make_axis(name="S")]), "ABPS", V.reshape(2, 3, 2, 2)),
    (lambda x: ng.merge_axes(x, [D, A], "M"), "MB", V.transpose(2, 0, 1).reshape(8, 3)),
]
SLICES = [
    (lambda x: x[-1, ...], "BD", V[-1]),
    (lambda x: x[1, 2][0], "", V[1, 2, 0]),
    (lambda x: x[..., 1::2], "ABD", V[..., 1::2]),
    (lambda x: x[:, 2:1], "ABD", V[:, 2:1]),
    (lambda x: x[np.int64(1), -2:99], "BD", V[1, 1:]),
    (lambda x: ng.tensor_slice(x, [0, slice(2), ALL], [P, R]), "PR", V[0, :2]),
    (lambda x: ng.slice_along_axis(x, B, 1), "AD", V[:, 1]),
    (lambda x: ng.pad(x, [0, 1, (2, 0)]), "ABD", np.pad(V, [(0, 0), (1, 1), (2, 0)])),
    (lambda x: ng.pad(x[0, :, 0], [(0, 1)], [R]), "R", np.pad(V[0, :, 0], (0, 1))),
    (lambda x: ng.pad(x, [1, 1, 1])[0, 1:], "BD", np.pad(V, 1)[0, 1:]),
]
JOINS = [
    (lambda x: ng.stack([x[1], x[0]], P), "PBD", V[::-1]),
    (lambda x: ng.stack([x[1], ng.broadcast(x[0], [D, B])], P, 2), "BDP", np.stack(V[::-1], 2)),
    (
        lambda x: ng.concat_along_axis([x[:, 1:], ng.broadcast(x, [D, B, A]), x[:, :0]], B),
        "ABD",
        np.concatenate([V[:, 1:], V], 1),
    ),
]


@pytest.mark.parametrize("cases", [VIEWS, SLICES, JOINS], ids=["views", "slices", "joins"])
def test_names_values_and_dtype(run, cases):
    x = ng.placeholder([A, B, D], np.uint8)
    ops = [build(x) for build, _, _ in cases]
    assert ["".join(op.axes.names) for op in ops] == [names for _, names, _ in cases]
    for got, (_, _, expected) in zip(run(ops, {x: V}), cases):
        assert_array_equal(got, expected, strict=True)


def test_flattening_is_row_major(run):
    x = ng.placeholder([A, B, D])
    ops = [ng.flatten(x), ng.flatten(x, [D, [A, B]]), *(ng.flatten_at(x, n) for n in (0, 1, 3))]
    flat = V.ravel()
    for got, expected in zip(
        run(ops, {x: V}), [flat, V.reshape(6, 4).T, flat, V.reshape(2, 12), flat]
    ):
        assert_array_equal(got, expected)


def test_unflatten_is_the_inverse(run):
    x = ng.placeholder([A, B, D])
    ops = [ng.unflatten(ng.flatten_at(x, 2)), ng.unflatten(ng.flatten(x), [A, B, D])]
    assert [op.axes for op in ops] == [x.axes] * 2
    assert_array_equal(run(ops, {x: V}), [V, V])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: ng.broadcast(x, [A, D]), "lacks"),
        (lambda x: ng.axes_with_order(x, [A, B, D]), "reorder"),
        (lambda x: ng.cast_axes(x, [Q, P]), "same lengths"),
        (lambda x: ng.cast_role(x, [P]), "one axis for each"),
        (lambda x: ng.rename(x, {A: B}), "cannot turn"),
        (lambda x: ng.rename(x, {A: "B"}), "twice"),
        (lambda x: x[::-1], "step"),
        (lambda x: x[0, 0, 0], "3 indices"),
        (lambda x: x[0.5], "0.5"),
        (lambda x: ng.slice_along_axis(x, D, 0), "no axis 'D'"),
        (lambda x: ng.pad(x, [1]), "each axis"),
        (lambda x: ng.pad(x, [1, -1]), "from 0 up"),
        (lambda x: ng.stack([x, x], Q), "2 tensors"),
        (lambda x: ng.stack([x, x], A), "twice"),
        (lambda x: ng.concat_along_axis([], A), "nothing"),
        (lambda x: ng.concat_along_axis([x, x[:, 1:]], A), "'B' is both 3 and 2"),
    ],
)
def test_a_bad_reshape_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build(ng.placeholder([A, B]))


@pytest.mark.parametrize("index", [2, -3])
def test_an_index_outside_the_axis_is_an_index_error(index):
    with pytest.raises(IndexError, match=f"index {index}"):
        ng.placeholder([A])[index]
