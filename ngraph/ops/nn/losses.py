"""Cross entropies."""

import math
from typing import Any

from ngraph.graph.axes import Axes, AxesLike, Axis, UnmatchedAxesError
from ngraph.graph.errors import axes_error, explain
from ngraph.graph.op import Op
from ngraph.graph.rules import pass_cotangent
from ngraph.graph.storage import operand
from ngraph.ops.alignment import aligned, as_operands, numbered_like, one_axis, opened_at
from ngraph.ops.elementwise.activations import log_sigmoid
from ngraph.ops.elementwise.arithmetic import maximum, minimum
from ngraph.ops.elementwise.base import (
    can_bypass,
    cast,
    chain,
    combine,
    operands_of,
    pointwise,
    refuse_mixing,
    shortcut,
    stop_gradient,
    taking_numbers,
    to_float,
    typed,
    widened,
)
from ngraph.ops.elementwise.functions import SIGMOID, exp, log, sigmoid
from ngraph.ops.elementwise.logic import equal, isfinite, where
from ngraph.ops.indexing.gather import arange, checked
from ngraph.ops.nn.normalization import SOFTMAX, log_probabilities
from ngraph.ops.promotion import promote
from ngraph.ops.reductions.basic import MAX, SUM, Reduction, reduce_over, sum
from ngraph.ops.views import broadcast
from ngraph.util.dtypes import INT64

__all__ = [
    "cross_entropy_binary",
    "cross_entropy_binary_inner",
    "cross_entropy_multi",
    "safelog",
    "softmax_cross_entropy",
]

_CAP = 50.0

STAND_IN = pointwise(
    "stand_in",
    lambda value, model: value,
    jvp=lambda op, tangents: tangents[1],
    transpose=pass_cotangent,
    through=slice(1, None),
)


def _with_slope_of(model: Op, value: Op) -> Op:
    """`value`, with the derivatives of `model`."""
    return combine(STAND_IN, [value, model], value.dtype)


@taking_numbers()
def safelog(x: Any, limit: float = -50.0) -> Op:
    """`max(log(x + exp(limit)), limit)`."""
    x = to_float(x)
    return cast(maximum(log(widened(x) + math.exp(limit)), limit), x.dtype)


def _prediction_and_target(verb: str, y: Any, t: Any) -> tuple[Op, Op, Any]:
    operands = operands_of(verb, y, t)
    dtype = promote(operands, "never")
    y, t = (x if isinstance(x, Op) else typed(x, dtype) for x in operands)
    if not (y.axes.is_sub_set(t.axes) or t.axes.is_sub_set(y.axes)):
        raise UnmatchedAxesError(
            explain(
                f"cannot take the {verb}: neither operand's axes include the other's",
                {"prediction": y, "target": t},
                "give both the same axes, as with ng.cast_axes",
            )
        )
    return y, widened(cast(t, dtype)), dtype


def at_labels(x: Op, classes: Axis, labels: Op) -> Op:
    """`x` at the `checked` labels. A masked sum, unlike a gather, fuses with a softmax."""
    return reduce_over(SUM, where(equal(arange(classes, INT64), labels), x, 0), Axes(classes))


def softmax_cross_entropy(logits: Any, labels: Any, over: Any = None, *, axis: Any = None) -> Op:
    """`-log_softmax(logits)` at the integer `labels`, with no cap.

    On a positional op the classes are by default the last axis.
    """
    logits, labels = map(operand, as_operands("take a cross entropy", logits, labels))
    z = to_float(logits)
    classes = one_axis("softmax_cross_entropy", z, over, axis, -1)
    if z.is_positional:
        z, classes = opened_at(z, classes)
        labels = aligned("softmax_cross_entropy", labels, z.axes - classes, exactly=True)
    refuse_mixing("softmax_cross_entropy", [logits, labels])
    if classes in labels.axes:
        raise axes_error(
            f"the labels have the axis {classes.name!r}, but must be positions in it",
            {"logits": logits, "labels": labels},
            "give integer labels, or use ng.cross_entropy_multi for a distribution",
        )
    labels = checked(labels, classes, "softmax_cross_entropy")
    picked = at_labels(log_probabilities(widened(z), Axes(classes)), classes, labels)
    loss = broadcast(-picked, (z.axes - classes) | labels.axes)
    return numbered_like(cast(loss, z.dtype), logits)


