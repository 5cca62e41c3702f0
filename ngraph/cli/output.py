"""Notes to the user, and claims on the files to be written."""

import hashlib
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from ngraph.util import atomic


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"ngraph: note: {note}", file=sys.stderr)


def _require_writable(path: Path, in_use: Iterable[Path]) -> None:
    for other in in_use:
        both_exist = path.exists() and other.exists()
        if path.resolve() == other.resolve() or (both_exist and path.samefile(other)):
            raise ValueError(f"{path}: this command also uses that file; write to another")
    if path.is_dir():
        raise ValueError(f"{path}: a folder; give the name of a file")
    if path.is_file() or not path.exists():
        try:
            atomic.require_writable(path.resolve().parent)
        except OSError as error:
            raise ValueError(f"{path}: cannot write in its folder: {error.strerror}") from None


def _remove(lock_file: Path) -> None:
    # Windows refuses while the file is open, and filelock removes it there.
    with suppress(OSError):
        lock_file.unlink()


class Outputs(ExitStack):
    """The files that a command will write. No other command gets one until this one ends."""

    def claim(self, path: Path, *in_use: Path | None) -> None:
        """Fail before the work is done, and never write over another of the command's files."""
        import filelock  # slow to import

        _require_writable(path, filter(None, in_use))
        if path.exists() and not path.is_file():
            return
        target = path.resolve()
        # The name itself may be as long as a name can be.
        digest = hashlib.sha256(os.fsencode(os.path.normcase(target.name))).hexdigest()
        lock_file = target.with_name(f".ngraph-{digest[:16]}.lock")
        try:
            # The system frees the lock when its process ends, however that happens.
            self.enter_context(filelock.FileLock(lock_file, timeout=0.1))
        except filelock.Timeout:
            raise ValueError(
                f"{path}: another ngraph command is writing it; wait for that, or write to another"
            ) from None
        self.callback(_remove, lock_file)
