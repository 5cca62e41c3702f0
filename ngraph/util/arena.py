"""Giving blocks of memory offsets in one arena, by best fit."""

import bisect
from collections.abc import Sequence


class _Arena:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        fitting = [
            (end - start, n) for n, (start, end) in enumerate(self._gaps) if end - start >= size
        ]
        if fitting:
            position = min(fitting)[1]
            start, end = self._gaps.pop(position)
            if start + size < end:
                self._gaps.insert(position, (start + size, end))
            return start
        start = self._gaps.pop()[0] if self._gaps and self._gaps[-1][1] == self.size else self.size
        self.size = start + size
        return start

    def give_back(self, start: int, end: int) -> None:
        position = bisect.bisect(self._gaps, (start, end))
        if position < len(self._gaps) and self._gaps[position][0] == end:
            end = self._gaps.pop(position)[1]
        if position and self._gaps[position - 1][1] == start:
            position -= 1
            start = self._gaps.pop(position)[0]
        self._gaps.insert(position, (start, end))


def placed(sizes: Sequence[int], events: Sequence[int]) -> tuple[list[int], int]:
    """The offset of each block, and the arena's size. Block `n` lives from event `n` to `~n`."""
    arena, offsets = _Arena(), [0] * len(sizes)
    for event in events:
        if event >= 0:
            offsets[event] = arena.take(sizes[event]) if sizes[event] else 0
        elif sizes[~event]:
            arena.give_back(offsets[~event], offsets[~event] + sizes[~event])
    return offsets, arena.size
