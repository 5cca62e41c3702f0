"""Rolling, repeating and differencing along named or positional axes."""

from collections.abc import Sequence

from ngraph.graph.axes import Axes, Axis, DerivedAxis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import dims_of
from ngraph.ir import Node, build
from ngraph.ir.lengths import Positions
from ngraph.ops.alignment import numbered_like, opened_at
from ngraph.ops.elementwise.arithmetic import clip
from ngraph.ops.elementwise.base import cast
from ngraph.ops.elementwise.logic import not_equal, where
from ngraph.ops.indexing.gather import arange, gathered
from ngraph.ops.reductions.statistics import count
from ngraph.ops.rules import linear
from ngraph.ops.views import broadcast, regroup, relabel
from ngraph.util.dtypes import BOOL, INT64

EXTENSIONS = ("edge", "reflect", "symmetric", "wrap")


def part(x: Op, axis: Axis, item: int | slice) -> Op:
    """`x[item]` along one axis."""
    return x[(*[slice(None)] * x.axes.index(axis), item)]


def _lower_roll(op: Op, x: Node) -> Node:
    [dim], shift = dims_of(op, [op.params["axis"]]), op.params["shift"]
    if (length := x.shape[dim]) == 0:
        return x
    # A remainder would be a further symbol if the length is open.
    tail = shift % length if abs(shift) > length else shift + length if shift < 0 else shift
    ends = Positions(length - tail, tail), Positions(0, length - tail)
    return build.concatenate([build.narrow(x, dim, end) for end in ends], dim)


ROLL = Kind(
    "roll",
    _lower_roll,
    linear,
    lambda op, _, cotangent: rolled(cotangent, op.params["axis"], -op.params["shift"]),
)


def _read_at(x: Op, axis: Axis, along: Axis, positions: Op) -> Op:
    """`x` at valid `positions` in `axis`. They lie `along` an axis, which then takes its name."""
    x_open, own = opened_at(x, axis) if x.is_positional else (x, axis)
    place = x.axes.index(axis)
    order = x_open.axes[:place] + along + x_open.axes[place + 1 :]
    result = broadcast(gathered(x_open, own, positions), order | positions.axes)
    return numbered_like(relabel(result, along, DerivedAxis(own, [along])), x)


def rolled(x: Op, axis: Axis, shift: int | Op) -> Op:
    """`x` moved `shift` places along `axis`. What leaves one end enters at the other."""
    if not isinstance(shift, Op):
        return Op(ROLL, [x], x.axes, x.dtype, axis=axis, shift=shift)
    along = InternalAxis(axis)
    positions = (arange(along, INT64) - cast(shift, INT64)) % count(Axes(axis), INT64)
    return _read_at(x, axis, along, positions)


def extended(x: Op, axis: Axis, before: int, after: int, mode: str) -> Op:
    """`x` continued beyond both ends of `axis`, in one of the `EXTENSIONS`."""

    def padded_length(length: int) -> int:
        if length == 0:
            raise axes_error(f"cannot pad an empty axis by {mode!r}", [x], "pad with a constant")
        return before + length + after

    along = InternalAxis(axis, rule=padded_length)
    positions, length = arange(along, INT64) - cast(before, INT64), count(Axes(axis), INT64)
    if mode == "edge":
        positions = clip(positions, 0, length - 1)
    elif mode == "wrap":
        positions %= length
    else:
        repeats_end = int(mode == "symmetric")
        period = 2 * (length - 1 + repeats_end)
        positions %= period
        positions = where(positions < length, positions, period - repeats_end - positions)
    return _read_at(x, axis, along, positions)


def _copied(x: Op, axes: Sequence[Axis], counts: Sequence[int], is_whole: bool) -> Op:
    result = x
    for axis, copies in zip(axes, counts, strict=True):
        own, copy = x.axes[x.axes.index(axis)], InternalAxis(copies)
        result, own = opened_at(result, own) if x.is_positional else (result, own)
        merged = DerivedAxis(own, [own, copy], lambda length, copies: length * copies)
        parts = [copy, own] if is_whole else [own, copy]
        place = result.axes.index(own)
        spaced = broadcast(result, result.axes[:place] + parts + result.axes[place + 1 :])
        result = numbered_like(regroup(spaced, parts, merged), x)
    return result


def tiled(x: Op, axes: Sequence[Axis], counts: Sequence[int]) -> Op:
    """Copies of `x` end to end, with a count for each of `axes`."""
    return _copied(x, axes, counts, is_whole=True)


def repeated(x: Op, axis: Axis, copies: int) -> Op:
    """Each element `copies` times in a row."""
    return _copied(x, [axis], [copies], is_whole=False)


def differences(x: Op, axis: Axis) -> Op:
    """Each element less the one before it; for truth values, whether the two differ."""
    later, earlier = part(x, axis, slice(1, None)), part(x, axis, slice(-1))
    return not_equal(later, earlier) if x.dtype == BOOL else later - earlier
