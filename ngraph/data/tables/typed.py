"""Parquet and JSON Lines, whose columns have names and types."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet

from ngraph.data.dataset import DataError, listed
from ngraph.data.limits import LONGEST_LINE, require_room, require_room_for_cells
from ngraph.data.progress import progress_bar
from ngraph.data.tables.cells import Cells
from ngraph.data.tables.table import Table, Wanted, require_names


def _cells(column: Any) -> Cells | None:
    """The column as its CSV file would give it, except that numbers stay numbers."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _cells(column.cast(kind.value_type))
    if pa.types.is_integer(kind) or pa.types.is_float64(kind):
        return Cells(column)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        # Through text, so that a float32's 0.1 is 0.1.
        return Cells(column.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return Cells(pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), per_second))
    if pa.types.is_boolean(kind):
        return Cells(pc.if_else(column, "True", "False"))
    if pa.types.is_timestamp(kind):
        texts = column.cast(pa.timestamp(kind.unit)).cast(pa.string())
        return Cells(pc.replace_substring_regex(texts, r" 00:00:00(\.0+)?$", ""))
    try:
        return Cells(column.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _table(path: Path, read: Any, wanted: Wanted, notes: list[str]) -> Table:
    while any(pa.types.is_struct(field.type) for field in read.schema):
        read = read.flatten()
    names = [name.strip() for name in read.column_names]
    require_names(names, wanted, str(path))
    if not read.num_rows:
        raise DataError(f"{path}: it has no rows")
    # pandas saves an index that has no name as a column.
    found = {
        x: _cells(y) for x, y in zip(names, read.columns) if not x.startswith("__index_level_")
    }
    if len(found) < len(names):
        notes.append(f"{path}: ignored the index, which has no name")
    if others := [name for name, cells in found.items() if cells is None]:
        if set(others) & set(wanted.names):
            raise DataError(f"{path}: these columns hold lists or bytes: {listed(others)}")
        notes.append(f"{path}: ignored what holds lists or bytes: {listed(others)}")
    columns = {name: cells for name, cells in found.items() if name and cells is not None}
    return Table(path, columns, None, np.arange(1, read.num_rows + 1))


def _unpacked_bytes(column: Any) -> int:
    if not pa.types.is_dictionary(column.type):
        return int(column.nbytes)
    return int(pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0)


def read_parquet(path: Path, wanted: Wanted, notes: list[str]) -> Table:
    try:
        with path.open("rb") as source:
            facts = pyarrow.parquet.read_metadata(source)
            require_room_for_cells(path, facts.num_rows, facts.num_columns)
            groups = map(facts.row_group, range(facts.num_row_groups))
            require_room(path, sum(group.total_byte_size for group in groups))
            # A text that is stored once may fill every row, so it is measured before it does.
            schema = facts.schema.to_arrow_schema()
            texts = [x.name for x in schema if not x.type.num_fields]
            # Lists are ignored, and may be huge.
            kept = [x.name for x in schema if x.name in texts or pa.types.is_struct(x.type)]
            file = pyarrow.parquet.ParquetFile(source, metadata=facts, read_dictionary=texts)
            batches, size, cells = [], 0, facts.num_rows * facts.num_columns
            with progress_bar(f"reading {path.name}", cells, "cell") as bar:
                for batch in file.iter_batches(columns=kept):
                    require_room(path, size := size + sum(map(_unpacked_bytes, batch.columns)))
                    batches.append(batch)
                    bar.update(batch.num_rows * facts.num_columns)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        cause = " ".join(str(error).split())
        raise DataError(f"{path}: truncated or damaged Parquet file: {cause}") from None
    read = pa.Table.from_batches(batches, pa.schema(x for x in file.schema_arrow if x.name in kept))
    for field in (x for x in schema if x.name not in kept):
        read = read.append_column(field.name, pa.nulls(read.num_rows, pa.list_(pa.null())))
    return _table(path, read, wanted, notes)


def read_json_lines(path: Path, data: bytes, wanted: Wanted, notes: list[str]) -> Table:
    # Each key becomes a column, even if only one line has it.
    keys = set(re.findall(rb'"([^"]*)" ?:', data[: 2**22]))
    require_room_for_cells(path, data.count(b"\n"), len(keys))
    # In one block, the types come from all rows, and an error has the number of its row.
    block_size = min(len(data) + LONGEST_LINE, 2**30)
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=block_size)
    try:
        read = pyarrow.json.read_json(pa.BufferReader(data), options)
    except pa.ArrowInvalid as error:
        cause, *row = re.split(r" in row (\d+)$", str(error).removeprefix("JSON parse error: "))
        place = f"row {int(row[0]) + 1}: " if row and block_size > len(data) else ""
        raise DataError(f"{path}: {place}not JSON Lines of one type to a field: {cause}") from None
    return _table(path, read, wanted, notes)
