"""Convolution: a contraction over sliding windows."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from ngraph.graph.axes import Axes, AxesLike, Axis, DerivedAxis, make_axes
from ngraph.graph.errors import agreed, axes_error, lengths_differ, value_error
from ngraph.graph.op import Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import shape_of
from ngraph.graph.storage import as_ops, operand
from ngraph.ir import Node, build
from ngraph.ops import promotion
from ngraph.ops.alignment import as_operands, numbered_like, opened
from ngraph.ops.autocast import factor_dtype, rounded
from ngraph.ops.elementwise.base import cast, refuse_mixing
from ngraph.ops.nn.geometry import Geometry, per_axis
from ngraph.ops.nn.windows import Labelled, Phase, Window, folded_back, in_phases, unfolded
from ngraph.ops.rules import multilinear
from ngraph.ops.slicing import pad
from ngraph.ops.views import broadcast, cast_axes, find_axes, positional, regroup, relabel

__all__ = ["conv", "convolution", "deconvolution"]

# A convolution relates three tensors, and each follows from the other two, in this order.
_ROLES = ("input", "filter", "output")


def _lower(op: Op, *nodes: Node) -> Node:
    windows = op.params["windows"]
    agreed("convolve", op.axes, op.inputs)
    shape_of(op)
    a, b = (Labelled(node, x.axes.names) for node, x in zip(rounded(op, *nodes), op.inputs))
    if op.params["role"] != "input":
        a = unfolded(a, windows, op)
        return build.contract(a.node, a.labels, b.node, b.labels, op.axes.names)

    def summed(phases: Sequence[Phase], labels: list[Hashable]) -> Node:
        w, y = in_phases(a, phases), in_phases(b, phases)
        return build.contract(y.node, y.labels, w.node, w.labels, labels)

    return folded_back(op, windows, summed)


def _related(known: Mapping[str, Op], axes: Axes, windows: Sequence[Window]) -> Op:
    [role] = (role for role in _ROLES if role not in known)
    inputs = [known[other] for other in _ROLES if other != role]
    axes = agreed("convolve", axes, inputs)
    settings = {"role": role, "windows": tuple(windows), "factors": factor_dtype(axes)}
    return Op(CONVOLUTION, inputs, axes, inputs[0].dtype, **settings)


def _transpose(op: Op, position: int, cotangent: Op) -> Op:
    other = [role for role in _ROLES if role != op.params["role"]][1 - position]
    known = {op.params["role"]: cotangent, other: op.inputs[1 - position]}
    result = _related(known, op.inputs[position].axes, op.params["windows"])
    result.params["factors"] = op.params["factors"]
    return result


CONVOLUTION = Kind("convolution", _lower, multilinear, _transpose)


def _as_floats(*given: Op) -> list[Op]:
    dtype = promotion.promote(given, "never")
    return [cast(x, dtype) for x in given]


def _convolved(x: Op, w: Op, over: Axes, spatial: Axes, taps: Axes, *settings: Sequence[Any]) -> Op:
    """The result has each window's `out` where `x` has its spatial axis."""
    windows = [Window(*parts) for parts in zip(spatial, taps, *settings)]
    axes = Axes([windows[spatial.index(a)].out if a in spatial else a for a in x.axes - over])
    x = relabel(x, spatial, [window.source for window in windows])
    w = relabel(w, taps, [window.tap for window in windows])
    if clash := w.axes & spatial:
        problem = f"cannot convolve: the filter has {clash}, which is not among its window's axes"
        raise axes_error(problem, [x, w], "give that axis of the filter another name")
    new = w.axes - x.axes - [window.tap for window in windows]
    return _related({"input": x, "filter": w}, axes + new, windows)


