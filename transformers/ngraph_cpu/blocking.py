"""How a contraction is cut into tasks, blocks and tiles.

Vectors lie along one dim of the result, the *columns*, which only the factor `b` has. The factor
`a` gives the *rows*. A task takes a block of columns, in panels as wide as a tile, and some row
tiles. How the sum is cut depends on its shape alone, so the bits do not depend on the threads.
"""

import math
from collections.abc import Sequence

from ngraph.ir.affine import row_major_strides
from ngraph.schedule import costs
from ngraph.schedule.ir import Access, Load, subexpressions
from ngraph.schedule.target import Target
from ngraph_cpu.microkernel import register_tile
from ngraph_cpu.nests import size_of
from ngraph_cpu.point import Frame
from ngraph_cpu.prefetch import CACHE_LINE, is_far


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_part(length: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `length`."""
    return ceil_div(length, ceil_div(length, max(most, 1)))


class Blocking:
    def __init__(self, frame: Frame, extents: Sequence[int], target: Target) -> None:
        assert frame.stage.core is not None
        self.extents = extents
        self.frame, self.target, self.dtype = frame, target, frame.stage.core.dtype
        self.lanes = target.lanes(self.dtype)
        self._name_dims()
        _, self.height, vectors = self._tile_for(self.rows)
        self.panel = vectors * self.lanes
        self._cut_the_sum()
        self._cut_the_result()
        self._choose_copies()
        self._choose_prefetches()

    def _tile_for(self, rows: tuple[int, int]) -> tuple[float, int, int]:
        return register_tile(rows[1], ceil_div(self.columns[1], self.lanes), self.target.registers)

    def _cost_of_a_row(self, rows: tuple[int, int]) -> float:
        # Rows on pages of their own share no cache lines, and compete for the same sets.
        is_scattered = abs(self.frame.addresses[self.a].step(rows[0])) * self.dtype.itemsize >= 4096
        return self._tile_for(rows)[0] / rows[1] * (1.3 if is_scattered else 1)

    def _name_dims(self) -> None:
        frame, stage = self.frame, self.frame.stage
        assert stage.core is not None
        loops = frame.merged((dim, self.extents[dim]) for dim in stage.order if dim < stage.rank)
        self.columns = loops.pop()
        factors = [x for x in stage.core.args if isinstance(x, Load)]
        self.a, self.b = sorted(factors, key=lambda x: self.columns[0] in frame.dims[x])
        self.row_loops = [loop for loop in loops if loop[0] not in frame.dims[self.b]]
        self.batch_loops = [loop for loop in loops if loop not in self.row_loops]
        # Where windows cancel out, no dim may be left to this factor alone.
        self.rows = min(
            reversed(self.row_loops), key=self._cost_of_a_row, default=(len(stage.extents), 1)
        )
        self.row_loops = [loop for loop in self.row_loops if loop != self.rows]
        reduced = sorted(
            range(stage.rank, len(stage.extents)),
            key=lambda d: -abs(frame.addresses[self.a].step(d)),
        )
        # These are not merged, or the layout of `b` would decide where the sum is cut.
        self.terms = [(dim, self.extents[dim]) for dim in reduced]

    def _cut_the_sum(self) -> None:
        """One loop of the sum is cut into blocks. Those outside it take a block per position."""
        terms, most = self.terms, self.target.reduction_block
        self.cut = next(n for n in range(len(terms)) if size_of(terms[n + 1 :]) <= most)
        within = size_of(terms[self.cut + 1 :])
        self.cut_length = even_part(terms[self.cut][1], most // within)
        self.depth = self.cut_length * within
        self.adds = self.depth < size_of(terms)

    def _cut_the_result(self) -> None:
        target, itemsize = self.target, self.dtype.itemsize
        batches, panels = size_of(self.batch_loops), ceil_div(self.columns[1], self.panel)
        self.row_tiles = size_of(self.row_loops) * ceil_div(self.rows[1], self.height)
        work = math.prod(self.extents) // costs.MULTIPLY_ADDS_PER_WORK
        # More tasks even out the threads, but where the sum is cut, each packs for itself.
        most = (2 if self.adds else 4) * target.threads
        wanted = min(work // target.task_work, most) if target.threads > 1 else 1
        wanted = ceil_div(max(wanted, 1), batches)
        fitting = target.cache_bytes // (self.depth * self.panel * itemsize)
        # Cutting columns makes each block read all of `a`. Cutting rows makes each thread pack all
        # of `b`, or each task, if the sum is cut too.
        packers = wanted if self.adds else min(wanted, target.threads)
        square = math.sqrt(panels * self.panel * self.row_tiles * self.height / packers)
        per_block = (
            panels if wanted == 1 else max(round(square / self.panel), ceil_div(panels, packers))
        )
        per_block = even_part(panels, min(fitting, per_block))
        self.block = per_block * self.panel
        self.column_blocks = ceil_div(panels, per_block)
        most_tiles = ceil_div(self.row_tiles, ceil_div(wanted, self.column_blocks))
        if self.adds:
            most_tiles = min(
                most_tiles, target.cache_bytes // (self.height * self.block * itemsize)
            )
        self.tiles_per_task = even_part(self.row_tiles, most_tiles)
        self.row_blocks = ceil_div(self.row_tiles, self.tiles_per_task)
        self.tasks = batches * self.column_blocks * self.row_blocks
        # The tasks in a row that share a packed `b`.
        self.run = 1 if self.adds else self.row_blocks
        self.parallel = work >= costs.Costs(target).parallel_work

    def _lines_between_terms(self, factor: Load) -> float:
        stride = self.frame.addresses[factor].step(self.terms[-1][0])
        return abs(stride) * self.dtype.itemsize / CACHE_LINE

    def _are_far_apart(self, factor: Load) -> bool:
        """Whether successive terms would fall into few of the cache's sets."""
        return self._lines_between_terms(factor) > 4

    def _choose_copies(self) -> None:
        addresses, column = self.frame.addresses, self.columns[0]
        is_whole = self.b.buffer.is_copy or self.columns[1] % self.lanes == 0
        is_readable = addresses[self.b].step(column) == 1 and is_whole
        self.packs_b = not is_readable or (self._are_far_apart(self.b) and self.tiles_per_task > 8)
        self.run = self.run if self.packs_b else 1
        is_reused = self.block > self.panel and self._lines_between_terms(self.a) > 1
        self.packs_a = is_reused or self._are_far_apart(self.a)

    def _choose_prefetches(self) -> None:
        addresses, column, row = self.frame.addresses, self.columns[0], self.rows[0]

        stores = {
            (x.buffer.memory, addresses[x]): x
            for x in subexpressions(self.frame.stage.stores)
            if isinstance(x, Access) and not x.is_indirect
            if addresses[x].step(column) == 1 and addresses[x].step(row)
            if is_far(x.buffer.memory, self.target)
        }
        # A tile prefetches what its own stores need, and the rows of `a` for the next tile.
        self.listed = [] if self.adds else list(stores.values())
        strides = tuple(addresses[self.a].step(dim) for dim, _ in self.terms)
        is_one_run = strides == row_major_strides([extent for _, extent in self.terms])
        self.lists_a = is_one_run and is_far(self.a.buffer.memory, self.target)
