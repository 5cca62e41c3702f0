"""A text as a sequence of characters, and a trigram model to compare others with."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ngraph.data.dataset import DataError
from ngraph.data.files import read_text
from ngraph.util.dtypes import Array

_FEWEST_CHARACTERS = 20
_SAMPLE_CHARACTERS = 50_000


@dataclass(frozen=True)
class Text:
    """Positions in `vocabulary`. The last tenth, from `split` on, is held out."""

    ids: Array
    vocabulary: list[str]

    @property
    def split(self) -> int:
        return len(self.ids) - len(self.ids) // 10


def _encoded(text: str) -> Text:
    codes, ids = np.unique(np.frombuffer(text.encode("utf-32-le"), "<u4"), return_inverse=True)
    return Text(ids.astype(np.int32), [chr(code) for code in codes])


def load_text(path: Path, encoding: str | None, notes: list[str]) -> Text:
    text = unicodedata.normalize("NFC", read_text(path, encoding, notes))
    if len(text) < _FEWEST_CHARACTERS:
        raise DataError(f"{path}: too short to learn from: it has {len(text)} characters")
    return _encoded(text)


def sample_text() -> Text:
    """The start of the language reference that comes with Python, under the PSF licence."""
    from pydoc_data.topics import topics

    return _encoded("".join(topics.values())[:_SAMPLE_CHARACTERS])


def _lookup(keys: Array, values: Array, wanted: Array) -> Array:
    """The values at `wanted` among sorted `keys`, and 0 for those absent."""
    at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[at] == wanted, values[at], 0)


def _interpolated(seen: Array, wanted: Array, size: int, lower: Array) -> Array:
    """Discounted frequencies of n-grams, written in base `size`, with the rest given to `lower`."""
    grams, counts = np.unique(seen, return_counts=True)
    once, twice = (counts == 1).sum(), (counts == 2).sum()
    discount = max(once, 1) / (max(once, 1) + 2 * twice)
    contexts, starts, kinds = np.unique(grams // size, return_index=True, return_counts=True)
    total = _lookup(contexts, np.add.reduceat(counts, starts), wanted // size)
    kept = np.maximum(_lookup(grams, counts, wanted) - discount, 0)
    freed = discount * _lookup(contexts, kinds, wanted // size)
    return np.where(total > 0, (kept + freed * lower) / np.maximum(total, 1), lower)


def trigram_loss(text: Text) -> float:
    """The held-out loss in nats per character, with interpolated Kneser-Ney smoothing."""
    ids, size = text.ids.astype(np.int64), len(text.vocabulary)
    trigrams = (ids[:-2] * size + ids[1:-1]) * size + ids[2:]
    seen, wanted = trigrams[: text.split - 2], trigrams[text.split - 2 :]
    # A shorter n-gram counts once for each character that it has followed.
    bigrams = np.unique(seen) % size**2
    unigrams = np.unique(bigrams) % size
    chance = np.full(len(wanted), 1 / size)
    for order, grams in enumerate((unigrams, bigrams, seen), 1):
        chance = _interpolated(grams, wanted % size**order, size, chance)
    return float(-np.log(chance).mean())
