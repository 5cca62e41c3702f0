"""Pooling: a reduction over sliding windows."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from ngraph.graph.axes import Axes, AxesLike, DerivedAxis, make_axes
from ngraph.graph.errors import axes_error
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
from ngraph.ops.nn.windows import Labelled, Phase, Window, folded_back, in_phases, unfolded
from ngraph.ops.reductions.basic import ARGMAX, MAX, SUM, reduce_over
from ngraph.ops.rules import linear, per_input
from ngraph.ops.views import BROADCAST, REGROUP, broadcast, regroup, relabel
from ngraph.util.dtypes import INT32, DType, extremes, is_float

__all__ = ["avg_pool", "max_pool", "pooling"]


def _require_elements(op: Op, windows: Sequence[Window]) -> None:
    for window in windows:
        if window.out.length and max(window.margins) >= len(window.tap):
            problem = f"with padding {window.margins}, a window of {len(window.tap)} holds nothing"
            raise axes_error(problem, [op], "pad by less than the window")


def _lower_unfold(op: Op, x: Node) -> Node:
    windows = op.params["windows"]
    view = unfolded(Labelled(x, op.inputs[0].axes.names), windows, op, op.params["fill"])
    _require_elements(op.inputs[0], windows)
    return view.arranged(op.axes.names)


def _lower_fold_back(op: Op, x: Node) -> Node:
    def summed(phases: Sequence[Phase], labels: list[Hashable]) -> Node:
        turns = [phase.turn for phase in phases]
        parts = in_phases(Labelled(x, op.inputs[0].axes.names), phases).arranged(labels + turns)
        return build.reduce("add", parts, range(len(labels), len(parts.shape)))

    return folded_back(op, op.params["windows"], summed)


def _unfold_jvp(op: Op, tangents: Tangents) -> Op:
    assert tangents[0] is not None
    return _unfold(tangents[0], op.params["windows"])


def _unfold_transpose(op: Op, _: int, cotangent: Op) -> Op:
    return Op(
        FOLD_BACK, [cotangent], op.inputs[0].axes, cotangent.dtype, windows=op.params["windows"]
    )


UNFOLD = Kind("pooling", _lower_unfold, _unfold_jvp, _unfold_transpose)
FOLD_BACK = Kind(
    "pooling",
    _lower_fold_back,
    linear,
    lambda op, _, cotangent: _unfold(cotangent, op.params["windows"]),
)


def _unfold(x: Op, windows: Sequence[Window], fill: Any = 0) -> Op:
    outs = {window.source.name: window.out for window in windows}
    axes = Axes([outs.get(axis.name, axis) for axis in x.axes]) + [w.tap for w in windows]
    return Op(UNFOLD, [x], axes, x.dtype, windows=tuple(windows), fill=fill)


def _inside(windows: Sequence[Window], dtype: DType) -> Op:
    """For each output and tap, 1 unless that is padding."""
    return _unfold(filled(1, Axes(window.source for window in windows), dtype), windows)


def _first_max_jvp(tangent: Op, out: Op, x: Op) -> Op:
    taps = x.axes - out.axes
    flat = taps.flatten(force=True)
    winner = Op(ARGMAX, [x], out.axes, INT32, over=taps)
    if any(window.may_pad for window in out.params["windows"]):
        # Padding ties with a window whose elements are all minus infinity.
        inside = _inside(out.params["windows"], INT32)
        winner = maximum(winner, Op(ARGMAX, [inside], inside.axes - taps, INT32, over=taps))
    return reduce_over(
        SUM, where(equal(regroup(arange(flat), flat, taps), winner), tangent, 0), taps
    )


FIRST_MAX = Kind("max_pool", MAX.lower, per_input(_first_max_jvp))


def _pooled(
    is_max: bool, x: Op, spatial: Axes, sizes: Sequence[Any], *settings: Sequence[Any]
) -> Op:
    """The result has `x`'s axis names."""
    windows = [Window(*parts, dilation=1) for parts in zip(spatial, sizes, *settings)]  # type: ignore[misc]
    _require_elements(x, windows)
    # The first maximum is the first in the order of `x`'s axes.
    ordered = [windows[spatial.index(axis)] for axis in x.axes & spatial]
    sources, taps = Axes(w.source for w in windows), Axes(w.tap for w in windows)
    x, is_positional = relabel(x, spatial, sources), x.is_positional
    if is_max:
        x = _unfold(x, ordered, extremes(x.dtype)[0])
        y = Op(FIRST_MAX, [x], x.axes - taps, x.dtype, windows=tuple(ordered))
    else:
        wide = widened(x)
        counts = reduce_over(SUM, _inside(ordered, wide.dtype), taps)
        total = reduce_over(SUM, _unfold(wide, ordered), taps)
        y = cast(broadcast(total / counts, total.axes), x.dtype)
    outs = [window.out for window in windows]
    if is_positional:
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


def _pool_before_clamping(x: Op, spatial: Axes, *settings: Sequence[Any]) -> Op:
    """max_pool(relu(x)) -> relu(max_pool(x)), so that the backward pass needs only pooled values.

    Gradients stay as they are: the ties that a clamp makes are where its slope is 0. That is not
    so for a bias, whose rounding makes ties too.
    """
    plain, bypassed = _pooled(True, x, spatial, *settings), [x]
    while can_bypass(top := bypassed[-1]) and _is_relabelling(top):
        bypassed.append(top.inputs[0])
    if (position := _clamped_operand(top)) is None:
        return plain
    inputs = list(top.inputs)
    for view in reversed(bypassed[:-1]):
        inputs[position] = view.rebuilt([inputs[position]])
    inputs[position] = _pool_before_clamping(inputs[position], spatial, *settings)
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
    pooled = _pool_before_clamping if is_max else functools.partial(_pooled, False)
    return numbered_like(pooled(x, spatial, sizes, strides, paddings), x)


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
    settings = legacy_settings(poolparams, ["str_", "pad_"], "cdhw")
    y = _pooled(kind == "max", x, x.axes[:4], sizes, *settings)
    return with_given_axes("pool", y, axes, {"inputs": x}).annotated(docstring=docstring)
