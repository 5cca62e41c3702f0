"""A table as examples to train on, and as features to predict from."""

import dataclasses
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ngraph.data.coding import Coded, coded, hold_out
from ngraph.data.dataset import DataError, shown
from ngraph.data.tables import targets as target_column
from ngraph.data.tables.columns import Coder, for_each, ignored_columns
from ngraph.data.tables.dates import Dates
from ngraph.data.tables.features import Category, Number, columns_of
from ngraph.data.tables.numbers import Numbers, decimal_mark
from ngraph.data.tables.reading import read_table
from ngraph.data.tables.table import Format, Table, Wanted
from ngraph.util.dtypes import Array


@dataclass(frozen=True)
class Roles:
    """What the user has settled about the columns."""

    target: str | None = None
    task: str | None = None
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def spelled_as(self, table: Table) -> "Roles":
        lists = self.categorical, self.numeric, self.ignore
        words, numbers, ignored = ([table.find(name) for name in names] for names in lists)
        if both := set(words) & set(numbers):
            raise DataError(f"{table.path}: {shown(min(both))} cannot be categorical and numeric")
        return Roles(table.find(str(self.target)), self.task, words, numbers, ignored)


def _is_released(how: dict[str, Any] | None) -> bool:
    """Whether a run began with release 0.1.0, or another that read targets as that did."""
    return how is not None and "header" not in how


def _survey(table: Table, name: str, roles: Roles, format: Format) -> Numbers | Dates | None:
    """The column as what most of it is. None stands for words."""
    is_target = name == roles.target
    if name in roles.numeric or (is_target and roles.task == "regression"):
        return Numbers(table, name, format)
    if name in roles.categorical:
        return None
    if not is_target and (dates := Dates.find(table.columns[name], format.dates, format.missing)):
        return dates
    return numbers if (numbers := Numbers(table, name, format)).are_most else None


def _fitted(
    coder: Coder, read: dict[str, Any], roles: Roles, training_rows: Array, notes: list[str]
) -> tuple[list[Number | Category], list[Array]]:
    def fit(name: str, notes: list[str]) -> Any:
        return coder.fit(name, read.pop(name), training_rows, name in roles.numeric, notes)

    table = coder.table
    doubts = [coder.doubt(name, x) for name, x in read.items() if isinstance(x, Dates)]
    found = for_each(table, list(read), "coding columns", fit, notes)
    ignored = ignored_columns({name: x for name, x in found.items() if isinstance(x, str)})
    notes += (f"{table.path}: {line}" for line in ignored)
    if not (kept := [x for x in found.values() if not isinstance(x, str)]):
        nothing = f"no column besides {shown(str(roles.target))} holds numbers, dates or categories"
        cause = "; ".join([f"{table.at()}: {nothing} that vary", *ignored])
        raise DataError(next(filter(None, doubts), cause))
    # A model looks up the codes at the end, those of like size together.
    kept.sort(key=lambda x: len(x[0].categories) if isinstance(x[0], Category) else 0)
    return [column for column, _ in kept], [x for _, features in kept for x in features]


def _numbers_as_trained(
    table: Table, how: dict[str, Any], format: Format
) -> tuple[dict[str, Any], str | None]:
    """The columns that held numbers in training, with their decimal mark."""
    columns = columns_of(how)
    names = [table.find(x.name) for x in columns if x.kind == "number"]
    numbers = for_each(table, names, "parsing columns", lambda x, _: Numbers(table, x, format), [])
    usual = how["decimal"] if table.delimiter == how["delimiter"] else None
    return numbers, format.decimal or decimal_mark(
        table, (x for x in numbers.values() if x.are_most), usual
    )


def _features_as_trained(
    coder: Coder, numbers: dict[str, Any], how: dict[str, Any], notes: list[str]
) -> list[Array]:
    columns = {x.name: x for x in columns_of(how)}

    def apply(name: str, notes: list[str]) -> list[Array]:
        return coder.apply(columns[name], numbers.pop(coder.table.find(name), None), notes)

    found = for_each(coder.table, list(columns), "coding columns", apply, notes)
    return [x for features in found.values() for x in features]


def _matrix(features: list[Array], is_kept: Array) -> Array:
    """These rows of the features, side by side. It goes by blocks that stay in the cache."""
    matrix, done = np.empty((np.count_nonzero(is_kept), len(features)), np.float32), 0
    for start in range(0, len(is_kept), 4096):
        block = np.array([x[start : start + 4096] for x in features])
        rows = block.take(np.flatnonzero(is_kept[start : start + 4096]), axis=1).T
        matrix[done : (done := done + len(rows))] = rows
    return matrix


def load_table(
    path: Path, roles: Roles, format: Format, notes: list[str], how: dict[str, Any] | None = None
) -> Coded:
    """The examples of a table, with a fifth held out. `notes` gets what was left out or assumed.

    A run that is resumed gives `how`, the coding that it began with.
    """
    table = read_table(path, Wanted([roles.target] if roles.target else []), format, notes)
    roles = roles.spelled_as(table)
    target = str(roles.target)
    read: dict[str, Any]
    if how is None:
        names = [name for name in table.columns if name == target or name not in roles.ignore]
        read = for_each(
            table, names, "parsing columns", lambda x, _: _survey(table, x, roles, format), []
        )
        numbers = (x for x in read.values() if isinstance(x, Numbers))
        mark = format.decimal or decimal_mark(table, numbers, None)
    else:
        read, mark = _numbers_as_trained(table, how, format)
        read[target] = _survey(table, target, roles, format)
        mark = mark or decimal_mark(table, filter(None, [read[target]]), None)

    if _is_released(how):
        targets = target_column.released_targets(table, target, read.pop(target), mark, roles.task)
    else:
        own = read.pop(target), mark, roles.task, format.missing
        targets = target_column.read_targets(table, target, *own, notes)
    rows = target_column.rows_with_targets(table, target, targets, notes)
    values = targets.values[rows]
    held_out = hold_out(path, values)
    if not (targets.is_classes or target in roles.numeric or _is_released(how)):
        values = target_column.tamed(table, target, rows, values, ~held_out, notes)

    coder = Coder(table, format, mark, rows)
    if how is None:
        columns, features = _fitted(coder, read, roles, np.flatnonzero(~held_out), notes)
        how = {
            "columns": list(map(asdict, columns)),
            "delimiter": table.delimiter,
            "decimal": mark,
            "missing": format.missing,
            "header": list(table.columns),
            "no_header": bool(format.no_header),
            "target": target,
        }
    else:
        features = _features_as_trained(coder, read, how, [])
    parts = _matrix(features, ~held_out), _matrix(features, held_out)
    return coded(path, parts, values, held_out, targets.is_classes, targets.names, table=how)


def table_features(path: Path, how: dict[str, Any], format: Format, notes: list[str]) -> Array:
    """A row of features for each row of a table, coded as `load_table` did in training."""
    columns, header = columns_of(how), how.get("header")
    wanted = Wanted(
        [x.name for x in columns],
        [x.name for x in columns if isinstance(x, Number)],
        [header, [name for name in header if name != how["target"]]] if header else (),
    )
    no_header = format.no_header or how.get("no_header")
    format = dataclasses.replace(format, no_header=no_header, missing=how.get("missing"))
    table = read_table(path, wanted, format, notes)
    numbers, mark = _numbers_as_trained(table, how, format)
    coder = Coder(table, format, mark, np.arange(len(table.lines)))
    return _matrix(
        _features_as_trained(coder, numbers, how, notes), np.ones(len(table.lines), bool)
    )
