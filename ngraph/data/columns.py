"""A table's columns as features and targets, for training and again for prediction."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ngraph.data.cells import Numbers, is_missing
from ngraph.data.coding import Coded, coded, hold_out, looks_like_classes, mean_and_spread
from ngraph.data.dataset import DataError
from ngraph.data.table import Format, Table, listed, read_table, shown
from ngraph.util.dtypes import Array

# A bound on the features of a column keeps memory linear in the rows.
_MOST_CATEGORIES = 256
# Digits that a float would not give back as they are written.
_CODE = re.compile(r"0[0-9]+|[0-9]{16,}")
_ROW_NAMES = re.compile(r"(?i:(.*[ _.])?id|index|unnamed: 0)|.*[a-z]I[dD]")


@dataclass(frozen=True)
class _Column:
    """Categories get a feature each. A number gets one, and a second if it was ever missing."""

    name: str
    categories: list[str] | None = None
    mean: float = 0.0
    spread: float = 1.0
    unit: str = ""
    has_gaps: bool = False

    def features(self, values: Array) -> Array:
        if self.categories is not None:
            positions = {category: n for n, category in enumerate(self.categories)}
            found = np.array([positions.get(value, -1) for value in values])
            return np.asarray(found[:, None] == np.arange(len(positions)), np.float32)
        gaps = np.isnan(values)
        scaled = np.where(gaps, 0, (values - self.mean) / self.spread).clip(-1e30, 1e30)
        return np.stack([scaled, gaps] if self.has_gaps else [scaled], axis=1).astype(np.float32)


def _category(cell: str) -> str:
    """What a cell's spellings have in common. Case counts in short codes, such as `a` and `A`."""
    if is_missing(cell):
        return ""
    text = " ".join(unicodedata.normalize("NFKC", cell).split())
    if whole := re.fullmatch(r"(-?[0-9]+)[.,]0", text):
        return whole[1]
    word = text.rstrip(".").casefold()
    return word if len(word) > 2 or word == "no" else text


def _categories(cells: Sequence[str]) -> Array:
    keys = {cell: _category(cell) for cell in set(cells)}
    return np.array([keys[cell] for cell in cells], object)


def _fit(name: str, values: Array, unit: str) -> _Column | str:
    """The coding of a column from its training values, or the reason to ignore it."""
    if values.dtype == object:
        counts = Counter(values).most_common(_MOST_CATEGORIES)
        if len(counts) == 1:
            return "never varies"
        repeated = [category for category, count in counts if count > 1]
        return _Column(name, repeated) if any(repeated) else "is text that does not repeat"
    known = values[~np.isnan(values)]
    if not known.size or (values == known[0]).all():
        return "never varies"
    if _ROW_NAMES.fullmatch(name) and len(set(known)) == len(values) and not (known % 1).any():
        return "identifies the rows"
    return _Column(name, None, *mean_and_spread(known), unit, known.size < values.size)


def _note_rare_cells(
    table: Table, name: str, rows: Array, features: Array, notes: list[str]
) -> None:
    """Say which of these rows of a column of categories have none of them."""
    if (rare := rows[~features.any(axis=1)]).size:
        is_full = features.shape[1] == _MOST_CATEGORIES
        cause = f"not among the {_MOST_CATEGORIES} commonest" if is_full else "rare or absent"
        notes.append(
            f"{table.path}: line {table.lines[rare[0]]}: {shown(table.columns[name][rare[0]])} "
            f"in column {shown(name)} was {cause} in training; "
            f"such cells, {rare.size:,} in all, count as no category"
        )


def _require_no_total(table: Table, name: str, amounts: Array) -> None:
    """A row of totals without a label would pass for a huge example."""
    last, rest = amounts[-1], np.nan_to_num(amounts[:-1])
    if abs(last) > 2 * np.abs(rest).max(initial=0) and math.isclose(last, rest.sum(), rel_tol=1e-6):
        cause = f"{shown(name)} is the sum of the rows above; remove this row, or move it up"
        raise table.error(-1, cause)


