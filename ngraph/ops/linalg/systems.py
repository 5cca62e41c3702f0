"""Linear systems, inverses and pseudo-inverses."""

from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis, length_of
from ngraph.graph.errors import agreed, axes_error
from ngraph.graph.op import FIRST, Kind, Op, Tangents
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import arranged, shape_of, spread
from ngraph.ir import Node, build
from ngraph.ops import promotion
from ngraph.ops.alignment import aligned, as_operands, common_axes
from ngraph.ops.elementwise.arithmetic import maximum
from ngraph.ops.elementwise.base import cast, refuse_mixing, to_float, widened
from ngraph.ops.linalg.contraction import contract
from ngraph.ops.linalg.lapack import call, finite_only, like_operand, routine
from ngraph.ops.linalg.matrices import Matrix, named_like, require_matrix
from ngraph.ops.linalg.multiplication import dot
from ngraph.ops.reductions.statistics import count
from ngraph.ops.rules import per_input, total
from ngraph.ops.views import broadcast, find_axes, positional, relabel
from ngraph.util.dtypes import FLOAT64, computed_in

_solve = finite_only(np.linalg.solve)


def _lower_solve(op: Op, left: Node, right: Node) -> Node:
    (a, b), rows, columns = op.inputs, op.params["rows"], op.params["columns"]
    agreed("solve", op.axes, op.inputs)
    if length_of(rows) != length_of(columns):
        raise axes_error("cannot solve", {"a": a, "b": b}, "give a square matrix")
    batch = a.axes - [rows, columns]
    sides = op.axes - batch - columns
    axes = batch + rows + sides
    right = build.broadcast(right, shape_of(op, axes), [axes.index(axis) for axis in b.axes])
    right = build.reshape(right, (*batch.lengths, length_of(rows), sides.size))
    inputs = [build.cast(x, FLOAT64) for x in (arranged(left, a, batch + rows + columns), right)]
    [x] = build.call_out("solve", _solve, inputs, [(right.shape, FLOAT64)])
    return spread(build.reshape(build.cast(x, op.dtype), axes.lengths), batch + columns + sides, op)


def _solve_jvp(op: Op, tangents: Tangents) -> Op:
    (da, db), rows, columns = tangents, op.params["rows"], op.params["columns"]
    change = total([db, None if da is None else -dot(da, op, over=columns)])
    assert change is not None
    return solved(op.inputs[0], rows, columns, change)


def _solve_transpose(op: Op, position: int, cotangent: Op) -> Op:
    a = op.inputs[0]
    back = solved(a, op.params["columns"], op.params["rows"], cotangent)
    return back if position else -contract(back, op, a.axes)


SOLVE = Kind("solve", _lower_solve, _solve_jvp, _solve_transpose, may_fail=True)


def solved(a: Op, rows: Axis, columns: Axis, b: Op) -> Op:
    """The `x` for which `dot(a, x, over=columns)` is `b`."""
    own = Axes([columns if axis == rows else axis for axis in b.axes])
    axes = agreed("solve", (a.axes - [rows, columns] - own) + own, [a, b])
    return Op(SOLVE, [a, b], axes, a.dtype, rows=rows, columns=columns)


def divided(a: Matrix, b: Matrix) -> Matrix:
    """The `x` for which `a @ x` is `b`."""
    sides = InternalAxis(b.columns)
    x = solved(a.op, a.rows, a.columns, b.on(a.rows, sides))
    return Matrix(x, a.columns, sides)


def solve(a: Any, b: Any) -> Op:
    """The `x` for which `a @ x` is `b`. By name, `b` has the rows' axis and `x` the columns'."""
    a, b = as_operands("solve", a, b)
    refuse_mixing("solve", [a, b])
    dtype = promotion.promote([require_matrix("solve", a, square=True), b], "quotient")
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
        return cast(solved(a, rows, columns, b), dtype)
    batch = common_axes("solve", [a, b], ignoring=2)
    sides = Axes(map(InternalAxis, b.axes[1:][-1:]))
    rows, columns = InternalAxis(rows), InternalAxis(columns)
    a, b = aligned("solve", a, batch + rows + columns), aligned("solve", b, batch + rows + sides)
    x = solved(a, rows, columns, b)
    return positional(cast(broadcast(x, batch + columns + sides), dtype))


def inverse(a: Matrix) -> Matrix:
    return divided(a, Matrix.identity(a.rows, a.op.dtype))


def inv(a: Any) -> Op:
    """The inverse. By name, it has the columns' axis and then the rows'."""
    a = require_matrix("inv", to_float(a), square=True)
    return named_like(inverse(Matrix.of(a, square=True)).op, a, a.axes[-2:][::-1])


def _pinv_jvp(tangent: Op, op: Op, operand: Op, cutoff: Op) -> Op:
    # Golub and Pereyra's formula, which holds along matrices of one rank.
    a, da = like_operand(op, operand), like_operand(op, tangent)
    p = like_operand(op, op).T
    left, right = p @ p.T @ da.T, da.T @ (p.T @ p)
    return (left - (left @ a + p @ da) @ p + right - p @ (a @ right)).on(*p.axes)


PINV = routine("pinv", np.linalg.pinv, jvp=per_input(_pinv_jvp), through=FIRST)


def per_matrix(verb: str, number: Any, a: Op, m: Matrix) -> Op:
    """A number, or one for each matrix of `a`, on the batch of `m`, which is `Matrix.of(a)`."""
    number = cast(number, FLOAT64)
    if a.is_positional:
        return aligned(verb, number, m.batch)
    shared = find_axes(verb, a, number.axes)
    return relabel(number, shared, [m.op.axes[a.axes.index(axis)] for axis in shared])


def relative_cutoff(verb: str, rtol: Any, a: Op, m: Matrix) -> Op:
    """Up to which share of the greatest singular value the others count as zero."""
    if rtol is not None:
        return per_matrix(verb, rtol, a, m)
    longest = maximum(*(count(Axes(axis), FLOAT64) for axis in m.axes))
    return longest * float(np.finfo(computed_in(a.dtype)).eps)


def pinv(a: Any, rtol: Any = None) -> Op:
    """The pseudo-inverse, with axes as for `inv`. Singular values up to `rtol` times the greatest
    count as 0, in derivatives too. By default that is the longer side times the dtype's epsilon.
    """
    a = require_matrix("pinv", to_float(a))
    m = Matrix.of(a)
    [result] = call(PINV, m, m.T.axes, others=[relative_cutoff("pinv", rtol, a, m)])
    return named_like(result, a, a.axes[-2:][::-1])
