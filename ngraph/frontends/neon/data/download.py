"""Fetching a file, so that only a whole and verified one ever has its name."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from tqdm import tqdm

from ngraph.util.atomic import replacing
from ngraph.util.persist import valid_path_append
from ngraph.util.source import warn

_CHUNK = 2**20
_TIMEOUT_SECONDS = 60


class DownloadError(OSError):
    """A file could not be fetched, or did not arrive intact."""


def _failure(url: str, target: str, cause: object) -> DownloadError:
    return DownloadError(f"cannot fetch {url}: {cause}. Try again, or put the file at {target}")


def _chunks(url: str, target: str, has_checksum: bool) -> Iterator[bytes]:
    # These are slow to import.
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            declared, received = response.headers.get("Content-Length"), 0
            length = None if declared is None else int(declared)
            name = os.path.basename(target)
            with tqdm(desc=name, total=length, unit="B", unit_scale=True, disable=None) as bar:
                while chunk := response.read(_CHUNK):
                    received += len(chunk)
                    bar.update(len(chunk))
                    yield chunk
            if length not in (None, received):
                raise ValueError(f"it was cut off after {received} of {length} bytes")
            if not received:
                raise ValueError("the reply is empty")
            has_end = length is not None or getattr(response, "chunked", False)
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError):
            error.close()
        raise _failure(url, target, error) from None
    if not (has_end or has_checksum):
        warn(f"{url} came with no length, so {target} may be incomplete")


def _check_gzip(file: BinaryIO) -> None:
    file.seek(0)
    with gzip.GzipFile(fileobj=file, mode="rb") as content:
        while content.read(_CHUNK):
            pass


def fetched(path: str | os.PathLike[str], filename: str, url: str, md5: str | None = None) -> str:
    """The path of `filename` in the folder `path`. If absent, it comes from the folder `url`."""
    target = valid_path_append(path, filename)
    if os.path.exists(target):
        return target
    url, is_gzip = f"{url.rstrip('/')}/{filename}", filename.endswith(".gz")
    digest = hashlib.md5(usedforsecurity=False)
    with replacing(target) as file:
        for chunk in _chunks(url, target, is_gzip or md5 is not None):
            file.write(chunk)
            digest.update(chunk)
        if md5 not in (None, digest.hexdigest()):
            raise _failure(url, target, f"its MD5 checksum is {digest.hexdigest()}, not {md5}")
        if is_gzip and md5 is None:
            try:
                _check_gzip(file)
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise _failure(url, target, f"it fails its gzip checksum ({error})") from None
    return target
