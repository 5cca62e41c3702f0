"""Refusing input that cannot fit in memory, before it is read."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ngraph.data.dataset import DataError
from ngraph.util import system

LONGEST_LINE = 2**24
# What is made from a file's bytes takes about twice their room again.
_COPIES = 3
# A cell's place in its column, its number and its features.
_CELL_BYTES = 24
# Libraries and threads map this much that they hardly use. Arrow may abort if none is left.
_OWN_ADDRESSES = 768 * 2**20
# Real data packs to a tenth or a fiftieth. Filling memory to find that out would take minutes.
_MOST_EXPANSION, _ANY_EXPANSION_BYTES = 250, 2**27


@functools.cache
def memory() -> int:
    """The bytes that are left for data."""
    if (cap := system.address_space()) is None:
        return system.host_memory()
    return min(system.host_memory(), max(cap - _OWN_ADDRESSES, cap // 8))


def _too_large(path: Path, what: str) -> DataError:
    return DataError(f"{path}: too large for {memory() / 2**30:.1f} GiB of memory: {what}")


def require_room(path: Path, size: int, packed: int | None = None) -> None:
    """`size` bytes are to be held, which came from `packed` bytes if they were compressed."""
    if size * _COPIES > memory():
        verb = "holds" if packed is None else "expands to"
        raise _too_large(
            path, f"it {verb} {size / 2**20:,.0f} MiB or more, and the limit is a third"
        )
    if packed is not None and size > max(packed * _MOST_EXPANSION, _ANY_EXPANSION_BYTES):
        raise DataError(
            f"{path}: too large: it expands to more than {_ANY_EXPANSION_BYTES >> 20} MiB and "
            f"the limit of {_MOST_EXPANSION} times its size; if it is sound, unpack it first"
        )


def require_room_for_cells(path: Path, rows: int, columns: int) -> None:
    # A row has a line number and a place in the split too.
    if rows * (columns + 1) * _CELL_BYTES > memory():
        raise _too_large(path, f"it has {rows:,} rows of {columns:,} cells")


@contextmanager
def reading(path: Path | None) -> Iterator[None]:
    """Name the file if memory runs out all the same."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # A thread's stack is memory too.
        if isinstance(error, RuntimeError) and "start new thread" not in str(error):
            raise
        raise DataError(
            f"{path or 'the built-in data'}: ran out of memory while reading it; "
            "use a part of it, or a machine with more memory"
        ) from None
