"""The bytes and the text of a file."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chardet

from ngraph.data.dataset import DataError
from ngraph.data.limits import LONGEST_LINE, require_room
from ngraph.data.progress import progress_bar

# A few accented letters cannot tell code pages apart, so only the commonest is on offer.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "cp1252"),
    *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")),
]
_BLOCK = 2**20


def members(archive: zipfile.ZipFile) -> list[str]:
    """Its files, without those that macOS adds."""
    return [x for x in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", x)]


def _open_zip(file: Any) -> Any:
    archive = zipfile.ZipFile(file)
    return archive.open(members(archive)[0])


def _open_zstandard(file: Any) -> Any:
    import pyarrow  # slow to import

    return pyarrow.CompressedInputStream(file, "zstd")


# By their first bytes. Browsers unpack downloads and keep the name, so the name says nothing.
_COMPRESSIONS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh[1-9]1AY": ("bzip2", bz2.open),
    rb"\xfd7zXZ": ("xz", lzma.open),
    rb"\x28\xb5\x2f\xfd": ("Zstandard", _open_zstandard),
    rb"PK\x03\x04": ("zip", _open_zip),
}


def _contents(path: Path, file: Any, source: Any, has_lines: bool) -> bytes:
    """What `source` gives, which is `file` or unpacks it."""
    size, contents, line_length = os.fstat(file.fileno()).st_size, io.BytesIO(), 0
    packed = None if source is file or not size else size
    require_room(path, size)
    with progress_bar(f"reading {path.name}", size, "B") as bar:
        while block := source.read(_BLOCK):
            require_room(path, contents.tell() + len(block), packed)
            line_length = 0 if b"\n" in block or b"\r" in block else line_length + len(block)
            if has_lines and line_length >= LONGEST_LINE:
                raise DataError(
                    f"{path}: a line is longer than the limit of {LONGEST_LINE >> 20} MiB"
                )
            contents.write(block)
            bar.update(file.tell() - bar.n if size else 0)
    return contents.getvalue()


def read_bytes(path: Path, has_lines: bool = False) -> bytes:
    """The contents, unpacked if they are compressed. `has_lines` limits the length of a line."""
    name = None
    try:
        with path.open("rb") as file:
            found = (x for start, x in _COMPRESSIONS.items() if re.match(start, file.peek()))
            name, unpack = next(found, (None, lambda file: file))
            return _contents(path, file, unpack(file), has_lines)
    except EOFError:
        raise DataError(f"{path}: truncated: the {name} stream ends early") from None
    except (OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or f"damaged {name} stream: {error}"
        raise DataError(f"{path}: {cause}") from None


def as_utf8(path: Path, data: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """The text of `data` in UTF-8, with every line end as a line feed."""
    # Most large files are ASCII, and need neither a long look nor a copy.
    is_plain = data.isascii() and b"\0" not in data
    if encoding is None:
        found = chardet.detect(
            data,
            max_bytes=4096 if is_plain else len(data),
            include_encodings=_ENCODINGS,
            compat_names=False,
        )
        if (encoding := found["encoding"]) is None:
            raise DataError(f"{path}: not text; save it as CSV or plain text, or give --encoding")
        if encoding == "cp1252":
            notes.append(f"{path}: read as Windows-1252; give --encoding if it is in another")
    if not (is_plain and encoding in ("ascii", "utf-8")):
        data = _recoded(path, data, encoding)
    if b"\r" in data:
        data = re.sub(b"\r+\n|\r", b"\n", data) if b"\r\r" in data else data.replace(b"\r\n", b"\n")
    # DOS ends a file with Ctrl-Z.
    return data.replace(b"\r", b"\n").removesuffix(b"\x1a")


def _recoded(path: Path, data: bytes, encoding: str) -> bytes:
    recoded = io.BytesIO()
    # In blocks, as one emoji makes a string four times as large.
    with io.TextIOWrapper(io.BytesIO(data), encoding, newline="") as source:
        try:
            while text := source.read(_BLOCK):
                # Joining files leaves byte-order marks within.
                recoded.write(text.replace("\ufeff", "").encode())
        except UnicodeError:
            line = data.decode(encoding, "replace").partition("\ufffd")[0].count("\n") + 1
            raise DataError(f"{path}: line {line}: not {encoding} text; give --encoding") from None
    return recoded.getvalue()


def read_text(path: Path, encoding: str | None, notes: list[str]) -> str:
    return as_utf8(path, read_bytes(path), encoding, notes).decode()
