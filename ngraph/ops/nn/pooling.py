"""Pooling: a reduction over sliding windows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from ngraph.graph.axes import Axes, AxesLike, DerivedAxis, make_axes
from ngraph.graph.errors import axes_error, require_real
from ngraph.graph.op import Kind, Op, Tangents
from ngraph.graph.positions import PositionalAxis
from ngraph.graph.rules import filled
from ngraph.graph.storage import as_op, operand
from ngraph.ir import Node, build
from ngraph.ops.alignment import chosen_axes, numbered_like
from ngraph.ops.elementwise.arithmetic import MAXIMUM, MINIMUM, maximum
from ngraph.ops.elementwise.base import can_bypass, cast, shortcut, to_float, widened
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.nn.convolution import legacy_settings, require_five_axes, with_given_axes
from ngraph.ops.nn.geometry import per_axis
from ngraph.ops.nn.windows import (
    Labelled,
    Phase,
    Window,
    folded_back,
    in_phases,
    padding_of,
    unfolded,
)
from ngraph.ops.reductions.basic import ARGMAX, MAX, SUM, reduce_over
from ngraph.ops.rules import linear, per_input
from ngraph.ops.views import BROADCAST, REGROUP, broadcast, regroup, relabel
from ngraph.util.dtypes import INT32, DType, extremes, is_float

__all__ = ["avg_pool", "max_pool", "pooling"]

# Reduces the windows of an op that has their `source` axes.
Reducer = Callable[[Op, Sequence[Window]], Op]


def _require_elements(x: Op, spatial: Axes, sizes: Sequence[int], paddings: Sequence[Any]) -> None:
    for axis, size, margins in zip(spatial, sizes, map(padding_of, paddings)):
        if axis.length != 0 and margins and max(margins) >= size:
            problem = f"with padding {margins}, a window of {size} holds nothing"
            raise axes_error(problem, [x], "pad by less than the window")


def _lower_unfold(op: Op, x: Node) -> Node:
    source = Labelled(x, op.inputs[0].axes.names)
    return unfolded(source, op.params["windows"], op, op.params["fill"]).arranged(op.axes.names)


def _lower_fold_back(op: Op, x: Node) -> Node:
    def summed(phases: Sequence[Phase], labels: list[Hashable]) -> Node:
        turns = [phase.turn for phase in phases]
        parts = in_phases(Labelled(x, op.inputs[0].axes.names), phases).arranged(labels + turns)
        return build.reduce("add", parts, range(len(labels), len(parts.shape)))

    return folded_back(op, op.params["windows"], summed)


def _unfold_jvp(op: Op, tangents: Tangents) -> Op:
    assert tangents[0] is not None
    return unfold(tangents[0], op.params["windows"])


def _unfold_transpose(op: Op, _: int, cotangent: Op) -> Op:
    return Op(
        FOLD_BACK, [cotangent], op.inputs[0].axes, cotangent.dtype, windows=op.params["windows"]
    )


UNFOLD = Kind("pooling", _lower_unfold, _unfold_jvp, _unfold_transpose)
FOLD_BACK = Kind(
    "pooling",
    _lower_fold_back,
    linear,
    lambda op, _, cotangent: unfold(cotangent, op.params["windows"]),
)


def unfold(x: Op, windows: Sequence[Window], fill: Any = 0) -> Op:
    """What each tap of each window sees. The taps are the last axes."""
    outs = {window.source.name: window.out for window in windows}
    axes = Axes([outs.get(axis.name, axis) for axis in x.axes]) + [w.tap for w in windows]
    return Op(UNFOLD, [x], axes, x.dtype, windows=tuple(windows), fill=fill)


def _inside(windows: Sequence[Window], dtype: DType) -> Op:
    """For each output and tap, 1 unless that is padding."""
    return unfold(filled(1, Axes(window.source for window in windows), dtype), windows)


def at_first_max(values: Op, out: Op, x: Op) -> Op:
    """`values` at the tap where `x` first has its maximum `out`, which `first_max` gave."""
    taps = x.axes - out.axes
    flat = taps.flatten(force=True)
    winner = Op(ARGMAX, [x], out.axes, INT32, over=taps)
    if any(window.may_pad for window in out.params["windows"]):
        # Padding ties with a window whose elements are all minus infinity.
        inside = _inside(out.params["windows"], INT32)
        winner = maximum(winner, Op(ARGMAX, [inside], inside.axes - taps, INT32, over=taps))
    return reduce_over(
        SUM, where(equal(regroup(arange(flat), flat, taps), winner), values, 0), taps
    )


FIRST_MAX = Kind("max_pool", MAX.lower, per_input(at_first_max))


def first_max(x: Op, taps: Axes, windows: Sequence[Window] = ()) -> Op:
    """The maximum over `taps`, whose gradient goes to the first of tied elements."""
    return Op(FIRST_MAX, [x], x.axes - taps, x.dtype, windows=tuple(windows))


def window_max(x: Op, windows: Sequence[Window]) -> Op:
    require_real("max pooling", x)
    seen = unfold(x, windows, extremes(x.dtype)[0])
    return first_max(seen, Axes(w.tap for w in windows), windows)


def window_sum(x: Op, windows: Sequence[Window]) -> Op:
    return reduce_over(SUM, unfold(x, windows), Axes(w.tap for w in windows))


def _window_mean(x: Op, windows: Sequence[Window]) -> Op:
    total = window_sum(widened(x), windows)
    counts = reduce_over(SUM, _inside(windows, total.dtype), Axes(w.tap for w in windows))
    return cast(broadcast(total / counts, total.axes), x.dtype)


def pooled(reducer: Reducer, x: Op, spatial: Axes, *settings: Sequence[Any]) -> Op:
    """`settings` are sizes, strides, paddings and dilations. The result has `x`'s axis names."""
    windows = [Window(*parts) for parts in zip(spatial, *settings)]
    # The first maximum is the first in the order of `x`'s axes.
    ordered = [windows[spatial.index(axis)] for axis in x.axes & spatial]
    y = reducer(relabel(x, spatial, [w.source for w in windows]), ordered)
    outs = [window.out for window in windows]
    if x.is_positional:
        places = [a.position for a in spatial if isinstance(a, PositionalAxis)]
        return relabel(y, outs, [PositionalAxis(out.length, n) for out, n in zip(outs, places)])
    return relabel(y, outs, [DerivedAxis(name, [out]) for name, out in zip(spatial, outs)])


