"""A check that the kernel IR is well formed."""

from collections.abc import Iterator, Sequence

from ngraph.ir.lengths import typical
from ngraph.ir.passes.verify import MalformedIR
from ngraph.schedule import ir
from ngraph.schedule.ir import INDIRECT, Buffer, Kernel, Schedule, Stage, Step
from ngraph.schedule.memory import timeline
from ngraph.schedule.tiling import span_of


def _stage_faults(stage: Stage) -> Iterator[str]:
    if sorted(stage.order) != list(range(len(stage.extents))):
        yield f"the loop order {stage.order} is not one of {stage.extents}"
    for access in stage.accesses:
        if access.dtype != access.buffer.dtype or len(access.index) != len(access.buffer.shape):
            yield f"an access does not have the type of {access.buffer.node}"
        if INDIRECT in access.dims and not access.is_indirect:
            yield f"an index of {access.buffer.node} lacks its indirect position"
        elif not access.is_indirect and not getattr(access, "guards", ()):
            for coordinate, length in zip(access.index, access.buffer.shape):
                if not coordinate.typically_within(length, stage.extents):
                    yield f"{coordinate} over {stage.extents} leaves {access.buffer.node}"


def _tile_faults(kernel: Kernel) -> Iterator[str]:
    """Tiles run at the same time, so each must keep to its own part of all that is written."""
    written = {x.memory for x, writes in ir.uses(kernel) if writes}
    for loop in kernel.loops:
        first: dict[Buffer, tuple[Stage, object]] = {}
        for stage, dim in zip(kernel.stages, loop.dims):
            if dim is None or dim >= stage.rank or stage.extents[dim] % loop.length:
                yield f"dim {dim} of {stage.extents} cannot be cut into {loop.length} parts"
                continue
            for access in (x for x in stage.accesses if x.buffer.memory in written):
                span = span_of(access, stage, dim)
                other, theirs = first.setdefault(access.buffer.memory, (stage, span))
                if other is not stage and (span is None or span != theirs):
                    yield f"tiles share elements of {access.buffer.node}"


def _flow_faults(steps: Sequence[Step], filled: set[Buffer]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Kernel):
            yield from _flow_faults(step.stages, filled)
            continue
        for buffer, writes in sorted(ir.uses(step), key=lambda use: use[1]):
            is_given = buffer.memory.data is not None or buffer.memory.step_of or not buffer.nbytes
            if not (writes or is_given or buffer.memory in filled):
                yield f"{buffer.node} is read before it is written"
            filled.add(buffer.memory)
        for body in getattr(step, "bodies", ()):
            yield from _flow_faults(body, filled)


def _arena_faults(schedule: Schedule) -> Iterator[str]:
    moments, offsets = timeline(schedule.steps), schedule.offsets
    last = {x: time for time, moment in enumerate(moments) for x in moment}
    live: set[Buffer] = set()
    for time, moment in enumerate(moments):
        for new in (x for x in moment if x in offsets and x.nbytes and x not in live):
            start, end = offsets[new], offsets[new] + typical(new.nbytes)
            overlaps = any(
                offsets[x] < end and start < offsets[x] + typical(x.nbytes) for x in live
            )
            if overlaps or end > schedule.arena_bytes:
                yield f"{new.node} has no room of its own in the arena"
            live.add(new)
        live -= {x for x in moment if last[x] == time}


def verify(schedule: Schedule) -> None:
    faults = [*_flow_faults(schedule.steps, {*schedule.arguments, *schedule.state})]
    for kernel in schedule.kernels:
        faults += [fault for stage in kernel.stages for fault in _stage_faults(stage)]
        faults += _tile_faults(kernel)
    if faults := [*faults, *_arena_faults(schedule)]:
        raise MalformedIR(f"in the kernel IR: {'; '.join(faults)}")
