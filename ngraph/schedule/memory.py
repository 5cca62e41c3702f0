"""Placing temporary buffers in one arena. Buffers that are never live together may overlap."""

from collections.abc import Callable, Set
from typing import NamedTuple

from ngraph.ir.lengths import typical
from ngraph.schedule.ir import Buffer, Nested, Schedule, Step, uses
from ngraph.util.alignment import aligned
from ngraph.util.arena import placed


class Memory(NamedTuple):
    """With open lengths, the offsets and the size are those of a typical call."""

    offsets: dict[Buffer, int]
    size: int
    # For `placed`, with the buffers numbered as in `offsets`.
    events: list[int]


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


def offsets_with(
    schedule: Schedule, room: Callable[[Buffer], int]
) -> tuple[dict[Buffer, int], int]:
    """The offset of each temporary if it gets so many bytes, and the size of the arena."""
    sizes = [aligned(room(x)) for x in schedule.offsets]
    offsets, size = placed(sizes, schedule.events)
    return dict(zip(schedule.offsets, offsets)), size


def plan_memory(steps: list[Step], external: Set[Buffer]) -> Memory:
    moments = [
        [
            x
            for x in dict.fromkeys(moment)
            if not (x in external or x.step_of or x.tile) and x.data is None
        ]
        for moment in timeline(steps)
    ]
    last = {buffer: time for time, moment in enumerate(moments) for buffer in moment}
    numbers: dict[Buffer, int] = {}
    events = []
    for time, moment in enumerate(moments):
        for buffer in moment:
            if buffer not in numbers:
                events.append(numbers.setdefault(buffer, len(numbers)))
        events += [~numbers[buffer] for buffer in moment if last[buffer] == time]
    offsets, size = placed([aligned(typical(x.nbytes)) for x in numbers], events)
    return Memory(dict(zip(numbers, offsets)), size, events)