def conv(
    x: Any,
    w: Any,
    *,
    over: Any = None,
    window: Mapping[Any, Any] | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
) -> Op:
    """The cross-correlation of `x` with `w`, summed over the channel axes `over`.

    `window` maps each spatial axis of `x` to one of `w`, and other shared axes are groups. The
    result has the rest of `x`'s axes, then the rest of `w`'s. A setting is one value or a dict by
    spatial axis. Padding is a count, a pair for before and after, "same" or "valid".

    Positional ops need neither `over` nor `window`: `x` is `(batch, channels, *space)` and `w` is
    `(filters, channels of a group, *taps)`. There a tuple with an item for each spatial axis gives
    each its own setting, padding too.
    """
    x, w = _as_floats(*as_operands("convolve", x, w))
    refuse_mixing("convolve", [x, w])

    def settings(spatial: Axes) -> list[list[Any]]:
        given = [("stride", stride, 1), ("padding", padding, 0), ("dilation", dilation, 1)]
        return [per_axis(role, value, x, spatial, default) for role, value, default in given]

    if x.is_positional:
        if over is not None or window is not None:
            fix = "leave out `over` and `window`, or name the axes with ng.cast_axes"
            raise axes_error("cannot convolve: the axes have no names", {"x": x, "w": w}, fix)
        groups, rest = divmod(x.shape[1], w.shape[1] or 1) if x.ndim == w.ndim > 1 else (0, 0)
        if not groups or not w.shape[1] or rest or w.shape[0] % groups:
            fix = "give (batch, channels, *space) and (filters, channels of a group, *taps)"
            raise axes_error("cannot convolve", {"x": x, "w": w}, fix)
        return positional(grouped_conv(x, w, *settings(x.axes[2:])))
    if over is None or not isinstance(window, Mapping):
        fix = "give `over`, the channel axes, and `window`, a dict from axes of x to axes of w"
        raise axes_error("cannot convolve", {"x": x, "w": w}, fix)
    over = find_axes("convolve", w, find_axes("convolve", x, over))
    spatial, taps = find_axes("convolve", x, window), find_axes("convolve", w, window.values())
    if both := over & (spatial | taps):
        raise axes_error(f"{both} is both a channel and a window", [x, w], "make it one of them")
    y = _convolved(x, w, over, spatial, taps, *settings(spatial))
    outs = [window.out for window in y.params["windows"]]
    return relabel(y, outs, [DerivedAxis(name, [out]) for name, out in zip(spatial, outs)])


