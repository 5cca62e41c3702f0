"""How a column's values become features. A checkpoint keeps these classes' fields."""

import dataclasses
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ngraph.data.coding import FAR_DEVIATIONS, mean_and_spread
from ngraph.data.tables.dates import DAY
from ngraph.util.dtypes import Array

# A category beyond the commonest needs more rows, or its vector would learn those few by heart.
_COMMONEST, _ROWS_FOR_OTHERS, _MOST_CATEGORIES = 256, 5, 2**16
# No normal column of any size has values this many deviations out.
_HEAVY_DEVIATIONS = 6
# Values stray if they are this many times as far from the median as the rest. More than three,
# or than one in 10,000, are rare events rather than typos.
_STRAY_RATIO, _MOST_STRAYS, _STRAY_SHARE, _FEWEST_TO_TELL = 8, 3, 1e-4, 20
# Each period, and how many of its harmonics are features. Three tell all seven weekdays apart.
_CYCLES = {365.2425 * DAY: 2, 7.0 * DAY: 3, 1.0 * DAY: 2}


def fence(values: Array) -> list[float] | None:
    """The bounds beyond which a few of these lie far from all the others, as typos do."""
    distances = np.abs(values - (median := np.median(values)))
    ranked = np.sort(distances[distances > 0])
    if len(ranked) < _FEWEST_TO_TELL:
        return None
    count = max(min(len(ranked) // 50, _MOST_STRAYS), int(_STRAY_SHARE * len(ranked)), 1)
    reaches = _STRAY_RATIO * ranked[-count - 1 : -1]
    if not (gaps := np.flatnonzero(ranked[-count:] > reaches)).size:
        return None
    return [float(median - reaches[gaps[0]]), float(median + reaches[gaps[0]])]


def beyond(values: Array, bounds: list[float]) -> Array:
    return np.asarray((values < bounds[0]) | (values > bounds[1]))


@dataclass(frozen=True)
class Number:
    """A standardised value, and then a feature for each of the fields below that is set."""

    name: str
    mean: float = 0.0
    spread: float = 1.0
    unit: str = ""
    # Values beyond these count as missing, if training had typos.
    fence: list[float] | None = None
    # Values are clipped to these, if the column has heavy tails.
    limits: list[float] | None = None
    # For heavy tails, `(asinh((value - a) / b) - c) / d`, which is like a logarithm.
    asinh: list[float] | None = None
    # For dates: the sine and the cosine of the phase in each of these periods.
    periods: list[float] = field(default_factory=list)
    has_gaps: bool = False
    # The least and the greatest value in training.
    range: list[float] | None = None
    # The decimal mark or the order of a date's fields, if the cells of training showed one.
    decimal: str | None = None
    order: str | None = None
    kind: str = "number"

    def features(self, values: Array) -> list[Array]:
        if self.fence:
            values = np.where(beyond(values, self.fence), np.nan, values)
        kept = values.clip(self.limits[0], self.limits[1]) if self.limits else values
        scaled = kept - self.mean
        scaled /= self.spread
        features = [scaled.clip(-1e30, 1e30, out=scaled)]
        if self.asinh:
            centre, scale, mean, spread = self.asinh
            features.append((np.arcsinh((kept - centre) / scale) - mean) / spread)
        for period in self.periods:
            phase = 2 * np.pi * (values % period) / period
            features += [np.sin(phase), np.cos(phase)]
        if (gaps := np.isnan(values)).any():
            features = [np.where(gaps, 0, x) for x in features]
        return [x.astype(np.float32) for x in features + [gaps] * self.has_gaps]

    def far_rows(self, values: Array) -> Array:
        """Those whose values lie far outside the ones of training."""
        low, high = self.range or (self.mean, self.mean)
        far = FAR_DEVIATIONS * self.spread
        near = [min(low - self.spread, self.mean - far), max(high + self.spread, self.mean + far)]
        return np.flatnonzero(beyond(values, near))


def _asinh(known: Array) -> list[float] | None:
    low, median, high = np.quantile(known, [0, 0.5, 1])
    centre = low if 10 * (median - low) < high - median else median
    distances = np.abs(known - centre)
    scale = np.quantile(distances[distances > 0], 0.05)
    return [float(centre), float(scale), *mean_and_spread(np.arcsinh((known - centre) / scale))]


def _periods(seconds: Array) -> list[float]:
    """Those that the dates span, and within which they vary."""
    span, is_daily = np.ptp(seconds), not np.ptp(seconds % DAY)
    # Times without a date span less than a day.
    spans = [span >= 360 * DAY, span >= 14 * DAY, span >= DAY or 0 <= seconds.max() < DAY]
    days = np.unique(seconds // DAY)
    is_close = len(days) > 1 and np.diff(days).min() < 7
    varies = [len(days) > 2 * span / (365 * DAY), is_close, not is_daily]
    cycles = (x for x, *fits in zip(_CYCLES.items(), spans, varies) if all(fits))
    return [period / (n + 1) for period, harmonics in cycles for n in range(harmonics)]


def fit_number(column: Number, values: Array, training: Array, is_plain: bool) -> Number:
    """`column` with its scaling, from values that vary. `is_plain` leaves heavy tails alone."""
    gaps = np.isnan(training)
    known = training[~gaps] if gaps.any() else training
    mean, spread = mean_and_spread(known)
    found: dict[str, Any] = {"has_gaps": known.size < training.size}
    # A typo among the held-out rows would ruin the score, so they are looked at too.
    farthest = max(np.nanmax(values) - mean, mean - np.nanmin(values)) / spread
    # One of n values lies at most the root of n deviations out.
    if not is_plain and farthest > min(_HEAVY_DEVIATIONS, known.size**0.5 / 2):
        filled = values[~np.isnan(values)]
        if (bounds := fence(filled)) and np.ptp(kept := known[~beyond(known, bounds)]):
            found["fence"], known, (mean, spread) = bounds, kept, mean_and_spread(kept)
            filled = filled[~beyond(filled, bounds)]
        # A trend in time must go on.
        if column.kind == "number" and np.abs(known - mean).max() > _HEAVY_DEVIATIONS * spread:
            found["limits"] = [float(filled.min()), float(filled.max())]
            found["asinh"] = _asinh(known) if len(np.unique(known)) > 2 else None
    if column.kind == "date":
        found["periods"] = _periods(known)
    extremes = [float(known.min()), float(known.max())]
    return dataclasses.replace(column, mean=mean, spread=spread, range=extremes, **found)


@dataclass(frozen=True)
class Category:
    """A code from 1 for each of `categories`, or 0 for none of them."""

    name: str
    categories: list[str]
    # Runs that began with release 0.1.0 have the kind "one-hot", with a feature for each category.
    kind: str = "category"

    def features(self, codes: Array) -> list[Array]:
        if self.kind == "category":
            return [codes.astype(np.float32)]
        return [(codes == n + 1).astype(np.float32) for n in range(len(self.categories))]


def common_categories(counts: Counter[str]) -> list[str]:
    ranked = enumerate(counts.most_common(_MOST_CATEGORIES))
    return [
        key for n, (key, count) in ranked if count >= (2 if n < _COMMONEST else _ROWS_FOR_OTHERS)
    ]


def columns_of(how: dict[str, Any]) -> list[Number | Category]:
    """Those of a checkpoint. In release 0.1.0 they had no `kind`, and shared one decimal mark."""
    return [
        Category(x["name"], x["categories"], x.get("kind", "one-hot"))
        if x.get("categories") is not None
        else Number(
            **{"decimal": how["decimal"]} | {k: v for k, v in x.items() if k != "categories"}
        )
        for x in how["columns"]
    ]
