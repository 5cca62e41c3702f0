"""The file: a NumPy `.npz` with a JSON manifest. docs/checkpoints.md describes the format."""

import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.lib import format as npy

from ngraph.util.atomic import replacing
from ngraph.util.dtypes import FLOAT32, Array, DType, convert, dtype_named, is_bfloat16

VERSION = 1
MANIFEST = "__ngraph__"

_MAX_MANIFEST_BYTES = 2**28
_CHUNK = 2**20
# The most that each zip method can expand its input by.
_MAX_RATIO = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}

Path: TypeAlias = str | os.PathLike[str]
# None stands for an axis that the user did not name.
AxisNames: TypeAlias = list[str | None]


class CheckpointError(ValueError):
    """A file is damaged, is no checkpoint, or does not fit what it is loaded into."""


def refusal(path: Path, cause: str) -> CheckpointError:
    return CheckpointError(f"cannot load {os.fspath(path)}: {' '.join(cause.splitlines())}")


def _as_stored(dtype: DType) -> DType:
    # NumPy's format has no bfloat16. float32 holds it exactly, and any reader gets true values.
    return FLOAT32 if is_bfloat16(dtype) else dtype.newbyteorder("=")


def _plain_number(x: Any) -> Any:
    if isinstance(x, np.generic):
        return x.item()
    raise TypeError(f"it holds a {type(x).__name__}")


def _manifest_array(path: Path, manifest: Mapping[str, Any]) -> Array:
    try:
        array = np.array(json.dumps(manifest, default=_plain_number))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot save {path}: `extra` is not JSON: {error}") from None
    if array.nbytes > _MAX_MANIFEST_BYTES:
        raise ValueError(f"cannot save {path}: `extra` is too large; keep bulk data in tensors")
    return array


def write(
    path: Path,
    arrays: Mapping[str, Array],
    axes: Mapping[str, AxisNames],
    fields: Mapping[str, Any] | None,
    compress: bool = False,
) -> None:
    """Replace `path` atomically. `fields` go into the manifest; with None there is no manifest."""
    for key, array in arrays.items():
        if not isinstance(key, str) or key == MANIFEST or zipfile.ZipInfo(key).filename != key:
            raise ValueError(f"cannot save {path}: {key!r} cannot be a key; choose another name")
        if array.dtype.hasobject:
            raise ValueError(f"cannot save {path}: {key!r} holds Python objects, not numbers")
    entries = dict(arrays)
    if fields is not None:
        tensors = {k: {"axes": axes.get(k), "dtype": _dtype_name(x)} for k, x in arrays.items()}
        # It comes first, so that a damaged directory cannot lose it and keep any tensor.
        manifest = _manifest_array(path, {"version": VERSION, "tensors": tensors, **fields})
        entries = {MANIFEST: manifest, **entries}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for key, array in entries.items():
            info = zipfile.ZipInfo(f"{key}.npy")
            if compress or key == MANIFEST:
                info.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(info, "w", force_zip64=True) as member:
                stored = array.astype(_as_stored(array.dtype), copy=False)
                npy.write_array(member, stored, allow_pickle=False)


def _dtype_name(array: Array) -> str:
    return array.dtype.name


@dataclass(frozen=True)
class Entry:
    """What is known of an array before it is read."""

    info: zipfile.ZipInfo
    shape: tuple[int, ...]
    dtype: DType
    # None if the file says nothing of them, as a legacy one does not.
    axes: AxisNames | None = None