def _word_targets(table: Table, name: str, task: str | None, notes: list[str]) -> Array:
    """Each cell in the commonest spelling of its class, or empty if it is missing."""
    cells, spellings = table.columns[name], dict[str, str]({"": ""})
    for cell, _ in Counter(cells).most_common():
        if (usual := spellings.setdefault(_category(cell), cell)) not in (cell, ""):
            notes.append(f"{table.path}: the class {shown(cell)} counts as {shown(usual)}")
    if task is None and len(spellings) > max(len(cells) / 2, 20):
        raise DataError(
            f"{table.path}: line {table.header_line}: column {shown(name)} has "
            f"{len(spellings) - 1} different texts in {len(cells)} rows; if these are classes, "
            "give --task classification"
        )
    targets = [spellings[key] for key in _categories(cells)]
    # It is likely to be a slip, or a second row of the header.
    if lone := [target for target, count in Counter(targets).items() if target and count == 1]:
        line = table.lines[targets.index(lone[0])]
        notes.append(f"{table.path}: line {line}: classes that have one row only: {listed(lone)}")
    return np.array(targets, object)


def load_table(
    path: Path,
    target: str | None,
    notes: list[str],
    format: Format,
    task: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> Coded:
    """The examples of a table, with a fifth held out. `notes` gets what was left out or assumed."""
    table = read_table(path, [target] if target else [], format, notes)
    target = table.find(str(target))
    ignored, words = ({table.find(name) for name in names} for names in (ignore, categorical))
    names = [name for name in table.columns if name != target and name not in ignored]
    numbers = Numbers(table, format.decimal)
    numbers.survey(name for name in [*names, target] if name not in words or name == target)

    def fix(name: str) -> str:
        return f"correct it, or give --categorical {shown(name)}"

    if task == "regression" or (numbers.is_numeric(target) and target not in words):
        targets = numbers.read(target, fix(target))
        _require_no_total(table, target, targets)
        is_known = ~np.isnan(targets)
        if task is None:
            is_classes = looks_like_classes(targets[is_known])
            task, other = ("classification", "regression")[:: 1 if is_classes else -1]
            notes.append(f"{path}: {task} on {shown(target)}; --task {other} changes that")
        if task == "classification" and any(map(_CODE.fullmatch, set(table.columns[target]))):
            targets = _word_targets(table, target, task, notes)
    else:
        targets = _word_targets(table, target, task, notes)
        is_known = targets != ""
    if not is_known.all():
        notes.append(
            f"{path}: line {table.lines[is_known.argmin()]}: skipped this and other rows "
            f"without a target, {(~is_known).sum():,} in all"
        )
    targets = targets[is_known]
    held_out = hold_out(path, targets)

    columns, blocks, useless = [], [], dict[str, list[str]]()
    for name in names:
        is_numeric = numbers.is_numeric(name)
        values = numbers.read(name, fix(name)) if is_numeric else _categories(table.columns[name])
        values = values[is_known]
        column = _fit(name, values[~held_out], numbers.units.get(name, ""))
        if isinstance(column, str):
            useless.setdefault(column, []).append(name)
        else:
            columns.append(asdict(column))
            blocks.append(column.features(values))
            if not is_numeric:
                _note_rare_cells(table, name, np.flatnonzero(is_known), blocks[-1], notes)
    for reason, dropped in useless.items():
        notes.append(f"{path}: ignored what {reason}: {listed(dropped)}")
    if not columns:
        raise DataError(
            f"{path}: line {table.header_line}: no column besides {shown(target)} holds "
            "numbers or categories that vary"
        )
    how = {"columns": columns, "delimiter": table.delimiter, "decimal": numbers.mark}
    return coded(path, np.hstack(blocks), targets, held_out, task != "regression", table=how)


def table_features(path: Path, how: dict[str, Any], format: Format, notes: list[str]) -> Array:
    """A row of features for each row of a table, coded as `load_table` did in training."""
    columns = [_Column(**column) for column in how["columns"]]
    table = read_table(path, [column.name for column in columns], format, notes)
    names = [table.find(column.name) for column in columns]
    usual = how["decimal"] if table.delimiter == how["delimiter"] else None
    numbers = Numbers(table, format.decimal, usual)
    numbers.survey(name for name, column in zip(names, columns) if column.categories is None)
    blocks = []
    for name, column in zip(names, columns):
        if column.categories is None:
            blocks.append(column.features(numbers.read(name, "correct it", column.unit)))
            continue
        blocks.append(column.features(_categories(table.columns[name])))
        _note_rare_cells(table, name, np.arange(len(table.lines)), blocks[-1], notes)
    if (line := table.first_gap()) is not None:
        notes.append(
            f"{path}: line {line}: skipped, so later predictions are not level with their rows"
        )
    return np.hstack(blocks)
