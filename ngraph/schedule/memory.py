"""Placing temporary buffers in one arena. Buffers that are never live together may overlap."""

import bisect
from collections.abc import Set

from ngraph.schedule.ir import Buffer, Nested, Step, uses
from ngraph.util.alignment import aligned


def timeline(steps: list[Step]) -> list[list[Buffer]]:
    """The memory in use at each moment. What a nested step is given lives through all of it."""
    moments = []
    for step in steps:
        own = [buffer.memory for buffer, _ in uses(step)]
        moments.append(own)
        if isinstance(step, Nested):
            moments += [moment for body in step.bodies for moment in timeline(body)]
            moments.append(own)
    return moments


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


def plan_memory(steps: list[Step], external: Set[Buffer]) -> tuple[dict[Buffer, int], int]:
    """The offset of each temporary, and the size of the arena."""
    moments = [
        [
            x
            for x in dict.fromkeys(moment)
            if not (x in external or x.step_of or x.tile) and x.data is None
        ]
        for moment in timeline(steps)
    ]
    last = {buffer: time for time, moment in enumerate(moments) for buffer in moment}
    arena = _Arena()
    offsets: dict[Buffer, int] = {}
    for time, moment in enumerate(moments):
        for buffer in moment:
            if buffer not in offsets:
                offsets[buffer] = arena.take(aligned(buffer.nbytes)) if buffer.nbytes else 0
        for buffer in moment:
            if last[buffer] == time and buffer.nbytes:
                arena.give_back(offsets[buffer], offsets[buffer] + aligned(buffer.nbytes))
    return offsets, arena.size
