"""The scheduler's thresholds, each with its unit and its origin.

*Work* is counted in scalar operations. "Tuned" means by the step times of `tools/bench` on x86-64:
on its six small workloads, unless another is named. "Estimated" means from counts of instructions
or the sizes of caches.
"""

from ngraph.schedule.target import Target

# Work of a transcendental function and of sorting an element, and multiply-adds to one; estimated.
TRANSCENDENTAL_WORK, SORT_WORK, MULTIPLY_ADDS_PER_WORK = 16, 64, 4
# Cycles for an element that is read by itself, packed, or transposed; tuned.
GATHER_CYCLES, PACK_CYCLES, TRANSPOSE_CYCLES = 2.5, 0.25, 0.5
# Further cycles for an element from beyond the second-level cache; tuned on lone products.
FETCH_CYCLES = 0.5
# Cycles to combine the lanes of a vector: a shuffle and an addition for each halving.
HORIZONTAL_CYCLES = 10

# The share of a vector's lanes that are used along an open length, which may be short; estimated.
OPEN_LANES = 0.6

# Nodes in one inlined expression. It bounds the depth of recursion.
LARGEST_EXPRESSION = 48
# Nodes in a stage. LLVM takes more than linear time in the size of a loop body.
LARGEST_STAGE = 320
# Elements below which a loop costs less than starting it, so that unrelated ones may share one.
TINY_STAGE = 256
# A shared expression of so many nodes is repeated rather than stored, if it has at least so many
# elements and so many times those of its sources; tuned.
LIGHT_NODES, LIGHT_ELEMENTS, LIGHT_GROWTH = 4, 1024, 8
# A large shared expression of so many nodes and uses is recomputed from its one large source;
# estimated from what a trip to memory costs.
RECOMPUTED_NODES, RECOMPUTED_USES = 4, 8
# Slices that are looked at to see if they cover a tensor: the phases of a stride of 3 in 3 dims.
COVERING_SLICES = 27

# Stages that a region takes, passes over, or holds in a loop, and the tilings kept on the way.
# These keep compile time linear.
REGION_STAGES, PASSED_STAGES, LOOP_STAGES, TILINGS = 16, 4, 48, 4
# Rows of a product that repay reading its other factor once more, alone and in a loop; tuned.
TILE_ROWS, LOOP_TILE_ROWS = 96, 8
# The fewest tiles of a region with products, and the most tiles for each thread; tuned.
FEWEST_TILES, MOST_TILES = 12, 64
# Tiles for each thread that count as plenty, and runs of memory in a compact tile; tuned.
PLENTY_OF_TILES, RUNS_IN_A_TILE = 8, 8
# The threads that every region keeps enough tiles for, so that fusion does not depend on threads.
MOST_THREADS_PLANNED = 64

# Results of a sum, of a sum down columns, and of a product, that are too few to share out; tuned.
FEW_SUMS, FEW_COLUMNS, FEW_PRODUCTS = 64, 2**11, 2**15
# Rows that make it worth cutting a sum down columns: at least 4 for each of 64 parts.
MANY_ROWS = 2**8
# Elements in all the partial results of one sum, and parts of it. These bound its memory.
PARTIAL_SUMS, PARTS = 2**21, 2**14
# Parts of a sum along an open length, and rows in a tile of a loop over an open batch. Both are
# few, as the length may be short; estimated.
OPEN_PARTS, OPEN_LOOP_ROWS = 8, 16
# Results in the largest tile of a product on a GPU.
GPU_TILE_RESULTS = 128 * 128
# Terms up to which float32 partial sums of a contraction stay accurate.
LONGEST_PRODUCT = 2**17

# The columns that a block of a product should have, and the terms that it has in any case, as its
# sums go to memory after those; tuned on lone products.
BLOCK_COLUMNS, BLOCK_TERMS = 160, 256
# In multiples of `cache_bytes`: a task's sums, and a factor that comes from memory; likewise.
SUM_CACHES, STREAMED_CACHES = 4, 8
# Tiles whose rows are packed at once, and steps in a turn of the innermost loop; likewise.
STRIP_TILES, UNROLL = 8, 4
# The most rows of a product that streams a factor, and the terms that it reads side by side, which
# are about as many as the hardware prefetches.
STREAMED_ROWS, STREAMED_TERMS = 16, 16
# Row tiles up to which each widens a 16-bit factor in registers, not once in a copy; estimated.
WIDENED_TILES = 4
# The fewest rows and columns that repay packing both factors for a matrix unit; estimated.
MATRIX_UNIT_SIDE = 4
# Multiples of the typical rows of an open product that its blocks are to suit, and the most row
# tiles in one of its tasks, so that Ctrl-C can act; estimated.
OPEN_ROW_SCALES, OPEN_TASK_TILES = (1 / 16, 1 / 4, 1, 4), 256
# Steps that prefetch in the last block of an open sum, and terms in a block; tuned on products.
OPEN_LISTED_STEPS, OPEN_TERMS = 128, 256
# Cycles to hand out a task, and the share of one that threads wait at the end; estimated.
TASK_CYCLES, LAST_TASK_WAIT = 1000, 0.2
# How much longer a plan counts that leaves some thread without a task, as none can steal then.
IDLE_PENALTY = 2

