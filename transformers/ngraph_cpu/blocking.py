"""How a contraction is cut into tasks, blocks and tiles.

Vectors lie along one dim of the result, the *columns*, which only the factor `b` has. The factor
`a` gives the *rows*. A task takes a block of columns, in panels as wide as a tile, and some row
tiles. How the sum is cut depends on its shape alone, so the bits do not depend on the threads.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal

from ngraph.ir.affine import row_major_strides
from ngraph.ir.lengths import is_open, typical
from ngraph.schedule import costs
from ngraph.schedule.geometry import size_of
from ngraph.schedule.ir import Access, GroupedProduct, Load, Product, Stage, subexpressions
from ngraph.schedule.target import MatrixUnit, Target
from ngraph_cpu.code import bound_of
from ngraph_cpu.microkernel import register_tile
from ngraph_cpu.nests import cut_of
from ngraph_cpu.point import Frame
from ngraph_cpu.prefetch import CACHE_LINE, is_far


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_part(length: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `length`."""
    return ceil_div(length, ceil_div(length, max(most, 1)))


def _parts_of(length: int, most: int, shares: int) -> list[int]:
    """Sizes of equal parts of `length` that are worth trying, none above `most`."""
    fewest = ceil_div(length, most)
    counts = {*range(fewest, fewest + 4), *(2**n for n in range(shares.bit_length() + 1)), shares}
    return sorted({ceil_div(length, n) for n in counts if n >= fewest}, reverse=True)


def unrolling(stage: Stage, target: Target) -> int:
    """Unrolled loops run a tenth faster, but only a large product repays compiling them."""
    return costs.UNROLL if stage.points >= costs.Costs(target).unrolled_points else 1


