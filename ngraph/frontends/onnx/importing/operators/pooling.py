"""Pooling. What `ng.max_pool` and `ng.avg_pool` cannot do is a reduction over stacked taps."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph.frontends.onnx.importing.interpreter import Call
from ngraph.frontends.onnx.importing.operators.common import full, padded, widened
from ngraph.frontends.onnx.importing.operators.windows import Window, stacked_taps, windows_of
from ngraph.frontends.onnx.importing.registry import Ints, choice, operator
from ngraph.graph.op import Op
from ngraph.util.dtypes import INT64, extremes


def _is_plain(windows: Sequence[Window]) -> bool:
    return all(w.dilation == 1 and max(w.margins) < w.taps for w in windows)


def _pool(function: Callable[..., Op], x: Op, windows: Sequence[Window]) -> Op:
    sizes = {2 + n: w.taps for n, w in enumerate(windows)}
    return function(x, sizes, [w.stride for w in windows], [w.margins for w in windows])


def _taps(x: Op, windows: Sequence[Window], fill: Any = None) -> Op:
    return stacked_taps(padded(x, [w.margins for w in windows], fill), windows)


@operator("MaxPool")
def max_pool(
    x: Op,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
    call: Call,
) -> list[Op]:
    choice("storage_order", storage_order, 0, 1)
    windows = windows_of(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if _is_plain(windows) and not any(call.node.outputs[1:]):
        return [_pool(ng.max_pool, x, windows)]
    taps, inside = _taps(x, windows, extremes(x.dtype)[0]), _taps(full(x.shape, 1, bool), windows)
    is_greatest = ng.equal(taps, taps.max(axis=0)) | ng.isnan(taps)
    winner = ng.argmax(ng.cast(is_greatest & inside, np.int8), axis=0, keepdims=True)
    places = ng.arange(x.size, INT64).reshape(x.shape)
    if storage_order:
        turned = places.reshape(*x.shape[:2], *x.shape[:1:-1])
        places = turned.transpose(0, 1, *range(x.ndim - 1, 1, -1))
    return [ng.take_along_axis(own, winner, 0)[0] for own in (taps, _taps(places, windows))]


@operator("AveragePool")
def average_pool(
    x: Op,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Op:
    windows = windows_of(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if count_include_pad and max(dilations, default=1) > 1:
        # In ONNX's reference the overhang counts as padding, but only for dilated windows.
        return ng.mean(_taps(x, windows), axis=0)
    if count_include_pad:
        x = padded(x, [(w.before, w.after + min(w.overhang, 0)) for w in windows])
        windows = [
            w._replace(length=n, before=0, after=0, overhang=max(w.overhang, 0))
            for w, n in zip(windows, x.shape[2:])
        ]
    if _is_plain(windows):
        return _pool(ng.avg_pool, x, windows)
    wide = widened(x)
    counts = _taps(full(x.shape[2:], 1, wide.dtype), windows).sum(axis=0)
    return ng.cast(_taps(wide, windows).sum(axis=0) / ng.maximum(counts, 1), x.dtype)


def _norm(x: Op, p: float, **where: Any) -> Op:
    if p == 2:
        return ng.norm(x, **where)
    return ng.cast(ng.sum(abs(widened(x)) ** p, **where) ** (1 / p), x.dtype)


@operator("LpPool")
def norm_pool(
    x: Op,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Op:
    windows = windows_of(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return _norm(_taps(x, windows), p, axis=0)


def _space(x: Op) -> dict[str, Any]:
    return {"axis": tuple(range(2, x.ndim)), "keepdims": True}


operator("GlobalAveragePool")(lambda x: ng.mean(x, **_space(x)))
operator("GlobalMaxPool")(lambda x: ng.max(x, **_space(x)))
operator("GlobalLpPool")(lambda x, *, p=2: _norm(x, p, **_space(x)))
