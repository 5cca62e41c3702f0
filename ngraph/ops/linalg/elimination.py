"""The op that solves a linear system, by LU factors or in a triangle, and its derivatives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.errors import agreed
from ngraph.graph.op import NONE, Kind, Op, Tangents
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import spread
from ngraph.ir import Node, build
from ngraph.ir.affine import Affine
from ngraph.ops.elementwise.base import cast
from ngraph.ops.linalg import unrolled
from ngraph.ops.linalg.contraction import contract
from ngraph.ops.linalg.lapack import Failure, call, each_matrix, require_square, routine, widened_to
from ngraph.ops.linalg.matrices import Matrix
from ngraph.ops.linalg.unrolled import absolute, both, elements, folded, less, unstacked
from ngraph.ops.rules import total
from ngraph.util.dtypes import FLOAT64, Array

# A matrix goes to LAPACK, and comes back, as its transpose: that is column-major without a copy.


def _getrf(a: Array) -> tuple[Array, ...]:
    from scipy.linalg.lapack import dgetrf

    def factor(x: Array) -> tuple[Array, Array]:
        factors, pivots, _ = dgetrf(x)
        return factors.T, pivots

    return each_matrix(factor, [a], [a.shape, a.shape[:-1]])


def _unrolled_lu(a: Node) -> list[Node]:
    factors, pivots = unrolled.lu(elements(a))
    return [unrolled.assembled(unrolled.transposed(factors)), unrolled.stacked(pivots)]


LU = routine("lu", _getrf, _unrolled_lu, through=NONE)


def lu_factors(a: Matrix) -> list[Op]:
    """Both triangles, and the pivots. They are ops, so that loops keep them for derivatives."""
    return call(LU, a.holding(cast(a.op, FLOAT64)), a.T.axes, [a.rows])


@dataclass(frozen=True)
class Triangle:
    """The part of a matrix that is read. If it `is_unit`, the diagonal counts as ones."""

    is_lower: bool
    is_unit: bool = False

    def of(self, a: Matrix) -> Matrix:
        """`a` with zeros in what is not read."""
        return a.masked((-a.heights if self.is_lower else a.heights) >= int(self.is_unit))


@functools.cache
def _lapack_solver(triangle: Triangle | None, is_transposed: bool) -> Callable[..., Any]:
    """Its right sides are rows. It is cached so that equal calls can be merged."""

    def solve(b: Array, *factors: Array) -> tuple[Array, ...]:
        from scipy.linalg.lapack import dgetrs, dtrtrs

        def solve_one(b: Array, a: Array, *pivots: Array) -> list[Array]:
            if triangle is None:
                # A matrix with NaN has NaN for pivots, which LAPACK would follow out of bounds.
                rows = np.fmax(pivots[0], 0).astype(np.int32)
                return [dgetrs(a.T, rows, b.T, int(is_transposed))[0].T]
            flags = not triangle.is_lower, not is_transposed, triangle.is_unit
            return [dtrtrs(a.T, b.T, *map(int, flags))[0].T]

        return each_matrix(solve_one, [b, *factors], [b.shape])

    return solve


def diagonal_of(matrix: Node) -> Node:
    dims = list(map(Affine.of, range(len(matrix.shape) - 1)))
    return build.view(matrix, matrix.shape[:-1], [*dims, dims[-1]])


def has_finite_diagonal(matrix: Node) -> Node:
    return less(folded("max", absolute, diagonal_of(matrix)), np.inf)


def _solution(op: Op, b: Node, *factors: Node) -> Node:
    """`b` has the batch's dims, then any others, then the rows."""
    triangle, is_transposed = op.params["triangle"], op.params["is_transposed"]
    *batch, _, side = factors[0].shape
    if not unrolled.is_small(side):
        sides = math.prod(b.shape[len(batch) : -1])
        flat = build.reshape(b, (*batch, sides, side))
        name = "solve_triangular" if triangle else "solve"
        solver = _lapack_solver(triangle, is_transposed)
        [x] = build.call_out(name, solver, [flat, *factors], [(flat.shape, FLOAT64)])
        return build.reshape(x, b.shape)

    def repeated(parts: Sequence[Node]) -> list[Node]:
        return [build.broadcast(x, b.shape[:-1], range(len(batch))) for x in parts]

    a = list(map(repeated, elements(factors[0])))
    if triangle is None:
        pivots = repeated(unstacked(factors[1]))
        parts = unrolled.lu_solved(unrolled.transposed(a), pivots, unstacked(b), is_transposed)
    else:
        a, is_lower = unrolled.transposed(a) if is_transposed else a, triangle.is_lower
        parts = unrolled.substituted(a, unstacked(b), is_lower != is_transposed, triangle.is_unit)
    return unrolled.stacked(parts)


