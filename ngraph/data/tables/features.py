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
# Values stray if they are this many times as far from the median as the rest, and are this few.
_STRAY_RATIO, _STRAY_SHARE, _FEWEST_TO_TELL = 8, 0.02, 20
# Each period, and how many of its harmonics are features. Three tell all seven weekdays apart.
_CYCLES = {365.2425 * DAY: 2, 7.0 * DAY: 3, 1.0 * DAY: 2}


def strays(values: Array) -> Array:
    """Which values a wide gap sets apart from all the others, as it does a typo."""
    distances = np.abs(values - np.median(values))
    ranked = np.sort(distances[distances > 0])
    if len(ranked) < _FEWEST_TO_TELL:
        return np.zeros(len(values), bool)
    farthest = ranked[-max(int(_STRAY_SHARE * len(ranked)), 1) - 1 :]
    gaps = np.flatnonzero(farthest[1:] > _STRAY_RATIO * farthest[:-1])
    return np.asarray(distances > (farthest[gaps[0]] if gaps.size else np.inf))


@dataclass(frozen=True)
class Number:
    """A standardised value, and then a feature for each of the fields below that is set."""

    name: str
    mean: float = 0.0
    spread: float = 1.0
    unit: str = ""
    # Values are clipped to these, if the column has heavy tails.
    limits: list[float] | None = None
    # For heavy tails, `(asinh((value - a) / b) - c) / d`, which is like a logarithm.
    asinh: list[float] | None = None
    # For dates: the sine and the cosine of the phase in each of these periods.
    periods: list[float] = field(default_factory=list)
    has_gaps: bool = False
    # The least and the greatest value in training.
    range: list[float] | None = None
    # For dates: the order of their fields, if the training data had one.
    order: str | None = None
    kind: str = "number"

    def limited(self, values: Array) -> Array:
        return values.clip(self.limits[0], self.limits[1]) if self.limits else values

    def features(self, values: Array) -> list[Array]:
        kept = self.limited(values)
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
        is_low = values < min(low - self.spread, self.mean - far)
        return np.flatnonzero(is_low | (values > max(high + self.spread, self.mean + far)))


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
        usual = filled[~strays(filled)]
        if np.ptp(kept := known[(known >= usual.min()) & (known <= usual.max())]):
            known, (mean, spread) = kept, mean_and_spread(kept)
        is_heavy = np.abs(known - mean).max() > _HEAVY_DEVIATIONS * spread
        if is_heavy or usual.size < filled.size:
            found["limits"] = [float(usual.min()), float(usual.max())]
        if is_heavy and column.kind == "number" and len(np.unique(known)) > 2:
            found["asinh"] = _asinh(known)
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


def column_from(fields: dict[str, Any]) -> Number | Category:
    """A column from a checkpoint. Those of release 0.1.0 have no `kind`."""
    if fields.get("categories") is not None:
        return Category(fields["name"], fields["categories"], fields.get("kind", "one-hot"))
    return Number(**{name: x for name, x in fields.items() if name != "categories"})
