"""Dates and times, as seconds since 1970 in UTC."""

import calendar
import datetime
import math
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngraph.data.tables.cells import Cells, floats, matching
from ngraph.data.tables.words import missing_among_values
from ngraph.util.dtypes import Array

DAY = 86_400
# The fields of a date that is all numbers.
ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
# The fields of the other dates. Y has four digits, n has one or two, and M is a month's name.
_LAYOUTS = {"Ynn": "ymd", "YMn": "ymd", "nMY": "dmy", "MnY": "mdy", "nMn": "dmy", "Mnn": "mdy"}
_LAYOUTS |= {"Yn": "ym", "YM": "ym", "nY": "my", "MY": "my", "Mn": "my"}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?|q[1-4]"
)
_NOISE = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=[0-9])(st|nd|rd|th)\b|\bof\b")
_FIELD = re.compile(rf"[0-9]+|{_MONTH}")
# Versions, scores and decimals have other shapes than these.
_IN_NUMBERS = re.compile(
    r"[0-9]{1,4}([-/]|\. ?)[0-9]{1,2}\1[0-9]{2,4}\.?|[0-9]{4}([-/.])[0-9]{1,2}\2[0-9]"
    r"|(1[89]|2[01])[0-9]{2}[-/][0-9]{1,2}|[0-9]{1,2}[-/](1[89]|2[01])[0-9]{2}|.*月.*"
)
_MOMENT = (
    r"(?i)^(?P<day>.*?)(?:(?:^|[T_:]|,? +(?:at )?)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-6][0-9](?:\.[0-9]+)?))?(?:\pZ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?:Z|UTC|[A-Z]{2,3}T)? ?(?:(?P<zone>[-+][0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
    r"(?P<year> [0-9]{4})?)?$"
)
# The share of a column's filled cells that must be dates.
_LEAST_SHARE = 0.9


def _seconds(layout: str, fields: list[str]) -> float:
    found = {"d": "1"} | dict(zip(layout, fields))
    name = found["m"]
    if name.isdecimal():
        month = int(name)
    else:
        month = 3 * int(name[1]) - 2 if name[0] == "q" else _MONTHS.index(name[:3]) + 1
    if len(found["y"]) not in (2, 4) or len(found["d"]) > 2:
        return math.nan
    year = int(found["y"])
    if len(found["y"]) == 2:
        # As POSIX has it.
        year += 1900 if year >= 69 else 2000
    try:
        return calendar.timegm(datetime.date(year, month, int(found["d"])).timetuple())
    except ValueError:
        return math.nan


def _day(text: str, order: str | None) -> list[float]:
    """The start of a day, in each of `ORDERS`. An order that nobody writes so has to be named."""
    nothing = [math.nan] * len(ORDERS)
    text = re.sub(r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})$", r"\1-\2-\3", text.lower())
    text = _NOISE.sub("", text).strip(" ,.")
    if len(text) > 40 or _FIELD.sub("", text).strip("-/., 年月日"):
        return nothing
    fields = [x[0] for x in _FIELD.finditer(text)]
    shape = "".join("M" if not x.isdecimal() else "Y" if len(x) == 4 else "n" for x in fields)
    if ("M" not in shape and not _IN_NUMBERS.fullmatch(text)) or (
        shape == "Mn" and "-" not in text
    ):
        return nothing
    if shape in _LAYOUTS:
        return [_seconds(_LAYOUTS[shape], fields)] * len(ORDERS)
    if shape not in ("nnY", "nnn") or (shape == "nnn" and "." in text and len(text) < 8):
        return nothing
    usual = {"day-first": True, "month-first": "." not in text, "year-first": "." not in text}
    return [_seconds(x, fields) if usual[y] or y == order else math.nan for y, x in ORDERS.items()]


