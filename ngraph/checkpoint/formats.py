"""Which of the two formats a path stands for."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ngraph.checkpoint import archive, safetensors_file
from ngraph.checkpoint.reader import Arrays, Manifest, Path, Reader, manifest_of
from ngraph.util.dtypes import Array


def is_safetensors(path: Path) -> bool:
    return os.fsdecode(path).lower().endswith(".safetensors")


def write(path: Path, arrays: Arrays, manifest: Manifest | None, compress: bool) -> None:
    """Replace `path` atomically. Only an `.npz` is compressed, and may go without a manifest."""
    if is_safetensors(path):
        safetensors_file.write(path, arrays, manifest or manifest_of(arrays, {}))
    else:
        archive.write(path, arrays, manifest, compress)


@contextmanager
def opened(path: Path) -> Iterator[Reader]:
    """A file's first bytes say what it is, so that it may be renamed. Failing that, its name."""
    with open(os.fspath(path), "rb") as file, ExitStack() as resources:
        start = file.read(9)
        is_zip = start.startswith(b"PK\x03\x04") and not start.endswith(b"{")
        # Safetensors starts with the length of its JSON, in 8 bytes.
        if not is_zip and (is_safetensors(path) or start[4:] == b"\0\0\0\0{"):
            yield safetensors_file.SafetensorsFile(path, resources)
        else:
            yield archive.Archive(path, file)


def read_arrays(path: Path) -> dict[str, Array]:
    with opened(path) as file:
        return {key: file.read(key) for key in file.entries}