def cross_entropy_multi(
    y: Any,
    t: Any,
    usebits: bool = False,
    out_axes: AxesLike = None,
    enable_softmax_opt: bool = True,
    enable_diff_opt: bool = True,
) -> Op:
    """`-sum(t * safelog(y))` over all axes but `N` and `REC`.

    If `y` is `softmax(z)`, this is `min(logsumexp(z) - sum(t * z), 50)`, and the gradient for `z`
    is `y - t` even where it is capped.
    """
    y, t, dtype = _prediction_and_target("cross entropy", y, t)
    terms = -(safelog(cast(y, t.dtype)) * t)
    keywords = {"axis": -1} if terms.is_positional and out_axes is None else {}
    reduction = Reduction.parse("cross entropy", terms, None, out_axes, keywords)
    source, result = y.tensor, reduce_over(SUM, terms, reduction.over)
    if (
        enable_softmax_opt
        and source.kind is SOFTMAX
        and can_bypass(source)
        and reduction.over.is_super_set(source.params["over"])
    ):
        z, classes = cast(source.inputs[0], t.dtype), source.params["over"]
        # Shifting keeps the small differences of large logits. With targets that sum to 1, the
        # last term is 0.
        peak = stop_gradient(reduce_over(MAX, z, classes))
        peak = where(isfinite(peak), peak, 0)
        shifted, unlabelled = (
            z - peak,
            1 - reduce_over(SUM, broadcast(t, t.axes | classes), classes),
        )
        exact = log(reduce_over(SUM, exp(shifted), classes)) - reduce_over(
            SUM, chain(shifted, t), classes
        )
        exact = exact + unlabelled * peak
        terms = minimum(exact, _CAP)
        terms = _with_slope_of(exact, terms) if enable_diff_opt else terms
        result = shortcut(result, reduce_over(SUM, terms, terms.axes & reduction.over), y)
    return reduction.finish(cast(result / math.log(2) if usebits else result, dtype))


@taking_numbers(2)
def cross_entropy_binary_inner(
    y: Any, t: Any, enable_sig_opt: bool = True, enable_diff_opt: bool = True
) -> Op:
    """`-(t * safelog(y) + (1 - t) * safelog(1 - y))`.

    If `y` is `sigmoid(z)`, this is `(1 - t) * max(z, -50) - safelog(y)`, with gradient `y - t`.
    """
    y, t, dtype = _prediction_and_target("cross entropy", y, t)
    wide = cast(y, t.dtype)
    plain = -(safelog(wide) * t + safelog(1 - wide) * (1 - t))
    if not (enable_sig_opt and y.tensor.kind is SIGMOID and can_bypass(y.tensor)):
        return cast(plain, dtype)
    z = cast(y.tensor.inputs[0], t.dtype)
    capped = maximum(z, -_CAP)
    log_y = safelog(sigmoid(z))
    if enable_diff_opt:
        capped = _with_slope_of(z, capped)
        log_y = _with_slope_of(log_sigmoid(z), log_y)
    result = chain(capped, 1 - t) - log_y
    return cast(shortcut(plain, broadcast(result, plain.axes), y), dtype)


@taking_numbers(2)
def cross_entropy_binary(
    y: Any,
    t: Any,
    usebits: bool = False,
    out_axes: AxesLike = None,
    enable_sig_opt: bool = True,
    enable_diff_opt: bool = True,
) -> Op:
    """The sum of `cross_entropy_binary_inner` over all axes but `N` and `REC`."""
    terms = cross_entropy_binary_inner(y, t, enable_sig_opt, enable_diff_opt)
    result = sum(terms, out_axes=out_axes)
    return result / math.log(2) if usebits else result
