"""Finding the header and the rows in a CSV or TSV file, as people save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from ngraph.data.dataset import DataError
from ngraph.data.files import read_text

_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 200
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Format:
    """What the user has settled about a file. None leaves it to be found."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return next(n for n in range(len(self.cells), 0, -1) if self.cells[n - 1])


def _loose(name: str) -> str:
    return re.sub(r"[\s_.\-()\[\]]+", "", unicodedata.normalize("NFKC", name).casefold())


def shown(text: str) -> str:
    """A cell as it appears in a message: quoted, short and on one line."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: list[str]) -> str:
    names = list(map(shown, names))
    return ", ".join(names if len(names) <= 20 else [*names[:10], "...", *names[-5:]])


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header_line: int
    lines: list[int]
    columns: dict[str, Sequence[str]]

    def error(self, row: int, cause: str) -> DataError:
        return DataError(f"{self.path}: line {self.lines[row]}: {cause}")

    def first_gap(self) -> int | None:
        """The first line between two rows that belongs to neither."""
        for row, (line, following) in enumerate(pairwise(self.lines)):
            if following > line + 1:
                end = line + 1 + sum(cells[row].count("\n") for cells in self.columns.values())
                if following > end:
                    return end
        return None

    def find(self, name: str) -> str:
        """The header's spelling of `name`, which may differ in case, spaces and punctuation."""
        if name in self.columns:
            return name
        found = [other for other in self.columns if _loose(other) == _loose(name)]
        if len(found) != 1:
            may_be_garbled = not name.isascii() and not "".join(self.columns).isascii()
            raise DataError(
                f"{self.path}: line {self.header_line}: no column is named {shown(name)}; "
                f"the header has {listed(list(self.columns))}"
                + "; if that looks garbled, give --encoding"
                * may_be_garbled
            )
        return found[0]


def _rows(text: str, delimiter: str, path: Path, *, strict: bool) -> Iterator[_Row]:
    """The rows that hold anything, each with the line on which it starts."""
    # Spaces after a closing quote are harmless, but the strict reader refuses them.
    text = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
    source = io.StringIO(text)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            cause = f"a quote is out of place or never closed ({error})"
            raise DataError(f"{path}: line {line}: {cause}") from None


def _header(rows: list[_Row], wanted: set[str]) -> tuple[tuple[int, bool, int], _Row]:
    """The likeliest header, after a score by which delimiters are compared."""
    [(usual, _)] = Counter(row.extent for row in rows).most_common(1)

    def rank(row: _Row) -> tuple[int, bool, bool]:
        # A title may be a column's name too, but it does not span the table.
        matches = len(wanted.intersection(map(_loose, row.cells)))
        return matches, row.extent >= usual, sum(map(bool, row.cells)) >= row.extent - 1

    header = max(rows, key=rank)
    rows_that_fit = sum(header.extent <= len(x.cells) and x.extent <= header.extent for x in rows)
    return (rank(header)[0], header.extent > 1, rows_that_fit), header


def _layout(text: str, path: Path, delimiters: str, wanted: Sequence[str]) -> tuple[str, _Row]:
    start = "\n".join(text.split("\n", 10 * _SAMPLED_ROWS)[: 10 * _SAMPLED_ROWS])
    found = {}
    for delimiter in delimiters:
        if rows := list(islice(_rows(start, delimiter, path, strict=False), _SAMPLED_ROWS)):
            found[delimiter] = _header(rows, set(map(_loose, wanted)))
    if not found:
        raise DataError(f"{path}: empty: it holds no table")
    best = max(found, key=lambda delimiter: found[delimiter][0])
    return best, found[best][1]


def _drop_footer(rows: list[_Row], width: int, path: Path, notes: list[str]) -> None:
    """Remove a row of totals, and remarks that an empty row sets apart."""
    end = len(rows)
    while end and width > 1 and rows[end - 1].extent == 1:
        end -= 1
    remarks = rows[end:]
    is_apart = end and remarks and remarks[0].line > rows[end - 1].line + 1
    if is_apart and all(any(map(str.isalpha, row.cells[0])) for row in remarks):
        notes.append(f"{path}: line {remarks[0].line}: skipped the remarks below the table")
        del rows[end:]
    if len(rows) > 1:
        at, label = next(x for x in enumerate(rows[-1].cells) if x[1])
        if _TOTAL.fullmatch(label) and all(row.cells[at : at + 1] != [label] for row in rows[:-1]):
            notes.append(f"{path}: line {rows.pop().line}: skipped the row of totals")


def read_table(path: Path, wanted: Sequence[str], format: Format, notes: list[str]) -> Table:
    """The table whose header has the `wanted` names."""
    text = unicodedata.normalize("NFC", read_text(path, format.encoding, notes))
    text = text.replace("\u200b", "").replace("\0", "")
    declared = re.match(r'"?sep=(.)"?\n', text)
    delimiters = format.delimiter or (declared[1] if declared else _DELIMITERS)
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    delimiter, header = _layout(text, path, delimiters, wanted)
    names, width = header.cells[: header.extent], header.extent
    # A wrong header is the cause of whatever fails to fit it, so it is reported first.
    heading = Table(path, delimiter, header.line, [], dict.fromkeys(filter(None, names), ()))
    if not wanted:
        raise DataError(f"{path}: give the column to predict with --target; it has {listed(names)}")
    for name in wanted:
        heading.find(name)

    # A title need not be valid CSV, so it is blanked rather than parsed.
    text = "\n" * (header.line - 1) + text.split("\n", header.line - 1)[-1]
    # Files that were joined repeat the header.
    rows = [x for x in _rows(text, delimiter, path, strict=True) if x.cells != header.cells]
    if comments := {x.line for x in rows if x.cells[0][:1] == "#" and len(x.cells) < width}:
        notes.append(
            f"{path}: line {min(comments)}: skipped the short rows that start with '#', "
            f"{len(comments):,} in all"
        )
        rows = [row for row in rows if row.line not in comments]
    _drop_footer(rows, width, path, notes)
    if not rows:
        raise DataError(f"{path}: line {header.line}: there are no rows below the header")
    for row in rows:
        if len(row.cells) < width or row.extent > width:
            count = min(len(row.cells), max(row.extent, width))
            fix = f"; put quotes around a cell that holds {delimiter!r}" * (count > width)
            raise DataError(
                f"{path}: line {row.line}: the header on line {header.line} has {width} cells, "
                f"but this row has {count}{fix}"
            )

    columns: dict[str, Sequence[str]] = {}
    for position, (name, cells) in enumerate(zip(names, zip(*(row.cells for row in rows))), 1):
        if name in columns:
            raise DataError(f"{path}: line {header.line}: two columns are named {shown(name)}")
        if name:
            columns[name] = cells
        elif any(cells):
            notes.append(f"{path}: ignored column {position}, which has no name")
    return Table(path, delimiter, header.line, [row.line for row in rows], columns)
