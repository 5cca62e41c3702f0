"""A sheet of an Excel workbook. It has titles and totals as a CSV file does, so it becomes one."""

import csv
import dataclasses
import datetime
import io
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import openpyxl

from ngraph.data.dataset import DataError, listed, shown
from ngraph.data.limits import require_room, require_room_for_cells
from ngraph.data.progress import progress_bar
from ngraph.data.tables.delimited import read_delimited
from ngraph.data.tables.table import Format, Table, Wanted, loose

_SAMPLED_ROWS = 50
# openpyxl passes on the errors of what it parses with.
_DAMAGE = zipfile.BadZipFile, zlib.error, SyntaxError, LookupError, TypeError, ValueError, EOFError


def _text(cell: Any, mark: str) -> str:
    value = cell.value
    if isinstance(value, float):
        return repr(value).replace(".", mark)
    if type(value) is int and set(cell.number_format) == {"0"}:
        # This is how a sheet shows the zeros of a postal code.
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return repr(value.total_seconds()).replace(".", mark)
    # One line for each row keeps the numbers of the rows.
    return "" if value is None else " ".join(str(value).splitlines())


def _sheet(path: Path, book: Any, wanted: Wanted, format: Format, notes: list[str]) -> Any:
    """The one that was asked for, or else the first with the most of the wanted names."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if format.sheet is not None:
        if format.sheet not in sheets:
            names = listed(list(sheets))
            raise DataError(f"{path}: no sheet is named {shown(format.sheet)}; it has {names}")
        return sheets[format.sheet]

    def rank(sheet: Any) -> tuple[int, bool]:
        rows = sheet.iter_rows(max_row=_SAMPLED_ROWS, values_only=True)
        cells = {loose(x) for row in rows for x in row if isinstance(x, str)}
        return len(cells.intersection(map(loose, wanted.names))), sheet.sheet_state == "visible"

    sheet = max(sheets.values(), key=rank)
    if len(sheets) > 1:
        notes.append(f"{path}: read the sheet {shown(sheet.title)}; --sheet chooses another")
    return sheet


def _as_csv(path: Path, sheet: Any, mark: str) -> bytes:
    rows, width = [], 1
    with progress_bar(
        f"reading {path.name}", (sheet.max_row or 0) * (sheet.max_column or 0), "cell"
    ) as bar:
        # Some programs write a wrong size, and openpyxl would stop there.
        sheet.reset_dimensions()
        for cells in sheet.iter_rows():
            rows.append(row := [_text(cell, mark) for cell in cells])
            while row and not row[-1]:
                row.pop()
            if row:
                require_room_for_cells(path, len(rows), width := max(width, len(row)))
            bar.update(len(cells))
    while rows and not rows[-1]:
        rows.pop()
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(x + [""] * (width - len(x)) for x in rows)
    return text.getvalue().encode()


def read_workbook(path: Path, wanted: Wanted, format: Format, notes: list[str]) -> Table:
    mark = format.decimal or "."
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            # They are about styles and charts.
            warnings.simplefilter("ignore")
            size = sum(x.file_size for x in zipfile.ZipFile(file).infolist())
            require_room(path, size, path.stat().st_size)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            data = _as_csv(path, _sheet(path, book, wanted, format, notes), mark)
    except DataError:
        raise
    except _DAMAGE as error:
        raise DataError(f"{path}: damaged workbook: {error}") from None
    table = read_delimited(path, data, wanted, dataclasses.replace(format, delimiter=","), notes)
    return dataclasses.replace(table, delimiter=None, decimal=mark)
