"""Softmax and other ways to normalise along axes."""

from collections.abc import Callable
from typing import Any

from ngraph.graph.axes import Axes, length_of
from ngraph.graph.context import building
from ngraph.graph.errors import axes_error, require_real
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import dims_of, shape_of, spread
from ngraph.ir import Node, build
from ngraph.ops.alignment import chosen_axes, opened
from ngraph.ops.elementwise.arithmetic import square
from ngraph.ops.elementwise.base import (
    cast,
    chain,
    rounded_once,
    taking_numbers,
    to_float,
    typed,
    widened,
)
from ngraph.ops.elementwise.functions import rsqrt, sqrt
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.elementwise.slopes import unrounded
from ngraph.ops.nn.pooling import avg_pool
from ngraph.ops.reductions.basic import SUM, Reduction, reduce_over
from ngraph.ops.reductions.statistics import average, count, norm, power_norm, rescaled
from ngraph.ops.rules import per_input
from ngraph.ops.slicing import pad
from ngraph.ops.views import broadcast, regroup, relabel
from ngraph.util.dtypes import FLOAT64, DType, computed_in

__all__ = ["layer_norm", "log_softmax", "logsumexp", "rms_norm", "softmax"]


def _shifted_exponentials(op: Op, node: Node) -> tuple[Node, Node, Node]:
    """The shift, `exp(x - shift)` and their sum. The shift is the maximum, where that is finite."""
    x = op.inputs[0]
    dims = dims_of(x, op.params["over"])
    node = build.cast(node, computed_in(node.dtype))
    peak = build.reduce("max", node, dims)
    finite = build.apply("lt", build.apply("abs", peak), float("inf"))
    shift = build.apply("select", finite, peak, 0)
    shifted = build.apply("sub", node, spread(shift, x.axes - op.params["over"], x))
    exponentials = build.apply("exp", shifted)
    return shift, exponentials, build.reduce("add", exponentials, dims)


def _lower_softmax(op: Op, node: Node) -> Node:
    x = op.inputs[0]
    _, exponentials, total = _shifted_exponentials(op, node)
    if op.params["may_be_empty"]:
        # The sum is below 1 only where all are minus infinity.
        total = build.apply("max", total, 1)
    scale = build.apply("div", build.full(1, total.shape, total.dtype), total)
    result = build.apply("mul", exponentials, spread(scale, x.axes - op.params["over"], x))
    return spread(build.cast(result, op.dtype), x.axes, op)


def _less_expected(tangent: Op, y: Op) -> Op:
    """`tangent` less its mean under the softmax `y`."""
    over = y.params["over"]
    plain = tangent - reduce_over(SUM, chain(tangent, y), over)
    if not y.params["keeps_tails"]:
        return plain
    # A probability near 1 has lost the digits of its complement, but the others still have them.
    is_dominant = y > 0.75
    others = where(is_dominant, 0, y)
    rest, their_mean = (reduce_over(SUM, terms, over) for terms in (others, chain(tangent, others)))
    return where(is_dominant, chain(tangent, rest) - their_mean, plain)


def _softmax_jvp(tangent: Op, y: Op, x: Op) -> Op:
    y = unrounded(y)
    return chain(_less_expected(widened(tangent), y), y)


SOFTMAX = Kind(
    "softmax",
    _lower_softmax,
    per_input(_softmax_jvp),
    # The Jacobian is symmetric.
    lambda op, _, cotangent: _softmax_jvp(cotangent, op, op.inputs[0]),
)


def normalized(x: Op, over: Axes, may_be_empty: bool = False, keeps_tails: bool = False) -> Op:
    """The softmax. If it `may_be_empty`, it is zeros where all of `x` are minus infinity.

    If it `keeps_tails`, two more sums give a probability near 1 an accurate slope.
    """
    settings = {"may_be_empty": may_be_empty, "keeps_tails": keeps_tails}
    return Op(SOFTMAX, [x], x.axes, x.dtype, over=over, **settings)


def _along(verb: str, x: Op, over: Any, axis: Any) -> Axes:
    if over is None and axis is None:
        return x.axes[-1:] if x.is_positional else x.axes.feature_axes()
    return chosen_axes(verb, x, over, axis)


def softmax(x: Any, normalization_axes: Any = None, *, over: Any = None, axis: Any = None) -> Op:
    """`exp(x)` scaled to sum to 1.

    By default this is over all axes but `N` and `REC`, or over the last of a positional op.
    """
    x = to_float(x)
    over = _along("softmax", x, normalization_axes if over is None else over, axis)
    return normalized(x, over, keeps_tails=True)


