"""What storage holds while a Python function is traced.

In a trace, writes happen in program order. A write only records a value and a read returns the
latest one, so the graph stays pure. Whoever opened the trace carries out the last writes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from ngraph.graph.context import building
from ngraph.graph.keys import fold_in, untraced_key
from ngraph.graph.op import Op, next_serial
from ngraph.graph.rules import identity
from ngraph.graph.storage import read_of


class Trace:
    """A context manager. The ops made inside have serials from `start` on."""

    def __init__(self, is_mapped: bool = False) -> None:
        self.parent = building.trace
        # Whether this is, or is within, the trace of a `vmap`, which cannot write storage.
        self.is_mapped: bool = is_mapped or (self.parent is not None and self.parent.is_mapped)
        self.start = next_serial()
        # What each storage that was mentioned held when the trace began.
        self.entries: dict[Op, Op] = {}
        # The values written to each storage, in order.
        self.writes: dict[Op, list[Op]] = {}
        # The key that all draws of a nested trace derive from, if there were any.
        self.key: Op | None = None
        # The objects whose `_mode` the traced function may have depended on, by id.
        self.watched: dict[int, Any] = {} if self.parent is None else self.parent.watched
        # The values that optimizers wrote.
        self.updates: set[Op] = set() if self.parent is None else self.parent.updates
        # The topics that the outermost trace has warned of.
        self.warned: set[str] = set() if self.parent is None else self.parent.warned
        self._current: dict[Op, Op] = {}
        self._draws = 0

    def __enter__(self) -> Self:
        building.trace = self
        return self

    def __exit__(self, *exception: object) -> None:
        building.trace = self.parent

    def _from_the_start(self, op: Op) -> Op:
        # It may be made while a nested trace is open, but is no part of that.
        op.serial = self.start
        return op

    def entry(self, storage: Op) -> Op:
        if storage not in self.entries:
            read = read_of(storage) if self.parent is None else identity(self.parent.read(storage))
            read.storage = storage
            self.entries[storage] = self._from_the_start(read)
        return self.entries[storage]

    def read(self, storage: Op) -> Op:
        return self._current[storage] if storage in self._current else self.entry(storage)

    def fork(self, storage: Op, value: Op | None = None) -> Op:
        """A new op that later reads of `storage` return, and so one to differentiate by."""
        read = self._current[storage] = identity(self.read(storage) if value is None else value)
        read.storage, read.is_positional = storage, storage.is_positional
        return read

    def write(self, storage: Op, value: Op) -> None:
        """`value` has the axes and the dtype of `storage`."""
        self.writes.setdefault(storage, []).append(self.fork(storage, value))

    def versions(self, storage: Op) -> Iterator[Op]:
        """The ops that have stood for `storage`, from the latest to the storage itself."""
        yield from reversed(self.writes.get(storage, []))
        yield from [storage] if self.parent is None else self.parent.versions(storage)

    def fresh_key(self) -> Op:
        if self.parent is None:
            return self._from_the_start(untraced_key())
        if self.key is None:
            self.key = self._from_the_start(identity(self.parent.fresh_key()))
        self._draws += 1
        return fold_in(self.key, self._draws)
