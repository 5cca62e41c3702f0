"""Emptying all the caches of compiled steps at once."""

from typing import Protocol
from weakref import WeakSet

__all__ = ["clear_caches"]


class Cache(Protocol):
    def clear_cache(self) -> None: ...


caches: WeakSet[Cache] = WeakSet()


def clear_caches() -> None:
    """Free the steps that `jit` and open axes have compiled, and their working memory.

    Storage keeps its values, and the disk cache stays.
    """
    for cache in list(caches):
        cache.clear_cache()
