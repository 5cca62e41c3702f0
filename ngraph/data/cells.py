"""Numbers and missing values, as they are spelled in a table's cells."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np

from ngraph.data.table import Table, shown
from ngraph.util.dtypes import Array

_MISSING = {"", "?", "na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", "#n/a", "#nv"}
_MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
# Among words these may be categories.
_NO_NUMBER = _MISSING | {"-", "--", "\u2013", "\u2014", ".", "none", "missing"}

_PLAIN = re.compile(r"-?([0-9]+|(0|[0-9]{4,})\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))")
_CURRENCY = "[$€£¥₹₽₩]"
_PARTS = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>{_CURRENCY}?) ?(?P<inner>-?)"
    r"(?P<digits>[.,]?[0-9]([0-9.,' ]*[0-9])?[.,]?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<last>-?)"
    rf"(?P<after> ?(%|{_CURRENCY}|°[CF]?)| [^\W\d]\S{{0,7}})?"
)
_DIGITS = {
    mark: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{gap}' ])([0-9]{{2,3}}(?P=gap))*[0-9]{{3}})"
        rf"([{mark}][0-9]*)?"
    )
    for mark, gap in (".,", ",.")
}


class _Number(NamedTuple):
    """The value if the decimal mark is a point, and if it is a comma. None where it cannot be."""

    point: float | None
    comma: float | None
    unit: str = ""


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def _parse(cell: str) -> _Number | None:
    if _PLAIN.fullmatch(cell):
        return _Number(value := float(cell), None if "." in cell else value)
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    if text.casefold().lstrip("+-") in ("inf", "infinity", "∞"):
        return _Number(math.inf, math.inf)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    # A leading apostrophe is how a spreadsheet keeps digits as text.
    parts = _PARTS.fullmatch(text.removeprefix("'"))
    if not parts or len(sign := parts["sign"] + parts["inner"] + parts["last"]) > 1:
        return None
    unit = parts["before"] + (parts["after"] or "").strip()

    def read(mark: str) -> float | None:
        if not _DIGITS[mark].fullmatch(parts["digits"]):
            return None
        digits = re.sub(f"[^0-9{mark}]", "", parts["digits"]).replace(",", ".")
        return float(sign + digits + (parts["exponent"] or "")) / (100 if unit == "%" else 1)

    point, comma = read("."), read(",")
    return None if point is None and comma is None else _Number(point, comma, unit)


class Numbers:
    """Reads the columns of one table as numbers.

    `1,234` has two readings. The other cells of its column decide, then the other columns, and then
    `usual`, the decimal mark to expect. A given `decimal` overrules them all.
    """

    def __init__(self, table: Table, decimal: str | None, usual: str | None = None) -> None:
        self._table, self._decimal, self._usual = table, decimal, usual
        self._numeric: set[str] = set()
        self._votes: dict[str, Counter[str]] = {}
        self.units: dict[str, str] = {}

    def survey(self, names: Iterable[str]) -> None:
        """Find which of these columns hold mostly numbers, and with which marks."""
        for name in names:
            votes = self._votes[name] = Counter()
            lead = 0
            for cell, count in Counter(self._table.columns[name]).items():
                if (number := _parse(cell)) is None:
                    lead -= count * (cell.casefold() not in _NO_NUMBER)
                    continue
                lead += count
                if number.point is None or number.comma is None:
                    votes["," if number.point is None else "."] += count
            if lead > 0:
                self._numeric.add(name)
        self._marks = {mark for name in self._numeric for mark in self._votes[name]}

    def is_numeric(self, name: str) -> bool:
        return name in self._numeric

    @property
    def mark(self) -> str | None:
        """The decimal mark of the table as a whole, if that is known."""
        if self._decimal or len(self._marks) > 1:
            return self._decimal
        return next(iter(self._marks), self._usual)

    def read(self, name: str, fix: str, unit: str = "") -> Array:
        """A surveyed column, with NaN for missing cells. `fix` ends the message about a word."""
        cells, votes = self._table.columns[name], self._votes[name]
        mark = self._decimal or (votes.most_common(1)[0][0] if votes else self.mark)
        values = dict.fromkeys(cells, math.nan)
        for cell in values:
            if (number := _parse(cell)) is None and cell.casefold() in _NO_NUMBER:
                continue
            try:
                if number is None:
                    raise ValueError(f"is not a number; {fix}")
                if number.unit and number.unit != (unit := unit or number.unit):
                    raise ValueError(f"is not in {unit!r} like the rest; {fix}")
                values[cell] = self._value(number, mark, cell)
            except ValueError as error:
                cause = f"{shown(cell)} in column {shown(name)} {error}"
                raise self._table.error(cells.index(cell), cause) from None
        for cell in values if unit == "%" else ():
            # Below 1, a bare number is taken for the same share without its sign.
            if abs(values[cell]) > 1 and not cast(_Number, _parse(cell)).unit:
                cause = f"{shown(cell)} in column {shown(name)} lacks the '%' of the rest; add it"
                raise self._table.error(cells.index(cell), cause)
        self.units[name] = unit
        return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))

    def _value(self, number: _Number, mark: str | None, cell: str) -> float:
        # Only where decimal commas are common could a point be grouping thousands.
        is_plain = "," not in cell and self._table.delimiter != ";" and "," not in self._marks
        if mark is None and number.point != number.comma and not is_plain:
            raise ValueError(
                f"may be {number.point:.12g} or {number.comma:.12g}; "
                "give --decimal point or --decimal comma"
            )
        value = number.comma if mark == "," else number.point
        if value is None:
            raise ValueError(f"does not fit the decimal mark {mark!r} of the rest; correct it")
        if not abs(value) < 1e100:
            raise ValueError("is infinite or too large; correct or empty the cell")
        return value
