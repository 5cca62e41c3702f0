"""Replacing a file so that a crash at any moment leaves the whole old one or the whole new one."""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_TEMPORARY = re.compile(r"\.ngraph-[0-9a-f]{16}\.tmp")

if sys.platform == "win32":

    def _lock(file: BinaryIO, wait: bool) -> None:
        """Windows does not let an open file be removed, which serves as the lock."""

    def _copy_access(file: BinaryIO, old: os.stat_result) -> None:
        """A file takes its access rules from its folder."""

    def _remove_if_abandoned(path: str) -> None:
        os.unlink(path)

    def _rename(file: BinaryIO, source: str, target: str) -> None:
        file.close()
        os.replace(source, target)

else:
    import fcntl

    def _lock(file: BinaryIO, wait: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))

    def _copy_access(file: BinaryIO, old: os.stat_result) -> None:
        # Only root may give a file away, and some file systems keep neither owners nor modes.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(file.fileno(), owner, group)
        if os.fstat(file.fileno()).st_mode != old.st_mode:
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))

    def _remove_if_abandoned(path: str) -> None:
        # A lock dies with its process, so one that can be taken has no writer.
        with open(path, "rb") as file:
            _lock(file, wait=False)
            os.unlink(path)

    def _rename(file: BinaryIO, source: str, target: str) -> None:
        os.replace(source, target)
        # Not every folder can be opened or synced, and the new file is in place by now.
        with suppress(OSError):
            folder = os.open(os.path.dirname(target), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def _sweep(folder: str) -> None:
    """Remove the temporary files of writers that were killed."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if _TEMPORARY.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                with suppress(OSError):
                    _remove_if_abandoned(entry.path)


@contextmanager
def _temporary(folder: str, mode: int) -> Iterator[tuple[BinaryIO, str]]:
    while True:
        path = os.path.join(folder, f".ngraph-{os.urandom(8).hex()}.tmp")
        try:
            with open(path, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                # Where there are no locks, no sweep can take one either.
                with suppress(OSError):
                    _lock(file, wait=True)
                # Another writer may have swept it away before it was locked.
                if os.path.exists(path):
                    yield file, path
                    return
        finally:
            with suppress(OSError):
                os.unlink(path)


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
                _copy_access(file, old)
            yield file
            file.flush()
            os.fsync(file.fileno())
            _rename(file, name, target)
    except OSError as error:
        if error.errno is None:
            raise
        # The caller knows nothing of the temporary file.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