def _log_total(op: Op, exponentials: Node) -> Node:
    """The logarithm of their sum. The greatest is 1, beside which the others would lose digits."""
    dims = dims_of(op.inputs[0], op.params["over"])
    is_peak = build.apply("le", 1, exponentials)
    peaks, others = (
        build.reduce("add", build.apply("select", is_peak, *sides), dims)
        for sides in ((exponentials, 0), (0, exponentials))
    )
    return build.apply("log1p", build.apply("add", others, build.apply("sub", peaks, 1)))


def _lower_logsumexp(op: Op, node: Node) -> Node:
    shift, exponentials, _ = _shifted_exponentials(op, node)
    result = build.apply("add", shift, _log_total(op, exponentials))
    return spread(build.cast(result, op.dtype), op.inputs[0].axes - op.params["over"], op)


def _logsumexp_jvp(tangent: Op, out: Op, x: Op) -> Op:
    over = out.params["over"]
    return reduce_over(SUM, chain(widened(tangent), normalized(widened(x), over)), over)


LOGSUMEXP = Kind("logsumexp", _lower_logsumexp, per_input(_logsumexp_jvp))


def log_partition(x: Op, over: Axes) -> Op:
    return Op(LOGSUMEXP, [x], x.axes - over, x.dtype, over=over)


@taking_numbers()
def logsumexp(x: Any, over: Any = None, **kw: Any) -> Op:
    """`log(sum(exp(x)))`, without overflow. Axes are chosen as for `sum`."""
    x = to_float(x)
    reduction = Reduction.parse("logsumexp", x, over, kw.pop("out_axes", None), kw)
    return reduction.finish(log_partition(x, reduction.over))


def _lower_log_softmax(op: Op, node: Node) -> Node:
    x, kept = op.inputs[0], op.inputs[0].axes - op.params["over"]
    shift, exponentials, _ = _shifted_exponentials(op, node)
    # Shifting first keeps small differences between large logits.
    shifted = build.apply("sub", node, spread(shift, kept, x))
    result = build.apply("sub", shifted, spread(_log_total(op, exponentials), kept, x))
    return spread(result, x.axes, op)


def _log_softmax_jvp(tangent: Op, out: Op, x: Op) -> Op:
    return _less_expected(tangent, normalized(x, out.params["over"], keeps_tails=True))


LOG_SOFTMAX = Kind("log_softmax", _lower_log_softmax, per_input(_log_softmax_jvp))


def log_probabilities(z: Op, over: Axes) -> Op:
    return Op(LOG_SOFTMAX, [z], z.axes, z.dtype, over=over)


def log_softmax(x: Any, over: Any = None, *, axis: Any = None) -> Op:
    """`log(softmax(x))`, accurate where that would underflow."""
    x = to_float(x)
    return cast(log_probabilities(widened(x), _along("log_softmax", x, over, axis)), x.dtype)


def _unit_size_jvp(tangent: Op, y: Op, *_: Op) -> Op:
    # In terms of the result, all but the last factor are as large as the tangent.
    over, inverse = y.params["over"], y.inputs[-1]
    explained = chain(average(chain(tangent, y), over), y)
    rest = tangent - average(tangent, over) if y.params["centres"] else tangent
    return chain(rest - explained, inverse)


def _eps_slope(y: Op) -> Op:
    return -0.5 * y * square(y.inputs[-1])


# Its inputs are `x`, `eps`, the result, and the factor that scaled it.
UNIT_SIZE = Kind(
    "normalize",
    lambda op, x, eps, y, inverse: spread(y, op.inputs[2].axes, op),
    per_input(_unit_size_jvp, lambda tangent, y, *_: chain(_eps_slope(y), tangent)),
    # The Jacobian for `x` is symmetric.
    lambda op, position, c: chain(c, _eps_slope(op)) if position else _unit_size_jvp(c, op),
    through=slice(2),
)


def to_unit_size(x: Op, over: Axes, eps: Any, centres: bool) -> Op:
    """`x`, or if it `centres` its deviations, over the root of their mean square and `eps`."""
    require_real("normalization", x)
    x, eps = widened(x), typed(eps, FLOAT64)
    part = x - average(x, over) if centres else x
    wide, scale = rescaled(part, over, sqrt(eps))
    squares = reduce_over(SUM, square(wide), over) / count(over, FLOAT64)
    inverse = cast(rsqrt(squares + eps * scale * scale) * scale, x.dtype)
    y = broadcast(part * inverse, x.axes | eps.axes)
    return Op(UNIT_SIZE, [x, eps, y, inverse], y.axes, x.dtype, over=over, centres=centres)


