"""The values that ops have been found to have. Each goes when its op does."""

import weakref
from collections import OrderedDict
from typing import NamedTuple

from ngraph.graph.op import Op
from ngraph.util.dtypes import Array

_LEAST_ROOM = 2**28
# A loop over large arrays needs its last few values, or each look would start from the first.
_ROOM_IN_VALUES = 8


class _Entry(NamedTuple):
    owner: "weakref.ref[Op]"
    # One array, or one for each result of a loop or a factorization.
    arrays: list[Array]
    # No property: a call inside `+=` would let the collector change the total meanwhile.
    nbytes: int


def room_for(largest: int) -> int:
    """The bytes that intermediate values may take up, beside a value of that size."""
    return max(_LEAST_ROOM, _ROOM_IN_VALUES * largest)


class KnownValues:
    """An op keeps all earlier ones alive, so only pinned values stay for certain."""

    def __init__(self) -> None:
        # By id, as `==` of ops compares their values.
        self._pinned: dict[int, _Entry] = {}
        self._recent: OrderedDict[int, _Entry] = OrderedDict()
        self._recent_bytes = 0

    def get(self, op: Op) -> list[Array] | None:
        entry = self._pinned.get(id(op)) or self._recent.get(id(op))
        return None if entry is None else entry.arrays

    def is_pinned(self, op: Op) -> bool:
        return id(op) in self._pinned

    def keep(self, op: Op, arrays: list[Array], pinned: bool) -> None:
        key = id(op)
        self._forget(key)
        for array in arrays:
            array.flags.writeable = False
        owner = weakref.ref(op, lambda _: self._forget(key))
        entry = _Entry(owner, arrays, sum(array.nbytes for array in arrays))
        (self._pinned if pinned else self._recent)[key] = entry
        self._recent_bytes += 0 if pinned else entry.nbytes

    def trim(self, room: int) -> None:
        """Drop the values that were used longest ago."""
        while self._recent and self._recent_bytes > room:
            _, oldest = self._recent.popitem(last=False)
            self._recent_bytes -= oldest.nbytes

    def _forget(self, key: int) -> None:
        self._pinned.pop(key, None)
        if (entry := self._recent.pop(key, None)) is not None:
            self._recent_bytes -= entry.nbytes


known_values = KnownValues()