def _clamped_operand(x: Op) -> int | None:
    """The position of the tensor, if `x` is its maximum or minimum with a constant, as ReLU is."""
    if x.kind in (MAXIMUM, MINIMUM) and is_float(x.dtype) and can_bypass(x):
        for position, (own, other) in enumerate([x.inputs, x.inputs[::-1]]):
            if other.is_constant and not other.axes and not own.is_constant:
                return position
    return None


def max_pooled(x: Op, spatial: Axes, *settings: Sequence[Any]) -> Op:
    """`pooled` by the maximum, with max_pool(relu(x)) -> relu(max_pool(x)).

    The backward pass then needs only pooled values. Gradients stay as they are: the ties that a
    clamp makes are where its slope is 0. That is not so for a bias, whose rounding makes ties too.
    """
    plain, bypassed = pooled(window_max, x, spatial, *settings), [x]
    while can_bypass(top := bypassed[-1]) and _is_relabelling(top):
        bypassed.append(top.inputs[0])
    if (position := _clamped_operand(top)) is None:
        return plain
    inputs = list(top.inputs)
    for view in reversed(bypassed[:-1]):
        inputs[position] = view.rebuilt([inputs[position]])
    inputs[position] = max_pooled(inputs[position], spatial, *settings)
    fused = top.rebuilt(inputs, inputs[position].axes)
    for op in bypassed:
        fused = shortcut(plain, fused, op)
    return fused


def _is_relabelling(x: Op) -> bool:
    return x.kind is BROADCAST or (x.kind is REGROUP and x.params["pairwise"])


def _pool(is_max: bool, x: Op, window: Mapping[Any, int], stride: Any, padding: Any) -> Op:
    if not isinstance(window, Mapping):
        raise axes_error(f"cannot pool over {window!r}", [x], "give a dict from axes to sizes")
    spatial, sizes = chosen_axes("pool", x, list(window)), list(window.values())
    strides = per_axis("stride", stride, x, spatial, None)
    strides = [size if given is None else given for size, given in zip(sizes, strides)]
    paddings = per_axis("padding", padding, x, spatial, 0)
    settings = sizes, strides, paddings, [1] * len(sizes)
    y = max_pooled(x, spatial, *settings) if is_max else pooled(_window_mean, x, spatial, *settings)
    _require_elements(x, spatial, sizes, paddings)
    return numbered_like(y, x)


def max_pool(x: Any, window: Mapping[Any, int], stride: Any = None, padding: Any = 0) -> Op:
    """The greatest element of each window. The first of tied ones takes the gradient.

    `window` maps axes, or positions, to sizes, which are the strides by default. Settings are as
    for `conv`, and padding does not count.
    """
    return _pool(True, operand(x), window, stride, padding)


def avg_pool(x: Any, window: Mapping[Any, int], stride: Any = None, padding: Any = 0) -> Op:
    """The mean of each window, with the arguments of `max_pool`. Padding does not count."""
    return _pool(False, to_float(x), window, stride, padding)


def pooling(
    poolparams: Mapping[str, Any], inputs: Any, axes: AxesLike, docstring: str | None = None
) -> Op:
    """By position: windows of `J, T, R, S` over the first four axes of `(C, D, H, W, N)`."""
    x, axes = to_float(as_op(inputs)), make_axes(axes)
    require_five_axes("pool", {"inputs": x}, axes)
    if (kind := poolparams.get("op")) not in ("max", "avg"):
        raise axes_error(f"cannot pool by {kind!r}", [x], "set `op` to 'max' or 'avg'")
    [sizes] = legacy_settings(poolparams, [""], "JTRS")
    strides, paddings = legacy_settings(poolparams, ["str_", "pad_"], "cdhw")
    reducer = window_max if kind == "max" else _window_mean
    y = pooled(reducer, x, x.axes[:4], sizes, strides, paddings, [1] * 4)
    _require_elements(x, x.axes[:4], sizes, paddings)
    return with_given_axes("pool", y, axes, {"inputs": x}).annotated(docstring=docstring)
