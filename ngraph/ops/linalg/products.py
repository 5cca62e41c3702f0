"""NumPy's further products of vectors, matrices and tensors."""

import functools
from collections.abc import Sequence
from typing import Any

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import axes_error, lengths_differ, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops.alignment import aligned, axes_at, common_axes, one_axis, opened, positional_operand
from ngraph.ops.elementwise.arithmetic import minimum
from ngraph.ops.elementwise.base import cast, to_float
from ngraph.ops.linalg.elimination import System
from ngraph.ops.linalg.lapack import Failure
from ngraph.ops.linalg.matrices import Matrix, named_like, require_matrix
from ngraph.ops.linalg.multiplication import dot, matmul, summed_product
from ngraph.ops.numpy_style import moveaxis, reshape, stack
from ngraph.ops.slicing import slice_along_axis
from ngraph.ops.views import broadcast, relabel
from ngraph.util.dtypes import BOOL, INT64


def tensordot(x: Op, y: Op, x_positions: Any, y_positions: Any) -> Op:
    """The sum of products over pairs of axes. The result has the rest of `x`'s, then of `y`'s."""
    given = [positional_operand("tensordot", side) for side in (x, y)]
    left, right = map(opened, given)
    summed = axes_at("tensordot", left, x_positions)
    partners = axes_at("tensordot", right, y_positions)
    if summed.lengths != partners.lengths:
        problem = f"cannot sum products over the lengths {summed.lengths} and {partners.lengths}"
        raise axes_error(problem, given, "pair axes of equal lengths")
    kept = (left.axes - summed) + (right.axes - partners)
    return summed_product([left, relabel(right, partners, summed)], kept, given)


def vecdot(x: Op, y: Op, axis: Any) -> Op:
    """The sum of products along `axis` of each operand. The other axes broadcast."""
    own = Axes(one_axis("vecdot", x, axis, None)), Axes(one_axis("vecdot", y, axis, None))
    if lengths_differ(*own):
        raise axes_error("cannot take vecdot", [x, y], f"give both one length at axis {axis!r}")
    if not x.is_positional:
        return dot(x, y, over=axis)
    x, y = moveaxis(x, axis, -1), moveaxis(y, axis, -1)
    batch, summed = common_axes("vecdot", [x, y], ignoring=1), InternalAxis(x.axes[-1])
    return summed_product([aligned("vecdot", z, batch + summed) for z in (x, y)], batch, [x, y])


def kron(x: Op, y: Op) -> Op:
    """Blocks of the shape of `y`, each scaled by one element of `x`."""
    x, y = positional_operand("kron", x), positional_operand("kron", y)
    outer, inner = ((1,) * (max(x.ndim, y.ndim) - z.ndim) + z.axes.lengths for z in (x, y))
    scales = reshape(x, [n for length in outer for n in (length, 1)])
    block = reshape(y, [n for length in inner for n in (1, length)])
    return reshape(scales * block, [m * n for m, n in zip(outer, inner)])


def cross(x: Op, y: Op, x_axis: Any, y_axis: Any, result_axis: Any) -> Op:
    """The cross product of the vectors along these axes. By name, the result has `x_axis`."""

    def components(z: Op, axis: Any) -> tuple[Axis, list[Op]]:
        own = one_axis("cross", z, axis, None)
        if own.length != 3:
            raise axes_error("cannot take a cross product", [x, y], "give vectors of length 3")
        return own, [slice_along_axis(z, own, n) for n in range(3)]

    (own, a), (_, b) = components(x, x_axis), components(y, y_axis)
    parts = [a[n - 2] * b[n - 1] - a[n - 1] * b[n - 2] for n in range(3)]
    return stack(parts, result_axis) if x.is_positional else stack(parts, own, x.axes.index(own))


def multi_dot(factors: Sequence[Op]) -> Op:
    """The product of a chain of matrices, in the order that takes the fewest multiplications."""
    if (
        len(factors) < 2
        or any(x.ndim != 2 for x in factors[1:-1])
        or not all(x.ndim in (1, 2) for x in factors)
    ):
        fix = "give two matrices or more, of which the first and the last may be vectors"
        raise axes_error("cannot take multi_dot", factors, fix)
    factors = [positional_operand("multi_dot", x) for x in factors]
    first, last = factors[0], factors[-1]
    lengths = [first.shape[0] if first.ndim == 2 else 1, *(x.shape[0] for x in factors[1:])]
    lengths.append(last.shape[1] if last.ndim == 2 else 1)

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The cost of `factors[start:stop]`, and where its last product splits it."""
        size = lengths[start] * lengths[stop]
        choices = (
            (cheapest(start, at)[0] + cheapest(at, stop)[0] + size * lengths[at], at)
            for at in range(start + 1, stop)
        )
        return min(choices, default=(0, start))

    def product(start: int, stop: int) -> Op:
        at = cheapest(start, stop)[1]
        return factors[start] if at == start else matmul(product(start, at), product(at, stop))

    return product(0, len(factors))


def matrix_power(a: Op, exponent: Any) -> Op:
    """The product of `exponent` copies of `a`, or of its inverse, by repeated squaring."""
    require_matrix("matrix_power", a, square=True)
    if not hasattr(exponent, "__index__"):
        raise value_error(f"cannot raise a matrix to {exponent!r}", [a], "give a Python integer")
    exponent = int(exponent)
    a = to_float(a) if exponent < 0 else a
    base = Matrix.of(cast(a, INT64) if a.dtype == BOOL else a, square=True)
    if exponent == 0:
        identity = Matrix.identity(base.rows, a.dtype)
        return named_like(broadcast(identity.on(*base.axes), base.op.axes), a)
    result = base = (
        System.factored(base, Failure("matrix_power")).inverse() if exponent < 0 else base
    )
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
        # Counts of paths could wrap to 0.
        result = result.holding(minimum(result.op, 1)) if a.dtype == BOOL else result
    return named_like(result.op, a)
