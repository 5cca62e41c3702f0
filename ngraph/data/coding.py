"""How a file's values become a model's inputs and targets. A checkpoint keeps this as JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ngraph.data.dataset import DataError, Dataset, Examples
from ngraph.util.dtypes import Array

_FEW_VALUES = 20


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
    path: Path, features: Array, targets: Array, held_out: Array, is_classes: bool, **how: Any
) -> Coded:
    """The examples split by the mask `held_out`. `how` holds more fields of the coding."""
    classes = None
    if (targets == targets[0]).all():
        [name] = _class_labels(targets[:1])[1]
        raise DataError(f"{path}: the target is always {name!r}, so there is nothing to learn")
    if is_classes:
        targets, classes = _class_labels(targets)
    else:
        mean, spread = mean_and_spread(targets[~held_out].astype(np.float64))
        targets = (targets - mean) / spread
        how |= {"target_mean": mean, "target_spread": spread}
    parts = (Examples(features[part], targets[part]) for part in (~held_out, held_out))
    return Coded(Dataset(*parts), Coding(list(features.shape[1:]), classes, **how))


def feature_scaling(features: Array) -> dict[str, list[float]]:
    """Pixels share one scale, but the columns of a matrix may each be in another unit."""
    if features.ndim == 2 and features.dtype != np.uint8:
        pairs = [mean_and_spread(column.astype(np.float64)) for column in features.T]
    else:
        pairs = [mean_and_spread(features[:: max(len(features) // 4096, 1)].astype(np.float64))]
    return {"mean": [mean for mean, _ in pairs], "spread": [spread for _, spread in pairs]}
