"""Replacing a file so that a crash at any moment leaves the whole old one or the whole new one."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ngraph.util import system

_TEMPORARY = re.compile(r"\.ngraph-[0-9a-f]{16}\.tmp")


def _sweep(folder: str) -> None:
    """Remove the temporary files of writers that were killed."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if _TEMPORARY.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                with suppress(OSError):
                    system.remove_unless_locked(entry.path)


@contextmanager
def _temporary(folder: str, mode: int) -> Iterator[tuple[BinaryIO, str]]:
    while True:
        path = os.path.join(folder, f".ngraph-{os.urandom(8).hex()}.tmp")
        try:
            with open(path, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                # Where there are no locks, no sweep can take one either.
                with suppress(OSError):
                    system.lock(file)
                # Another writer may have swept it away before it was locked.
                if os.path.exists(path):
                    yield file, path
                    return
        finally:
            with suppress(OSError):
                os.unlink(path)


def require_writable(folder: str | os.PathLike[str]) -> None:
    """Raise `OSError` unless a file can be made there. On Windows, `tempfile` tries for hours."""
    with _temporary(os.fspath(folder), 0o600):
        pass


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, or of what it links to, if the block ends well."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    try:
        old = os.stat(target)
    except FileNotFoundError:
        old = None
    if old is not None and not stat.S_ISREG(old.st_mode):
        raise OSError(f"cannot write {os.fspath(path)}: it is not a regular file")
    _sweep(folder)
    try:
        with _temporary(folder, 0o666 if old is None else 0o600) as (file, name):
            if old is not None:
                system.copy_access(file, old)
            yield file
            system.rename_durably(file, name, target)
    except OSError as error:
        if error.errno is None:
            raise
        # The caller knows nothing of the temporary file.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