class Blocking:
    def __init__(self, frame: Frame, extents: Sequence[int], target: Target) -> None:
        assert frame.stage.core is not None
        self.extents = extents
        self.frame, self.target, self.dtype = frame, target, frame.stage.core.dtype
        self.lanes = target.lanes(self.dtype)
        core = frame.stage.core
        # The dim whose bounds are read from memory, in a grouped product.
        self.ragged = core.rows if isinstance(core, GroupedProduct) else None
        self.unroll = unrolling(frame.stage, target)
        self._name_dims()
        self.streams = self._is_streaming()
        self.unit = self._matrix_unit()
        if self.unit and not is_open(size_of(self.terms)) and self.terms[-1][1] < 2 * costs.UNROLL:
            # Pairs lie along the last loop, and three taps would fill only three of four places.
            self.terms.sort(key=lambda loop: loop[1])
        _, self.height, vectors = self._tile_for(self.rows)
        self.panel = vectors * self.lanes
        self._cut_the_sum()
        self._cut_the_result()
        self._choose_copies()
        self._choose_prefetches()

    def _tile_for(self, rows: tuple[int, int]) -> tuple[float, int, int]:
        vectors = ceil_div(typical(self.columns[1]), self.lanes)
        address, stage = self.frame.addresses[self.a], self.frame.stage
        if address.step(rows[0]) == 1:
            return register_tile(typical(rows[1]), vectors, self.target, "rows")
        terms = enumerate(stage.extents[stage.rank :], stage.rank)
        has_run = any(address.step(dim) == 1 and typical(n) >= costs.UNROLL for dim, n in terms)
        along: Literal["terms"] | None = "terms" if has_run and self.unroll > 1 else None
        return register_tile(typical(rows[1]), vectors, self.target, along)

    def _cost_of_a_row(self, rows: tuple[int, int]) -> float:
        # Rows on pages of their own share no cache lines, and compete for the same sets.
        is_scattered = abs(self.frame.addresses[self.a].step(rows[0])) * self.dtype.itemsize >= 4096
        return self._tile_for(rows)[0] / rows[1] * (1.3 if is_scattered else 1)

    def _name_dims(self) -> None:
        frame, stage = self.frame, self.frame.stage
        assert isinstance(stage.core, Product)
        loops = frame.merged((dim, self.extents[dim]) for dim in stage.order if dim < stage.rank)
        self.columns = loops.pop() if self.extents[stage.order[-1]] > 1 else (stage.order[-1], 1)
        self.a, self.b = sorted(stage.core.factors, key=lambda x: self.columns[0] in frame.dims[x])
        own = frame.dims[self.a] - frame.dims[self.b]
        self.row_loops = [loop for loop in loops if loop[0] in own]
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
        if is_open(size_of(self.terms)):
            # An open loop ends a block, and may be short.
            self.terms = frame.merged(self.terms)

    def _is_streaming(self) -> bool:
        """With few rows, reading `b` takes most of the time, so it is read in order, unpacked."""
        stage, address = self.frame.stage, self.frame.addresses[self.b]
        rows = math.prod(stage.extents[: stage.rank]) // stage.extents[stage.order[-1]]
        is_large = self.b.buffer.nbytes > costs.STREAMED_CACHES * self.target.cache_bytes
        is_in_order = address.step(stage.order[-1]) == 1 and self._are_far_apart(self.b)
        return rows <= costs.STREAMED_ROWS and is_large and is_in_order

    def _matrix_unit(self) -> MatrixUnit | None:
        """Its factors must be packed, which only a product of two matrices repays."""
        stage, dims = self.frame.stage, self.frame.dims
        sides = (dims[x] - dims[y] for x, y in [(self.a, self.b), (self.b, self.a)])
        sizes = [math.prod(stage.extents[d] for d in side if d < stage.rank) for side in sides]
        is_large = min(map(typical, sizes)) >= costs.MATRIX_UNIT_SIDE and not self.streams
        return self.target.unit_for(self.a.dtype, self.b.dtype) if is_large else None

    def _cut_the_sum(self) -> None:
        """One loop of the sum is cut into blocks. Those outside it take a block per position."""
        stage, terms = self.frame.stage, self.terms
        own = self.frame.dims[self.b] - self.frame.dims[self.a]
        columns = typical(math.prod(stage.extents[dim] for dim in own if dim < stage.rank))
        # A block of `b` stays in the second-level cache, and is wide enough to repay reading `a`.
        fitting = (
            self.target.cache_bytes // self.dtype.itemsize // min(columns, costs.BLOCK_COLUMNS)
        )
        most = min(self.target.reduction_block, max(fitting, costs.BLOCK_TERMS))
        if bound_of(size_of(terms)) == math.inf:
            # Blocks can then be wide, which is what counts where the sum is short.
            most = min(most, costs.OPEN_TERMS)
        if self.streams:
            most = min(most, costs.STREAMED_TERMS)
        self.cut = cut_of(terms, most)
        within, length = size_of(terms[self.cut + 1 :]), bound_of(terms[self.cut][1])
        if is_ragged := self.ragged == terms[0][0]:
            length = math.inf
        self.cut_length = most // within
        if length < math.inf:
            self.cut_length = even_part(int(length), self.cut_length)
        if within == 1 and self.cut_length > 4 * costs.UNROLL:
            # Then unrolled loops leave no rest.
            self.cut_length = int(
                min(ceil_div(self.cut_length, costs.UNROLL) * costs.UNROLL, length)
            )
        self.depth = self.cut_length * within
        self.adds = self.depth < bound_of(size_of(terms)) or is_ragged

    def _cut_the_result(self) -> None:
        """Into the blocks of columns and of rows that should take the least time."""
        target, itemsize = self.target, self.dtype.itemsize
        batches, terms = typical(size_of(self.batch_loops)), typical(size_of(self.terms))
        panels = ceil_div(typical(self.columns[1]), self.panel)
        self.row_tiles = size_of(self.row_loops) * ceil_div(self.rows[1], self.height)
        tiles, is_grouped = typical(self.row_tiles), self.ragged == self.rows[0]
        if is_grouped:
            # A task has all the rows of a group. It is planned for twice the mean.
            tiles = min(ceil_div(2 * tiles, batches), tiles)
        elif self.ragged is not None:
            terms = ceil_div(terms, batches)
        work = typical(math.prod(self.extents)) // costs.MULTIPLY_ADDS_PER_WORK
        self.parallel = is_open(*self.extents) or work >= costs.Costs(target).parallel_work
        threads = target.threads if self.parallel else 1
        busy = min(threads, work // costs.Costs(target).least_task)
        rate = target.vector_unit.multiply_adds * (self.unit.terms if self.unit else 1)
        # Cycles for each term: of a tile of sums, to pack a panel, and to fetch a tile's rows.
        multiplying = self.height * self.panel / self.lanes / rate
        packing = self.panel * (
            0 if self.streams else self._cycles_to_read(self.b, self.columns[0])
        )
        fetching = self.height * self._cycles_to_read(self.a, self.terms[-1][0])

        def cycles(wide: int, high: int, tiles: int = tiles) -> float:
            row_blocks = 1 if is_grouped else ceil_div(tiles, high)
            tasks = batches * ceil_div(panels, wide) * row_blocks
            turns = ceil_div(tasks, threads)
            # Unless the sum is cut, a thread keeps what it has packed for its next task.
            packs = turns if self.adds else ceil_div(turns, row_blocks)
            task = terms * high * (wide * multiplying + fetching) + costs.TASK_CYCLES
            waiting = costs.LAST_TASK_WAIT * (threads > 1)
            total: float = (turns + waiting) * task + packs * terms * wide * packing
            return total * (costs.IDLE_PENALTY if tasks < busy else 1)

        def highest(wide: int) -> int:
            room = costs.SUM_CACHES * target.cache_bytes
            return max(room // (self.height * wide * self.panel * itemsize), 1)

        widest = max(target.cache_bytes // (self.depth * self.panel * itemsize), 1)
        wides = _parts_of(panels, widest, threads)
        if is_open(self.row_tiles) and not is_grouped:
            wide = self._share_open_rows(wides, threads, highest, cycles)
        else:
            choices = []
            for wide in wides:
                most = highest(wide) if self.adds else tiles
                highs = [min(tiles, most)] if is_grouped else _parts_of(tiles, most, 8 * threads)
                choices += [(wide, high) for high in highs]
            wide, self.most_tiles = min(choices, key=lambda choice: cycles(*choice))
            self.tiles_per_task = self.most_tiles
            self.row_blocks = 1 if is_grouped else ceil_div(tiles, self.most_tiles)
        self.block = wide * self.panel
        self.column_blocks = ceil_div(self.columns[1], self.block)
        self.tasks = size_of(self.batch_loops) * self.column_blocks * self.row_blocks

    def _share_open_rows(
        self,
        wides: Sequence[int],
        threads: int,
        highest: Callable[[int], int],
        cycles: Callable[[int, int, int], float],
    ) -> int:
        """Each call cuts its rows into a multiple of a fixed number of blocks. Gives the panels."""

        def most(wide: int) -> int:
            own = highest(wide) if self.adds else costs.OPEN_TASK_TILES
            return int(min(own, costs.OPEN_TASK_TILES, self._most_row_tiles()))

        def blocks(wide: int, shares: int, tiles: int) -> int:
            return shares * ceil_div(tiles, shares * most(wide))

        def cost(choice: tuple[int, int]) -> float:
            counts = [math.ceil(typical(self.row_tiles) * x) for x in costs.OPEN_ROW_SCALES]
            return sum(cycles(choice[0], ceil_div(n, blocks(*choice, n)), n) / n for n in counts)

        shares = [2**n for n in range((4 * threads).bit_length())] if threads > 1 else [1]
        wide, count = min(itertools.product(wides, shares), key=cost)
        self.row_blocks, self.most_tiles = blocks(wide, count, self.row_tiles), most(wide)
        self.tiles_per_task = ceil_div(self.row_tiles, self.row_blocks)
        if self._most_row_tiles() <= self.most_tiles and count == 1:
            self.row_blocks, self.tiles_per_task = 1, self.row_tiles
        return wide

    def _most_row_tiles(self) -> float:
        rows = bound_of(self.rows[1])
        return bound_of(size_of(self.row_loops)) * (
            rows if rows == math.inf else ceil_div(int(rows), self.height)
        )

    def _cycles_to_read(self, factor: Load, dim: int) -> float:
        is_in_order = abs(self.frame.addresses[factor].step(dim)) == 1
        fetching = costs.FETCH_CYCLES * is_far(factor.buffer.memory, self.target)
        return fetching + (costs.PACK_CYCLES if is_in_order else costs.TRANSPOSE_CYCLES)

    def _lines_between_terms(self, factor: Load) -> float:
        stride = self.frame.addresses[factor].step(self.terms[-1][0])
        return abs(stride) * factor.dtype.itemsize / CACHE_LINE

    def _are_far_apart(self, factor: Load) -> bool:
        """Whether successive terms would fall into few of the cache's sets."""
        return self._lines_between_terms(factor) > 4

    def _choose_copies(self) -> None:
        addresses, column = self.frame.addresses, self.columns[0]
        # A copy is filled up to whole vectors from its first column on.
        is_padded = (
            self.b.buffer.is_copy and self.extents[column] == self.frame.stage.extents[column]
        )
        is_whole = is_padded or self.columns[1] % self.lanes == 0
        if is_open(self.columns[1]):
            # What lies beyond the columns of a tile is scratch memory too.
            is_whole = (
                self.b.buffer.memory.tile is not None and bound_of(self.columns[1]) < math.inf
            )
        is_readable = addresses[self.b].step(column) == 1 and is_whole
        is_scattered = self._are_far_apart(self.b) and self.tiles_per_task > 8
        is_narrow = self.b.dtype != self.dtype and self.tiles_per_task > costs.WIDENED_TILES
        self.packs_b = not is_readable or is_scattered or is_narrow or self.unit is not None
        # The tasks in a row that share a packed `b`.
        self.run = self.row_blocks if self.packs_b and not self.adds else 1
        is_reused = self.block > self.panel and self._lines_between_terms(self.a) > 1
        is_near = self.a.buffer.memory.tile is not None
        self.packs_a = (is_reused and not is_near) or self._are_far_apart(self.a)
        self.packs_a |= self.a.dtype != self.dtype
        # The tiles whose rows are packed together.
        is_across = addresses[self.a].step(self.rows[0]) == 1 and self.unit is None
        self.strip = even_part(typical(self.tiles_per_task), costs.STRIP_TILES) if is_across else 1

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
        self.listed = list(stores.values())
        strides = tuple(addresses[self.a].step(dim) for dim, _ in self.terms)
        is_one_run = strides == row_major_strides([extent for _, extent in self.terms])
        is_matrix = len(self.terms) == 1
        is_regular = is_one_run or (is_matrix and self.strip > 1)
        self.lists_a = is_regular and is_far(self.a.buffer.memory, self.target)
        # And a share of the block of `b` that is packed next.
        is_large = self.b.buffer.nbytes > costs.STREAMED_CACHES * self.target.cache_bytes
        self.lists_b = is_matrix and is_large and self.packs_b and self.run == 1
