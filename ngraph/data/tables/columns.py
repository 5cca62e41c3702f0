"""What each column of a table means, and its features in training and afterwards."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ngraph.data.coding import has_shrunk
from ngraph.data.dataset import DataError, listed, shown
from ngraph.data.progress import progress_bar
from ngraph.data.tables.dates import DAY, ORDERS, Dates
from ngraph.data.tables.features import Category, Number, beyond, common_categories, fit_number
from ngraph.data.tables.numbers import Numbers, is_scale
from ngraph.data.tables.table import Format, Table
from ngraph.data.tables.words import category, missing_among_words
from ngraph.util.dtypes import Array
from ngraph.util.launch import fair_cores

_ROW_NAMES = re.compile(r"(?i:(.*[ _.])?id|index|unnamed: 0)|.*[a-z]I[dD]")
_FEW_VALUES = 20
_GIVE_ORDER = f"give --dates {', '.join(list(ORDERS)[:-1])} or {list(ORDERS)[-1]}"
T = TypeVar("T")


def for_each(
    table: Table,
    names: Sequence[str],
    what: str,
    work: Callable[[str, list[str]], T],
    notes: list[str],
) -> dict[str, T]:
    """What `work` gives for each column and a list for its notes. It runs in threads."""
    found, rows = {}, len(table.lines)
    own: list[list[str]] = [[] for _ in names]
    with (
        ThreadPoolExecutor(min(fair_cores(), 8)) as pool,
        progress_bar(what, rows * len(names), "cell") as bar,
    ):
        for name, result in zip(names, pool.map(work, names, own)):
            found[name] = result
            bar.update(rows)
    notes += (note for column in own for note in column)
    return found


def why_not_amounts(numbers: Numbers, mark: str | None) -> str | None:
    """The sign that a column of mostly numbers holds categories, if there is one."""
    if numbers.may_be_choices and (mark == "." or numbers.words):
        return "lists of choices"
    if numbers.is_codes:
        return "codes with leading zeros"
    # A few words among many numbers are likelier to be slips, and get an error.
    are_many = numbers.distinct_names >= 3 and numbers.words >= 0.05 * numbers.filled
    are_levels = numbers.distinct <= _FEW_VALUES and numbers.words >= 5 * numbers.distinct_words > 0
    return "both numbers and words" if are_many or are_levels else None


@dataclass(frozen=True)
class Coder:
    """Codes the `rows` of a table."""

    table: Table
    format: Format
    # The decimal mark of the table as a whole.
    mark: str | None
    rows: Array

    def _about(self, name: str, row: int) -> str:
        return self.table.about(name, int(self.rows[row]))

    def _own(self, values: Array) -> Array:
        return values if len(values) == len(self.rows) else values[self.rows]

    def fit(
        self,
        name: str,
        read: Numbers | Dates | None,
        training_rows: Array,
        is_plain: bool,
        notes: list[str],
    ) -> tuple[Number | Category, list[Array]] | str:
        """A column's coding and features, or the reason to ignore it."""
        if isinstance(read, Numbers):
            if reason := None if is_plain else why_not_amounts(read, self.mark):
                notes.append(
                    f"{self.table.path}: column {shown(name)} holds {reason}, so it is read as "
                    f"categories; --numeric {shown(name)} changes that"
                )
                return self._fit_categories(name, training_rows, notes)
            fix = f"correct it, name it with --missing, or give --categorical {shown(name)}"
            values, unit = read.read(self.mark, fix, notes)
            return self._fit_number(
                Number(name, unit=unit, decimal=read.mark), values, training_rows, is_plain, notes
            )
        if read is None:
            return self._fit_categories(name, training_rows, notes)
        if doubt := self.doubt(name, read):
            notes.append(f"{doubt}. Until then the column is read as categories")
            return self._fit_categories(name, training_rows, notes)
        order = read.orders[0] if len(read.orders) < len(ORDERS) else None
        values, others = read.read(read.orders[0])
        self._note_non_dates(name, others, notes)
        self._note_reading(name, values, notes)
        column = Number(name, order=order, kind="date")
        return self._fit_number(column, values, training_rows, False, notes)

    def doubt(self, name: str, dates: Dates) -> str | None:
        """The message about a date whose order its column does not show, if there is one."""
        if (row := dates.doubtful_row) is None:
            return None
        return f"{self.table.about(name, row)} is an ambiguous date; {_GIVE_ORDER}"

    def _note_reading(self, name: str, seconds: Array, notes: list[str]) -> None:
        """Say how dates were read, unless they are plainly those of ISO 8601 or times of day."""
        row = int(np.isnan(seconds).argmin())
        day = np.datetime64(int(np.nan_to_num(seconds[row]) // DAY), "D")
        if not re.match("[0-9]{4}-[0-9]{2}-|[0-9]+:", self.table.columns[name][row]):
            notes.append(f"{self.table.about(name, row)} is read as the date {day}")

    def _note_non_dates(self, name: str, others: Array, notes: list[str]) -> None:
        if others.size:
            notes.append(
                f"{self.table.about(name, others[0])} is not a date; "
                f"such cells, {others.size:,} in all, count as missing"
            )

    def _fit_number(
        self, column: Number, values: Array, training_rows: Array, is_plain: bool, notes: list[str]
    ) -> tuple[Number, list[Array]] | str:
        values = self._own(values)
        training = values[training_rows]
        if np.isnan(training).all() or (training == training[0]).all():
            return "never varies"
        is_named = column.kind == "number" and not is_plain and _ROW_NAMES.fullmatch(column.name)
        if is_named and not (training % 1).any() and len(np.unique(training)) == len(training):
            return "identifies the rows"
        column = fit_number(column, values, training, is_plain)
        if column.fence:
            typos = np.flatnonzero(beyond(values, column.fence))
            notes.append(
                f"{self._about(column.name, typos[0])} is far from all the rest; such cells, "
                f"{typos.size:,} in all, count as missing"
                + f", unless you give --numeric {shown(column.name)}"
                * (column.kind == "number")
            )
        return column, column.features(values)

    def _keys(self, name: str, known: Sequence[str] | None = None) -> list[str]:
        """The category of each distinct cell, which is empty if the cell is missing."""
        texts = self.table.columns[name].distinct.texts.to_pylist()
        if known is None:
            missing = missing_among_words(set(texts), self.format.missing)
        else:
            # Training decided which of the usual words are categories.
            alone = (x for x in texts if missing_among_words([x], self.format.missing))
            missing = {x for x in alone if category(x) not in known}
        return ["" if text in missing else category(text) for text in texts]

    def _fit_categories(
        self, name: str, training_rows: Array, notes: list[str]
    ) -> tuple[Category, list[Array]] | str:
        keys, counts = self._keys(name), Counter[str]()
        codes = self._own(self.table.columns[name].distinct.codes)
        for key, count in zip(keys, np.bincount(codes[training_rows]).tolist()):
            counts[key] += count
        if len(+counts) == 1:
            return "never varies"
        if not any(categories := common_categories(counts)):
            return "is text that does not repeat"
        column = Category(name, categories)
        return column, self._category_features(column, name, keys, notes)

    def _category_features(
        self, column: Category, name: str, keys: list[str], notes: list[str]
    ) -> list[Array]:
        known = {key: n for n, key in enumerate(column.categories, 1)}
        codes = np.array([known.get(key, 0) for key in keys], np.int32)
        codes = codes[self._own(self.table.columns[name].distinct.codes)]
        if (rare := np.flatnonzero(codes == 0)).size:
            notes.append(
                f"{self._about(name, rare[0])} was rare or absent in training; "
                f"such cells, {rare.size:,} in all, count as no category"
            )
        return column.features(codes)

    def apply(
        self, column: Number | Category, numbers: Numbers | None, notes: list[str]
    ) -> list[Array]:
        """The features of a column that training has coded."""
        name = self.table.find(column.name)
        if isinstance(column, Category):
            return self._category_features(column, name, self._keys(name, column.categories), notes)
        if numbers is None:
            values = self._own(self._trained_dates(column, name, notes))
        else:
            values, unit = numbers.read(self.mark, "correct it", notes, column.unit, column.decimal)
            values = self._own(values)
            self._compare_units(column, name, values, unit, notes)
        self._note_surprises(column, name, values, notes)
        return column.features(values)

    def _trained_dates(self, column: Number, name: str, notes: list[str]) -> Array:
        dates = Dates(self.table.columns[name], self.format.dates, self.format.missing)
        if column.order not in dates.orders and (doubt := self.doubt(name, dates)):
            raise DataError(doubt)
        order = column.order if column.order in dates.orders else dates.orders[0]
        seconds, others = dates.read(str(order))
        if others.size and np.isnan(seconds).all():
            raise DataError(f"{self.table.about(name, others[0])} is not a date, as in training")
        self._note_non_dates(name, others, notes)
        return seconds

    def _compare_units(
        self, column: Number, name: str, values: Array, unit: str, notes: list[str]
    ) -> None:
        if unit == column.unit or np.isnan(values).all():
            return
        now, then = (f"in {shown(x)}" if x else "without a unit" for x in (unit, column.unit))
        difference = f"{self.table.path}: column {shown(name)} is {now}, but in training {then}"
        if "%" in (unit, column.unit):
            # A bare number of at most 1 is the same share.
            bare = abs(column.mean) if unit else np.nanmax(np.abs(values))
            is_wrong = bare > 1
        else:
            is_wrong = is_scale(unit or column.unit)
        if is_wrong:
            raise DataError(f"{difference}; write its numbers as they were then")
        notes.append(difference)

    def _note_surprises(self, column: Number, name: str, values: Array, notes: list[str]) -> None:
        place, gaps = f"{self.table.path}: column {shown(name)}", np.isnan(values)
        if gaps.all():
            notes.append(f"{place} is empty, so every row gets its mean of training")
        elif gaps.any() and not column.has_gaps:
            notes.append(
                f"{self._about(name, int(gaps.argmax()))} is missing, as no cell was in training; "
                f"such cells, {gaps.sum():,} in all, count as its mean"
            )
        if (far := column.far_rows(values)).size:
            effect = "may get wild predictions"
            if column.fence and beyond(values[far], column.fence).all():
                effect = "count as missing"
            elif column.limits:
                effect = "count as the nearest of those"
            notes.append(
                f"{self._about(name, far[0])} lies far outside the values of training; "
                f"such cells, {far.size:,} in all, {effect}"
            )
        elif (
            column.kind == "number"
            and not column.asinh
            and has_shrunk(values[~gaps], column.spread)
        ):
            notes.append(f"{place} varies far less than in training; is it on another scale?")


def ignored_columns(reasons: dict[str, str]) -> list[str]:
    """A line for each reason, with the columns that have it."""
    return [
        f"ignored what {reason}: {listed([name for name in reasons if reasons[name] == reason])}"
        for reason in dict.fromkeys(reasons.values())
    ]
