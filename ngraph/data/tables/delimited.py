"""CSV and TSV files, as people save them. PyArrow parses them, and this picks out the rows."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ngraph.data.dataset import DataError
from ngraph.data.limits import LONGEST_LINE, require_room_for_cells
from ngraph.data.tables.cells import Cells, as_texts
from ngraph.data.tables.header import Header, Row, find_header, rows_of
from ngraph.data.tables.table import Format, Table, Wanted, require_names
from ngraph.util.dtypes import Array

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
# Rows that are not remarks show long before this many.
_MOST_REMARKS = 1000


def _line_feeds(data: bytes, start: int) -> int:
    """As `data.count`, but several times as fast."""
    view, step = np.frombuffer(data, np.uint8), 2**18
    blocks = (view[n : n + step] for n in range(start, len(data), step))
    return sum(int(np.count_nonzero(block == 10)) for block in blocks)


def _start_of_rows(data: bytes, header: Header) -> int:
    return sum(map(len, islice(io.BytesIO(data), header.first_line - 1)))


class _Rows:
    """The rows below a header. Those that are left out are still there, so that lines add up."""

    def __init__(self, path: Path, data: bytes, header: Header) -> None:
        self._path, self._header, self.width = path, header, len(header.names)
        start = _start_of_rows(data, header)
        self._data, self._start, self._has_quotes = data, start, data.find(b'"', start) >= 0
        if start == len(data):
            raise DataError(f"{path}: line {header.line}: there are no rows below the header")
        line_count = _line_feeds(data, start) + (not data.endswith(b"\n"))
        require_room_for_cells(path, line_count, header.cells)
        self.columns, misfits = self._parsed()
        # The number of cells, for the rows that have not the usual one.
        self.counts = {row: len(cells) for row, cells in misfits.items()}
        self._insert(misfits)
        heights = np.ones(len(self.columns[0]), np.int32)
        if self._has_quotes and len(heights) != line_count:
            self._require_closed_quotes()
            for column in self.columns:
                heights += np.asarray(pc.count_substring(column, "\n").fill_null(0))
        self.lines = header.first_line + np.cumsum(heights) - heights
        self.is_kept = np.ones(len(heights), bool)

    def _parsed(self, use_threads: bool = True) -> tuple[list[Any], dict[int, list[str]]]:
        """The columns of the rows with the usual number of cells, and the other rows."""
        misfits: dict[int, list[str]] = {}
        remarks = 0

        def set_aside(row: Any) -> str:
            nonlocal remarks
            [parsed] = list(rows_of(row.text, self._header.delimiter))[:1] or [Row(0, 0, [])]
            misfits[row.number - 1] = parsed.cells
            is_short = 0 < len(parsed.cells) < self.width and parsed.cells[0][:1] != "#"
            remarks += is_short or parsed.extent > self.width
            return "error" if remarks > _MOST_REMARKS else "skip"

        names = list(map(str, range(self._header.cells)))
        # Small blocks suit threads and caches, but a row must fit in one.
        block_size = 2**21 if use_threads else 2 * LONGEST_LINE
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(self._data)[self._start :]),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=use_threads, block_size=block_size
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._header.delimiter,
                    newlines_in_values=self._has_quotes,
                    ignore_empty_lines=False,
                    invalid_row_handler=None if use_threads else set_aside,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            if use_threads:
                # Only a single thread knows the number of a row that does not fit.
                return self._parsed(use_threads=False)
            raise self._first_misfit(str(error)) from None
        return table.columns, misfits

    def _insert(self, rows: dict[int, list[str]]) -> None:
        if not rows:
            return
        if any(any(cells[self.width :]) for cells in rows.values()):
            raise self._first_misfit()
        is_new = np.zeros(len(self.columns[0]) + len(rows), bool)
        is_new[list(rows)] = True
        order = np.argsort(np.argsort(is_new, kind="stable"))
        for n, column in enumerate(self.columns):
            new = pa.array(["".join(x[n : n + 1]) or None for x in rows.values()], pa.string())
            self.columns[n] = pa.chunked_array([*column.chunks, new]).take(order)

    def _strictly(self) -> Any:
        """Each row with its line. PyArrow forgives a stray quote, and that would swallow rows."""
        source = io.TextIOWrapper(io.BytesIO(self._data), "utf-8")
        delimiter, line = self._header.delimiter, self._header.first_line
        # Spaces after a closing quote are harmless, but the strict reader refuses them.
        spaces = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
        lines = (spaces.sub('"', text) for text in islice(source, line - 1, None))
        reader = csv.reader(lines, delimiter=delimiter, strict=True)
        try:
            for cells in reader:
                yield line, cells
                line = self._header.first_line + reader.line_num
        except csv.Error as error:
            cause = f"a quote is out of place or never closed ({error})"
            raise DataError(f"{self._path}: line {line}: {cause}") from None

    def _require_closed_quotes(self) -> None:
        for _ in self._strictly():
            pass

    def _first_misfit(self, otherwise: str = "its rows differ in their cells") -> DataError:
        """The error for the first row with too many or too few cells."""
        for line, cells in self._strictly():
            row = Row(line, line, [cell.strip() for cell in cells])
            is_short = row.extent and len(cells) < self.width and row.cells[0][:1] != "#"
            if is_short or row.extent > self.width:
                count = min(len(cells), max(row.extent, self.width))
                fix = f"; put quotes around a cell that holds {self._header.delimiter!r}"
                first = "first row" if self._header.line == self._header.first_line else "header"
                return DataError(
                    f"{self._path}: line {line}: the {first} on line {self._header.line} has "
                    f"{self.width} cells, but this row has {count}{fix * (count > self.width)}"
                )
        return DataError(f"{self._path}: {otherwise}")

    def require_fit(self) -> None:
        is_short = any(self.is_kept[row] and n < self.width for row, n in self.counts.items())
        extra = (as_texts(x.filter(self.is_kept)) for x in self.columns[self.width :])
        if is_short or any(pc.any(pc.not_equal(x, "")).as_py() for x in extra):
            raise self._first_misfit()

    def cells(self, row: int) -> list[str]:
        return [Cells(column)[row] for column in self.columns]

    def equal_to(self, cells: Sequence[str], first_column: int = 0) -> Array:
        """The rows that have these cells."""
        is_equal = self.is_kept.copy()
        for column, cell in zip(self.columns[first_column:], cells):
            if is_equal.any():
                left = column if is_equal.all() else column.filter(is_equal)
                is_equal[is_equal] = np.asarray(pc.equal(as_texts(left), cell))
        return np.flatnonzero(is_equal)

    def blank_lines(self, rows: Array) -> Array:
        """Those of these empty rows that have no delimiter or quote either."""
        lengths = np.fromiter((len(x.strip(b" \n")) for x in io.BytesIO(self._data)), np.int32)
        return np.asarray(rows[lengths[self.lines[rows] - 1] == 0])


def _drop_remarks(rows: _Rows, may_be_data: bool, path: Path, notes: list[str]) -> int:
    """Drop the remarks that an empty row sets apart below the table. Returns where it ends.

    With `may_be_data`, a word in the first column is a row unless cells are lacking.
    """
    kept = np.flatnonzero(rows.is_kept)
    end = len(kept)
    while end > max(len(kept) - _MOST_REMARKS, 0) and rows.width > 1:
        first, *rest = rows.cells(kept[end - 1])
        is_row = may_be_data and rows.counts.get(kept[end - 1], rows.width) >= rows.width
        if is_row or any(rest) or not any(map(str.isalpha, first)):
            break
        end -= 1
    if not 0 < end < len(kept) or kept[end] == kept[end - 1] + 1:
        return len(rows.is_kept)
    notes.append(f"{path}: line {rows.lines[kept[end]]}: skipped the remarks below the table")
    rows.is_kept[kept[end:]] = False
    return int(kept[end - 1]) + 1


def _drop_total(
    rows: _Rows, names: list[str], wanted: Wanted, path: Path, notes: list[str]
) -> None:
    if len(kept := np.flatnonzero(rows.is_kept)) < 2:
        return
    last = kept[-1]
    at, label = next(x for x in enumerate(rows.cells(last)) if x[1])
    if not _TOTAL.fullmatch(label) or len(rows.equal_to([label], at)) > 1:
        return
    # In prediction, whatever the model can take is a row.
    is_whole = rows.counts.get(last, rows.width) >= rows.width and at < len(names)
    rows.is_kept[last] = is_whole and wanted.takes_words(names[at])
    if not rows.is_kept[last]:
        notes.append(f"{path}: line {rows.lines[last]}: skipped the row of totals")


def _keep_empty_rows(rows: _Rows, empty: Array, path: Path, notes: list[str]) -> None:
    """A row whose cells are all missing still gets a prediction."""
    blank = rows.blank_lines(empty) if empty.size else empty
    if rows.width == 1:
        blank = blank[blank > np.flatnonzero(rows.is_kept).max(initial=-1)]
    short = [row for row, count in rows.counts.items() if count < rows.width]
    if (missing := np.setdiff1d(empty, [*blank, *short]).astype(int)).size:
        rows.is_kept[missing] = True
        notes.append(
            f"{path}: line {rows.lines[missing[0]]}: this and other empty rows, "
            f"{missing.size:,} in all, each get a prediction"
        )
    gap = rows.is_kept.argmin()
    if not rows.is_kept[gap] and rows.is_kept[gap:].any():
        notes.append(
            f"{path}: line {rows.lines[gap]}: skipped, as it is no row, "
            "so later predictions are not level with their lines"
        )


def _cleaned(data: bytes) -> bytes:
    data = data.replace(b"\0", b"")
    return data if data.isascii() else data.replace("\u200b".encode(), b"")


def _for_arrow(data: bytes, header: Header) -> tuple[bytes, Header]:
    """PyArrow takes a delimiter of one byte, and a quote only at the very start of a cell."""
    if not header.delimiter.isascii():
        data = data.replace(header.delimiter.encode(), b"\x1f")
        header = header._replace(delimiter="\x1f")
    delimiter = re.escape(header.delimiter.encode())
    if header.delimiter == " ":
        return re.sub(rb'(?m)("[^"]*")|^ +|( ) +', rb"\1\2", data), header
    if data.find(b'"', _start_of_rows(data, header)) >= 0 and b' "' in data:
        data = re.sub(rb'([%b\n]) +(?="(?!"[^%b\n]))' % (delimiter, delimiter), rb"\1", data)
    return data, header


def read_delimited(
    path: Path, data: bytes, wanted: Wanted, format: Format, notes: list[str]
) -> Table:
    """The table in the UTF-8 text `data`."""
    data = _cleaned(data)
    header = find_header(path, data, wanted, format)
    require_names(header.names, wanted, f"{path}: line {header.line}")
    rows = _Rows(path, *_for_arrow(data, header))

    empty = rows.equal_to([""] * header.cells)
    rows.is_kept[empty] = False
    if not format.no_header:
        # Files that were joined repeat the header.
        rows.is_kept[rows.equal_to(header.names)] = False
    short = (row for row, count in rows.counts.items() if count < rows.width)
    if comments := [row for row in short if Cells(rows.columns[0])[row][:1] == "#"]:
        rows.is_kept[comments] = False
        notes.append(
            f"{path}: line {rows.lines[comments[0]]}: skipped the short rows that start with '#', "
            f"{len(comments):,} in all"
        )
    end = _drop_remarks(rows, wanted.takes_words(header.names[0]), path, notes)
    _drop_total(rows, header.names, wanted, path, notes)
    if wanted.amounts is not None:
        _keep_empty_rows(rows, empty[empty < end], path, notes)
    if not rows.is_kept.any():
        raise DataError(f"{path}: line {header.line}: there are no rows below the header")
    rows.require_fit()

    columns, is_whole = {}, rows.is_kept.all()
    for position, name in enumerate(header.names, 1):
        # Each is freed once it is filtered.
        cells = rows.columns.pop(0)
        if name:
            columns[name] = Cells(cells if is_whole else cells.filter(rows.is_kept))
        elif cells.null_count < len(cells):
            notes.append(f"{path}: ignored column {position}, which has no name")
    return Table(path, columns, header.line, rows.lines[rows.is_kept], header.delimiter)
