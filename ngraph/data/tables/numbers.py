"""Numbers, as they are spelled in a table's cells."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngraph.data.dataset import DataError, shown
from ngraph.data.tables.cells import floats, matching
from ngraph.data.tables.table import Format, Table
from ngraph.data.tables.words import missing_among_values
from ngraph.util.dtypes import Array

_SIMPLE = r"^-?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$"
# The mark of such a number may as well group thousands.
_DOUBTFUL = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_ALMOST_AMOUNT = r"^([<>≤≥~]=? ?[-0-9.,]+|[0-9.,]+[kKM]|[0-9]+[.,][0-9]+ ?\pL+)$"
_USUAL_GAPS = ["NA", "N/A", "n/a", "null", "NULL", "None", "?", "\\N", "#N/A"]
# After a number, these change what it is worth.
_SCALES = re.compile(r"%|[MB]|(?i:k|mn|mio|bn|tsd|thousand|million|billion)\.?")
_MOST_CHOICES = 20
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


def _parse(cell: str) -> _Number | None:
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


def _plain_values(values: Any, head: Any, decimal: str | None) -> tuple[Array, str | None] | None:
    """The values and their decimal mark, if Arrow can read every cell and none is in doubt."""
    if not pa.types.is_string(values.type):
        return floats(values), None
    has_points = (matching(head, r"\.") & ~matching(head, _DOUBTFUL)).any()
    if (has_points and decimal == ",") or not matching(head, "^[-+.0-9]").any():
        return None
    if not has_points and matching(values, "[.,]|^0[0-9]").any():
        return None
    mark = "." if has_points else None
    with suppress(pa.ArrowInvalid):
        return floats(values), mark
    with suppress(pa.ArrowInvalid):
        return floats(pc.if_else(pc.is_in(values, pa.array(_USUAL_GAPS)), None, values)), mark
    return None


def _may_be_choices(texts: Any) -> bool:
    """Whether each is a list of a few small numbers, as `1,3` is in the answers to a survey."""
    if not matching(texts, "^[0-9]{1,2}(,[1-9][0-9]?)*$").all():
        return False
    lists = [text.split(",") for text in texts.to_pylist()]
    members = {member for row in lists for member in row}
    return len(members) <= _MOST_CHOICES and all(len(set(row)) == len(row) for row in lists)


class Numbers:
    """A column, read as numbers as far as it can be.

    `1,234` has two readings, so both are kept until the table's decimal mark is known.
    """

    def __init__(self, table: Table, name: str, format: Format) -> None:
        self._table, self._name, self._cells = table, name, table.columns[name]
        self._missing, self._decimal = missing_among_values(format.missing), format.decimal
        # The decimal mark that most of its cells need.
        self.mark: str | None = None
        self.has_doubtful_points = self.may_be_choices = self.is_codes = False
        # Of the cells that are filled, and of those that are words, in all and without repeats.
        self.filled = self.distinct = self.words = self.distinct_words = 0
        # The different words that are not amounts in another dress, as `<0.5` and `1.5k` are.
        self.distinct_names = 0
        self._units = {"": 0}
        if plain := _plain_values(self._cells.values, self._cells.head, format.decimal):
            self._plain: Array | None = plain[0]
            self.mark, self.filled = plain[1], int(np.count_nonzero(~np.isnan(plain[0])))
        else:
            self._plain = None
            self._parse_distinct()
            self._survey()

    def _parse_distinct(self) -> None:
        texts = self._cells.distinct.texts
        is_simple = matching(texts, _SIMPLE)
        simple = pc.if_else(is_simple, texts, None)
        decimal = floats(pc.replace_substring(simple, ",", "."))
        grouped = (np.where(matching(simple, _DOUBTFUL), decimal, np.nan) * 1000).round()
        self._point = np.where(matching(simple, ","), grouped, decimal)
        self._comma = np.where(matching(simple, r"\."), grouped, decimal)
        self._unit = np.zeros(len(texts), np.int32)
        others = np.flatnonzero(~is_simple & matching(texts, r"(?i)^\PL*(\pN|inf|∞)"))
        for n, text in zip(others, texts.take(others).to_pylist()):
            if number := _parse(text):
                self._point[n], self._comma[n] = np.array(number[:2], float)
                self._unit[n] = self._units.setdefault(number.unit, len(self._units))
        self._is_number = ~(np.isnan(self._point) & np.isnan(self._comma))
        is_missing = pc.is_in(pc.utf8_lower(texts), pa.array(self._missing))
        self._is_word = ~self._is_number & ~np.asarray(is_missing)

    def _survey(self) -> None:
        texts, _, counts = self._cells.distinct
        is_filled = self._is_number | self._is_word
        self.filled, self.distinct = counts[is_filled].sum(), is_filled.sum()
        self.words, self.distinct_words = counts[self._is_word].sum(), self._is_word.sum()
        self.distinct_names = (self._is_word & ~matching(texts, _ALMOST_AMOUNT)).sum()
        points, commas = (
            counts[self._is_number & np.isnan(other)].sum() for other in (self._comma, self._point)
        )
        self.mark = "." if points >= max(commas, 1) else "," if commas else None
        self.has_doubtful_points = bool((np.abs(self._comma) > np.abs(self._point)).any())
        self.may_be_choices = (
            commas > 0
            and self.distinct < self.filled
            and _may_be_choices(texts.filter(is_filled & ~matching(texts, r"^\pL")))
        )
        if (is_padded := matching(texts, "^0[0-9]+$")).any():
            width = len(texts[int(is_padded.argmax())].as_py())
            as_wide = counts[matching(texts, f"^[0-9]{{{min(width, 1000)}}}$")].sum()
            self.is_codes = as_wide >= 0.9 * (self.filled - self.words)

    @property
    def are_most(self) -> bool:
        return self.filled > 2 * self.words

    def _about(self, chosen: Array) -> str:
        """The start of a message about the first of the chosen distinct cells."""
        return self._table.about(self._name, self._cells.distinct.first_row(chosen))

    def _refuse(self, chosen: Array, cause: str) -> None:
        if chosen.any():
            raise DataError(f"{self._about(chosen)} {cause}")

    def read(
        self,
        mark: str | None,
        fix: str,
        notes: list[str],
        trained_unit: str | None = None,
        trained_mark: str | None = None,
    ) -> tuple[Array, str]:
        """The values, with NaN for missing cells, and their unit.

        `mark` is that of the table, and `fix` ends the message about a word.
        """
        unit = ""
        if (values := self._plain) is None:
            self._refuse(self._is_word, f"is not a number; {fix}")
            distinct = self._reading(mark, trained_mark, notes)
            unit = self._one_unit(distinct, trained_unit, fix, notes)
            values = distinct[self._cells.distinct.codes]
        for number in filter(None, map(_parse, self._missing)):
            values = np.where(values == (number.point or number.comma or 0), np.nan, values)
        if (is_huge := (values >= 1e100) | (values <= -1e100)).any():
            about = self._table.about(self._name, int(is_huge.argmax()))
            raise DataError(f"{about} is infinite or too large; correct or empty the cell")
        return values, unit

    def _reading(self, table_mark: str | None, trained: str | None, notes: list[str]) -> Array:
        mark = self._decimal or self.mark or table_mark
        is_doubtful = (self._point < self._comma) | (self._point > self._comma)
        if is_doubtful.any() and not (self._decimal or self.mark):
            n = is_doubtful.argmax()
            if mark is None:
                raise DataError(
                    f"{self._about(is_doubtful)} may be {self._point[n]:.12g} or "
                    f"{self._comma[n]:.12g}; give --decimal point or --decimal comma"
                )
            if mark == "," and self.has_doubtful_points:
                # Between commas, a bare `3.512` has a decimal point, whatever is quoted elsewhere.
                mark = "." if self._table.delimiter == "," and trained != "," else ","
                value, other = (self._point, "comma") if mark == "." else (self._comma, "point")
                notes.append(
                    f"{self._about(is_doubtful)} is read as {value[n]:.12g}, in a table that has "
                    f"decimal commas; --decimal {other} changes that"
                )
        values = self._comma if mark == "," else self._point
        cause = f"does not fit the decimal mark {mark!r} of the rest; correct it"
        self._refuse(self._is_number & np.isnan(values), cause)
        return values

    def _one_unit(self, values: Array, trained: str | None, fix: str, notes: list[str]) -> str:
        if len(self._units) == 1:
            return ""
        unit = trained or list(self._units)[1]
        others = (self._unit != 0) & (self._unit != self._units.get(unit))
        self._refuse(others, f"is not in {unit!r} like the rest; {fix}")
        is_bare = self._is_number & (self._unit == 0) & (values != 0)
        if unit == "%":
            # Below 1, a bare number is taken for the same share without its sign.
            self._refuse(is_bare & (np.abs(values) > 1), "lacks the '%' of the rest; add it")
        elif is_scale(unit):
            self._refuse(is_bare, f"lacks the {unit!r} of the rest; write them all one way")
        elif is_bare.any():
            notes.append(f"{self._about(is_bare)} is taken to be in {shown(unit)} like the rest")
        return unit


def is_scale(unit: str) -> bool:
    return bool(_SCALES.fullmatch(re.sub(_CURRENCY, "", unit)))


def decimal_mark(table: Table, columns: Iterable[Numbers], usual: str | None) -> str | None:
    """The mark for the columns whose own cells leave it open, if it is known.

    The other columns of numbers decide, and then `usual`. What may be lists has the last word.
    """
    columns = list(columns)
    marks = {x.mark for x in columns if not (x.may_be_choices or x.words)} - {None}
    if table.decimal or len(marks) > 1:
        return table.decimal
    if mark := next(iter(marks), usual):
        return mark
    if any(x.has_doubtful_points for x in columns):
        # Only where decimal commas are common could a point be grouping thousands.
        return None if table.delimiter == ";" else "."
    return "," if any(x.may_be_choices for x in columns) else None
