"""How a file's values become a model's inputs and targets. A checkpoint keeps this as JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ngraph.data.dataset import DataError, Dataset, Examples
from ngraph.util.dtypes import Array

_FEW_VALUES = 20
# A value this many deviations from the mean of training draws a note in prediction.
FAR_DEVIATIONS = 8


@dataclass(frozen=True)
class Coding:
    # Of one example.
    shape: list[int]
    # The names of the classes, or the characters of a text. None in regression.
    classes: list[str] | None
    # One for all features, or one for each.
    mean: list[float] = field(default_factory=lambda: [0.0])
    spread: list[float] = field(default_factory=lambda: [1.0])
    target_mean: float = 0.0
    target_spread: float = 1.0
    # For a table: its columns, and how its numbers were written.
    table: dict[str, Any] | None = None
    is_image_files: bool = False

    @property
    def lookups(self) -> list[int]:
        """The number of categories for each of the last features, which are codes."""
        columns = self.table["columns"] if self.table else ()
        return [len(x["categories"]) for x in columns if x.get("kind") == "category"]

    def scaled(self, features: Array) -> Array:
        return np.asarray((features - np.asarray(self.mean)) / np.asarray(self.spread))


@dataclass(frozen=True)
class Coded:
    """Examples with their coding. Features are not scaled yet; regression targets are."""

    data: Dataset
    coding: Coding


def mean_and_spread(values: Array) -> tuple[float, float]:
    # Rounding can give a constant a tiny deviation, which must not become the unit.
    return float(values.mean()), float(values.std()) if np.ptp(values) else 1.0


def has_shrunk(values: Array, spread: float) -> bool:
    """Whether many values differ, but by far less than the `spread` of training."""
    return values.size >= _FEW_VALUES and 0 < values.std(dtype=np.float64) < spread / 30


def note_surprises(source: object, features: Array, coding: Coding, notes: list[str]) -> None:
    """Say where arrays to predict from lie far from those of training."""
    sample = features[:: max(len(features) // 4096, 1)]
    if len(coding.mean) == 1:
        [mean], [spread], own = coding.mean, coding.spread, mean_and_spread(sample.astype(float))
        has_moved = abs(own[0] - mean) > 3 * spread or own[1] > FAR_DEVIATIONS * spread
        if has_moved or has_shrunk(sample, spread):
            notes.append(
                f"{source}: its values have mean {own[0]:.3g} and deviation {own[1]:.3g}, but "
                f"those of training had {mean:.3g} and {spread:.3g}; are they on another scale?"
            )
        return
    for column, (mean, spread) in enumerate(zip(coding.mean, coding.spread)):
        if (is_far := np.abs(features[:, column] - mean) > FAR_DEVIATIONS * spread).any():
            notes.append(
                f"{source}: column {column} lies far from its mean of training in row "
                f"{is_far.argmax()} and others, {is_far.sum():,} in all; predictions may be wild"
            )
        elif has_shrunk(sample[:, column], spread):
            notes.append(f"{source}: column {column} varies far less than in training")


def looks_like_classes(targets: Array) -> bool:
    """Whether numbers are likelier labels than amounts: two values, or a few that repeat."""
    values = np.unique(targets)
    are_few = len(values) <= min(_FEW_VALUES, len(targets) / 2)
    return len(values) <= 2 or (are_few and not (values % 1).any())


def _class_labels(targets: Array) -> tuple[Array, list[str]]:
    """Labels from 0, and the name of each."""
    values, labels = np.unique(targets, return_inverse=True)
    if values.dtype.kind == "f":
        return labels.astype(np.int32), [
            np.format_float_positional(x + 0, trim="-") for x in values
        ]
    return labels.astype(np.int32), [str(x) for x in values]


def hold_out(path: Path, targets: Array) -> Array:
    """A mask of a fifth of the examples, spread evenly over the targets and the same every time."""
    if len(targets) < 5:
        raise DataError(f"{path}: too few examples: {len(targets)}, and every fifth is held out")
    order = np.random.RandomState(0).permutation(len(targets))
    mask = np.zeros(len(targets), bool)
    mask[order[np.argsort(targets[order], kind="stable")][4::5]] = True
    return mask


def coded(
    path: Path,
    features: tuple[Array, Array],
    targets: Array,
    held_out: Array,
    is_classes: bool,
    names: list[str] | None = None,
    **how: Any,
) -> Coded:
    """The training and test `features`, with their targets as the mask `held_out` splits them.

    With `names`, the targets are places among those. `how` holds more fields of the coding.
    """
    classes = None
    if (targets == targets[0]).all():
        [name] = names or _class_labels(targets[:1])[1]
        raise DataError(f"{path}: the target is always {name!r}, so there is nothing to learn")
    if is_classes:
        targets, classes = (targets.astype(np.int32), names) if names else _class_labels(targets)
    else:
        mean, spread = mean_and_spread(targets[~held_out].astype(np.float64))
        targets = (targets - mean) / spread
        how |= {"target_mean": mean, "target_spread": spread}
    parts = map(Examples, features, (targets[~held_out], targets[held_out]))
    return Coded(Dataset(*parts), Coding(list(features[0].shape[1:]), classes, **how))


def feature_scaling(features: Array) -> dict[str, list[float]]:
    """Pixels share one scale, but the columns of a matrix may each be in another unit."""
    if features.ndim == 2 and features.dtype != np.uint8:
        pairs = [mean_and_spread(column.astype(np.float64)) for column in features.T]
    else:
        pairs = [mean_and_spread(features[:: max(len(features) // 4096, 1)].astype(np.float64))]
    return {"mean": [mean for mean, _ in pairs], "spread": [spread for _, spread in pairs]}
