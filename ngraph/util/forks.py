"""Locks that a fork waits for, so that the child neither hangs on one nor sees half a step."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from ngraph.util import system

T = TypeVar("T")

# A thread that holds one lock takes only those of a higher rank.
TRACING, SLOTS, STORAGE, NAMES, COMPILER = _ALL = range(5)

_ranks: "WeakKeyDictionary[threading.RLock, int]" = WeakKeyDictionary()
_held = threading.local()


def lock(rank: int) -> "threading.RLock":
    new = threading.RLock()
    _ranks[new] = rank
    return new


def _acquire() -> None:
    _held.locks = []
    for rank in _ALL:
        for reference in _ranks.keyrefs():
            if (own := reference()) is not None and _ranks.get(own) == rank:
                own.acquire()
                _held.locks.append(own)


def _release() -> None:
    while _held.locks:
        _held.locks.pop().release()


system.at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)


class cached_property(Generic[T]):
    """Unlike that of Python 3.11, it holds no lock, which a fork could leave taken."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function, self.__doc__ = function, function.__doc__

    def __get__(self, owner: Any, _: object = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        value: T = vars(owner).setdefault(self._function.__name__, self._function(owner))
        return value
