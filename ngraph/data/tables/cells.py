"""A column's cells, which stay in Arrow's memory."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngraph.util.dtypes import Array

_HEAD_CELLS = 100


def matching(texts: Any, pattern: str) -> Array:
    """Which texts hold a match of the regular expression."""
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def floats(values: Any) -> Array:
    """Numbers, or texts that are all plain numbers, with NaN for a null."""
    return np.asarray(pc.cast(values, pa.float64(), safe=False))


def as_texts(values: Any) -> Any:
    """Without surrounding spaces, and empty for a null."""
    return pc.utf8_trim_whitespace(pc.cast(values, pa.string())).fill_null("")


class Distinct(NamedTuple):
    """The different cells in order of appearance, each row's place among them, and their counts."""

    texts: Any
    codes: Array
    counts: Array

    def first_row(self, chosen: Array) -> int:
        return int(chosen[self.codes].argmax())


class Cells:
    """Texts, or numbers if the file has types. An empty cell is null."""

    def __init__(self, values: Any) -> None:
        self.values = values

    def __getitem__(self, row: int) -> str:
        return str(as_texts(pa.array([self.values[row].as_py()]))[0])

    @cached_property
    def head(self) -> Any:
        """The first cells that are filled, from which to guess what is worth trying."""
        return as_texts(self.values.drop_null()[:_HEAD_CELLS]).combine_chunks()

    @cached_property
    def distinct(self) -> Distinct:
        encoded = pc.dictionary_encode(self.values, null_encoding="encode").combine_chunks()
        codes = np.asarray(encoded.indices)
        return Distinct(as_texts(encoded.dictionary), codes, np.bincount(codes))