# Cycles to transform a vector for Winograd's algorithm; estimated.
WINOGRAD_TRANSFORM_CYCLES = 3
# Patches that repay reading the filter, patches in one sum, and channels in one; tuned on `resnet`.
WINOGRAD_PATCHES, WINOGRAD_TERMS, WINOGRAD_DEPTH = 24, 48, 256
# In multiples of `cache_bytes`: a task's part of a filter, and of its gradient; estimated.
WINOGRAD_FILTER_CACHES, WINOGRAD_SUM_CACHES = 8, 4

# Blocks of keys that a band should span, so that few are computed in vain; tuned on `long_context`.
BLOCKS_IN_A_BAND = 12
# Terms of a product that is about as quick to repeat as its results are to store and read again.
PAIRWISE_TERMS = 64


class Costs:
    """The thresholds that follow a target's `task_work`, so that tests can shrink them all."""

    def __init__(self, target: Target) -> None:
        work, lanes = target.task_work, target.vector_bytes // 4
        # Work that repays waking a second thread, and work whose own best tiling is kept; tuned.
        self.parallel_work, self.heavy_work = 2 * work, 16 * work
        # Work that still repays a task where threads would be idle: about a microsecond.
        self.least_task = max(work // 16, 1)
        # Work in a region, or a step of a loop, that repays threads' waiting after it.
        self.step_work = 8 * work
        # Work that one tile, loop or part of a sum may take, as Ctrl-C cannot act meanwhile.
        self.longest_tile, self.longest_loop, self.longest_part = work << 12, work << 11, work << 7
        # Multiply-adds from which unrolled loops repay compiling them within some 1,000 steps.
        self.unrolled_points = 64 * work
        # Multiply-adds from which a GPU's product is worth plain matrices and a call to cuBLAS.
        self.large_product = work**2 // 64

        # Elements in a part of a sum, which takes several operations for each.
        self.part_elements = self.least_task if target.has_cpu_kernels else work
        # Terms in a part of a product, about one block of its sum; and the most parts, each of
        # which stores all the results.
        self.part_terms = max(work // 128, 16)
        self.product_parts = target.most_parts // (4 if target.has_cpu_kernels else 1)
        # Elements that repay a pass over memory: to transpose an argument, or to scatter a shard.
        self.copied_elements = max(work // 8, 1)
        # Elements of a scatter that is shared, and in its rows; tuned on `embedding`.
        self.shared_scatter = work // 2
        self.shortest_row, self.longest_row = min(lanes, work), 4 * target.vector_bytes
        # Elements of a tensor that leaves the cache between two stages, and of a matrix that is
        # read from memory when it multiplies a vector; estimated.
        self.uncached_elements, self.streamed_matrix = target.cache_bytes // 4, 4 * work
        # Elements of a gathered matrix that repay sorting the rows that use it; estimated.
        self.grouped_elements = min(256, work)

        # Elements along the vectors that a tile is a multiple of: whole lines, even of booleans;
        # or, where threads would be idle, whole vectors.
        self.tile_elements, self.vector_elements = min(target.vector_bytes, work), min(lanes, work)
        # Elements in a run of memory that the hardware prefetches well: a page.
        self.streamed_elements = min(1024, work)
        self.tile_rows = min(TILE_ROWS, work // 2)
        self.loop_tile_rows = min(LOOP_TILE_ROWS, work // 2)

        # How much quicker Winograd's algorithm must seem, as it shares a region with no stage.
        self.winograd_gain = min(1.3, work / 1024)
        # How many times its factors a product must be to be recomputed by blocks; tuned on `gpt`.
        self.pairwise_growth = min(2, work / 64)
        # The queries and the most keys of such a block; tuned on `long_context`.
        self.block_queries, self.block_keys = min(64, work), min(256, 2 * work)
