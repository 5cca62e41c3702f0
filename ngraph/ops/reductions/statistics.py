"""Means, variances and norms."""

import math
from typing import Any

from ngraph.graph.axes import Axes, AxesLike
from ngraph.graph.errors import agreed, axes_error, explain
from ngraph.graph.op import FIRST, NONE, Kind, Op
from ngraph.graph.rules import dims_of, shape_of, spread
from ngraph.graph.storage import as_dtype, as_op, op_or_array, operand
from ngraph.ir import Node, build
from ngraph.ops.elementwise.arithmetic import absolute, maximum, square
from ngraph.ops.elementwise.base import (
    CAST,
    cast,
    chain,
    ones_like,
    stop_gradient,
    taking_numbers,
    to_float,
    typed,
    widened,
)
from ngraph.ops.elementwise.floats import scale_for_squares
from ngraph.ops.elementwise.functions import sqrt
from ngraph.ops.elementwise.logic import isfinite, where
from ngraph.ops.promotion import promote
from ngraph.ops.reductions.basic import MAX, MIN, SUM, Reduction, reduce_over
from ngraph.ops.rules import linear, per_input
from ngraph.util.dtypes import COMPLEX128, FLOAT32, FLOAT64, DType, is_complex, is_inexact, real_of

__all__ = [
    "L1_norm",
    "L2_norm",
    "batch_size",
    "mean",
    "norm",
    "squared_L2",
    "std",
    "tensor_size",
    "variance",
]


def _lower_count(op: Op) -> Any:
    shape_of(op, op.params["over"])
    return build.full(op.params["over"].size, (), op.dtype)


COUNT = Kind("tensor_size", _lower_count, through=NONE)


def count(over: Axes, dtype: DType) -> Op:
    """The number of elements, read when the computation is compiled."""
    return Op(COUNT, (), Axes(), dtype, over=over)


def squared_size(x: Op) -> Op:
    """`abs(x) ** 2`."""
    return square(x.real) + square(x.imag) if is_complex(x.dtype) else square(x)


# No tensor has so many elements, so a sum of float64 over this cannot overflow.
_HEADROOM = 2.0**64


def _mean_node(node: Node, x: Op, kept: Axes) -> Node:
    """The sum is divided before it is rounded, as it may not fit where the mean does."""
    over = x.axes - kept

    def mean_of(terms: Node) -> Node:
        return build.apply("div", build.reduce("add", terms, dims_of(x, over)), over.size)

    mean = mean_of(build.cast(node, FLOAT64))
    if node.dtype != FLOAT64:
        return build.cast(mean, node.dtype)
    rescued = build.apply("mul", mean_of(build.apply("mul", node, 1 / _HEADROOM)), _HEADROOM)
    return build.apply(
        "select", build.apply("lt", build.apply("abs", mean), math.inf), mean, rescued
    )


def _lower_mean(op: Op, node: Node) -> Node:
    [x] = op.inputs
    agreed("reduce", op.axes, [x])
    return spread(_mean_node(node, x, op.axes), x.axes & op.axes, op)


def _mean_transpose(op: Op, position: int, cotangent: Op) -> Op:
    wide = widened(cotangent)
    return wide / count(op.inputs[0].axes - op.axes, wide.dtype)


MEAN = Kind("mean", _lower_mean, linear, _mean_transpose)


def average(x: Op, over: Axes) -> Op:
    return reduce_over(MEAN, x, over)


def doubled(x: Op) -> Op:
    """`x` in double precision, only so that its sums and squares stay in range."""
    wide = cast(x, COMPLEX128 if is_complex(x.dtype) else FLOAT64)
    if wide.kind is CAST and wide is not x:
        wide.params["is_for_range"] = True
    return wide


def rescaled(x: Op, over: Axes, least: Any = 0) -> tuple[Op, Op]:
    """`x * scale` in double precision, and a `scale` that keeps the greatest squares in range.

    `least` counts as one more element. Only float64 needs a scale other than 1, and a pass for it.
    """
    if real_of(x.dtype) != FLOAT64:
        return doubled(x), typed(1, FLOAT64)
    size = maximum(abs(x.real), abs(x.imag)) if is_complex(x.dtype) else abs(x)
    scale = scale_for_squares(maximum(reduce_over(MAX, size, over), least))
    return x * scale, scale


