"""The bytes and the text of a file."""

import gzip
import re
import zlib
from pathlib import Path

import chardet

from ngraph.data.dataset import DataError

# A few accented letters cannot tell code pages apart, so only the commonest is on offer.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "cp1252"),
    *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")),
]


def read_bytes(path: Path) -> bytes:
    """The contents, unpacked if they are gzipped."""
    try:
        data = path.read_bytes()
        # Browsers unpack downloads and keep the name, so the name says nothing.
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except EOFError:
        raise DataError(f"{path}: truncated: the gzip stream ends early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path}: damaged gzip stream: {error}") from None
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def read_text(path: Path, encoding: str | None, notes: list[str]) -> str:
    """The text, with every line end as a line feed."""
    data = read_bytes(path)
    if encoding is None:
        found = chardet.detect(
            data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS, compat_names=False
        )
        if (encoding := found["encoding"]) is None:
            raise DataError(f"{path}: not text; save it as CSV or plain text, or give --encoding")
        if encoding == "cp1252":
            notes.append(f"{path}: read as Windows-1252; give --encoding if it is in another")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise DataError(f"{path}: line {line}: not {encoding} text; give --encoding") from None
    # Joining files leaves byte-order marks within, and DOS ends a file with Ctrl-Z.
    return re.sub("\r+\n|\r", "\n", text.replace("\ufeff", "")).removesuffix("\x1a")
