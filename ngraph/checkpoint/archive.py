"""The file: a NumPy `.npz` with a JSON manifest. docs/checkpoints.md describes the format."""

import math
import os
import zipfile
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from ngraph.checkpoint import reader
from ngraph.checkpoint.reader import MANIFEST, Arrays, Entry, Manifest, Path, Reader, refusal
from ngraph.util.atomic import replacing
from ngraph.util.dtypes import FLOAT32, Array, DType, convert, is_bfloat16

_MAX_MANIFEST_BYTES = 2**28
_CHUNK = 2**20
# The most that each zip method can expand its input by.
_MAX_RATIO = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


def write(path: Path, arrays: Arrays, manifest: Manifest | None, compress: bool) -> None:
    """Replace `path` atomically."""
    for key, array in arrays.items():
        if not isinstance(key, str) or key == MANIFEST or zipfile.ZipInfo(key).filename != key:
            raise ValueError(f"cannot save {path}: {key!r} cannot be a key; choose another name")
        if array.dtype.hasobject:
            raise ValueError(f"cannot save {path}: {key!r} holds Python objects, not numbers")
    entries = dict(arrays)
    if manifest is not None:
        text = np.array(reader.manifest_text(path, manifest))
        if text.nbytes > _MAX_MANIFEST_BYTES:
            raise reader.too_much_extra(path)
        # It comes first, so that a damaged directory cannot lose it and keep any tensor.
        entries = {MANIFEST: text, **entries}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for key, array in entries.items():
            info = zipfile.ZipInfo(f"{key}.npy")
            if compress or key == MANIFEST:
                info.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(info, "w", force_zip64=True) as member:
                stored = array.astype(Archive.stored_as(array.dtype), copy=False)
                npy.write_array(member, stored, allow_pickle=False)


class Archive(Reader):
    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path)
        self._size = os.fstat(file.fileno()).st_size
        with self.blaming("it is truncated, or is not an .npz file"):
            self._zip = zipfile.ZipFile(file)
        self._members = {x.filename.removesuffix(".npy"): x for x in self._zip.infolist()}
        if len(self._members) < len(self._zip.infolist()):
            raise refusal(path, "two entries have the same name")
        # A later version may store its tensors in some other way, so this is read first.
        if MANIFEST in self._members:
            entry = self._entry(MANIFEST)
            with self.blaming("its manifest is malformed"):
                if math.prod(entry.shape) * entry.dtype.itemsize > _MAX_MANIFEST_BYTES:
                    raise ValueError("it is too large")
                self._parse_manifest(self._array(MANIFEST, entry).item())
        self.entries = {key: self._entry(key) for key in self._members if key != MANIFEST}
        if self.manifest:
            with self.blaming("its manifest is malformed"):
                self._describe(self.manifest["tensors"])

    @staticmethod
    def stored_as(dtype: DType) -> DType:
        # NumPy's format has no bfloat16. float32 holds it exactly, and any reader gets true values.
        return FLOAT32 if is_bfloat16(dtype) else dtype.newbyteorder("=")

    def _entry(self, key: str) -> Entry:
        info = self._members[key]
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
        return Entry(shape, dtype.newbyteorder("="))

    def _array(self, key: str, entry: Entry) -> Array:
        # zipfile compares the checksum when it reaches the end of a member.
        info = self._members[key]
        with self.blaming(f"the entry {key!r} is corrupt"), self._zip.open(info) as member:
            array = npy.read_array(member, allow_pickle=False)
        return array if array.dtype == entry.dtype else convert(array, entry.dtype)

    def read(self, key: str) -> Array:
        return self._array(key, self.entries[key])

    def verify(self, key: str) -> None:
        info = self._members[key]
        with self.blaming(f"the entry {key!r} is corrupt"), self._zip.open(info) as member:
            while member.read(_CHUNK):
                pass
