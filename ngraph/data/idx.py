"""Folders of IDX files, the format of MNIST."""

import math
import os
import re
import struct
from pathlib import Path

import numpy as np

from ngraph.data.dataset import DataError, Dataset, Examples
from ngraph.data.files import read_bytes
from ngraph.util.dtypes import Array

_ELEMENT_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MOST_CLASSES = 2**16


def _read(path: Path) -> Array:
    data = read_bytes(path)
    if len(data) < 4:
        raise DataError(f"{path}: truncated: {len(data)} bytes hold no IDX header")
    zeros, code, rank = struct.unpack_from(">HBB", data)
    if zeros or code not in _ELEMENT_TYPES or not 1 <= rank <= 8:
        raise DataError(f"{path}: not an IDX file: it starts with {data[:8]!r}")
    start = 4 + 4 * rank
    if len(data) < start:
        raise DataError(f"{path}: truncated: it ends inside the header")
    shape, dtype = struct.unpack_from(f">{rank}I", data, 4), np.dtype(_ELEMENT_TYPES[code])
    needed, found = math.prod(shape) * dtype.itemsize, len(data) - start
    if found != needed:
        cause = "truncated" if found < needed else "too long"
        raise DataError(f"{path}: {cause}: shape {shape} takes {needed:,} bytes, not {found:,}")
    if not needed:
        raise DataError(f"{path}: empty: its shape is {shape}")
    array = np.frombuffer(data, dtype, offset=start).reshape(shape)
    if dtype.kind == "f" and not (np.abs(array) <= np.finfo(np.float32).max / 2).all():
        raise DataError(f"{path}: holds values that are NaN, infinite or too large for float32")
    return array.astype(dtype.newbyteorder("="), copy=False)


def _find(folder: Path, names: list[str], part: str, kind: str) -> Path:
    pattern = rf"([^.].*[-_])?({part})[-_]{kind}([-_.]idx\d[-_.]\w+)?(\.gz)?"
    found = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
    if not found:
        usual = f"{part.split('|')[0]}-{kind}-idx{3 if kind == 'images' else 1}-ubyte"
        cause = (
            "a folder, not a file" if (folder / usual).is_dir() else "missing, with or without .gz"
        )
        raise DataError(f"{folder / usual}: {cause}")
    if len({name.removesuffix(".gz") for name in found}) > 1:
        raise DataError(f"{folder}: holds both {found[0]} and {found[-1]}; keep one data set in it")
    return folder / found[0]


def _examples(images_path: Path, labels_path: Path) -> Examples:
    images, labels = _read(images_path), _read(labels_path)
    if images.ndim < 2:
        raise DataError(f"{images_path}: not images: its shape is {images.shape}")
    if labels.size != len(labels):
        raise DataError(f"{labels_path}: not labels: its shape is {labels.shape}")
    if len(labels) != len(images):
        raise DataError(
            f"{labels_path}: {len(labels)} labels for {len(images)} images in {images_path.name}"
        )
    wide = labels.ravel().astype(np.float64)
    if (bad := wide[(wide < 0) | (wide >= _MOST_CLASSES) | (wide % 1 != 0)]).size:
        raise DataError(
            f"{labels_path}: label {bad[0]:g} is not a whole number from 0 to {_MOST_CLASSES - 1}"
        )
    return Examples(images, wide.astype(np.int32))


def _names(folder: Path) -> list[str]:
    try:
        return sorted(path.name for path in folder.iterdir() if not path.is_dir())
    except OSError as error:
        if os.path.isfile(folder):
            advice = "give the folder of the four IDX files"
            raise DataError(f"{folder}: not a folder; {advice}") from None
        raise DataError(f"{folder}: {error.strerror}") from None


def idx_images(path: Path) -> Array:
    """The images of one IDX file, or the test images of a folder."""
    return _read(_find(path, _names(path), "t10k|test", "images") if path.is_dir() else path)


def load_idx(folder: str | os.PathLike[str]) -> Dataset:
    """The training and test files of a folder laid out like MNIST, gzipped or not."""
    folder = Path(folder).expanduser()
    names = _names(folder)
    paths = [
        [_find(folder, names, part, kind) for kind in ("images", "labels")]
        for part in ("train", "t10k|test")
    ]
    train, test = (_examples(*pair) for pair in paths)
    if test.features.shape[1:] != train.features.shape[1:]:
        raise DataError(
            f"{paths[1][0]}: its images have shape {test.features.shape[1:]}, "
            f"but the training images have {train.features.shape[1:]}"
        )
    if test.features.dtype != train.features.dtype:
        raise DataError(
            f"{paths[1][0]}: its pixels are {test.features.dtype}, "
            f"but those of the training images are {train.features.dtype}"
        )
    if not np.isin(test.labels, train.labels).any():
        raise DataError(f"{paths[1][1]}: none of its labels occurs in {paths[0][1].name}")
    return Dataset(train, test)
