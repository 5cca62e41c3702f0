"""Matrix notation for ops, which know their axes only by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ngraph.graph.axes import Axes, Axis, DerivedAxis, length_of
from ngraph.graph.errors import axes_error, lengths_differ
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ir.lengths import Positions
from ngraph.ops.alignment import numbered_like
from ngraph.ops.elementwise.base import cast, chain, widened
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.linalg.contraction import contract
from ngraph.ops.slicing import Cut, embed, take_cuts
from ngraph.ops.views import broadcast, cast_axes, relabel
from ngraph.util.dtypes import DType


def window(whole: Axis, part: Axis, start: int = 0) -> Cut:
    """As many positions of `whole` as `part` has, from `start` on."""
    return Cut(whole, part, lambda: Positions(start if length_of(part) else 0, length_of(part)))


@dataclass(frozen=True, eq=False)
class Matrix:
    """An op of which two axes are rows and columns, and any others a batch.

    Its products keep full precision under `autocast`.
    """

    op: Op
    rows: Axis
    columns: Axis

    @staticmethod
    def of(a: Op, square: bool = False) -> Matrix:
        """The last two axes of `a`. All axes get fresh names, and 16-bit floats are widened."""
        axes = list(map(InternalAxis, a.axes))
        if square:
            # Lowering the new names compares lengths that are set late.
            axes[-1] = InternalAxis(a.axes[-2])
        x = relabel(widened(a), a.axes, axes)
        return Matrix(x, *x.axes[-2:])

    @staticmethod
    def identity(axis: Axis, dtype: DType) -> Matrix:
        rows, columns = InternalAxis(axis), InternalAxis(axis)
        return Matrix(equal(arange(rows), arange(columns), dtype=dtype), rows, columns)

    @property
    def axes(self) -> Axes:
        return Axes([self.rows, self.columns])

    @property
    def batch(self) -> Axes:
        return self.op.axes - self.axes

    @property
    def T(self) -> Matrix:
        return Matrix(self.op, self.columns, self.rows)

    @property
    def heights(self) -> Op:
        """How far above the main diagonal each element lies."""
        return arange(self.columns) - arange(self.rows)

    def on(self, rows: Axis, columns: Axis) -> Op:
        """The op, with these axes for its rows and columns."""
        return relabel(self.op, self.axes, [rows, columns])

    def holding(self, op: Op) -> Matrix:
        return Matrix(op, self.rows, self.columns)

    def times(self, slope: Op | float) -> Matrix:
        """The elementwise product of the chain rule."""
        return self.holding(chain(self.op, slope))

    def masked(self, keep: Op) -> Matrix:
        return self.holding(where(keep, self.op, 0))

    def narrowed(self, columns: Axis) -> Matrix:
        """The first columns."""
        return Matrix(take_cuts(self.op, [window(self.columns, columns)]), self.rows, columns)

    def extended(self, columns: Axis) -> Matrix:
        """The matrix with zeros in further columns."""
        axes = self.batch + self.rows + columns
        return Matrix(embed(self.op, [window(columns, self.columns)], axes), self.rows, columns)

    def __add__(self, other: Matrix) -> Matrix:
        return self.holding(self.op + other.on(self.rows, self.columns))

    def __sub__(self, other: Matrix) -> Matrix:
        return self.holding(self.op - other.on(self.rows, self.columns))

    def __matmul__(self, other: Matrix) -> Matrix:
        rows, inner, columns = map(InternalAxis, (self.rows, self.columns, other.columns))
        x, y = self.on(rows, inner), other.on(inner, columns)
        return Matrix(contract(x, y, (self.batch | other.batch) + rows + columns), rows, columns)


def require_matrix(verb: str, a: Op, square: bool = False) -> Op:
    if a.ndim < 2 or (square and lengths_differ(a.axes[-2:-1], a.axes[-1:])):
        fix = f"give a tensor whose last two axes are a {'square ' * square}matrix"
        raise axes_error(f"cannot take {verb}", [a], fix)
    return a


def named_like(result: Op, a: Op, names: Sequence[Axis] | None = None) -> Op:
    """What came from `Matrix.of(a)`, with the dtype of `a` and the names of its axes.

    The axes after the batch take `names`, by default those of as many of the last axes of `a`.
    """
    batch = a.axes[:-2]
    names = a.axes[a.ndim + len(batch) - result.ndim :] if names is None else names
    axes = [DerivedAxis(name, [own]) for name, own in zip([*batch, *names], result.axes)]
    return cast(numbered_like(result, a) if a.is_positional else cast_axes(result, axes), a.dtype)


def matrix_transpose(a: Op) -> Op:
    """`a` with its last two axes exchanged."""
    batch, (rows, columns) = a.axes[:-2], require_matrix("matrix_transpose", a).axes[-2:]
    return numbered_like(broadcast(a, batch + columns + rows), a)


def mirrored(verb: str, a: Op, upper: bool) -> Op:
    """The symmetric matrices that share one triangle with `a`."""
    m = Matrix.of(require_matrix(verb, a, square=True), square=True)
    is_kept = m.heights >= 0 if upper else m.heights <= 0
    return named_like(broadcast(where(is_kept, m.op, m.T.on(*m.axes)), m.op.axes), a)
