"""Examples in NumPy's `.npz` archives."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ngraph.data.coding import Coded, coded, feature_scaling, hold_out, looks_like_classes
from ngraph.data.dataset import DataError
from ngraph.data.limits import require_room
from ngraph.util.dtypes import Array

_FEATURES = "x|features|images|inputs|data|arr_0"
_TARGETS = "y|labels?|targets?|arr_1"
_TESTS = ("test", "val|valid|validation")


class _Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened("its contents") as archive:
            self.names: list[str] = archive.files
            size = sum(member.file_size for member in archive.zip.infolist())
        require_room(path, size)

    @contextmanager
    def _opened(self, name: str) -> Iterator[Any]:
        try:
            with self.path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                yield archive
        except OSError as error:
            raise DataError(f"{self.path}: {error.strerror or error}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise DataError(f"{self.path}: truncated, damaged or no .npz file: {error}") from None
        except (ValueError, RuntimeError, MemoryError) as error:
            is_pickled = "pickle" in str(error)
            cause = "it holds Python objects; save numbers or strings" if is_pickled else error
            raise DataError(f"{self.path}: cannot read {name}: {cause}") from None

    def find(self, kind: str, part: str = "") -> str | None:
        pattern = rf"({kind})[-_]?({part})|({part})[-_]?({kind})"
        found = [name for name in self.names if re.fullmatch(pattern, name, re.IGNORECASE)]
        if len(found) > 1:
            raise DataError(f"{self.path}: holds both {found[0]!r} and {found[1]!r}; keep one")
        return found[0] if found else None

    def lacks(self, what: str) -> DataError:
        names = ", ".join(map(repr, self.names[:20])) or "nothing"
        return DataError(f"{self.path}: needs {what}, but holds {names}")

    def array(self, name: str, kinds: str = "biuf") -> Array:
        with self._opened(repr(name)) as archive:
            array = np.asarray(archive[name])
        if array.dtype.kind not in kinds or not array.ndim or not array.size:
            raise DataError(
                f"{self.path}: {name!r} holds no examples: it is {array.dtype} {array.shape}"
            )
        if array.dtype.kind == "f":
            is_good = np.isfinite(array) & (np.abs(array) <= np.finfo(np.float32).max)
            if not is_good.all():
                row = np.argwhere(~is_good)[0, 0]
                raise DataError(f"{self.path}: {name}[{row}] is NaN, infinite or too large")
        return array

    def features(self, name: str) -> Array:
        array = self.array(name)
        return array[:, None] if array.ndim == 1 else array

    def examples(self, features: str, targets: str) -> tuple[Array, Array]:
        x, y = self.features(features), self.array(targets, "biufUS")
        if len(x) != len(y):
            raise DataError(f"{self.path}: {features!r} has {len(x)} rows, {targets!r} {len(y)}")
        if y.dtype.kind == "S":
            y = np.char.decode(y, errors="backslashreplace")
        if y.size == len(y):
            return x, y.ravel()
        is_binary = y.ndim == 2 and y.dtype.kind != "U" and np.isin(y, (0, 1)).all()
        if is_binary and (y.sum(1) == 1).all():
            return x, y.argmax(axis=1)
        raise DataError(f"{self.path}: {targets!r} is {y.shape}, not one target for each example")


def load_npz(path: Path, target: str | None, task: str | None, notes: list[str]) -> Coded:
    """`x` and `y` with a fifth held out, or `x_train`, `y_train`, `x_test` and `y_test`."""
    archive, kind = _Archive(path), re.escape(target) if target else _TARGETS

    def first(*parts: str) -> tuple[Array, Array] | None:
        for part in parts:
            if (x := archive.find(_FEATURES, part)) and (y := archive.find(kind, part)):
                return archive.examples(x, y)
        return None

    if (train := first("train", "")) is None:
        raise archive.lacks(f"the arrays 'x' and {target or 'y'!r}")
    x, y = train
    if test := first(*_TESTS):
        if test[0].shape[1:] != x.shape[1:] or (test[1].dtype.kind == "U") != (y.dtype.kind == "U"):
            raise DataError(f"{path}: its test and training arrays differ in shape or kind")
        held_out = np.arange(len(x) + len(test[0])) >= len(x)
        x, y = np.concatenate([x, test[0]]), np.concatenate([y, test[1]])
    else:
        held_out = hold_out(path, y)
        for name in filter(None, (archive.find(_FEATURES, part) for part in _TESTS)):
            notes.append(f"{path}: {name!r} has no targets, so a fifth of the rest is held out")

    if y.dtype.kind in "Ub":
        if task == "regression":
            raise DataError(f"{path}: regression needs numbers, but the targets are {y.dtype}")
    elif task is None:
        values = np.unique(y)
        # Arrays of labels usually count from 0 or 1, however many classes there are.
        counts_up = values[0] in (0, 1) and (np.diff(values) == 1).all()
        is_classes = looks_like_classes(y) or (counts_up and len(values) <= len(y) / 2)
        task, other = ("classification", "regression")[:: 1 if is_classes else -1]
        notes.append(f"{path}: {task}; --task {other} changes that")
    if task != "regression" and test and not np.isin(y[held_out], y[~held_out]).any():
        raise DataError(f"{path}: none of its test labels occurs in training")
    parts = x[~held_out], x[held_out]
    return coded(path, parts, y, held_out, task != "regression", None, **feature_scaling(parts[0]))


def npz_features(path: Path) -> Array:
    """The test features of an archive, or else its only features."""
    archive = _Archive(path)
    for part in (*_TESTS, "", "train"):
        if name := archive.find(_FEATURES, part):
            return archive.features(name)
    if len(archive.names) != 1:
        raise archive.lacks("an array 'x'")
    return archive.features(archive.names[0])
