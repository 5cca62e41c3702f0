"""A table's named columns, whatever the format of its file."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ngraph.data.dataset import DataError, listed, shown
from ngraph.data.tables.cells import Cells
from ngraph.util.dtypes import Array


@dataclass(frozen=True)
class Format:
    """What the user has settled about a file. None leaves it to be found."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    no_header: bool | None = None
    missing: Sequence[str] | None = None


@dataclass(frozen=True)
class Wanted:
    """The columns that a command needs, by which a header is told from a title."""

    names: Sequence[str]
    # For prediction, in which every row counts: the names that hold no words.
    amounts: Sequence[str] | None = None
    # For a file without a header: the names of its columns, for each width that it may have.
    headers: Sequence[Sequence[str]] = ()

    def takes_words(self, name: str) -> bool:
        """Whether a row can be predicted with any word in this column."""
        return self.amounts is not None and loose(name) not in map(loose, self.amounts)


def loose(name: str) -> str:
    return re.sub(r"[\s_.\-()\[\]]+", "", unicodedata.normalize("NFKC", name).casefold())


def find(name: str, names: Sequence[str], place: str) -> str:
    """The header's spelling of `name`, which may differ in case, spaces and punctuation."""
    if name in names:
        return name
    found = [other for other in names if loose(other) == loose(name)]
    if len(found) == 1:
        return found[0]
    fix = ""
    if not name.isascii() and not "".join(names).isascii():
        fix = "; if that looks garbled, give --encoding"
    elif _may_be_a_row(names):
        fix = "; if that is a row, give --no-header and a column's number"
    raise DataError(
        f"{place}: no column is named {shown(name)}; the header has {listed(names)}{fix}"
    )


def _may_be_a_row(names: Sequence[str]) -> bool:
    is_numbered = list(names) == [str(n + 1) for n in range(len(names))]
    return not is_numbered and any(re.fullmatch(r"-?[0-9.,]+", name) for name in names)


def require_names(names: Sequence[str], wanted: Wanted, place: str) -> None:
    """A wrong header is the cause of whatever fails to fit it, so it is reported first."""
    names = list(filter(None, names))
    fix = "; if that is a row, give --no-header too" * _may_be_a_row(names)
    if not wanted.names:
        raise DataError(
            f"{place}: give the column to predict with --target; it has {listed(names)}{fix}"
        )
    for name in wanted.names:
        find(name, list(dict.fromkeys(names)), place)
    seen = set()
    for name in names:
        if name in seen:
            raise DataError(f"{place}: two columns are named {shown(name)}{fix}")
        seen.add(name)


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, Cells]
    # Of the header and of each row. A file that has no lines counts its rows.
    header_line: int | None
    lines: Array
    delimiter: str | None = None
    # The decimal mark, if the format settles it.
    decimal: str | None = None

    def at(self, row: int | None = None) -> str:
        """The start of a message about this row, or else about the header."""
        if self.header_line is None:
            return str(self.path) if row is None else f"{self.path}: row {self.lines[row]}"
        return f"{self.path}: line {self.header_line if row is None else self.lines[row]}"

    def about(self, name: str, row: int) -> str:
        """The start of a message about a cell."""
        return f"{self.at(row)}: {shown(self.columns[name][row])} in column {shown(name)}"

    def find(self, name: str) -> str:
        return name if name in self.columns else find(name, list(self.columns), self.at())
