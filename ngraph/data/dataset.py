"""Labelled examples."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ngraph.data.batches import batch_positions
from ngraph.util.dtypes import Array


class DataError(ValueError):
    """A file cannot be used. The message is one line, with the file and the cause."""


def shown(text: str) -> str:
    """A user's text as it appears in a message: quoted, short and on one line."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: Sequence[str]) -> str:
    if len(names) > 20:
        return f"{listed(names[:10])}, ..., {listed(names[-5:])}"
    return ", ".join(map(shown, names))


class Lazy(ABC):
    """An array of features that is read a batch at a time."""

    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def gathered(self, batches: Iterable[Array]) -> Iterator[Array]:
        """The examples at each array of positions. Later batches are read meanwhile."""

    @abstractmethod
    def digest(self) -> bytes:
        """A hash of the values."""


def gathered(features: Array | Lazy, batches: Iterable[Array]) -> Iterator[Array]:
    if isinstance(features, Lazy):
        return features.gathered(batches)
    return (features.take(positions, axis=0) for positions in batches)


@dataclass(frozen=True)
class Examples:
    """One example for each position of the first dimension. Labels count from 0."""

    # An array, or one that is `Lazy`.
    features: Any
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
