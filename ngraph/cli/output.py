"""Notes to the user, and checks on the files to be written."""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"ngraph: note: {note}", file=sys.stderr)


def require_writable(path: Path, *in_use: Path | None) -> None:
    """Fail before the work is done, and never write over another of the command's files."""
    for other in filter(None, in_use):
        both_exist = path.exists() and other.exists()
        if path.resolve() == other.resolve() or (both_exist and path.samefile(other)):
            raise ValueError(f"{path}: this command also uses that file; write to another")
    if path.is_dir():
        raise ValueError(f"{path}: a folder; give the name of a file")
    if not path.exists():
        try:
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise ValueError(f"{path}: cannot write in its folder: {error.strerror}") from None
