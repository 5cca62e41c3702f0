"""The order of effects: which writes each read of storage sees, and which write comes last.

Reads and writes are numbered as listed, and a set of them is an integer with those bits set.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

from ngraph.graph.effects import PRINT, SEQUENTIAL, STDOUT, WRITE
from ngraph.graph.op import Op
from ngraph.graph.storage import READ


@dataclass(frozen=True, eq=False)
class Version:
    """What `storage` holds after `write`, made on top of `base`. With neither, its first value."""

    storage: Op
    write: Op | None = None
    base: Version | None = None


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _written_by(op: Op) -> Op | None:
    return op.inputs[1] if op.kind is WRITE else STDOUT if op.kind is PRINT else None


def _replaces_all(write: Op) -> bool:
    return _written_by(write) is not STDOUT and not write.params["slices"]


def refuse_cycle(cycle: Sequence[Op]) -> NoReturn:
    lines = [
        f"  {'read' if op.kind is READ else 'write'} of {(_written_by(op) or op.inputs[0]).name}"
        f" at {op.source.quoted()}"
        for op in cycle
        if op.kind in (READ, WRITE, PRINT)
    ]
    raise ValueError(
        "\n".join(["these effects form a cycle, as each must come before another:", *lines])
        + "\nFix: each op runs once, so build a new one for each place in the order."
    )


class EffectOrder:
    """The order of the effects among `ops`, which are listed each after its inputs."""

    def __init__(self, ops: Sequence[Op]) -> None:
        self.written = dict.fromkeys(filter(None, map(_written_by, ops)), 0)
        self._effects = [
            op
            for op in ops
            if _written_by(op) or (op.kind is READ and op.inputs[0] in self.written)
        ]
        self._numbers = {op: number for number, op in enumerate(self._effects)}
        self._before = [0] * len(self._effects)
        self._rank: dict[int, int] = {}
        self._versions: dict[tuple[Op, int], Version] = {}
        if self._effects:
            self._collect_constraints(ops)
            self._close_constraints()
        writes = [number for number in self._rank if self._effects[number].kind is not READ]
        self._ranked_as_listed = writes == sorted(writes)

    def _collect_constraints(self, ops: Sequence[Op]) -> None:
        touching = dict(self.written)
        for number, op in enumerate(self._effects):
            storage = _written_by(op)
            touching[storage or op.inputs[0]] |= 1 << number
            if storage is not None:
                self.written[storage] |= 1 << number
        # Two reads never conflict.
        rivals = [
            self.written[op.inputs[0]] if op.kind is READ else touching[_written_by(op) or op]
            for op in self._effects
        ]
        needs: dict[Op, int] = {}
        for op in ops:
            earlier = 0
            for item in op.inputs:
                if op.kind is SEQUENTIAL and earlier:
                    for number in _members(needs[item] & ~earlier):
                        self._before[number] |= earlier & rivals[number]
                earlier |= needs[item]
            if op in self._numbers:
                number = self._numbers[op]
                self._before[number] |= earlier & rivals[number]
                earlier |= 1 << number
            needs[op] = earlier

    def _close_constraints(self) -> None:
        """Make `_before` transitive, and rank the effects: as constrained, else as listed."""
        done = 0
        writes_first = sorted(self._numbers.values(), key=lambda n: self._effects[n].kind is READ)
        for root in writes_first:
            path = {} if root in self._rank else {root: None}
            while path:
                current = next(reversed(path))
                waiting = next(_members(self._before[current] & ~done), None)
                if waiting in path:
                    refuse_cycle(
                        [self._effects[n] for n in list(path)[list(path).index(waiting) :]]
                    )
                if waiting is not None:
                    path[waiting] = None
                    continue
                closed = 0
                while uncovered := self._before[current] & ~closed:
                    latest = uncovered.bit_length() - 1
                    closed |= self._before[latest] | 1 << latest
                self._before[current] = closed
                self._rank[current] = len(self._rank)
                done |= 1 << current
                del path[current]

    def _after(self, storage: Op, writes: int) -> Version:
        partial = []
        while (storage, writes) not in self._versions:
            if not writes:
                self._versions[storage, 0] = Version(storage)
                break
            last = writes.bit_length() - 1
            if not self._ranked_as_listed:
                last = max(_members(writes), key=self._rank.__getitem__)
            if _replaces_all(self._effects[last]):
                self._versions[storage, writes] = Version(storage, self._effects[last])
                break
            partial.append((writes, self._effects[last]))
            writes ^= 1 << last
        version = self._versions[storage, writes]
        for writes, write in reversed(partial):
            version = self._versions[storage, writes] = Version(storage, write, version)
        return version

    def seen_by(self, read: Op) -> Version:
        storage = read.inputs[0]
        if storage not in self.written:
            return self._after(storage, 0)
        return self._after(storage, self._before[self._numbers[read]] & self.written[storage])

    def final(self, storage: Op) -> Version:
        return self._after(storage, self.written.get(storage, 0))
