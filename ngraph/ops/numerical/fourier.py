"""Discrete Fourier transforms, by SciPy in the operand's precision."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ngraph import ir
from ngraph.graph.axes import Axes, Axis, DerivedAxis, length_of
from ngraph.graph.errors import axes_error, require_real, value_error
from ngraph.graph.op import Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import dims_of, shape_of, spread
from ngraph.ir import Node, build
from ngraph.ir.lengths import Positions
from ngraph.ops.alignment import opened
from ngraph.ops.elementwise.base import cast, to_float, typed, widened
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.reductions.statistics import count
from ngraph.ops.rules import linear
from ngraph.ops.slicing import Cut, embed, take_cuts
from ngraph.ops.views import cast_axes, positional
from ngraph.util.dtypes import (
    INT64,
    Array,
    complex_of,
    from_pairs,
    real_of,
    stored_type,
    to_pairs,
)

# The norm that scales the opposite transform as much.
OPPOSITE_NORMS = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}

# Waking threads takes longer than a transform of fewer elements.
_LEAST_SHARED = 2**16


@functools.cache
def _routine(name: str, dims: tuple[int, ...], norm: str | None) -> Callable[..., list[Array]]:
    def call(x: Array, *lengths: Array, threads: int = 1) -> list[Array]:
        import scipy.fft

        x = x if name == "rfftn" else from_pairs(x)
        routine, workers = getattr(scipy.fft, name), threads if x.size >= _LEAST_SHARED else 1
        return [to_pairs(routine(x, list(map(int, lengths)), dims, norm, workers=workers))]

    return call


def _replaced(axes: Axes, old: Sequence[Axis], new: Sequence[Axis]) -> Axes:
    replacements = dict(zip(old, new))
    return Axes([replacements.get(axis, axis) for axis in axes])


def _lower(op: Op, node: Node) -> Node:
    [x], old, new = op.inputs, op.params["old"], op.params["new"]
    lengths = shape_of(op, new if op.kind is IRFFT else old)
    _require_points(x, lengths)
    axes = _replaced(x.axes, old, new)
    routine = _routine(op.kind.name, tuple(dims_of(x, old)), op.params["norm"])
    inputs = [node, *(build.full(n, (), INT64) for n in lengths)]
    call = ir.Routine(op.kind.name, routine, (stored_type(shape_of(op, axes), op.dtype),))
    return spread(build.results(call, inputs)[0], axes, op)


def _transformed(kind: Kind, x: Op, old: Axes, new: Axes, norm: str | None) -> Op:
    x = x if kind is RFFT else cast(x, complex_of(x.dtype))
    dtype = real_of(x.dtype) if kind is IRFFT else complex_of(x.dtype)
    return Op(kind, [x], _replaced(x.axes, old, new), dtype, old=old, new=new, norm=norm)


def _weighted(spectrum: Op, half: Axis, whole: Axis, weight: float) -> Op:
    """`weight` goes to the frequencies that also stand for their mirror images."""
    twice = 2 * arange(half, INT64)
    is_alone = equal(twice, 0) | equal(twice, count(Axes(whole), INT64))
    return spectrum * where(is_alone, 1, typed(weight, real_of(spectrum.dtype)))


def _transpose(op: Op, _: int, cotangent: Op) -> Op:
    old, new, norm = op.params["old"], op.params["new"], OPPOSITE_NORMS[op.params["norm"]]
    if op.kind is RFFT:
        return _transformed(IRFFT, _weighted(cotangent, new[-1], old[-1], 0.5), new, old, norm)
    if op.kind is IRFFT:
        return _weighted(_transformed(RFFT, cotangent, new, old, norm), old[-1], new[-1], 2)
    return _transformed(IFFT if op.kind is FFT else FFT, cotangent, new, old, norm)


FFT, IFFT, RFFT, IRFFT = (
    Kind(name, _lower, linear, _transpose, holds_complex=True)
    for name in ("fftn", "ifftn", "rfftn", "irfftn")
)


def _require_points(x: Op, lengths: Sequence[Any]) -> None:
    for n in lengths:
        if n is not None and not (hasattr(n, "__index__") and n >= 1):
            fix = "give a whole number from 1 up as `n`, or in `s`"
            raise axes_error(f"cannot take a Fourier transform of {n!r} points", [x], fix)


def _resized(x: Op, old: Axis, new: Axis) -> Op:
    """`x` cut off, or continued with zeros."""
    common = InternalAxis(old, new, rule=min)

    def positions() -> Positions:
        return Positions(0, length_of(common))

    part = take_cuts(x, [Cut(old, common, positions)])
    return embed(part, [Cut(new, common, positions)], _replaced(x.axes, [old], [new]))


def transform(kind: Kind, x: Op, over: Axes, lengths: Sequence[Any], norm: str | None) -> Op:
    """One of the kinds above, for signals of `lengths`, where None is what the axis implies.

    A real signal's spectrum lacks the negative frequencies of the last axis in `over`.
    """
    if not isinstance(norm, str | None) or norm not in OPPOSITE_NORMS:
        raise value_error(f"there is no norm {norm!r}", [], 'give "backward", "ortho" or "forward"')
    if kind is RFFT:
        require_real("the transform of a real signal", x)
    if not over:
        raise axes_error("a Fourier transform needs an axis", [x], "give at least one")
    _require_points(x, lengths)
    y = opened(widened(to_float(x)))
    given = [y.axes[x.axes.index(axis)] for axis in over]
    signal = [axis if n is None else InternalAxis(n) for axis, n in zip(given, lengths)]
    half: Axis = InternalAxis(signal[-1], rule=lambda n: n // 2 + 1)
    if kind is IRFFT and lengths[-1] is None:
        signal[-1], half = InternalAxis(given[-1], rule=lambda n: max(2 * n - 2, 0)), given[-1]
    _require_points(x, Axes(signal).lengths)
    spectrum = [*signal[:-1], half]
    old, new = spectrum if kind is IRFFT else signal, spectrum if kind is RFFT else signal
    for own, wanted in zip(given, old):
        y = y if own is wanted else _resized(y, own, wanted)
    y = _transformed(kind, y, Axes(old), Axes(new), norm)
    if x.is_positional:
        return positional(y)
    return cast_axes(y, [DerivedAxis(name, [own]) for name, own in zip(x.axes, y.axes)])
