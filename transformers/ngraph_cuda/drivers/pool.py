"""Device memory that is used again, so that a steady step asks the driver for none."""

import weakref
from dataclasses import dataclass
from typing import Protocol

from ngraph.util.caches import caches

_LEAST_BYTES = 512


@dataclass(eq=False)
class Memory:
    """Device memory, which lives as long as this does."""

    address: int


@dataclass(eq=False)
class Block:
    memory: Memory
    # Whether another library has been given its address.
    is_exported: bool = False


class Allocator(Protocol):
    def allocate(self, nbytes: int) -> Memory: ...

    def synchronize_device(self) -> None: ...


def size_class(nbytes: int) -> int:
    """`nbytes`, rounded up by at most a quarter, so that similar sizes become equal."""
    unit = max(1 << nbytes.bit_length() >> 3, _LEAST_BYTES)
    return max(-(-nbytes // unit), 1) * unit


class Pool:
    """A block can be lent again while the stream still uses it, as the stream keeps the order."""

    def __init__(self, driver: Allocator) -> None:
        self._driver = driver
        self._spare: dict[int, list[Block]] = {}
        caches.add(self)

    def clear_cache(self) -> None:
        for blocks in list(self._spare.values()):
            blocks.clear()

    def lend(self, nbytes: int, owner: object) -> Block:
        """The block comes back when `owner` is collected."""
        size = size_class(nbytes)
        spare = self._spare.setdefault(size, [])
        try:
            block = spare.pop()
        except IndexError:
            block = Block(self._driver.allocate(size))
        if block.is_exported:
            # The other library's stream may still use it.
            self._driver.synchronize_device()
            block.is_exported = False
        weakref.finalize(owner, spare.append, block).atexit = False
        return block
