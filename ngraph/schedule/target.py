"""What a back end tells the compiler about its machine."""

from dataclasses import dataclass

from ngraph.util.dtypes import DType


@dataclass(frozen=True)
class VectorUnit:
    """What a core does in a cycle, in vectors. The defaults are those of x86-64."""

    multiply_adds: int = 2
    loads: int = 2
    # Cycles from one multiply-add to the next on the same sum.
    latency: int = 4
    # Whether a multiply-add can take a factor from one lane, so that a load serves several.
    by_lane: bool = False


@dataclass(frozen=True)
class MatrixUnit:
    """An instruction that adds several products of narrow floats to each float32 sum."""

    # As the back end's code names it.
    instruction: str
    factors: str
    terms: int


@dataclass(frozen=True)
class Target:
    vector_bytes: int
    registers: int
    threads: int = 1
    # The scalar operations that make a task worth handing to another thread.
    task_work: int = 2**17
    # The most terms of a contraction that are summed in registers at a time.
    reduction_block: int = 1024
    # The cache that one task may fill with its working set.
    cache_bytes: int = 2**17
    # The most parts that a long sum is cut into for threads to share.
    most_parts: int = 16
    # Whether state stays row-major, so that it never has to move.
    pins_state: bool = False
    # The most reductions of one tensor that a stage makes side by side.
    sibling_reductions: int = 1
    # Whether the back end has what `cpu` has: blockwise kernels, grouped products and sorting.
    has_cpu_kernels: bool = False
    # Whether 3 by 3 convolutions may use Winograd's algorithm.
    winograd: bool = False
    vector_unit: VectorUnit = VectorUnit()
    matrix_units: tuple[MatrixUnit, ...] = ()
    # Those of a GPU. Its blockwise kernels have no room for a strip of scores, and its products
    # choose the layouts of their factors.
    multiprocessors: int = 0

    def unit_for(self, *factors: DType) -> MatrixUnit | None:
        return next(
            (x for x in self.matrix_units if all(y.name == x.factors for y in factors)), None
        )

    def lanes(self, dtype: DType) -> int:
        """The elements in a vector. Narrow types are computed beside 32-bit ones."""
        return self.vector_bytes // max(dtype.itemsize, 4)