def wide_norm(x: Op, over: Axes, eps: Any = None) -> Op:
    """The root of the sum of squares and `eps`, as float64."""
    eps = None if eps is None else typed(eps, FLOAT64)
    wide, scale = rescaled(x, over, 0 if eps is None else sqrt(eps))
    squares = reduce_over(SUM, squared_size(wide), over)
    return sqrt(squares if eps is None else squares + eps * scale * scale) / scale


def _sloped_jvp(tangent: Op, out: Op, x: Op, value: Op, slopes: Op) -> Op:
    return reduce_over(SUM, chain(tangent, slopes), x.axes - out.axes)


# A reduction of its first input, whose value and slopes are the other two.
SLOPED = Kind(
    "norm",
    lambda op, x, value, slopes: spread(value, op.inputs[1].axes, op),
    per_input(_sloped_jvp),
    through=FIRST,
)


def power_norm(x: Op, over: Axes, power: float) -> Op:
    """`sum(abs(x) ** power) ** (1 / power)`, as float64."""
    sizes = cast(absolute(x), FLOAT64)
    # The largest term becomes 1, so none overflows and the sum does not vanish.
    unit = stop_gradient(reduce_over(MAX if power > 0 else MIN, sizes, over))
    unit = where(isfinite(unit) & (unit > 0), unit, 1)
    scaled = sizes / unit
    root = reduce_over(SUM, scaled**power, over) ** (1 / power)
    inputs = [sizes, root * unit, (scaled / root) ** (power - 1)]
    return Op(SLOPED, inputs, x.axes - over, FLOAT64)


def tensor_size(x: Any, reduction_axes: Any = None, out_axes: AxesLike = None, **kw: Any) -> Op:
    """The number of elements reduced, by default over all axes but `N`."""
    x = op_or_array(x)
    reduction = Reduction.parse("count", x, reduction_axes, out_axes, kw, Axes.sample_axes)
    return count(reduction.over, FLOAT32)


def batch_size(x: Any) -> Op:
    """The length of the axis `N`."""
    x = as_op(x)
    batch = x.axes.batch_axes()
    if batch is None:
        raise axes_error("there is no batch axis", [x], "name the batch axis 'N'")
    return count(batch, FLOAT32)


def _in_dtype(x: Any, kw: dict[str, Any]) -> Op:
    """`x` as floats: those of NumPy's keyword `dtype`, if that is given."""
    dtype = kw.pop("dtype", None)
    if dtype is not None and not is_inexact(as_dtype(dtype)):
        raise ValueError(explain(f"cannot average in {as_dtype(dtype)}", [], "give a float dtype"))
    return to_float(x) if dtype is None else cast(x, dtype)


@taking_numbers()
def mean(x: Any, reduction_axes: Any = None, out_axes: AxesLike = None, **kw: Any) -> Op:
    """The mean, by default over all axes but `N` and `REC`."""
    x = _in_dtype(x, kw)
    reduction = Reduction.parse("mean", x, reduction_axes, out_axes, kw)
    return reduction.finish(cast(average(widened(x), reduction.over), x.dtype))


def weighted_mean(x: Op, weights: Op, over: Any = None, **kw: Any) -> tuple[Op, Op]:
    """The mean of floats under weights that broadcast to them, and the sum of those weights."""
    dtype = promote([x, weights], "quotient")
    reduction = Reduction.parse("average", x, over, None, kw)
    weights = widened(cast(weights, dtype)) * ones_like(widened(x))
    total = reduce_over(SUM, weights, reduction.over)
    wide, scale = rescaled(cast(x, dtype), reduction.over)
    result = reduce_over(SUM, weights * wide, reduction.over) / total / scale
    return reduction.finish(cast(result, dtype)), reduction.finish(cast(total, dtype))


def _lower_squared_deviations(op: Op, node: Node) -> Node:
    [x] = op.inputs
    agreed("reduce", op.axes, [x])
    dims, kept = dims_of(x, x.axes - op.axes), x.axes & op.axes
    centred = build.apply("sub", node, spread(_mean_node(node, x, kept), kept, x))
    centred = build.cast(centred, FLOAT64)
    return spread(build.reduce("add", build.apply("mul", centred, centred), dims), kept, op)


