"""Safetensors files. The manifest and the checksums, which the format lacks, are its metadata."""

import os
import zlib
from contextlib import ExitStack
from typing import Any

import numpy as np

from ngraph.checkpoint import reader
from ngraph.checkpoint.reader import MANIFEST, Arrays, Entry, Manifest, Path, Reader, refusal
from ngraph.util.atomic import replacing
from ngraph.util.dtypes import Array, dtype_named, is_complex, is_supported
from ngraph.util.extras import install_hint

_SEAL = "__ngraph_crc32__"
# The library reads no header beyond 100 MB, and escaping can double the manifest.
_MAX_MANIFEST_BYTES = 2**25
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def _library() -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        cause = f"safetensors cannot be loaded ({error})"
        raise ImportError(f"{cause}\nFix: {install_hint('onnx')}") from error
    return safetensors


def dotted(path: str) -> str:
    """A path as PyTorch spells it."""
    return path.replace("/", ".")


def _checksum(array: Array) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data)


def write(path: Path, arrays: Arrays, manifest: Manifest) -> None:
    """Replace `path` atomically."""
    library, dense = _library(), {}
    for key, array in arrays.items():
        is_text = isinstance(key, str) and key.encode(errors="replace").decode() == key
        if not is_text or key == "__metadata__":
            raise ValueError(f"cannot save {path}: {key!r} cannot be a key; choose another name")
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
        if is_complex(dtype) or not is_supported(dtype):
            raise ValueError(f"cannot save {path}: {key!r} holds {dtype}, not real numbers")
        # The library copies memory as it lies, whatever the strides are.
        dense[key] = np.asarray(array, dtype, order="C")
    checksums = {key: _checksum(array) for key, array in dense.items()}
    text = reader.manifest_text(path, {**manifest, "crc32": checksums})
    if len(text) > _MAX_MANIFEST_BYTES:
        raise reader.too_much_extra(path)
    # Some readers refuse a file that has metadata but does not say "pt".
    metadata = {"format": "pt", MANIFEST: text, _SEAL: str(zlib.crc32(text.encode()))}
    data = library.numpy.save(dense, metadata)
    with replacing(path) as file:
        file.write(data)


class SafetensorsFile(Reader):
    def __init__(self, path: Path, resources: ExitStack) -> None:
        super().__init__(path)
        library = _library()
        with self.blaming("it is truncated or corrupt, or is not a safetensors file"):
            self._file = resources.enter_context(library.safe_open(os.fspath(path), "np"))
            metadata = self._file.metadata() or {}
            names = self._file.keys()
            parts = {key: self._file.get_slice(key) for key in names}
        if MANIFEST in metadata or _SEAL in metadata:
            with self.blaming("its manifest is malformed"):
                if metadata.get(_SEAL) != str(zlib.crc32(metadata.get(MANIFEST, "").encode())):
                    raise ValueError("its checksum differs")
                self._parse_manifest(metadata[MANIFEST])
        self._codes = {key: part.get_dtype() for key, part in parts.items()}
        for key, part in parts.items():
            # Another dtype is an error only if the tensor is wanted.
            dtype = dtype_named(_DTYPES.get(self._codes[key], "void"))
            self.entries[key] = Entry(tuple(part.get_shape()), dtype)
        self._checksums: dict[str, int] = {}
        if self.manifest:
            with self.blaming("its manifest is malformed"):
                self._describe(self.manifest["tensors"])
                self._checksums = dict(self.manifest["crc32"])
        self._by_dotted = {dotted(key): key for key in self.entries}

    def key_for(self, path: str) -> str:
        return path if path in self.entries else self._by_dotted.get(dotted(path), dotted(path))

    def require_readable(self, key: str) -> None:
        if self._codes[key] not in _DTYPES:
            cause = f"{key!r} has the dtype {self._codes[key]}, which no back end computes in"
            raise refusal(self.path, f"{cause}; save it as float32 or bfloat16")

    def read(self, key: str) -> Array:
        self.require_readable(key)
        with self.blaming(f"the entry {key!r} is corrupt"):
            array: Array = self._file.get_tensor(key)
            if key in self._checksums and self._checksums[key] != _checksum(array):
                raise ValueError("its checksum differs")
        # Generated code relies on a true bool being 1.
        return np.asarray(array.view(np.uint8) != 0) if array.dtype == bool else array

    def verify(self, key: str) -> None:
        if key in self._checksums:
            self.read(key)
