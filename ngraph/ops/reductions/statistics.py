"""Means, variances and norms."""

from typing import Any

from ngraph.graph.axes import Axes, AxesLike
from ngraph.graph.errors import agreed, axes_error, explain
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.rules import dims_of, shape_of, spread
from ngraph.graph.storage import as_dtype, as_op, op_or_array, operand
from ngraph.ir import Node, build
from ngraph.ops.elementwise.arithmetic import absolute, maximum, square
from ngraph.ops.elementwise.base import cast, chain, ones_like, taking_numbers, to_float, widened
from ngraph.ops.elementwise.functions import sqrt
from ngraph.ops.promotion import promote
from ngraph.ops.reductions.basic import SUM, Reduction, reduce_over
from ngraph.ops.rules import per_input
from ngraph.util.dtypes import FLOAT32, FLOAT64, DType, is_complex, is_inexact, real_of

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


def squared_size(x: Op, dtype: DType | None = None) -> Op:
    """`abs(x) ** 2`, computed in the real `dtype`."""
    if is_complex(x.dtype):
        return squared_size(x.real, dtype) + squared_size(x.imag, dtype)
    return square(x if dtype is None else cast(x, dtype))


def average(x: Op, over: Axes) -> Op:
    return reduce_over(SUM, x, over) / count(over, real_of(x.dtype))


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
    result = reduce_over(SUM, weights * x, reduction.over) / total
    return reduction.finish(cast(result, dtype)), reduction.finish(cast(total, dtype))


def _lower_squared_deviations(op: Op, node: Node) -> Node:
    [x] = op.inputs
    agreed("reduce", op.axes, [x])
    dims, kept = dims_of(x, x.axes - op.axes), x.axes & op.axes
    total = build.reduce("add", node, dims)
    mean = build.apply("div", total, (x.axes - op.axes).size)
    centred = build.apply("sub", node, spread(mean, kept, x))
    return spread(build.reduce("add", build.apply("mul", centred, centred), dims), kept, op)


def _squared_deviations_jvp(tangent: Op, out: Op, x: Op) -> Op:
    # Deviations sum to 0, so a change of the mean adds nothing. That saves a pass over `x`.
    over = x.axes - out.axes
    return 2 * reduce_over(SUM, chain(tangent, x - average(x, over)), over)


SQUARED_DEVIATIONS = Kind("variance", _lower_squared_deviations, per_input(_squared_deviations_jvp))


def variance(x: Any, out_axes: AxesLike = None, reduction_axes: Any = None, **kw: Any) -> Op:
    """The mean squared distance from the mean. The keyword `ddof` lowers the divisor."""
    x, ddof = _in_dtype(x, kw), kw.pop("ddof", 0)
    reduction = Reduction.parse("variance", x, reduction_axes, out_axes, kw)
    wide = widened(x)
    squares = (
        reduce_over(SQUARED_DEVIATIONS, wide, reduction.over)
        if reduction.over
        else squared_size(wide - wide)
    )
    divisor = count(reduction.over, squares.dtype)
    divisor = maximum(divisor - ddof, 0) if ddof else divisor
    return reduction.finish(cast(squares / divisor, real_of(x.dtype)))


def var(x: Any, over: Any = None, **kw: Any) -> Op:
    return variance(x, reduction_axes=over, **kw)


def std(x: Any, over: Any = None, **kw: Any) -> Op:
    """The root of `variance`."""
    x = _in_dtype(x, kw)
    return cast(sqrt(var(widened(x), over, **kw)), real_of(x.dtype))


@taking_numbers()
def norm(x: Any, over: Any = None, **kw: Any) -> Op:
    """The Euclidean norm, whose gradient at zero is zero. Axes are chosen as for `sum`."""
    x = to_float(x)
    reduction = Reduction.parse("norm", x, over, kw.pop("out_axes", None), kw)
    # In float32 the squares could overflow or vanish where the norm does not.
    squares = reduce_over(SUM, squared_size(x, FLOAT64), reduction.over)
    return reduction.finish(cast(sqrt(squares), real_of(x.dtype)))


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
    return cast(
        sqrt(eps + squared_L2(widened(x), out_axes, reduction_axes, **kw)), real_of(x.dtype)
    )