def _squared_deviations_jvp(tangent: Op, out: Op, x: Op) -> Op:
    # Deviations sum to 0, so a change of the mean adds nothing. That saves a pass over `x`.
    over = x.axes - out.axes
    return 2 * reduce_over(SUM, chain(tangent, x - average(x, over)), over)


SQUARED_DEVIATIONS = Kind("variance", _lower_squared_deviations, per_input(_squared_deviations_jvp))


def squared_deviations(x: Op, over: Axes) -> Op:
    """Their sum, as float64."""
    return Op(SQUARED_DEVIATIONS, [x], x.axes - over, FLOAT64)


def _wide_variance(x: Op, over: Axes, ddof: Any) -> Op:
    squares = squared_deviations(x, over) if over else cast(squared_size(x - x), FLOAT64)
    divisor = count(over, FLOAT64)
    return squares / (maximum(divisor - ddof, 0) if ddof else divisor)


def variance(x: Any, out_axes: AxesLike = None, reduction_axes: Any = None, **kw: Any) -> Op:
    """The mean squared distance from the mean. The keyword `ddof` lowers the divisor."""
    x, ddof = _in_dtype(x, kw), kw.pop("ddof", 0)
    reduction = Reduction.parse("variance", x, reduction_axes, out_axes, kw)
    result = _wide_variance(widened(x), reduction.over, ddof)
    return reduction.finish(cast(result, real_of(x.dtype)))


def var(x: Any, over: Any = None, **kw: Any) -> Op:
    return variance(x, reduction_axes=over, **kw)


def std(x: Any, over: Any = None, **kw: Any) -> Op:
    """The root of `variance`."""
    x, ddof = _in_dtype(x, kw), kw.pop("ddof", 0)
    reduction = Reduction.parse("variance", x, over, kw.pop("out_axes", None), kw)
    wide, scale = rescaled(x, reduction.over)
    result = sqrt(_wide_variance(wide, reduction.over, ddof)) / scale
    return reduction.finish(cast(result, real_of(x.dtype)))


@taking_numbers()
def norm(x: Any, over: Any = None, **kw: Any) -> Op:
    """The Euclidean norm, whose gradient at zero is zero. Axes are chosen as for `sum`."""
    x = to_float(x)
    reduction = Reduction.parse("norm", x, over, kw.pop("out_axes", None), kw)
    return reduction.finish(cast(wide_norm(x, reduction.over), real_of(x.dtype)))


def _over_samples(verb: str, x: Op, out_axes: AxesLike, axes: Any, kw: dict[str, Any]) -> Reduction:
    return Reduction.parse(verb, x, axes, out_axes, kw, Axes.sample_axes)


def squared_L2(x: Any, out_axes: AxesLike = None, reduction_axes: Any = None, **kw: Any) -> Op:
    """The sum of squares, by default over all axes but `N`."""
    x = to_float(x)
    reduction = _over_samples("squared_L2", x, out_axes, reduction_axes, kw)
    squares = reduce_over(SUM, squared_size(widened(x)), reduction.over)
    return reduction.finish(cast(squares, real_of(x.dtype)))


def L1_norm(x: Any, out_axes: AxesLike = None, reduction_axes: Any = None, **kw: Any) -> Op:
    """The sum of absolute values, by default over all axes but `N`."""
    x = to_float(x)
    reduction = _over_samples("L1_norm", x, out_axes, reduction_axes, kw)
    return reduction.finish(reduce_over(SUM, absolute(x), reduction.over))


def L2_norm(
    x: Any, eps: float = 1e-8, out_axes: AxesLike = None, reduction_axes: Any = None, **kw: Any
) -> Op:
    """`sqrt(eps + squared_L2(x))`."""
    x = to_float(operand(x))
    reduction = _over_samples("squared_L2", x, out_axes, reduction_axes, kw)
    return reduction.finish(cast(wide_norm(x, reduction.over, eps), real_of(x.dtype)))
