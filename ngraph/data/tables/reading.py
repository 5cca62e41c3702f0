"""Reading a table of any format."""

import re
from pathlib import Path

from ngraph.data.dataset import DataError
from ngraph.data.files import as_utf8, read_bytes
from ngraph.data.formats import kind_of, refusal, suffix_of
from ngraph.data.tables.delimited import read_delimited
from ngraph.data.tables.table import Format, Table, Wanted


def read_table(path: Path, wanted: Wanted, format: Format, notes: list[str]) -> Table:
    kind = kind_of(path)
    if format.sheet is not None and kind != "xlsx":
        raise DataError(f"{path}: --sheet does not apply, as this is not a workbook")
    # These readers are slow to import.
    if kind == "xlsx":
        from ngraph.data.tables.workbook import read_workbook

        return read_workbook(path, wanted, format, notes)
    if kind == "parquet":
        from ngraph.data.tables.typed import read_parquet

        return read_parquet(path, wanted, notes)
    data = as_utf8(path, read_bytes(path, has_lines=True), format.encoding, notes)
    if re.match(rb'\s*\{ *"[^\n]*\}[ \t]*(\n\s*\{|\s*$)', data) and (
        suffix_of(path) != "json" or re.search(rb"\n\s*\{", data)
    ):
        from ngraph.data.tables.typed import read_json_lines

        return read_json_lines(path, data, wanted, notes)
    if re.match(rb'\s*(\[\s*[\[{]|\{\s*")', data):
        raise refusal(path, "JSON that is not one object to a line")
    return read_delimited(path, data, wanted, format, notes)
