"""Flattening, padding and other small changes to an input."""

import math
from collections.abc import Sequence
from typing import Any

import ngraph.core as ng
from ngraph.graph.axes import Axis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.origins import is_concrete
from ngraph.graph.storage import operand
from ngraph.nn.functions.dims import PADDING_MODES, axis_at, counted_order
from ngraph.nn.layout import CHANNELS
from ngraph.nn.module import refuse
from ngraph.nn.stateless import Stateless
from ngraph.ops.alignment import axes_at
from ngraph.ops.elementwise.base import rounded_once
from ngraph.ops.nn.normalization import vector_norm
from ngraph.ops.numpy_style import padded
from ngraph.util import checks
from ngraph.util.dtypes import INT64, is_float

__all__ = ["Flatten", "Unflatten"]

_NUMPY_MODES = {name.replace("zeros", "constant"): mode for name, mode in PADDING_MODES.items()}


def _flatten(input: Any, start_dim: int, end_dim: int) -> Op:
    x = operand(input)
    ordered = ng.broadcast(x, counted_order(x))
    start, end = (
        ordered.axes.index(axes_at("flatten", ordered, [dim])[0]) for dim in (start_dim, end_dim)
    )
    if start > end:
        problem = f"Flatten's start_dim, {start_dim}, comes after its end_dim, {end_dim}"
        raise axes_error(problem, {"input": x}, "give the first and the last dim to merge")
    if x.is_positional:
        return x.reshape(*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :])
    return ng.merge_axes(x, ordered.axes[start : end + 1], ordered.axes[start].name)


def _unflatten(input: Any, dim: Any, unflattened_size: Sequence[Any]) -> Op:
    x = operand(input)
    axis = axis_at("Unflatten", x, dim)
    if x.is_positional:
        at, sizes = x.axes.index(axis), list(unflattened_size)
        if sizes.count(-1) == 1:
            sizes[sizes.index(-1)] = x.shape[at] // max(-math.prod(sizes), 1)
        if math.prod(sizes) != x.shape[at]:
            problem = f"Unflatten cannot split a length of {x.shape[at]} into {unflattened_size}"
            raise axes_error(problem, {"input": x}, "give sizes with that product")
        return x.reshape(*x.shape[:at], *sizes, *x.shape[at + 1 :])
    parts = [
        n if isinstance(n, Axis) else Axis(None if n == -1 else n, axis.name + f"_{i}" * (i > 0))
        for i, n in enumerate(unflattened_size)
    ]
    return ng.split_axis(x, axis, parts)


class Flatten(Stateless, function=_flatten):
    """Merges the dims from `start_dim` to `end_dim`. A named result takes the first one's name."""

    start_dim: int = 1
    end_dim: int = -1


class Unflatten(Stateless, function=_unflatten):
    """Splits `dim` into sizes, of which one may be -1. A named `C` gives `C`, `C_1` and so on,
    unless the sizes are axes.
    """

    dim: Any
    unflattened_size: Sequence[Any]


def _can_pad(length: int, pair: tuple[int, int], mode: str) -> bool:
    if mode == "circular":
        return max(*pair, 1) <= length + sum(min(n, 0) for n in pair)
    return length + sum(pair) >= 0 and (mode != "reflect" or max(pair) < length)


def pad(input: Any, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Op:
    """`input` with `pad` elements before and after its last dim, then the one before, and so on.

    A negative count cuts.
    """
    x = operand(input)
    checks.one_of(*_NUMPY_MODES)("pad's mode", mode)
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise axes_error(f"cannot pad by {pad}", {"input": x}, "give two counts for each last dim")
    if value and mode != "constant":
        raise ValueError(f"pad takes no value with mode={mode!r}")
    y = ng.broadcast(x, counted_order(x))
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2]))
    for length, pair in zip(y.axes.lengths, pairs):
        if any(pair) and length is not None and not _can_pad(length, pair, mode):
            problem = f"cannot pad a length of {length} by {pair} with mode={mode!r}"
            raise axes_error(problem, {"input": x}, "give smaller counts")
    added = [(max(before, 0), max(after, 0)) for before, after in pairs]
    kept = tuple(slice(-a if a < 0 else None, b if b < 0 else None) for a, b in pairs)
    if mode == "circular":
        y = padded(y[kept], added, None, _NUMPY_MODES[mode])
    else:
        # What is cut from one end can still be reflected at the other.
        y = padded(y, added, ng.cast(value, x.dtype) if value else None, _NUMPY_MODES[mode])[kept]
    return y if x.is_positional else ng.broadcast(y, [y.axes[y.axes.index(a)] for a in x.axes])


def one_hot(tensor: Any, num_classes: int = -1) -> Op:
    """int64 rows with a 1 at each label, along a new last axis, which beside names is `C`."""
    labels = operand(tensor)
    if labels.is_positional and is_float(labels.dtype):
        raise ValueError(f"one_hot takes integer labels, not {labels.dtype}")
    if num_classes == -1:
        if not (labels.is_positional and is_concrete(labels)):
            raise ValueError("one_hot needs num_classes, as the labels have no values yet")
        num_classes = int(labels.max()) + 1
    if labels.is_positional:
        return ng.cast(ng.one_hot(labels, num_classes), INT64)
    classes = Axis(num_classes, CHANNELS)
    return ng.cast(ng.broadcast(ng.one_hot(labels, classes), labels.axes + classes), INT64)


@rounded_once
def _to_unit_norm(x: Op, p: float, dim: Any, eps: float) -> Op:
    dims = dim if isinstance(dim, tuple | list) else [dim]
    axes: dict[str, Any] = {"over": [axis_at("normalize", x, one) for one in dims]}
    axes |= {"keepdims": True} if x.is_positional else {}
    size = ng.max(abs(x), **axes) if p == math.inf else vector_norm(x, p, **axes)
    return x / ng.maximum(size, eps)


def normalize(input: Any, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, out: None = None) -> Op:
    """`input` over its `p`-norm along `dim`, or over `eps` if that is more."""
    refuse("normalize", out=(out, None))
    return _to_unit_norm(input, checks.limit("normalize's p", p), dim, eps)
