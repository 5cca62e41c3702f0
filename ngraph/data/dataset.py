"""Labelled examples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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
        order = np.arange(len(self)) if shuffle is None else shuffle.permutation(len(self))
        for start in range(0, len(self), size):
            picked = order[start : start + size]
            yield self.features[picked], self.labels[picked]


@dataclass(frozen=True)
class Dataset:
    train: Examples
    test: Examples

    @property
    def classes(self) -> int:
        return int(max(self.train.labels.max(), self.test.labels.max())) + 1
