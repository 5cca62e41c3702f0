"""Turning a table's codes of categories into vectors, for any recipe's network."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

import ngraph as ng
from ngraph import nn
from ngraph.ops.views import regroup

_WIDEST = 16
# Small, so that a category that training has hardly seen says little.
_DEVIATION = 0.1


def _width(categories: int) -> int:
    return min(1 << (categories - 1).bit_length(), _WIDEST)


def _first_vectors(categories: int) -> np.ndarray:
    """Zeros for no category, and then one-hot rows if there is room for them."""
    if categories <= _WIDEST:
        return np.eye(categories + 1, _width(categories), -1)
    return np.vstack([np.zeros(_WIDEST), np.random.normal(0, _DEVIATION, (categories, _WIDEST))])


def looked_up_length(features: int, sizes: Sequence[int]) -> int:
    return features - len(sizes) + sum(map(_width, sizes))


class Lookups(ng.Module):
    """Calls `network` on `(N, F)` with a learned vector in the place of each of the last features.

    Those are codes, from 0 up to `sizes`. Neighbours whose vectors are as wide share one lookup.
    """

    def __init__(
        self,
        network: Callable[[ng.Op], ng.Op],
        sizes: Sequence[int],
        dtype: np.dtype,
        weights: np.dtype,
    ) -> None:
        self.network, self._dtype = network, dtype
        self._groups = [list(group) for _, group in groupby(sizes, _width)]
        tables = (np.vstack(list(map(_first_vectors, group))) for group in self._groups)
        self.lookups = [
            nn.Embedding.from_pretrained(x.astype(weights), freeze=False) for x in tables
        ]

    def __call__(self, x: ng.Op) -> ng.Op:
        start = len(x.axes[1]) - sum(map(len, self._groups))
        parts = [x[:, :start]] if start else []
        for sizes, lookup in zip(self._groups, self.lookups):
            codes = ng.cast(x[:, start : (start := start + len(sizes))], np.int32)
            first_rows = np.cumsum([0, *(size + 1 for size in sizes[:-1])])
            vectors = lookup(codes + ng.constant(first_rows, codes.axes[1:], np.int32))
            joined = ng.make_axis(len(sizes) * lookup.embedding_dim, "F")
            parts.append(regroup(vectors, vectors.axes[1:], [joined]))
        whole = ng.concatenate([ng.cast(part, self._dtype) for part in parts], "F")
        # A neon layer's weights take this axis, so it must be a plain one.
        return self.network(ng.cast_axes(whole, [x.axes[0], ng.make_axis(len(whole.axes[1]), "F")]))
