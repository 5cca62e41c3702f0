"""Labelled examples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ngraph.data.batches import batch_positions
from ngraph.util.dtypes import Array


class DataError(ValueError):
    """A file cannot be used. The message is one line, with the file and the cause."""


@dataclass(frozen=True)
class Examples:
    """One example for each position of the first dimension. Labels count from 0."""

    features: Array
    labels: Array

    def __len__(self) -> int:
        return len(self.labels)

    def batches(
        self, size: int, shuffle: np.random.Generator | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Every example once. The last batch may be short."""
        for picked in batch_positions(len(self), size, shuffle):
            yield self.features[picked], self.labels[picked]


@dataclass(frozen=True)
class Dataset:
    train: Examples
    test: Examples

    @property
    def classes(self) -> int:
        return int(max(self.train.labels.max(), self.test.labels.max())) + 1
