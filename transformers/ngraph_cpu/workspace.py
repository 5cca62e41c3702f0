"""What the computations of one transformer share, as its calls take turns."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

from ngraph.util.alignment import aligned_bytes
from ngraph.util.caches import caches
from ngraph_cpu.allocation import allocate_guarded
from ngraph_cpu.plan import Tensor

Order = tuple[int, ...]
# An arena grows by this share more than it must. Pages that are never touched cost nothing.
_HEADROOM = 4


class Workspace:
    """The arena and the workers' scratch memory, each as large as any call has needed."""

    def __init__(self, lock: AbstractContextManager[Any] | None = None) -> None:
        self._lock = lock or nullcontext()
        # Counts how often this memory or any state has moved, which makes tables out of date.
        self.moves = 0
        # Set while a step runs. A call from inside it, as by a signal handler, gets new memory.
        self.is_busy = False
        self.clear_cache()
        caches.add(self)

    def clear_cache(self) -> None:
        with self._lock:
            self.memory, self.pitch, self._threads = (aligned_bytes(0), aligned_bytes(0)), 0, 0
            self.moves += 1

    def reserve(self, arena_bytes: int, pitch: int, threads: int, is_guarded: bool) -> None:
        arena, scratch = self.memory
        if is_guarded:
            self.memory, self.pitch = (arena, allocate_guarded(pitch * threads)), pitch
            self._threads = 0
        elif arena_bytes > len(arena) or pitch > self.pitch or threads > self._threads:
            if arena_bytes > len(arena):
                arena = aligned_bytes(arena_bytes + arena_bytes // _HEADROOM)
            if pitch > self.pitch or threads > self._threads:
                self.pitch, self._threads = max(pitch, self.pitch), max(threads, self._threads)
                scratch = aligned_bytes(self.pitch * self._threads)
            self.memory = arena, scratch
        else:
            return
        self.moves += 1


class Layouts:
    """The layouts that computations with products have chosen for storage. Later ones keep them."""

    def __init__(self) -> None:
        self._orders: WeakKeyDictionary[Any, Order] = WeakKeyDictionary()

    def of(self, state: Sequence[Any]) -> tuple[Order | None, ...]:
        return tuple(self._orders.get(storage) for storage in state)

    def claim(self, state: Sequence[Any], tensors: Sequence[Tensor]) -> None:
        for storage, x in zip(state, tensors):
            if x.slot is not None and sum(length > 1 for length in x.shape) > 1:
                self._orders[storage] = order_of(x.strides)


def order_of(strides: Sequence[int]) -> Order:
    return tuple(sorted(range(len(strides)), key=lambda dim: -strides[dim]))
