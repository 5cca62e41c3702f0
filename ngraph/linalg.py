"""Linear algebra. A matrix is the last two axes of an op, and any others are batch axes.

Results keep the operand's axis names. A matrix with NaN or an infinity gives NaN.
"""

from typing import Any

from ngraph.graph.axes import Axes, Axis, DerivedAxis, length_of
from ngraph.graph.errors import axes_error, lengths_differ
from ngraph.graph.op import Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops import promotion
from ngraph.ops.alignment import aligned, as_operands, common_axes, numbered_like, opened
from ngraph.ops.elementwise.base import cast, refuse_mixing, to_float, widened
from ngraph.ops.linalg import factorizations as matrices
from ngraph.ops.views import broadcast, cast_axes, positional, relabel

__all__ = ["cholesky", "eigh", "qr", "solve"]


def _matrix(verb: str, a: Op, square: bool = True) -> Op:
    if a.ndim < 2 or (square and lengths_differ(a.axes[-2:-1], a.axes[-1:])):
        fix = f"give a tensor whose last two axes are a {'square ' * square}matrix"
        raise axes_error(f"cannot take {verb}", [a], fix)
    return a


def _symmetric(a: Op) -> Op:
    rows, columns = a.axes[-2:]
    return broadcast((a + relabel(a, [rows, columns], [columns, rows])) * 0.5, a.axes)


def _factors(kind: Kind, a: Any) -> list[Op]:
    a = _matrix(kind.name, to_float(a), square=kind is not matrices.QR)
    x = opened(widened(a))
    rows, columns = matrix = x.axes[-2:]
    inner = InternalAxis(rows, columns, rule=min)
    choices: dict[Kind, list[list[Axis]]] = {
        matrices.EIGH: [[inner], [rows, inner]],
        matrices.QR: [[rows, inner], [inner, columns]],
        matrices.CHOLESKY: [[rows, columns]],
    }
    shapes = choices[kind]
    factors = matrices.factorized(
        kind, x if kind is matrices.QR else _symmetric(x), matrix, *shapes
    )
    named = []
    for factor, own in zip(factors, shapes):
        names = a.axes[:-2] + a.axes[-len(own) :]
        factor = cast_axes(factor, [DerivedAxis(n, [axis]) for n, axis in zip(names, factor.axes)])
        named.append(cast(numbered_like(factor, a), a.dtype))
    return named


def eigh(a: Any) -> tuple[Op, Op]:
    """The rising eigenvalues of the symmetric part of `a`, and their eigenvectors as columns."""
    values, vectors = _factors(matrices.EIGH, a)
    return values, vectors


def qr(a: Any) -> tuple[Op, Op]:
    """The reduced factors: orthonormal columns, and an upper triangle."""
    q, r = _factors(matrices.QR, a)
    return q, r


def cholesky(a: Any) -> Op:
    """The lower factor of the symmetric part of `a`, which must be positive definite."""
    return _factors(matrices.CHOLESKY, a)[0]


def solve(a: Any, b: Any) -> Op:
    """The `x` for which `a @ x` is `b`. By name, `b` has the rows' axis and `x` the columns'."""
    a, b = as_operands("solve", a, b)
    refuse_mixing("solve", [a, b])
    dtype = promotion.promote([_matrix("solve", a), b], "quotient")
    a, b = widened(cast(a, dtype)), widened(cast(b, dtype))
    rows, columns = a.axes[-2:]
    fits = (
        b.ndim and b.shape[-min(b.ndim, 2)] == length_of(rows)
        if a.is_positional
        else rows in b.axes
    )
    if not fits or (not a.is_positional and columns in b.axes):
        raise axes_error(
            "cannot solve", {"a": a, "b": b}, "give `b` the rows of `a`, not its columns"
        )
    if not a.is_positional:
        return cast(matrices.solved(a, rows, columns, b), dtype)
    batch = common_axes("solve", [a, b], ignoring=2)
    sides = Axes(map(InternalAxis, b.axes[1:][-1:]))
    rows, columns = InternalAxis(rows), InternalAxis(columns)
    a, b = aligned("solve", a, batch + rows + columns), aligned("solve", b, batch + rows + sides)
    x = matrices.solved(a, rows, columns, b)
    return positional(cast(broadcast(x, batch + columns + sides), dtype))
