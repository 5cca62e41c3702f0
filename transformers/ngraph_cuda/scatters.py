"""A scatter of many rows, by sorted segments. It needs no atomics, so its bits are repeatable.

The updates are sorted by their row, and then by their place. A thread sums one column over a chunk
of them. Where a row reaches into later chunks, a last launch adds those chunks' sums in order.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ngraph.ir.affine import Affine
from ngraph.ir.lengths import is_open, typical
from ngraph.schedule.geometry import Geometry, size_of
from ngraph.schedule.ir import Buffer, Kernel, Stage
from ngraph.schedule.target import Target
from ngraph_cuda.point import Point
from ngraph_cuda.source import THREADS, WARP, Body, Emitter, Loops, type_name
from ngraph_cuda.stages import loops_of
from ngraph_cuda.target import busy_blocks

# The sorted runs that a launch merges into one.
_WAYS = 16
_MOST_UPDATES = 2**32


@dataclass(eq=False)
class SortedScatter(Kernel):
    """Its scratch holds two lists of keys, and a sum for each chunk and column."""

    chunk: int = field(kw_only=True)


def _loops(geometry: Geometry) -> tuple[Loops, Loops]:
    """The columns, which share their indices, and the updates."""
    independent, ordered = loops_of(geometry, geometry.stage.extents)
    varying = geometry.dims[geometry.stage.stores[0].args[1]]
    columns = [loop for loop in independent if loop[0] not in varying]
    return columns, [*(loop for loop in independent if loop not in columns), *ordered]


def sorted_scatter(stage: Stage, target: Target) -> SortedScatter | None:
    """None if the stage is no scatter, or if threads may as well walk its updates in order."""
    if stage.core or stage.rank == len(stage.extents) or not stage.stores[0].is_indirect:
        return None
    [store], geometry = stage.stores, Geometry(stage)
    lines, steps = map(size_of, loops_of(geometry, stage.extents))
    columns, updates = map(size_of, _loops(geometry))
    is_long = is_open(steps) or steps > max(target.task_work // 256, 2)
    # Lines with indices of their own may be enough to fill the device.
    if not is_long or (updates != steps and typical(lines) >= WARP * busy_blocks(target)):
        return None
    chunk, key = min(32, max(target.task_work // 8, 2)), np.dtype(np.uint64)
    kinds = [(updates, key)] * 2 + [(-(-updates // chunk) * columns, store.dtype)] * store.adds
    scratch = [Buffer(store.buffer.node, (n,), x, is_copy=True).pinned() for n, x in kinds]
    return SortedScatter([stage], scratch=scratch, chunk=chunk)


class _Launch:
    """A key has a row's start in its high bits, and the number of the update in the others."""

    def __init__(self, kernel: SortedScatter, body: Body, block: str) -> None:
        [stage] = kernel.stages
        self.body, self.block, self.kernel, [self.store] = body, block, kernel, stage.stores
        self.origin = Point(body, Geometry(stage))
        self.columns, self.updates = _loops(self.origin.geometry)
        self.count, self.arrays = size_of(self.updates), [body.arrays[x] for x in kernel.scratch]
        self.shift = body.let("int", f"64 - __clzll({self.count})")
        self.item = body.let("I", f"{block} * {THREADS} + thread")

    def sort_blocks(self) -> int:
        body, key = self.body, self.body.let("u64", "~0ull")
        with body.block(f"if ({self.item} < {self.count})"):
            point = self.origin.at(self.item, self.updates)
            row = point.distance(self.store, 0, *point.evaluate(self.store.args[1:]))
            body.add(f"{key} = u64({row}) << {self.shift} | u64({self.item});")
        rank = body.let("I", f"rank_in_block({key}, {body.reduction_memory(np.dtype(np.uint64))})")
        with body.block(f"if ({self.item} < {self.count})"):
            body.add(f"{self.arrays[0]}[{self.block} * {THREADS} + {rank}] = {key};")
        return -(-self.count // THREADS)

    def merge(self, turn: int) -> int:
        ends, run = f"{self.arrays[turn % 2]}, {self.arrays[1 - turn % 2]}", THREADS * _WAYS**turn
        with self.body.block(f"if ({self.item} < {self.count})"):
            self.body.add(f"merge_runs({ends}, {self.count}, {run}, {_WAYS}, {self.item});")
        return -(-self.count // THREADS)

    def each_chunk(self, turns: int, work: Callable[["_Launch", str, Point], None]) -> int:
        """Call `work` with the first place of this thread's chunk, and the point of its column."""
        body, chunks = self.body, -(-self.count // self.kernel.chunk)
        self._keys, width = self.arrays[turns % 2], size_of(self.columns)
        with body.block(f"if ({self.item} < {chunks * width})"):
            chunk, column = body.digits(self.item, [chunks, width])
            start = body.let("I", f"{chunk} * {self.kernel.chunk}")
            work(self, start, self.origin.at(column, self.columns))
        return -(-chunks * width // THREADS)

    def _row(self, place: str) -> str:
        return f"({self._keys}[{place}] >> {self.shift})"

    def _continues(self, start: str, row: str) -> str:
        """Whether `row` has an update before the place `start`."""
        return f"({start} > 0 && {self._row(f'{start} - 1')} == {row})"

    def _target(self, column: Point, row: str) -> str:
        address, memory = column.geometry.addresses[self.store], self.store.buffer.memory
        return f"{self.body.arrays[memory]}[I({row}) + {column.value_of(Affine(address.terms))}]"

    def _add(self, column: Point, row: str, total: str) -> None:
        place = self._target(column, row)
        self.body.add(f"{place} = f_add({place}, {total});")

    def sum_chunk(self, start: str, column: Point) -> None:
        body, count, type_ = self.body, self.count, type_name(self.store.dtype)
        stop = body.let("I", f"f_min<I>({start} + {self.kernel.chunk}, {count})")
        total = body.let(type_, "{}")
        with body.loop(start, stop) as place:
            row = body.let("u64", self._row(place))
            number = body.let("I", f"{self._keys}[{place}] ^ {row} << {self.shift}")
            is_last = f"{place} + 1 == {count} || {self._row(f'{place} + 1')} != {row}"
            [value] = column.at(number, self.updates).evaluate(self.store.args[:1])
            if not self.store.adds:
                body.add(f"if ({is_last}) {self._target(column, row)} = {value};")
                return
            body.add(f"{total} = f_add({total}, {value});")
            with body.block(f"if ({place} + 1 == {stop} || {is_last})"):
                with body.block(f"if {self._continues(start, row)}"):
                    body.add(f"{self.arrays[2]}[{self.item}] = {total};")
                with body.block("else"):
                    self._add(column, row, total)
                body.add(f"{total} = {{}};")

    def add_later_chunks(self, start: str, column: Point) -> None:
        body, chunk, row = self.body, self.kernel.chunk, self.body.let("u64", self._row(start))
        is_second = (
            f"{self._continues(start, row)} && !{self._continues(f'{start} - {chunk}', row)}"
        )
        with body.block(f"if ({is_second})"):
            following = f"{row} + 1 << {self.shift}"
            stop = body.let(
                "I", f"first_at_least({self._keys}, {start}, {self.count}, {following})"
            )
            total = body.let(type_name(self.store.dtype), "{}")
            with body.loop(0, f"({stop} - {start} + {chunk - 1}) / {chunk}", unroll=8) as n:
                part = f"{self.arrays[2]}[{self.item} + {n} * {size_of(self.columns)}]"
                body.add(f"{total} = f_add({total}, {part});")
            self._add(column, row, total)


def scatter_launches(kernel: SortedScatter) -> list[Emitter]:
    [updates] = kernel.scratch[0].shape
    most, turns = _MOST_UPDATES if is_open(updates) else updates, 0
    while THREADS * _WAYS**turns < most:
        turns += 1
    sums = [_Launch.sum_chunk, _Launch.add_later_chunks][: 1 + kernel.stages[0].stores[0].adds]
    steps: list[Callable[[_Launch], int]] = [
        _Launch.sort_blocks,
        *(functools.partial(_Launch.merge, turn=turn) for turn in range(turns)),
        *(functools.partial(_Launch.each_chunk, turns=turns, work=work) for work in sums),
    ]

    def emit(step: Callable[[_Launch], int], body: Body, block: str) -> int:
        return step(_Launch(kernel, body, block))

    return [functools.partial(emit, step) for step in steps]
