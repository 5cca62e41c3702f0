"""Reading pickles and archives without trusting them."""

import codecs
import gzip
import io
import pickle
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath, PureWindowsPath
from typing import IO, Any

import numpy as np

_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): np.zeros(1).__reduce__()[0],
    ("numpy.core.multiarray", "scalar"): np.int8().__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): np.zeros(1).__reduce_ex__(5)[0],
    # How protocol 2 spells bytes.
    ("_codecs", "encode"): codecs.encode,
    ("__builtin__", "bytes"): bytes,
}

# What bad bytes, or good ones in an unexpected structure, can raise.
_FAULTS = (
    *(pickle.UnpicklingError, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = _ALLOWED.get((module.replace("numpy._core", "numpy.core"), name))
        if found is None:
            raise pickle.UnpicklingError(f"its pickle asks for {module}.{name}, which is forbidden")
        return found


def unpickled(file: IO[bytes] | gzip.GzipFile) -> Any:
    """Plain containers, numbers, text and arrays. Anything else is refused before it runs."""
    # Reading to the end has a compressed file's checksum compared first.
    return _ArrayUnpickler(io.BytesIO(file.read()), encoding="latin1").load()


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Make a fault in the file's content a `ValueError` that names the file."""
    try:
        yield
    except _FAULTS as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"cannot read {path}: {cause}. Remove it to have it fetched") from None


def archived_files(path: str) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """The files of a `.tar.gz`. Links, devices and paths that lead outside it are refused."""
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            # Windows' rules take both slashes and drives, so they are the stricter.
            strict = PureWindowsPath(member.name)
            if strict.anchor or ".." in strict.parts or not (member.isfile() or member.isdir()):
                raise ValueError(f"its member {member.name!r} is unsafe to extract")
            if file := archive.extractfile(member):
                yield PurePosixPath(member.name), file
        # The checksum comes after the last member.
        while stream.read(2**20):
            pass
