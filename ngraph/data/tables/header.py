"""Finding the header of a text table, and so its delimiter, among its first lines."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ngraph.data.dataset import DataError
from ngraph.data.limits import LONGEST_LINE
from ngraph.data.tables.table import Format, Wanted, loose

_DELIMITERS = ",;\t|"
_SAMPLED_ROWS, _SAMPLED_BYTES = 200, 2**18
_MOST_COLUMNS = 200_000


class Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    line: int
    # Where the rows start, and how many cells most of them have, with empty ones at the end.
    first_line: int
    cells: int


def rows_of(text: str, delimiter: str) -> Iterator[Row]:
    """The rows of a short text that hold anything."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
    with suppress(csv.Error):
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, reader.line_num, cells)
            line = reader.line_num + 1


def _likeliest(rows: list[Row], wanted: set[str]) -> tuple[tuple[int, bool, int], Row]:
    """The header, after a score by which delimiters are compared."""
    [(usual, _)] = Counter(row.extent for row in rows).most_common(1)

    def rank(row: Row) -> tuple[int, bool, bool]:
        # A title may be a column's name too, but it does not span the table.
        matches = len(wanted.intersection(map(loose, row.cells)))
        return matches, row.extent >= usual, sum(map(bool, row.cells)) >= row.extent - 1

    header = max(rows, key=rank)
    rows_that_fit = sum(header.extent <= len(x.cells) and x.extent <= header.extent for x in rows)
    return (rank(header)[0], header.extent > 1, rows_that_fit), header


def _first_of_no_header(rows: list[Row]) -> tuple[tuple[int, bool, int], Row]:
    [(usual, count)] = Counter(len(row.cells) for row in rows).most_common(1)
    return (0, usual > 1, count), next(row for row in rows if len(row.cells) == usual)


def _given_names(path: Path, rows: list[Row], first: Row, wanted: Wanted) -> list[str]:
    if not wanted.headers:
        return [str(n + 1) for n in range(len(first.cells))]
    extent = max(row.extent for row in rows)
    for names in wanted.headers:
        if extent <= len(names) <= len(first.cells):
            return list(names)
    raise DataError(
        f"{path}: line {first.line}: this row has {len(first.cells)} cells, but without a header "
        f"it needs the {len(wanted.headers[0])} of training, or those but the target"
    )


def find_header(path: Path, data: bytes, wanted: Wanted, format: Format) -> Header:
    end = data.find(b"\n", _SAMPLED_BYTES)
    text = unicodedata.normalize("NFC", (data if end < 0 else data[:end]).decode())
    declared = re.match(r'"?sep=(.)"?\n', text)
    # Without names to go by, decimal commas would pass for delimiters.
    usual = _DELIMITERS[::-1] if format.no_header else _DELIMITERS
    names, samples, found = set(map(loose, wanted.names)), {}, {}
    for delimiter in format.delimiter or (declared[1] if declared else usual):
        rows = samples[delimiter] = list(islice(rows_of(text, delimiter), _SAMPLED_ROWS))
        if wide := [row.line for row in rows if len(row.cells) > _MOST_COLUMNS]:
            raise DataError(
                f"{path}: line {wide[0]}: more cells than the limit of {_MOST_COLUMNS:,}"
            )
        if rows:
            found[delimiter] = (
                _first_of_no_header(rows) if format.no_header else _likeliest(rows, names)
            )
    if not found:
        raise DataError(f"{path}: empty: it holds no table")
    delimiter = max(found, key=lambda delimiter: found[delimiter][0])
    row, rows = found[delimiter][1], samples[delimiter]
    if format.no_header:
        given = _given_names(path, rows, row, wanted)
        return Header(delimiter, given, row.line, row.line, len(row.cells))
    [(cells, _)] = Counter(len(x.cells) for x in rows if x.line >= row.line).most_common(1)
    return Header(
        delimiter, row.cells[: row.extent], row.line, row.last_line + 1, max(cells, row.extent)
    )
