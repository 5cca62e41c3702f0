"""Products on tensor cores, through the fragments of WMMA. See tensor_cores.cuh."""

from collections.abc import Iterable, Sequence

from ngraph.schedule.target import MatrixUnit
from ngraph_cuda.point import WIDEST_ACCESS, Point
from ngraph_cuda.product import Factor, ProductCode, Tile
from ngraph_cuda.source import SCRATCH, THREADS, WARP

# The rows and the columns of a fragment of sums.
_SIDE = 16
# For each tile, the warps that lie along its rows. The others lie along its columns.
_WARPS_DOWN = {(128, 128): 2, (128, 64): 4, (64, 128): 2, (64, 64): 2, (128, 32): 4, (32, 128): 2}
_WARPS_DOWN |= {(64, 32): 4, (32, 64): 2, (128, 16): 8, (16, 128): 1}
# Cycles of a multiprocessor for a fragment that each warp multiplies or loads, and for an access
# of each thread, with the arithmetic of its address; estimated for an A100.
_FRAGMENT_CYCLES, _FETCH_CYCLES = 32, 64


def _warps(tile: Tile) -> tuple[int, int]:
    return _WARPS_DOWN[tile], THREADS // WARP // _WARPS_DOWN[tile]


def _fragments(tile: Tile) -> list[int]:
    """Those of one warp, down and across."""
    return [side // _SIDE // warps for side, warps in zip(tile, _warps(tile))]


class TensorProduct(ProductCode):
    def __init__(
        self, origin: Point, extents: Sequence[int], block: str | None, unit: MatrixUnit
    ) -> None:
        self._unit, self.depth = unit, 2 * unit.terms
        origin.body.uses_tensor_cores = True
        super().__init__(origin, extents, block)

    def tiles(self) -> Iterable[Tile]:
        return _WARPS_DOWN

    def slab_cycles(self, tile: Tile, fetches: int) -> float:
        m, n = _fragments(tile)
        return (m * n + m + n) * _FRAGMENT_CYCLES + fetches * _FETCH_CYCLES

    def slab_shape(self, factor: Factor, side: int) -> tuple[int, int]:
        """A slab lies as its factor does, since a fragment loads either way."""
        lines, length = (side, self.depth) if factor.is_along_terms else (self.depth, side)
        return lines, length + WIDEST_ACCESS // factor.load.dtype.itemsize

    def scratch_bytes(self, tile: Tile) -> int:
        staged = _warps(tile)[0] * _SIDE * (tile[1] + 4) * 4
        return max(super().scratch_bytes(tile), staged)

    def _element(self, factor: Factor, slab: str, term: str, row: str) -> str:
        return f"{slab}[{row}][{term}]" if factor.is_along_terms else f"{slab}[{term}][{row}]"

    def put(self, factor: Factor, slab: str, term: str, row: str, pack: str) -> None:
        self.body.add(f"*({factor.pack_type}*)&{self._element(factor, slab, term, row)} = {pack};")

    def begin(self) -> None:
        body, across = self.body, _warps(self.tile)[1]
        self._warp = [body.let("I", f"thread / {WARP} {x} {across}") for x in "/%"]
        shape = [*_fragments(self.tile), *(str(x.is_along_terms).lower() for x in self.factors)]
        self._sums = body.fresh()
        # With half of a multiprocessor's, the addresses of a large convolution would spill.
        body.needs_all_registers |= self.tile == (128, 128)
        body.add(f"WarpSums<{self._unit.instruction}, {', '.join(map(str, shape))}> {self._sums};")

    def multiply(self, slabs: Sequence[str], first_term: str) -> None:
        with self.body.loop(0, self.depth, self._unit.terms, unroll=2) as term:
            arguments = []
            for n, (factor, count) in enumerate(zip(self.factors, _fragments(self.tile))):
                first = self._element(factor, slabs[n], term, f"{self._warp[n]} * {count * _SIDE}")
                arguments.append(f"&{first}, {self.slab_shape(factor, self.tile[n])[1]}")
            self.body.add(f"{self._sums}.add({', '.join(arguments)});")

    def store(self) -> None:
        """Which thread holds which sum is not defined, so they pass through shared memory."""
        body, (down, across), columns = self.body, _fragments(self.tile), self.tile[1]
        staged = body.let("auto", f"(f32 (*)[{columns + 4}]){SCRATCH}")
        run = columns // (width := self.store_width())
        with body.loop(0, down, unroll=1) as m:
            corner = f"&{staged}[{self._warp[0]} * {_SIDE}][{self._warp[1]} * {across * _SIDE}]"
            body.add(f"{self._sums}.store({m}, {corner}, {columns + 4});")
            body.add("__syncthreads();")
            with body.loop("thread", _warps(self.tile)[0] * _SIDE * run, THREADS, unroll=1) as item:
                line, column = (
                    body.let("I", f"{item} / {run}"),
                    body.let("I", f"{item} % {run} * {width}"),
                )
                row = f"({line} / {_SIDE} * {down} + {m}) * {_SIDE} + {line} % {_SIDE}"
                self.finish(
                    row, column, [f"{staged}[{line}][{column} + {n}]" for n in range(width)]
                )
            body.add("__syncthreads();")