def _lower(op: Op, *nodes: Node) -> Node:
    (a, b, *factors), triangle = op.inputs, op.params["triangle"]
    rows, columns = matrix = op.params["matrix"]
    agreed("solve", op.axes, op.inputs)
    require_square(op)
    given, sought = matrix[::-1] if op.params["is_transposed"] else matrix
    batch = a.axes - matrix
    outer = batch + (op.axes - batch - sought)
    if triangle is None:
        layouts = [batch + columns + rows, batch + rows]
        parts = [widened_to(op, *x) for x in zip(nodes[2:], factors, layouts)]
    else:
        parts = [widened_to(op, nodes[0], a, batch + matrix)]
    x = _solution(op, widened_to(op, nodes[1], b, outer + given), *parts)
    if triangle is None or not triangle.is_unit:
        is_finite = has_finite_diagonal(parts[0])
        is_sound = both(is_finite, less(0, folded("min", absolute, diagonal_of(parts[0]))))
        is_singular = build.apply("xor", is_finite, is_sound)
        is_sound = op.params["failure"].checked(is_sound, is_singular, "singular", op)
        x = unrolled.select(build.broadcast(is_sound, x.shape, range(len(batch))), x, np.nan)
    return spread(build.cast(x, op.dtype), outer + sought, op)


def solution_axes(a: Matrix, b: Op) -> Axes:
    own = Axes([a.columns if axis == a.rows else axis for axis in b.axes])
    return agreed("solve", (a.batch - own) + own, [a.op, b])


@dataclass(frozen=True, eq=False)
class System:
    """A square matrix, ready for any right side. Without a `triangle`, it has factors."""

    a: Matrix
    failure: Failure
    triangle: Triangle | None = None
    factors: Sequence[Op] = ()
    is_transposed: bool = False

    @staticmethod
    def factored(a: Matrix, failure: Failure) -> System:
        return System(a, failure, factors=lu_factors(a))

    @staticmethod
    def behind(op: Op) -> System:
        params, (a, _, *factors) = op.params, op.inputs
        matrix = Matrix(a, *params["matrix"])
        return System(
            matrix, params["failure"], params["triangle"], factors, params["is_transposed"]
        )

    @property
    def T(self) -> System:
        return replace(self, is_transposed=not self.is_transposed)

    @property
    def axes(self) -> Axes:
        """That of the right side, and that of the solution."""
        return (self.a.T if self.is_transposed else self.a).axes

    def read(self, x: Op) -> Op:
        """The part of `x`, which has the axes of the matrix, that a solution depends on."""
        return self.triangle.of(self.a.holding(x)).op if self.triangle else x

    def solved(self, b: Op) -> Op:
        axes = solution_axes(self.a.T if self.is_transposed else self.a, b)
        params = {name: getattr(self, name) for name in ("failure", "triangle", "is_transposed")}
        inputs = [self.a.op, b, *self.factors]
        return Op(SOLVE, inputs, axes, self.a.op.dtype, matrix=self.a.axes, **params)

    def divided(self, b: Matrix) -> Matrix:
        """The inverse times `b`."""
        (given, sought), sides = self.axes, InternalAxis(b.columns)
        return Matrix(self.solved(b.on(given, sides)), sought, sides)

    def inverse(self) -> Matrix:
        return self.divided(Matrix.identity(self.a.rows, self.a.op.dtype))


def _jvp(op: Op, tangents: Tangents) -> Op:
    system, (da, db, *_) = System.behind(op), tangents
    moved = None
    if da is not None:
        moved = -contract(system.read(da), op, (op.axes | da.axes) - system.axes[1])
    change = total([db, moved])
    assert change is not None
    return system.solved(change)


def _transpose(op: Op, position: int, cotangent: Op) -> Op:
    system = System.behind(op)
    back = system.T.solved(cotangent)
    return back if position else system.read(contract(-back, op, system.a.op.axes))


SOLVE = Kind("solve", _lower, _jvp, _transpose, through=slice(2), may_fail=True)
