"""How much room a CUDA graph gives the buffers and the grids that follow open lengths.

Each size has room of its own, from the largest value that it has had. So memory follows the calls
that were made, and not the largest batch times the longest text.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from ngraph.ir.lengths import is_open, value_of
from ngraph.schedule.ir import Buffer, Schedule
from ngraph.schedule.target import Target
from ngraph_cuda.generate import Generator
from ngraph_cuda.target import busy_blocks

# How many sets of lengths keep what was worked out for them.
MOST_LENGTHS = 1024
# A kernel loops over any further blocks, which spares a small call a large idle grid.
_MOST_WAVES = 4
# Factors by which room exceeds need, each with the share of the free memory that it may fill.
_GROWTH = ((2, 1 / 8), (1.25, 1 / 2), (1.0625, 7 / 8), (1, 7 / 8))


class Capacity(NamedTuple):
    """A number for each open size in bytes, and for each open count of blocks."""

    sizes: dict[int, int]
    grids: dict[int, int]

    def bytes_of(self, buffer: Buffer) -> int:
        return self.sizes.get(nbytes := buffer.nbytes, nbytes)

    def grid_of(self, blocks: int) -> int:
        return self.grids.get(blocks, blocks)

    def holds(self, needs: "Capacity") -> bool:
        return all(all(map(operator.ge, a.values(), b.values())) for a, b in zip(self, needs))


class Needs:
    """The capacity that each call of a schedule needs."""

    def __init__(self, schedule: Schedule, generator: Generator, target: Target) -> None:
        buffers = *schedule.arguments, *schedule.results, *schedule.offsets
        launches = [x for own in generator.launches.values() for x in own]
        self._sizes = list(dict.fromkeys(filter(is_open, (x.nbytes for x in buffers))))
        self._grids = list(dict.fromkeys(filter(is_open, (x.blocks for x in launches))))
        self._most_blocks, self._generator = _MOST_WAVES * busy_blocks(target), generator
        self._known: LRUCache[Sequence[int], tuple[Capacity, bool]] = LRUCache(MOST_LENGTHS)

    def at(self, lengths: Sequence[int]) -> tuple[Capacity, bool]:
        """The least that will do, and whether the call needs positions of 64 bits."""
        if (known := self._known.get(lengths)) is None:
            sizes = {x: value_of(x, lengths) for x in self._sizes}
            grids = {x: min(max(value_of(x, lengths), 1), self._most_blocks) for x in self._grids}
            is_wide = not self._generator.suits(lengths)
            known = self._known[lengths] = Capacity(sizes, grids), is_wide
        return known

    def grown(self, old: Capacity | None, needs: Capacity) -> Iterator[tuple[Capacity, float]]:
        """Capacities that hold both, the roomiest first, each with its share of `_GROWTH`."""
        old = old or needs
        grids = {
            x: max(old.grids[x], min(2 * n, self._most_blocks)) for x, n in needs.grids.items()
        }
        for factor, share in _GROWTH:
            sizes = {x: max(old.sizes[x], int(factor * n)) for x, n in needs.sizes.items()}
            yield Capacity(sizes, grids), share