def layer_norm(x: Any, over: Any = None, eps: float = 1e-5, *, axis: Any = None) -> Op:
    """`(x - mean) / sqrt(variance + eps)`, with the default axes of `softmax`."""
    x = to_float(x)
    return cast(to_unit_size(x, _along("layer_norm", x, over, axis), eps, centres=True), x.dtype)


@taking_numbers()
def rms_norm(x: Any, over: Any = None, eps: float = 1e-5, *, axis: Any = None) -> Op:
    """`x / sqrt(mean(x * x) + eps)`, with the default axes of `softmax`."""
    x = to_float(x)
    return cast(to_unit_size(x, _along("rms_norm", x, over, axis), eps, centres=False), x.dtype)


def group_norm(x: Op, groups: int, eps: float = 1e-5) -> Op:
    """`layer_norm` of each of `groups` runs of the channels of `(batch, channels, *space)`."""
    own = opened(x)
    parts = Axes(map(InternalAxis, (groups, length_of(x.axes[1]) // groups)))
    grouped = regroup(own, own.axes[1], parts)
    y = regroup(layer_norm(grouped, grouped.axes[2:], eps), parts, own.axes[1])
    return relabel(y, own.axes, x.axes)


def batch_norm(
    x: Op, mean: Op, variance: Op, weight: Op | None, bias: Op | None, eps: float = 1e-5
) -> Op:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`. The others broadcast to `x`."""
    require_real("normalization", x, variance)
    y = (widened(x) - mean) * rsqrt(widened(variance) + eps)
    return cast(affine(y, weight, bias), x.dtype)


def affine(y: Op, weight: Op | None, bias: Op | None) -> Op:
    # Folding the weight into the factor that made `y` makes the backward pass keep more tensors.
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def joint_moments(x: Op, over: Axes, summed: Callable[[Op], Op]) -> tuple[Op, Op, Op]:
    """The mean, the variance and the count of a batch, whose parts `summed` adds up."""
    elements = cast(summed(count(over, FLOAT64)), x.dtype)
    mean = summed(reduce_over(SUM, x, over)) / elements
    return mean, summed(reduce_over(SUM, square(x - mean), over)) / elements, elements


def _require_spread(layer: str, over: Axes) -> None:
    if None not in over.lengths and over.size < 2:
        problem = f"{layer} needs more than 1 value per channel to train, but has {over.size}"
        raise axes_error(problem, [], "give a larger input, or call `eval()`")


def _lower_correction(op: Op) -> Node:
    over = op.params["over"]
    # A graph with an open batch has to take the last one of an epoch, however short.
    if building.open_axes is None:
        _require_spread(op.params["layer"], over)
    shape_of(op, over)
    size = build.full(over.size, (), op.dtype)
    return build.apply("div", size, build.apply("max", build.apply("sub", size, 1), 1))


CORRECTION = Kind("bessel_correction", _lower_correction, through=NONE)


def bessel_correction(layer: str, over: Axes, dtype: DType) -> Op:
    """`n / (n - 1)`, which makes a variance unbiased. Compiling checks lengths that come later."""
    _require_spread(layer, over)
    return Op(CORRECTION, (), Axes(), dtype, over=over, layer=layer)


def vector_norm(x: Op, p: float = 2, **axes: Any) -> Op:
    """`sum(abs(x) ** p) ** (1 / p)`. Axes are chosen as for `sum`."""
    if p == 2:
        return norm(x, **axes)
    if p == 1:
        return cast(abs(widened(x)).sum(**axes), x.dtype)
    reduction = Reduction.parse("norm", x, None, None, axes)
    return reduction.finish(cast(power_norm(x, reduction.over, p), x.dtype))


@rounded_once
def normalize(x: Op, p: float = 2, axis: int = 1) -> Op:
    """A positional op, scaled to a `p`-norm of 1 along `axis`. Zeros stay zeros."""
    size = vector_norm(x, p, axis=axis, keepdims=True)
    return x / where(equal(size, 0), 1, size)


@rounded_once
def local_response_norm(
    x: Op, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1
) -> Op:
    """`x / (k + alpha * mean(x * x)) ** beta`, over windows of `size` channels along axis 1."""
    squares = pad(x * x, [0, (size // 2, (size - 1) // 2), *[0] * (x.ndim - 2)])
    return x / (k + alpha * avg_pool(squares, {1: size}, stride=1)) ** beta
