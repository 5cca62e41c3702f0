"""Norms of vectors and matrices, and what singular values tell: rank, condition, least squares."""

import math
from numbers import Real
from typing import Any

from ngraph.graph.axes import Axes
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.ops.alignment import chosen_axes, numbered_like
from ngraph.ops.elementwise.arithmetic import absolute, maximum, square
from ngraph.ops.elementwise.base import cast, to_float, widened
from ngraph.ops.elementwise.logic import equal, greater, not_equal, where
from ngraph.ops.linalg.contraction import contract
from ngraph.ops.linalg.determinants import slogdet
from ngraph.ops.linalg.elimination import solution_axes
from ngraph.ops.linalg.factorizations import svdvals
from ngraph.ops.linalg.lapack import call
from ngraph.ops.linalg.matrices import Matrix, named_like, require_matrix
from ngraph.ops.linalg.multiplication import dot
from ngraph.ops.linalg.systems import PINV, inv, on_shared_axes, per_matrix, relative_cutoff
from ngraph.ops.reductions.basic import MAX, MIN, SUM, Reduction, reduce_over
from ngraph.ops.reductions.statistics import norm, power_norm
from ngraph.ops.views import broadcast, relabel
from ngraph.util.dtypes import FLOAT64, INT64


def _extreme(sizes: Op, over: Axes, order: float) -> Op:
    """The greatest, which of none is 0, or for a negative order the least."""
    if order < 0:
        return reduce_over(MIN, sizes, over)
    return maximum(reduce_over(MAX, sizes, over), 0)


def vector_norm(x: Op, order: Any = 2, axis: Any = None, keepdims: bool = False) -> Op:
    """The norm of any order over `axis`, by default over all axes."""
    x = to_float(x)
    if not isinstance(order, Real):
        raise value_error(f"vectors have no norm of order {order!r}", [x], "give a number")
    over = x.axes if axis is None else chosen_axes("take a norm", x, axis)
    power, sizes = float(order), absolute(widened(x))
    if power == 2:
        return norm(x, over, **({"keepdims": keepdims} if x.is_positional else {}))
    if math.isinf(power):
        result = _extreme(sizes, over, power)
    elif power in (0, 1):
        result = reduce_over(SUM, sizes if power else not_equal(x, 0, dtype=sizes.dtype), over)
    else:
        result = power_norm(sizes, over, power)
    return Reduction(over, x.axes - over, x, keepdims).finish(cast(result, x.dtype))


def matrix_norm(x: Op, order: Any = "fro", axis: Any = None, keepdims: bool = False) -> Op:
    """The norm of the matrices along the two axes `axis`, by default the last two."""
    x = require_matrix("a matrix norm", to_float(x))
    over = x.axes[-2:] if axis is None else chosen_axes("take a norm", x, axis)
    if len(over) != 2:
        raise axes_error(f"cannot take a norm over {len(over)} axes", [x], "give one axis or two")
    kept = x.axes - over
    m = Matrix.of(broadcast(x, kept + over))
    if order in (None, "fro"):
        result = norm(m.op, m.axes)
    elif order in ("nuc", 2, -2):
        s = svdvals(m.op)
        last = s.axes[-1:]
        result = reduce_over(SUM, s, last) if order == "nuc" else _extreme(s, last, order)
    elif order in (1, -1, math.inf, -math.inf):
        m = m.T if math.isinf(order) else m
        result = _extreme(reduce_over(SUM, absolute(m.op), Axes(m.rows)), Axes(m.columns), order)
    else:
        fix = 'give "fro", "nuc", or 1, 2 or inf with either sign'
        raise value_error(f"matrices have no norm of order {order!r}", [x], fix)
    return Reduction(over, kept, x, keepdims).finish(cast(relabel(result, m.batch, kept), x.dtype))


def matrix_rank(a: Op, atol: Any = None, rtol: Any = None) -> Op:
    """How many singular values exceed `atol`, or else `rtol` times the greatest, as for `pinv`."""
    a = require_matrix("matrix_rank", to_float(a))
    m = Matrix.of(a)
    s = svdvals(m.op)
    if atol is None:
        cutoff = reduce_over(MAX, s, s.axes[-1:]) * relative_cutoff("matrix_rank", rtol, a, m)
    else:
        cutoff = per_matrix("matrix_rank", atol, a, m)
    rank = reduce_over(SUM, greater(s, cutoff, dtype=INT64), s.axes[-1:])
    return numbered_like(relabel(rank, m.batch, a.axes[:-2]), a)


def cond(a: Op, order: Any = 2) -> Op:
    """The norm of `a` times that of its inverse. For a singular matrix it is infinite."""
    is_spectral = order in (2, -2)
    a = require_matrix("cond", to_float(a), square=not is_spectral)
    if 0 in a.axes.lengths[-2:]:
        raise axes_error("an empty matrix has no condition number", [a], "give it elements")
    m = Matrix.of(a)
    if is_spectral:
        divisor = matrix_norm(m.op, -order)
        is_singular, result = equal(divisor, 0), matrix_norm(m.op, order) / divisor
    else:
        is_singular = equal(slogdet(m.op)[0], 0)
        regular = where(is_singular, Matrix.identity(m.rows, m.op.dtype).on(*m.axes), m.op)
        result = matrix_norm(m.op, order) * matrix_norm(inv(broadcast(regular, m.op.axes)), order)
    return named_like(where(is_singular, math.inf, result), a)


def lstsq(a: Any, b: Any, rtol: Any = None) -> tuple[Op, Op, Op, Op]:
    """The shortest `x` that minimises the squares of `a @ x - b`, their sums, and the rank and the
    singular values of `a`. Axes are as for `solve`, and `rtol` is as for `pinv` in float64.
    """
    m, b, finish = on_shared_axes("lstsq", a, b, square=False)
    # Rounding the pseudo-inverse would cost as many digits as the condition number has.
    a, m, b = cast(a, FLOAT64), m.holding(cast(m.op, FLOAT64)), cast(b, FLOAT64)
    [inverse] = call(PINV, m, m.T.axes, others=[relative_cutoff("lstsq", rtol, a, m)])
    x = contract(inverse, b, solution_axes(m, b))
    squares = reduce_over(SUM, square(dot(m.op, x, over=m.columns) - b), Axes(m.rows))
    x, squares = finish(x), finish(broadcast(squares, x.axes - m.columns))
    return x, squares, matrix_rank(a, rtol=rtol), cast(svdvals(a), x.dtype)
