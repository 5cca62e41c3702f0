"""Removing needless memory traffic. This is what makes an update happen in place."""

import math
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from ngraph.ir.affine import Affine, Index, compose
from ngraph.schedule.ir import Access, Buffer, Load, Stage, Step, subexpressions, uses


def drop_unread_stores(steps: list[Step], temporaries: Set[Buffer]) -> list[Step]:
    """Values that only their own stage uses never reach memory."""
    read: set[Buffer] = set()
    kept = []
    for step in reversed(steps):
        if isinstance(step, Stage):
            step.stores = [
                s for s in step.stores if s.buffer in read or s.buffer not in temporaries
            ]
            if not step.stores:
                continue
        read.update(buffer.memory for buffer, writes in uses(step) if not writes)
        kept.append(step)
    return kept[::-1]


def _destination(step: Stage) -> tuple[Buffer, Index] | None:
    """If `step` copies all of a buffer: that buffer, and where each of its elements goes."""
    [store] = step.stores
    load = store.args[0]
    if not isinstance(load, Load) or load.is_indirect or load.guards:
        return None
    pairs = enumerate(zip(load.index, load.buffer.shape))
    dims = {i.plain_dim: (Affine.of(n), length) for n, (i, length) in pairs if length != 1}
    own = [dims.pop(dim, None) for dim in range(len(step.extents))]
    if dims or math.prod(step.extents) != math.prod(load.buffer.shape):
        return None
    inverse = [x[0] for x, extent in zip(own, step.extents) if x and x[1] == extent]
    return (load.buffer, compose(store.index, inverse)) if len(inverse) == len(own) else None


def store_parts_in_place(
    steps: list[Step], placing: Sequence[Stage], temporaries: Set[Buffer]
) -> list[Step]:
    """Where one of `placing` copies a temporary into a larger one, keep it there from the start."""
    accesses: dict[Buffer, list[Access]] = defaultdict(list)
    fixed: set[Buffer] = set()
    for step in steps if placing else ():
        if isinstance(step, Stage):
            for x in step.accesses:
                accesses[x.buffer].append(x)
            fixed.update(x.buffer for x in step.accesses if x.is_indirect or step.blockwise)
        else:
            fixed.update(x for x, _ in uses(step))
    needless: set[Step] = set()
    for step in placing:
        if (found := _destination(step)) is None:
            continue
        part, place = found
        if part in temporaries and part not in fixed and part.order is None:
            whole = step.stores[0].buffer
            for x in accesses[part]:
                x.buffer, x.index = whole, compose(place, x.index)
            accesses[whole] += accesses.pop(part)
            needless.add(step)
    return [step for step in steps if step not in needless]


def _copied(step: Step) -> tuple[Buffer, Buffer] | None:
    """The source and the target, if all that `step` does is copy a whole buffer."""
    if not isinstance(step, Stage) or step.core or len(step.stores) != 1:
        return None
    [store] = step.stores
    load = store.args[0]
    if not isinstance(load, Load) or load.args or load.index != store.index:
        return None
    whole = sorted(step.extents) == sorted(n for n in store.buffer.shape if n != 1)
    return (
        (load.buffer, store.buffer) if whole and load.buffer.shape == store.buffer.shape else None
    )


def _is_reshaped(buffer: Buffer) -> bool:
    return buffer.shape != buffer.memory.shape


def _reads_only_where_it_writes(step: Step, old: Buffer, new: Buffer) -> bool:
    if not isinstance(step, Stage):
        return False
    if step.core and any(
        isinstance(x, Load) and x.buffer.memory is old for x in subexpressions([step.core])
    ):
        return False
    touching = [access for access in step.accesses if access.buffer.memory in (old, new)]
    return all(
        access.index == touching[0].index and not _is_reshaped(access.buffer) for access in touching
    )


@dataclass
class _Life:
    """The positions of the steps that touch one piece of memory."""

    touched: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)


def elide_copies(steps: list[Step], temporaries: Set[Buffer]) -> list[Step]:
    """Where a temporary is copied, compute it in the copy's target, if no one could tell."""
    lives: dict[Buffer, _Life] = {}
    for position, step in enumerate(steps):
        for buffer, writes in uses(step):
            life = lives.setdefault(buffer.memory, _Life())
            life.touched.add(position)
            if writes:
                life.written.add(position)

    copies = {position: pair for position, step in enumerate(steps) if (pair := _copied(step))}
    for position, (source, target) in copies.items():
        if _is_reshaped(source):
            continue
        source, target = source.memory, target.memory
        if source is target or source not in temporaries:
            continue
        own, other = lives[source], lives[target]
        start = min(own.written)
        if max(own.touched) > position and max(own.written | other.written) > position:
            continue
        if any(start < at < position for at in other.touched):
            continue
        if start in other.touched and not _reads_only_where_it_writes(steps[start], target, source):
            continue
        # Between two temporaries the older lives on, which keeps chains of aliases short.
        kept, merged = (source, target) if target in temporaries else (target, source)
        merged.alias_of = kept
        lives[kept].touched |= lives[merged].touched
        lives[kept].written |= lives[merged].written
    needless = {at for at, (source, target) in copies.items() if source.memory is target.memory}
    return [step for position, step in enumerate(steps) if position not in needless]