def _moments(texts: Any, order: str | None) -> Array:
    """For each text, its seconds in each of `ORDERS`, or NaN."""
    parts = pc.extract_regex(texts, _MOMENT)

    def number(name: str) -> Array:
        field = pc.struct_field(parts, name)
        return floats(pc.if_else(pc.equal(field, ""), None, field))

    # C's `ctime` puts the year after the time.
    whole = pc.binary_join_element_wise(*(pc.struct_field(parts, x) for x in ("day", "year")), "")
    days = pc.dictionary_encode(whole.fill_null("?"))
    starts = [_day(x, order) if x else [0.0] * len(ORDERS) for x in days.dictionary.to_pylist()]
    hour, half = number("hour"), pc.struct_field(parts, "half")
    # Without a date it may be a duration.
    hour = np.where((hour > 24) & matching(whole, "."), np.inf, hour)
    hour = np.where(matching(half, ".") & (hour == 12), 0, hour)
    hour += 12 * (matching(half, "[pP]") & (hour < 12))
    zone = number("zone")
    zone = zone + np.copysign(np.nan_to_num(number("zone_minute")), zone) / 60
    clock = np.nansum([3600 * hour, 60 * number("minute"), number("second"), -3600 * zone], axis=0)
    clock[np.isinf(clock) | ~matching(texts, ".")] = np.nan
    return np.asarray(
        np.reshape(starts, (-1, len(ORDERS)))[np.asarray(days.indices)] + clock[:, None]
    )


def _is_filled(texts: Any, missing: Any) -> Array:
    return ~np.asarray(pc.is_in(pc.utf8_lower(texts), pa.array(missing_among_values(missing))))


class Dates:
    """A column, read as dates as far as it can be. A given `order` is the only one tried."""

    def __init__(self, cells: Cells, order: str | None, missing: Any) -> None:
        texts, self._codes, counts = cells.distinct
        self._moments = dict(zip(ORDERS, _moments(texts, order).T))
        self._is_filled = _is_filled(texts, missing)
        is_date = ~np.isnan(list(self._moments.values())).all(axis=0)
        self.are_most = counts[is_date].sum() >= max(
            _LEAST_SHARE * counts[self._is_filled].sum(), 1
        )
        # Those that give every date a reading.
        self.orders = [x for x, y in self._moments.items() if not np.isnan(y[is_date]).any()]
        if "year-first" in self.orders and is_date.any():
            # `15/01/20` is seldom meant so, and not if days would then be years that lie far apart.
            spans = {x: np.ptp(self._moments[x][is_date]) for x in self.orders}
            if spans["year-first"] > 2 * min(spans.values()):
                self.orders.remove("year-first")
        readings = [self._moments[x] for x in self.orders or ORDERS]
        self._is_doubtful = is_date & (np.ptp(readings, axis=0) != 0)
        if order:
            self.orders, self._is_doubtful = [order], np.zeros_like(is_date)

    @staticmethod
    def find(cells: Cells, order: str | None, missing: Any) -> "Dates | None":
        """The dates of a column that has little else."""
        # Most columns fail this, which is far quicker than the rest.
        if not matching(
            cells.head, r"[0-9].*[-/.: 年].*[-/.: ]|^[^.]*[0-9][-/:qQ年]|^[0-9]{8}$|\pL.*[0-9]{2}"
        ).any():
            return None
        head = cells.head.filter(_is_filled(cells.head, missing))
        if np.isnan(_moments(head, order)).all(axis=1).mean() > 0.5:
            return None
        return dates if (dates := Dates(cells, order, missing)).are_most else None

    @property
    def doubtful_row(self) -> int | None:
        """The first whose date depends on an order that the column does not show."""
        return int(self._is_doubtful[self._codes].argmax()) if self._is_doubtful.any() else None

    def read(self, order: str) -> tuple[Array, Array]:
        """The seconds of each row or NaN, and the rows that are filled but are no date."""
        seconds = self._moments[order]
        return seconds[self._codes], np.flatnonzero(
            (self._is_filled & np.isnan(seconds))[self._codes]
        )
