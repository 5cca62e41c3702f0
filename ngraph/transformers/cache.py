"""Compiled code on disk. A damaged or unwritable cache costs time and nothing else."""

import hashlib
import os
import re
from contextlib import suppress

from ngraph.util import system

MOST_BYTES = 2**28
_ENTRY = re.compile(r"[0-9a-f]{64}\.(code|\d+\.tmp)")


def _folder() -> str | None:
    """NGRAPH_CACHE_DIR, or else the user's cache folder. An empty setting turns the cache off."""
    folder = os.environ.get("NGRAPH_CACHE_DIR")
    if folder is None:
        from platformdirs import user_cache_dir  # slow to import

        folder = user_cache_dir("ngraph")
    return os.path.expanduser(folder) or None


def _seal(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def fetch(key: str) -> bytes | None:
    if (folder := _folder()) is None:
        return None
    path = os.path.join(folder, f"{key}.code")
    with suppress(OSError), open(path, "rb") as file:
        seal, data = file.read(32), file.read()
        # Entries are run as native code, so nobody else may have written them.
        if system.is_private(os.fstat(file.fileno())) and seal == _seal(key, data):
            with suppress(OSError):
                os.utime(path)
            return data
    return None


def store(key: str, data: bytes) -> None:
    if (folder := _folder()) is None or len(data) > MOST_BYTES // 4:
        return
    # No sync is needed, as an entry that a crash cuts short fails its seal.
    temporary = os.path.join(folder, f"{key}.{os.getpid()}.tmp")
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_seal(key, data) + data)
        os.replace(temporary, os.path.join(folder, f"{key}.code"))
        # Looking at every entry takes a while, so one store in 16 does, and any large one.
        if key.startswith("0") or len(data) > MOST_BYTES // 256:
            _trim(folder)
    except OSError:
        with suppress(OSError):
            os.unlink(temporary)


def _trim(folder: str) -> None:
    """Remove the entries that were used longest ago, and leave other files alone."""
    entries = []
    for name in filter(_ENTRY.fullmatch, os.listdir(folder)):
        with suppress(OSError):
            status = os.stat(path := os.path.join(folder, name))
            entries.append((status.st_mtime, max(status.st_size, 4096), path))
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        if (kept := kept + size) > MOST_BYTES:
            with suppress(OSError):
                os.unlink(path)