def grouped_conv(x: Op, w: Op, *settings: Sequence[Any]) -> Op:
    """`x` is `(*batch, channels, *space)`, and `w` is `(filters, channels of a group, *taps)`.

    Axes count by position and those of the result are internal, so they may have no length yet.
    """
    x, w, place = opened(x), opened(w), x.ndim - w.ndim + 1
    filters, channel, spatial = w.axes[0], w.axes[1], x.axes[place + 1 :]
    groups = len(x.axes[place]) // len(channel)
    group, own = map(InternalAxis, (groups, len(filters) // groups))
    x, w = regroup(x, x.axes[place], [group, channel]), regroup(w, filters, [group, own])
    y = _convolved(x, w, Axes(channel), spatial, w.axes[3:], *settings)
    y = broadcast(y, y.axes[: place + 1] + own + y.axes[place + 1 : -1])
    return regroup(y, [group, own], filters)


def legacy_settings(
    params: Mapping[str, Any], prefixes: Sequence[str], letters: str
) -> list[list[Any]]:
    keys = [[f"{prefix}{letter}" for letter in letters] for prefix in prefixes]
    if missing := [key for row in keys for key in row if key not in params]:
        raise value_error(f"the parameters lack {', '.join(missing)}", [], "add these keys")
    return [[params[key] for key in row] for row in keys]


def require_five_axes(verb: str, operands: Mapping[str, Op], axes: Axes) -> None:
    for role, own in [*((role, x.axes) for role, x in operands.items()), ("result", axes)]:
        if len(own) != 5:
            fix = "give channels, depth, height, width, and then the batch or the filters"
            raise axes_error(
                f"cannot {verb}: the {role} must have 5 axes, not {own}", operands, fix
            )


def with_given_axes(verb: str, y: Op, axes: Axes, operands: Mapping[str, Op]) -> Op:
    if lengths_differ(y.axes, axes):
        problem = f"cannot {verb}: the result has shape {y.axes.lengths}, not that of {axes}"
        raise axes_error(problem, operands, "work the lengths out with conv_output_dim")
    return cast_axes(y, axes)


def convolution(
    conv_params: Mapping[str, Any],
    inputs: Any,
    filters: Any,
    axes: AxesLike,
    docstring: str | None = None,
) -> Op:
    """By position: `(C, D, H, W, N)` with filters `(C, T, R, S, K)` gives `(K, M, P, Q, N)`."""
    x, w = _as_floats(*map(operand, as_ops([inputs, filters])))
    axes, operands = make_axes(axes), {"inputs": x, "filters": w}
    require_five_axes("convolve", operands, axes)
    if x.axes[0] != w.axes[0] or len({x.axes[0].length, w.axes[0].length} - {None}) > 1:
        problem = f"cannot convolve: the first axes, {x.axes[0]} and {w.axes[0]}, differ"
        raise axes_error(problem, operands, "give both the same channel axis")
    x = opened(x)
    w = cast_axes(w, [x.axes[0], *map(InternalAxis, w.axes[1:])])
    settings = legacy_settings(conv_params, ["str_", "pad_", "dil_"], "dhw")
    y = _convolved(x, w, x.axes[:1], x.axes[1:4], w.axes[1:4], *settings)
    y = broadcast(y, y.axes[4:] + y.axes[:4])
    return with_given_axes("convolve", y, axes, operands).annotated(docstring=docstring)


def deconvolution(
    conv_params: Mapping[str, Any],
    inputs: Any,
    filters: Any,
    axes: AxesLike,
    docstring: str | None = None,
) -> Op:
    """The transpose of `convolution`, with filters `(K, T, R, S, C)`."""
    y, w = _as_floats(*map(operand, as_ops([inputs, filters])))
    axes, operands = make_axes(axes), {"inputs": y, "filters": w}
    require_five_axes("deconvolve", operands, axes)
    settings = legacy_settings(conv_params, ["str_", "pad_", "dil_"], "dhw")
    windows = [Window(*parts) for parts in zip(axes[1:4], w.axes[1:4], *settings)]
    own: list[Axis] = [InternalAxis(a) for a in (w.axes[0], w.axes[4], y.axes[4])]
    expected = Axes([own[1], *(window.out for window in windows), own[2]])
    if lengths_differ(expected, y.axes):
        problem = f"cannot deconvolve to {axes}, which takes inputs of shape {expected.lengths}"
        raise axes_error(problem, operands, "work the lengths out with deconv_output_dim")
    known = {
        "filter": cast_axes(w, [own[0], *(window.tap for window in windows), own[1]]),
        "output": cast_axes(y, expected),
    }
    x = _related(known, Axes([own[0], *(window.source for window in windows), own[2]]), windows)
    return with_given_axes("deconvolve", x, axes, operands).annotated(docstring=docstring)


def _cropped_window(along: Axis, size: int, stride: int, cuts: Sequence[int], gap: int) -> Window:
    """The window that has an output for each position of `along`, with `cuts` as its padding."""

    def length(outputs: int) -> int:
        return (outputs - 1) * stride + (size - 1) * gap + 1 - sum(cuts)

    if along.length is not None and length(along.length) < 1:
        problem = f"a padding of {cuts} leaves nothing of a transposed convolution"
        raise axes_error(problem, [], "use less padding or a larger input")
    return Window(InternalAxis(along, rule=length), size, stride, cuts, gap)


def conv_transpose(x: Op, w: Op, geometry: Geometry, groups: int = 1) -> Op:
    """`x` is `(*batch, channels, *space)`, and `w` is `(channels, filters of a group, *taps)`.

    The padding is cut off the result, so a negative one is PyTorch's `output_padding`. The result
    is positional if `x` is, and else has internal axes.
    """
    own, place = opened(x), x.ndim - w.ndim + 1
    if x.axes[place].length != len(w) or len(w) % groups or w.shape[2:] != tuple(geometry.size):
        fix = f"give (channels, filters of each of {groups} groups, *{geometry.size}) as the filter"
        raise axes_error("cannot transpose a convolution", {"x": x, "w": w}, fix)
    batch, spatial = own.axes[:place], own.axes[place + 1 :]
    cuts = [(max(before, 0), max(after, 0)) for before, after in geometry.padding]
    settings = zip(spatial, geometry.size, geometry.stride, cuts, geometry.dilation, strict=True)
    windows = [_cropped_window(*parts) for parts in settings]
    group, channel, out = map(InternalAxis, (groups, len(w) // groups, w.shape[1]))
    own = relabel(own, spatial, [window.out for window in windows])
    own = regroup(own, own.axes[place], [group, channel])
    w = regroup(w, w.axes, [group, channel, out, *(window.tap for window in windows)])
    axes = Axes([*batch, group, out, *(window.source for window in windows)])
    y = _related(dict(zip(["filter", "output"], _as_floats(w, own))), axes, windows)
    y = regroup(y, [group, out], InternalAxis(groups * len(out)))
    added = [(max(-before, 0), max(-after, 0)) for before, after in geometry.padding]
    return numbered_like(pad(y, [0] * (place + 1) + added) if any(map(any, added)) else y, x)