class Archive:
    """An open checkpoint whose headers and manifest have been checked."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self.manifest: dict[str, Any] = {}
        self.entries: dict[str, Entry] = {}
        self._size = os.fstat(file.fileno()).st_size
        with self.blaming("it is truncated, or is not an .npz file"):
            self._zip = zipfile.ZipFile(file)
        members = {x.filename.removesuffix(".npy"): x for x in self._zip.infolist()}
        if len(members) < len(self._zip.infolist()):
            raise refusal(path, "two entries have the same name")
        # A later version may store its tensors in some other way, so this is read first.
        if MANIFEST in members:
            self.manifest = self._manifest(self._entry(MANIFEST, members.pop(MANIFEST)))
        self.entries = {key: self._entry(key, info) for key, info in members.items()}
        if self.manifest:
            with self.blaming("its manifest is malformed"):
                self._describe(self.manifest["tensors"])

    @contextmanager
    def blaming(self, cause: str) -> Iterator[None]:
        try:
            yield
        except (CheckpointError, MemoryError):
            raise
        except Exception as error:  # zipfile, zlib and NumPy raise many kinds on bad bytes
            raise refusal(self.path, f"{cause} ({error or type(error).__name__})") from None

    def _entry(self, key: str, info: zipfile.ZipInfo) -> Entry:
        with self.blaming(f"the entry {key!r} is corrupt"):
            limit = min(info.compress_size, self._size) * _MAX_RATIO.get(info.compress_type, 0)
            if info.file_size > limit:
                raise ValueError(f"it declares a size of {info.file_size}, more than it can hold")
            with self._zip.open(info) as member:
                shape, _, dtype = _HEADER_READERS[npy.read_magic(member)](member)
                size = info.file_size - member.tell()
            if dtype.hasobject:
                raise refusal(self.path, f"{key!r} holds pickled objects, which are never loaded")
            if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != size:
                raise ValueError(f"it declares {dtype} of shape {shape}, but its size is {size}")
        return Entry(info, shape, dtype.newbyteorder("="))

    def _manifest(self, entry: Entry) -> dict[str, Any]:
        with self.blaming("its manifest is malformed"):
            if math.prod(entry.shape) * entry.dtype.itemsize > _MAX_MANIFEST_BYTES:
                raise ValueError("it is too large")
            manifest: dict[str, Any] = json.loads(self._array(MANIFEST, entry).item())
            version = manifest["version"]
            if type(version) is not int or version < 1:
                raise ValueError(f"the format version is {version!r}")
        if version > VERSION:
            cause = f"it has the newer format version {version}, and this release reads {VERSION}"
            raise refusal(self.path, f"{cause}; upgrade ngraph")
        return manifest

    def _describe(self, tensors: Mapping[str, Any]) -> None:
        """Add what the manifest says to the entries, and put them in its order."""
        described = {}
        for key, tensor in tensors.items():
            if key not in self.entries:
                raise refusal(self.path, f"the entry {key!r} is in its manifest, but is missing")
            entry, axes = self.entries[key], tensor["axes"]
            dtype = dtype_named(str(tensor["dtype"]))
            if _as_stored(dtype) != entry.dtype:
                cause = f"{key!r} has dtype {entry.dtype}, but its manifest says {dtype}"
                raise refusal(self.path, cause)
            if axes is not None:
                names = [name for name in axes if name is not None]
                if not isinstance(axes, list) or {*map(type, names)} - {str}:
                    raise ValueError(f"the axes of {key!r} are {axes!r}")
                if len(axes) != len(entry.shape) or len(set(names)) < len(names):
                    cause = f"{key!r} has shape {entry.shape}, but its manifest gives axes {axes}"
                    raise refusal(self.path, cause)
            described[key] = replace(entry, dtype=dtype, axes=axes)
        self.entries = described | {k: x for k, x in self.entries.items() if k not in described}

    def _array(self, key: str, entry: Entry) -> Array:
        # zipfile compares the checksum when it reaches the end of a member.
        with self.blaming(f"the entry {key!r} is corrupt"), self._zip.open(entry.info) as member:
            array = npy.read_array(member, allow_pickle=False)
        return array if array.dtype == entry.dtype else convert(array, entry.dtype)

    def read(self, key: str) -> Array:
        return self._array(key, self.entries[key])

    def verify(self, key: str) -> None:
        """Compare the checksum of an entry without keeping its values."""
        info = self.entries[key].info
        with self.blaming(f"the entry {key!r} is corrupt"), self._zip.open(info) as member:
            while member.read(_CHUNK):
                pass


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    with open(os.fspath(path), "rb") as file:
        yield Archive(path, file)
