"""How the addresses and values of a stage vary with its loops."""

import math
from collections.abc import Iterable

from ngraph.ir.affine import Affine
from ngraph.schedule import ir
from ngraph.schedule.ir import Expr, Stage


def size_of(loops: Iterable[tuple[int, int]]) -> int:
    """The points of `(dim, extent)` loops."""
    return math.prod(extent for _, extent in loops)


class Geometry:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.addresses = {access: access.address for access in stage.accesses}
        # Every affine function of the loops that the stage uses, and the dims each value varies in.
        self.affines: list[Affine] = []
        self.dims: dict[Expr, set[int]] = {}
        for expr in stage.expressions:
            own = [coordinate for coordinate, _ in getattr(expr, "guards", ())]
            own += [self.addresses[expr]] if isinstance(expr, ir.Access) else []
            own += [expr.value] if isinstance(expr, ir.Coordinate) else []
            self.affines += own
            self.dims[expr] = {dim for affine in own for dim in affine.dims}
            self.dims[expr].update(*(self.dims[x] for x in expr.args))
            if isinstance(expr, ir.Reduced):
                self.dims[expr].update(range(len(stage.extents)))

    def merged(self, loops: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """`(dim, extent)` loops, merging neighbours where one longer loop does for both."""
        result: list[tuple[int, int]] = []
        for dim, extent in loops:
            if result and all(x.step(result[-1][0]) == x.step(dim) * extent for x in self.affines):
                extent *= result.pop()[1]
            if extent > 1:
                result.append((dim, extent))
        return result
