import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ngraph.data import DataError
from ngraph.data.npz import load_npz, npz_features

X = np.arange(20.0).reshape(10, 2) * [1, 100]
Y = np.arange(10) % 2


def saved(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return folder / "data.npz"


@pytest.mark.parametrize("pattern", ["{}_{}", "{1}_{0}"])
def test_a_given_split_is_kept_and_each_column_is_scaled(tmp_path, pattern):
    parts = {("X", "train"): X, ("y", "train"): Y, ("X", "test"): X[:3], ("y", "test"): Y[:3]}
    path = saved(tmp_path, **{pattern.format(*key): x for key, x in parts.items()})
    found = load_npz(path, None, None, [])
    assert_array_equal(found.data.train.features, X)
    assert_array_equal(found.data.test.labels, Y[:3])
    assert_allclose(found.coding.scaled(X).std(axis=0), [1, 1])
    assert_array_equal(npz_features(path), X[:3])


@pytest.mark.parametrize(
    ("targets", "classes"),
    [
        (2 * Y - 1, ["-1", "1"]),
        (Y[:, None] * 1.0, ["0", "1"]),
        (np.eye(2)[Y], ["0", "1"]),
        (np.array(["cat", "dog"])[Y], ["cat", "dog"]),
        (np.arange(10) / 4, None),
    ],
)
def test_targets_of_every_form(tmp_path, targets, classes):
    found = load_npz(saved(tmp_path, x=X, labels=targets), None, None, [])
    assert found.coding.classes == classes
    assert (len(found.data.train), len(found.data.test)) == (8, 2)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": X, "b": Y}, "needs the arrays 'x' and 'y', but holds 'a', 'b'"),
        ({"x": X, "y": Y[1:]}, "'x' has 10 rows, 'y' 9"),
        ({"x": X, "y": Y.astype(object)}, "Python objects"),
        ({"x": np.where(X == 6, np.nan, X), "y": Y}, r"x\[3\] is NaN"),
        ({"x": X, "y": X}, "not one target"),
        ({"x": X, "y": Y, "x_test": X[:, :1], "y_test": Y}, "differ in shape"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y + 2}, "none of its test labels"),
        ({"x": X, "y": Y}, None),
    ],
)
def test_a_wrong_archive_names_the_cause(tmp_path, arrays, cause):
    path = saved(tmp_path, **arrays)
    if cause is None:
        path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match=f"data.npz: .*{cause or 'truncated'}"):
        load_npz(path, None, None, [])


def test_test_features_without_targets_get_a_note(tmp_path):
    found = load_npz(saved(tmp_path, x_train=X, y_train=Y, x_test=X), None, None, notes := [])
    assert len(found.data.test) == 2
    assert "'x_test' has no targets" in notes[0]
