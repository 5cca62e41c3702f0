"""What both file formats share: the manifest, and the interface that loading reads through."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ngraph.util.dtypes import Array, DType, dtype_named

VERSION = 1
MANIFEST = "__ngraph__"

Path: TypeAlias = str | os.PathLike[str]
# None stands for an axis that the user did not name.
AxisNames: TypeAlias = list[str | None]
Arrays: TypeAlias = Mapping[str, Array]
Manifest: TypeAlias = Mapping[str, Any]


class CheckpointError(ValueError):
    """A file is damaged, is no checkpoint, or does not fit what it is loaded into."""


def refusal(path: Path, cause: str) -> CheckpointError:
    return CheckpointError(f"cannot load {os.fspath(path)}: {' '.join(cause.splitlines())}")


def _plain_number(x: Any) -> Any:
    if isinstance(x, np.generic):
        return x.item()
    raise TypeError(f"it holds a {type(x).__name__}")


def manifest_of(arrays: Arrays, axes: Mapping[str, AxisNames], **fields: Any) -> Manifest:
    tensors = {key: {"axes": axes.get(key), "dtype": x.dtype.name} for key, x in arrays.items()}
    return {"version": VERSION, "tensors": tensors, **fields}


def manifest_text(path: Path, manifest: Manifest) -> str:
    try:
        return json.dumps(manifest, default=_plain_number)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot save {path}: `extra` is not JSON: {error}") from None


def too_much_extra(path: Path) -> ValueError:
    return ValueError(f"cannot save {path}: `extra` is too large; keep bulk data in tensors")


@dataclass(frozen=True)
class Entry:
    """What is known of an array before it is read."""

    shape: tuple[int, ...]
    dtype: DType
    # None if the file says nothing of them, as a legacy one does not.
    axes: AxisNames | None = None


class Reader:
    """An open file whose headers and manifest have been checked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest: dict[str, Any] = {}
        self.entries: dict[str, Entry] = {}

    def read(self, key: str) -> Array:
        raise NotImplementedError

    def verify(self, key: str) -> None:
        """Compare the checksum of an entry without keeping its values."""
        raise NotImplementedError

    def require_readable(self, key: str) -> None:
        """Raise if the entry has a dtype that NumPy lacks."""

    def key_for(self, path: str) -> str:
        """The key that the file has, or would have, for this path in a tree."""
        return path

    @staticmethod
    def stored_as(dtype: DType) -> DType:
        return dtype

    @contextmanager
    def blaming(self, cause: str) -> Iterator[None]:
        try:
            yield
        except (CheckpointError, MemoryError):
            raise
        except Exception as error:  # the formats' libraries raise many kinds on bad bytes
            raise refusal(self.path, f"{cause} ({error or type(error).__name__})") from None

    def _parse_manifest(self, text: str) -> None:
        self.manifest = json.loads(text)
        version = self.manifest["version"]
        if type(version) is not int or version < 1:
            raise ValueError(f"the format version is {version!r}")
        if version > VERSION:
            cause = f"it has the newer format version {version}, and this release reads {VERSION}"
            raise refusal(self.path, f"{cause}; upgrade ngraph")

    def _describe(self, tensors: Mapping[str, Any]) -> None:
        """Add what the manifest says to the entries, and put them in its order."""
        described = {}
        for key, tensor in tensors.items():
            if key not in self.entries:
                raise refusal(self.path, f"the entry {key!r} is in its manifest, but is missing")
            entry, axes = self.entries[key], tensor["axes"]
            dtype = dtype_named(str(tensor["dtype"]))
            if self.stored_as(dtype) != entry.dtype:
                cause = f"{key!r} has dtype {entry.dtype}, but its manifest says {dtype}"
                raise refusal(self.path, cause)
            if axes is not None:
                names = [name for name in axes if name is not None]
                if not isinstance(axes, list) or not all(isinstance(x, str) for x in names):
                    raise ValueError(f"the axes of {key!r} are {axes!r}")
                if len(axes) != len(entry.shape) or len(set(names)) < len(names):
                    cause = f"{key!r} has shape {entry.shape}, but its manifest gives axes {axes}"
                    raise refusal(self.path, cause)
            described[key] = replace(entry, dtype=dtype, axes=axes)
        self.entries = described | {k: x for k, x in self.entries.items() if k not in described}
