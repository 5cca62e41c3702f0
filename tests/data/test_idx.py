import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ngraph.data import DataError, load_digits, load_idx
from tests.idx_files import IMAGES, LABELS, encode, write_folder


@pytest.mark.parametrize("zipped", [False, True])
def test_a_folder_gives_its_arrays(tmp_path, zipped):
    data = load_idx(write_folder(tmp_path, zipped))
    assert_array_equal(data.train.features, IMAGES)
    assert_array_equal(data.test.labels, LABELS[:5])
    assert data.classes == 3


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4", "f8"])
def test_every_element_type_is_big_endian(tmp_path, dtype):
    values = (IMAGES // 4).astype(dtype) - 7
    (write_folder(tmp_path) / "train-images-idx3-ubyte").write_bytes(encode(values))
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(encode(values[:5]))
    assert_array_equal(load_idx(tmp_path).train.features, values)


@pytest.mark.parametrize(
    "name",
    ["t10k-images.idx3-ubyte", "emnist-digits-test-images-idx3-ubyte", "t10k-images-idx3-ubyte.gz"],
)
def test_other_spellings_of_the_names(tmp_path, name):
    (write_folder(tmp_path) / "t10k-images-idx3-ubyte").rename(tmp_path / name)
    (tmp_path / f"._{name}").write_bytes(b"metadata")
    assert_array_equal(load_idx(tmp_path).test.features, IMAGES[:5])


def test_a_file_beside_its_archive_is_fine_but_two_data_sets_are_not(tmp_path):
    assert len(load_idx(write_folder(write_folder(tmp_path), zipped=True)).train) == len(LABELS)
    (tmp_path / "other-train-images-idx3-ubyte").write_bytes(encode(IMAGES))
    with pytest.raises(DataError, match="holds both other-train"):
        load_idx(tmp_path)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("train-images-idx3-ubyte", None, "missing"),
        ("train-images-idx3-ubyte", b"", "truncated"),
        ("train-images-idx3-ubyte", encode(IMAGES)[:9], "truncated"),
        ("train-images-idx3-ubyte", encode(IMAGES)[:-1], "truncated"),
        ("train-images-idx3-ubyte", b"\0\0\x08\x03" + b"\xff" * 12, "truncated"),
        ("train-images-idx3-ubyte", gzip.compress(encode(IMAGES), mtime=0)[:-20], "truncated"),
        ("train-images-idx3-ubyte", gzip.compress(b"abc", mtime=0)[:-8] + bytes(8), "damaged"),
        ("train-images-idx3-ubyte", encode(IMAGES) + b"\0", "too long"),
        ("train-images-idx3-ubyte", b"<html>\nNot found", "not an IDX file"),
        ("train-images-idx3-ubyte", encode(LABELS), "not images"),
        ("train-images-idx3-ubyte", encode(IMAGES[:0]), "empty"),
        ("train-images-idx3-ubyte", encode(IMAGES * np.float32("nan")), "NaN"),
        ("train-labels-idx1-ubyte", encode(IMAGES), "not labels"),
        ("train-labels-idx1-ubyte", encode(LABELS[1:]), "10 labels for 11 images"),
        ("train-labels-idx1-ubyte", encode(LABELS.astype("i1") - 1), "label -1"),
        ("train-labels-idx1-ubyte", encode(LABELS / 2), "label 0.5"),
        ("t10k-images-idx3-ubyte", encode(IMAGES[:5, :2]), "shape (2, 4)"),
        ("t10k-images-idx3-ubyte", encode(IMAGES[:5] / 255), "pixels are float64"),
        ("t10k-labels-idx1-ubyte", encode(LABELS[:5] + 3), "none of its labels"),
        ("train-images-idx3-ubyte", encode(IMAGES * 1e300), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path, name, contents, cause):
    path = write_folder(tmp_path) / name
    path.unlink()
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(DataError) as caught:
        load_idx(tmp_path)
    [line] = str(caught.value).splitlines()
    assert line.startswith(f"{path}: ")
    assert cause in line.removeprefix(str(path))


def test_the_path_must_be_a_folder(tmp_path):
    with pytest.raises(DataError, match=r"absent: (No such file|.* not find|.* not found)"):
        load_idx(tmp_path / "absent")
    with pytest.raises(DataError, match="not a folder"):
        load_idx(write_folder(tmp_path) / "train-images-idx3-ubyte")


def test_the_digits_are_whole_and_batches_cover_them():
    data = load_digits()
    assert (len(data.train), len(data.test), data.classes) == (1438, 359, 10)
    batches = list(data.train.batches(100, np.random.default_rng(0)))
    assert [len(labels) for _, labels in batches] == [100] * 14 + [38]
    assert sum(int(x.sum()) for x, _ in batches) == data.train.features.sum()
