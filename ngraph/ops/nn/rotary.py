"""Rotary positions (Su et al., 2021)."""

from typing import Any

from ngraph.graph.axes import Axes, Axis, length_of
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis, has_named
from ngraph.graph.storage import is_number, operand
from ngraph.ops.alignment import aligned, one_axis, opened
from ngraph.ops.elementwise.base import cast, refuse_mixing, to_float, typed, widened
from ngraph.ops.elementwise.functions import cos, sin
from ngraph.ops.indexing.gather import arange
from ngraph.ops.slicing import concat_along_axis, cut, stack_along, take_cuts
from ngraph.ops.views import broadcast, positional, regroup
from ngraph.util import checks
from ngraph.util.dtypes import FLOAT64

_VERB = "apply rotary positions"


def rotary(
    x: Any,
    positions: Any = None,
    *,
    offset: Any = 0,
    base: float = 10000.0,
    dim: int | None = None,
    interleaved: bool = False,
    time_axis: Any = None,
    feature_axis: Any = None,
) -> Op:
    """`x` with pair `i` of its first `dim` features turned by `position * base ** (-2 * i / dim)`.

    A pair is features `i` and `i + dim / 2`, or if `interleaved`, `2 * i` and `2 * i + 1`. Tokens
    are at `offset + positions`, which count from 0 by default and may be `(tokens,)` or
    `(batch, tokens)`. `offset` may be `(batch,)`. The batch is the first axis, or `N`. Time and
    features default to the last two axes, or to `REC` and the last other than `N` and `REC`.
    """
    given = to_float(x)
    time, features = _roles(given, time_axis, feature_axis)
    width = int(length_of(features))
    dim = width if dim is None else dim
    if not (hasattr(dim, "__index__") and 0 < dim <= width and dim % 2 == 0):
        fix = "give an even `dim` that is at most their number"
        raise value_error(f"cannot {_VERB} to {dim!r} of {width} features", [given], fix)
    x = opened(given) if given.is_positional else given
    time, features = (x.axes[given.axes.index(axis)] for axis in (time, features))
    batch = x.axes[:1] - time - features

    def placed(value: Any, axes: Axes) -> Op:
        op = typed(value, FLOAT64) if is_number(value) else cast(operand(value), FLOAT64)
        if not has_named(op.axes):
            return aligned(_VERB, op, axes) if op.axes else op
        refuse_mixing(_VERB, [given, op])
        if extra := op.axes - (x.axes - features):
            raise axes_error(f"cannot {_VERB} along {extra}", [given, op], "leave those axes out")
        return op

    if not given.is_positional:
        batch = x.axes.batch_axes() or batch
    steps = arange(time, FLOAT64) if positions is None else placed(positions, batch + time)
    pair = InternalAxis(dim // 2)
    # In float32, the angle at position 100,000 would be off by up to 0.004.
    frequencies = float(checks.positive("base", base)) ** (arange(pair, FLOAT64) * (-2 / dim))
    angles = (steps + placed(offset, batch)) * frequencies
    y = _turned(_part(x, features, slice(dim)), features, pair, angles, interleaved)
    if dim < width:
        y = concat_along_axis([y, _part(x, features, slice(dim, None))], features.name)
    y = broadcast(y, x.axes)
    return positional(y) if given.is_positional else y


def _roles(x: Op, time: Any, features: Any) -> tuple[Axis, Axis]:
    if not x.is_positional:
        time = "REC" if time is None else time
        others = x.axes.feature_axes() - one_axis(_VERB, x, time, None)
        features = others[-1] if features is None and others else features
    found = one_axis(_VERB, x, time, None, -2), one_axis(_VERB, x, features, None, -1)
    if found[0] == found[1]:
        raise axes_error(f"cannot {_VERB}", [x], "give time and features different axes")
    return found


def _part(x: Op, axis: Axis, item: int | slice) -> Op:
    return take_cuts(x, [cut(x, axis, item)])


def _turned(x: Op, features: Axis, pair: Axis, angles: Op, interleaved: bool) -> Op:
    features, side = x.axes[x.axes.index(features)], InternalAxis(2)
    parts = [pair, side] if interleaved else [side, pair]
    split = regroup(widened(x), features, parts)
    a, b = (_part(split, side, n) for n in range(2))
    c, s = (cast(function(angles), split.dtype) for function in (cos, sin))
    y = stack_along([a * c - b * s, b * c + a * s], side, split.axes.index(side))
    return cast(regroup(y, parts, features), x.dtype)
