"""Linear systems, inverses and pseudo-inverses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, length_of
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import FIRST, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.storage import is_number
from ngraph.ops import promotion
from ngraph.ops.alignment import aligned, as_operands, common_axes
from ngraph.ops.elementwise.arithmetic import maximum
from ngraph.ops.elementwise.base import cast, refuse_mixing, to_float, widened
from ngraph.ops.linalg.elimination import System, Triangle
from ngraph.ops.linalg.lapack import Failure, call, like_operand, routine
from ngraph.ops.linalg.matrices import Matrix, named_like, require_matrix
from ngraph.ops.reductions.statistics import count
from ngraph.ops.rules import per_input
from ngraph.ops.views import broadcast, find_axes, positional, relabel
from ngraph.util.dtypes import FLOAT64, computed_in


def on_shared_axes(
    verb: str, a: Any, b: Any, square: bool = True, is_transposed: bool = False
) -> tuple[Matrix, Op, Callable[[Op], Op]]:
    """The matrix, a right side with its rows, and what gives a solution the form of the result.

    If it `is_transposed`, the right side has the columns.
    """
    a, b = as_operands(verb, a, b)
    refuse_mixing(verb, [a, b])
    dtype = promotion.promote([require_matrix(verb, a, square), b], "quotient")
    a, b = widened(cast(a, dtype)), widened(cast(b, dtype))
    order = slice(None, None, -1 if is_transposed else 1)
    given, sought = a.axes[-2:][order]
    if a.is_positional:
        fits = b.ndim and b.shape[-min(b.ndim, 2)] == length_of(given)
    else:
        fits = given in b.axes and sought not in b.axes
    if not fits:
        fix = "give `b` the {} of `a`, not its {}".format(*("rows", "columns")[order])
        raise axes_error("cannot solve", {"a": a, "b": b}, fix)
    if not a.is_positional:
        return Matrix(a, *a.axes[-2:]), b, lambda x: cast(x, dtype)
    batch = common_axes(verb, [a, b], ignoring=2)
    sides = Axes(map(InternalAxis, b.axes[1:][-1:]))
    matrix = Axes(map(InternalAxis, a.axes[-2:]))
    given, sought = matrix[order]

    def finish(x: Op) -> Op:
        return positional(cast(broadcast(x, batch + (x.axes & Axes(sought)) + sides), dtype))

    a, b = aligned(verb, a, batch + matrix), aligned(verb, b, batch + given + sides)
    return Matrix(a, *matrix), b, finish


def solve(a: Any, b: Any, *, on_failure: str = "raise") -> Op:
    """The `x` for which `a @ x` is `b`. By name, `b` has the rows' axis and `x` the columns'."""
    m, b, finish = on_shared_axes("solve", a, b)
    return finish(System.factored(m, Failure("solve", on_failure)).solved(b))


def solve_triangular(
    a: Any,
    b: Any,
    *,
    lower: bool = False,
    trans: int | str = 0,
    unit_diagonal: bool = False,
    on_failure: str = "raise",
) -> Op:
    """`solve` for the upper or `lower` triangle of `a`, or with `trans` 1 or "T" for its transpose.
    The rest of `a` is not read, nor is a `unit_diagonal`.
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        fix = 'give 0 or "N" for the matrix, and 1 or "T" for its transpose'
        raise value_error(f"solve_triangular has no `trans` {trans!r}", [], fix)
    failure, is_transposed = Failure("solve_triangular", on_failure), trans not in (0, "N")
    m, b, finish = on_shared_axes(failure.verb, a, b, is_transposed=is_transposed)
    triangle = Triangle(bool(lower), bool(unit_diagonal))
    return finish(System(m, failure, triangle, is_transposed=is_transposed).solved(b))


def cho_solve(factor: Any, b: Any, *, on_failure: str = "raise") -> Op:
    """`solve` for the matrix whose lower Cholesky `factor` is given, or SciPy's `(c, lower)`."""
    is_pair = isinstance(factor, tuple | list) and len(factor) == 2
    # From version 1.18, SciPy's `lower` is an array.
    is_pair = is_pair and is_number(factor[1])
    factor, lower = factor if is_pair else (factor, True)
    m, b, finish = on_shared_axes("cho_solve", factor, b)
    # Only the result is rounded to float32.
    m, b = m.holding(cast(m.op, FLOAT64)), cast(b, FLOAT64)
    system = System(m, Failure("cho_solve", on_failure), Triangle(bool(lower)))
    if lower:
        return finish(relabel(system.T.solved(system.solved(b)), m.rows, m.columns))
    return finish(system.solved(system.T.solved(relabel(b, m.rows, m.columns))))


def inv(a: Any, *, on_failure: str = "raise") -> Op:
    """The inverse. By name, it has the columns' axis and then the rows'."""
    a = require_matrix("inv", to_float(a), square=True)
    system = System.factored(Matrix.of(a, square=True), Failure("inv", on_failure))
    return named_like(system.inverse().op, a, a.axes[-2:][::-1])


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
