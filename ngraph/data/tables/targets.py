"""A table's target column, as classes or amounts."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngraph.data.coding import looks_like_classes
from ngraph.data.dataset import DataError, listed, shown
from ngraph.data.tables.cells import matching
from ngraph.data.tables.features import beyond, fence
from ngraph.data.tables.numbers import Numbers
from ngraph.data.tables.table import Table
from ngraph.data.tables.words import MISSING, category, missing_among_words
from ngraph.util.dtypes import Array

# Digits that a float would not give back as they are written.
_CODE = "^(0[0-9]+|[0-9]{16,})$"
_POSTAL_CODE = "^0[0-9]{3,}$"
_FINAL_ZERO = "^-?[0-9]+[.,][0-9]+0$"


class Targets(NamedTuple):
    """A number for each row, or NaN. With `names`, it is a place among those."""

    values: Array
    is_classes: bool
    names: list[str] | None = None


def word_targets(
    table: Table, name: str, task: str | None, missing: Sequence[str] | None, notes: list[str]
) -> Targets:
    """Each class has its commonest spelling."""
    cells = table.columns[name].distinct
    texts = [unicodedata.normalize("NFC", text) for text in cells.texts.to_pylist()]
    counts, spellings = Counter[str](), dict[str, str]()
    gaps = missing_among_words(set(texts), missing)
    for text, count in zip(texts, cells.counts.tolist()):
        counts[text] += count
    for text in (text for text, _ in counts.most_common() if text not in gaps):
        if (usual := spellings.setdefault(category(text), text)) != text:
            notes.append(f"{table.path}: the class {shown(text)} counts as {shown(usual)}")
        if missing is None and text.casefold() in MISSING:
            notes.append(f"{table.path}: {shown(text)} is a class; --missing {text} changes that")
    if task is None and len(spellings) + 1 > max(len(cells.codes) / 2, 20):
        raise DataError(
            f"{table.at()}: column {shown(name)} has {len(spellings)} different texts in "
            f"{len(cells.codes)} rows; if these are classes, give --task classification"
        )
    names = sorted(spellings.values())
    places = {category(text): n for n, text in enumerate(names)}
    values = np.array([np.nan if x in gaps else places[category(x)] for x in texts])
    # It is likely to be a slip, or a second row of the header.
    sizes = np.bincount(values[is_known := ~np.isnan(values)].astype(int), cells.counts[is_known])
    if (is_lone := np.isin(values, np.flatnonzero(sizes == 1))).any():
        lone = listed([text for text, is_one in zip(texts, is_lone) if is_one])
        notes.append(
            f"{table.at(cells.first_row(is_lone))}: classes that have one row only: {lone}"
        )
    return Targets(values[cells.codes], True, names)


def _require_no_total(table: Table, name: str, amounts: Array) -> None:
    """A row of totals without a label would pass for a huge example."""
    last, rest = amounts[-1], np.nan_to_num(amounts[:-1])
    if abs(last) > 2 * np.abs(rest).max(initial=0) and math.isclose(last, rest.sum(), rel_tol=1e-6):
        raise DataError(
            f"{table.at(-1)}: {shown(name)} is the sum of the rows above; "
            "remove this row, or move it up"
        )


def _numeric_targets(
    table: Table, name: str, values: Array, task: str | None, notes: list[str]
) -> Targets:
    _require_no_total(table, name, values)
    if task is None:
        is_classes = looks_like_classes(values[~np.isnan(values)])
        task, other = ("classification", "regression")[:: 1 if is_classes else -1]
        notes.append(f"{table.path}: {task} on {shown(name)}; --task {other} changes that")
    return Targets(values, task == "classification")


def _has_cells(table: Table, name: str, pattern: str) -> bool:
    return bool(matching(table.columns[name].distinct.texts, pattern).any())


def _amounts(
    numbers: Numbers, name: str, mark: str | None, notes: list[str], trained: str | None
) -> Array:
    fix = f"correct it, name it with --missing, or give --categorical {shown(name)}"
    return numbers.read(mark, fix, notes, trained_mark=trained)[0]


def read_targets(
    table: Table,
    name: str,
    numbers: Numbers | None,
    mark: str | None,
    task: str | None,
    missing: Sequence[str] | None,
    notes: list[str],
) -> Targets:
    """`numbers` is the column, if most of it is numbers."""
    if numbers is None or (task == "classification" and numbers.words):
        return word_targets(table, name, task, missing, notes)
    if task is None and numbers.is_codes and _has_cells(table, name, _POSTAL_CODE):
        notes.append(
            f"{table.path}: classification on {shown(name)}; --task regression changes that"
        )
        return word_targets(table, name, task, missing, notes)
    targets = _numeric_targets(table, name, _amounts(numbers, name, mark, notes, None), task, notes)
    if not targets.is_classes:
        return targets
    # Whole numbers are the same with any number of zeros, but `250.1` and `250.10` are codes.
    if np.nansum(targets.values % 1) and _has_cells(table, name, _FINAL_ZERO):
        words = word_targets(table, name, "classification", missing, notes)
        if len(words.names or ()) > len(np.unique(targets.values[~np.isnan(targets.values)])):
            notes.append(f"{table.path}: classes that differ only in final zeros are kept apart")
        return words
    if _has_cells(table, name, _CODE):
        return word_targets(table, name, "classification", missing, notes)
    return targets


def released_targets(
    table: Table, name: str, numbers: Numbers | None, mark: str | None, task: str | None
) -> Targets:
    """As release 0.1.0 read them, for the runs that it began."""
    if numbers is not None:
        targets = _numeric_targets(table, name, _amounts(numbers, name, mark, [], mark), task, [])
        if not (targets.is_classes and _has_cells(table, name, _CODE)):
            return targets
    return word_targets(table, name, "classification", list(MISSING), [])


def tamed(
    table: Table, name: str, rows: Array, amounts: Array, is_training: Array, notes: list[str]
) -> Array:
    """The amounts, without the typos that would drag every prediction along."""
    if (bounds := fence(amounts)) is None:
        return amounts
    is_stray = beyond(amounts, bounds)
    notes.append(
        f"{table.about(name, rows[is_stray.argmax()])} is far from all the rest; training takes "
        f"such targets, {is_stray.sum():,} in all, for the nearest of the rest, unless you give "
        f"--numeric {shown(name)}"
    )
    usual = amounts[~is_stray]
    return np.where(is_training, amounts.clip(usual.min(), usual.max()), amounts)


def rows_with_targets(table: Table, name: str, targets: Targets, notes: list[str]) -> Array:
    is_missing = np.isnan(targets.values)
    if is_missing.any():
        note = (
            f"{table.at(int(is_missing.argmax()))}: skipped this and other rows without a target, "
            f"{is_missing.sum():,} in all"
        )
        if targets.names is not None:
            cells = table.columns[name].distinct
            if words := list(
                filter(None, cells.texts.take(np.unique(cells.codes[is_missing])).to_pylist())
            ):
                note += f"; {listed(words)} means missing, unless --missing names other words"
        notes.append(note)
    return np.flatnonzero(~is_missing)
