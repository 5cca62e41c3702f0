"""Fetching memory before it is needed: the rows of a lookup, and lists of lines for contractions.

A burst of prefetches would stall as loads do. So each step of a tile takes one from a list.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ngraph.ir.lengths import typical
from ngraph.schedule.ir import Buffer
from ngraph.schedule.target import Target
from ngraph.util.dtypes import INT64
from ngraph_cpu.casts import cast
from ngraph_cpu.code import Code, Value
from ngraph_cpu.point import Point

CACHE_LINE = 64
# In longer rows than this, the hardware finds the rest by itself.
_ROWS_AHEAD, _MOST_LINES = 16, 4


@dataclass
class Runs:
    """`count` runs of `nbytes` each. `start` gives the address of one, by its number."""

    start: Callable[[Value], str]
    count: int
    nbytes: int

    def __post_init__(self) -> None:
        # Fetching too little or too much is harmless.
        self.count, self.nbytes = typical(self.count), typical(self.nbytes)

    @property
    def lines(self) -> int:
        return -(-self.nbytes // CACHE_LINE)


def is_far(memory: Buffer, target: Target) -> bool:
    """Whether it is too large to be in the cache already."""
    return memory.tile is None and (memory.step_of or memory).nbytes > target.cache_bytes


def prefetch_rows(
    origin: Point,
    point: Point,
    loop: tuple[int, int],
    row: Sequence[tuple[int, int]],
    target: Target,
    is_own: Callable[[Value], Value] | None = None,
) -> None:
    """Fetch the rows that gathers and scatters will reach some steps of `loop` after `point`."""
    frame, (dim, extent) = point.frame, loop
    wanted = [
        (access, access.args[-1])
        for access in frame.stage.accesses
        if access.is_indirect and is_far(access.buffer.memory, target)
        if dim in frame.dims[access.args[-1]]
        and not any(d in frame.dims[access.args[-1]] for d, _ in row)
    ]
    if not wanted or extent <= _ROWS_AHEAD:
        return
    # The index is really read, so it must exist.
    last = frame.code.integer(origin.position.get(dim, 0)) + (extent - 1)
    position = (point.position[dim] + _ROWS_AHEAD).intrinsic("smin", last)
    later = Point(frame, {**point.position, dim: position})
    for access, index in wanted:
        [number] = later.evaluate([index])
        if is_own is not None:
            # Another task's row must stay in that one's cache.
            number = number * cast(is_own(number), number.dtype)
        start = later.pointer(access, number)
        reach = typical(
            sum(frame.addresses[access].step(d) * (n - 1) for d, n in row) * access.dtype.itemsize
        )
        for offset in {
            *range(0, reach, CACHE_LINE)[:_MOST_LINES],
            min(reach, CACHE_LINE * _MOST_LINES),
        }:
            frame.code.prefetch(frame.code.offset(start, INT64, offset // 8))


def share_of(runs: Runs, part: Value, parts: int) -> Runs:
    """One of `parts` equal shares. The last may reach beyond the end, which is harmless."""
    parts = typical(parts)
    if runs.count >= parts:
        count = -(-runs.count // parts)
        return Runs(lambda n: runs.start(part * count + n), count, runs.nbytes)
    per_run = parts // runs.count
    nbytes = -(-runs.lines // per_run) * CACHE_LINE

    def start(_: Value) -> str:
        skipped = part.binary("urem", per_run) * (nbytes // 8)
        return part.code.offset(runs.start(part.binary("udiv", per_run)), INT64, skipped)

    return Runs(start, 1, nbytes)


def list_lines(code: Code, entries: str, steps: int, wanted: Sequence[Runs], most: int) -> int:
    """Spread the lines over a list of `steps` addresses. Those that do not fit are left out.

    Only every so many entries are used, a power of 2 up to `most`, which this returns.
    """
    pitch, used = max(steps // max(sum(x.count * x.lines for x in wanted), 1), 1), 0
    period = min(1 << pitch.bit_length() - 1, most)
    pitch -= pitch % period
    for runs in wanted:
        lines = min(runs.lines, steps - used)
        if count := min(runs.count, (steps - used) // max(lines, 1)):
            first = code.offset(entries, INT64, used * pitch)
            _list_runs(code, first, pitch, Runs(runs.start, count, lines * CACHE_LINE))
            used += count * lines
    return period


def _list_runs(code: Code, entries: str, pitch: int, runs: Runs) -> None:
    def run(number: Value, _: list[Value]) -> None:
        address = Value(code, code.assign(f"ptrtoint ptr {runs.start(number)} to i64"), INT64)
        first = code.offset(entries, INT64, number * (runs.lines * pitch))

        def line(n: Value, _: list[Value]) -> None:
            code.store(code.offset(first, INT64, n * pitch), address + n * CACHE_LINE)

        code.loop(0, runs.lines, 1, line)

    code.loop(0, runs.count, 1, run)
