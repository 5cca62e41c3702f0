"""A table's target column, as classes or amounts."""

import math
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np

from ngraph.data.coding import looks_like_classes
from ngraph.data.dataset import DataError, listed, shown
from ngraph.data.tables.cells import matching
from ngraph.data.tables.features import strays
from ngraph.data.tables.numbers import Numbers
from ngraph.data.tables.table import Table
from ngraph.data.tables.words import MISSING, category, missing_among_words
from ngraph.util.dtypes import Array

# Digits that a float would not give back as they are written.
_CODE = "^(0[0-9]+|[0-9]{16,})$"
_FINAL_ZERO = "^-?[0-9]+[.,][0-9]+0$"


class Targets(NamedTuple):
    """A number for each row, or NaN. With `names`, it is a place among those."""

    values: Array
    is_classes: bool
    names: list[str] | None = None


def word_targets(
    table: Table, name: str, task: str | None, missing: list[str] | None, notes: list[str]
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


def numeric_targets(
    table: Table, name: str, numbers: Numbers, mark: str | None, task: str | None, notes: list[str]
) -> Targets:
    fix = f"correct it, name it with --missing, or give --categorical {shown(name)}"
    values, _ = numbers.read(mark, fix, notes)
    _require_no_total(table, name, values)
    if task is None:
        is_classes = looks_like_classes(values[~np.isnan(values)])
        task, other = ("classification", "regression")[:: 1 if is_classes else -1]
        notes.append(f"{table.path}: {task} on {shown(name)}; --task {other} changes that")
    return Targets(values, task == "classification")


def is_spelled_as_codes(table: Table, name: str, final_zeros: bool) -> bool:
    """Whether classes would lose digits as numbers. With `final_zeros`, those of `250.10` count."""
    texts = table.columns[name].distinct.texts
    return bool(matching(texts, _CODE + f"|{_FINAL_ZERO}" * final_zeros).any())


def tamed(
    table: Table, name: str, rows: Array, amounts: Array, is_training: Array, notes: list[str]
) -> Array:
    """The amounts, without the typos that would drag every prediction along."""
    if not (is_stray := strays(amounts)).any():
        return amounts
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
