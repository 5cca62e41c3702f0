"""Evenly spaced values between ends that may be tensors. The values run along a new first axis."""

from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import cast, widened
from ngraph.ops.elementwise.exponentials import log10
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.util.dtypes import INT64


def _positions(count: int, *ends: Op) -> Op:
    return arange(count, INT64)[(..., *[None] * max(end.ndim for end in ends))]


def linspace(start: Op, stop: Op, count: int, endpoint: bool) -> tuple[Op, Op]:
    """`count` values from `start` to `stop`, which are floats of one dtype, and their spacing."""
    positions, intervals = _positions(count, start, stop), count - endpoint
    dtype, start, stop = start.dtype, widened(start), widened(stop)
    step = (stop - start) / (intervals if intervals > 0 else float("nan"))
    values = where(equal(positions, 0), start, cast(positions, step.dtype) * step + start)
    if endpoint and intervals > 0:
        values = where(equal(positions, intervals), stop, values)
    return cast(values, dtype), cast(step, dtype)


def geomspace(start: Op, stop: Op, count: int, endpoint: bool) -> Op:
    """Like `linspace`, with equal ratios. Ends of opposite signs have NaN between them."""
    positions, sign = _positions(count, start, stop), widened(start / abs(start))
    exponents, _ = linspace(log10(start / sign), log10(stop / sign), count, endpoint)
    values = cast(sign * 10**exponents, start.dtype)
    if endpoint:
        values = where(equal(positions, count - 1), stop, values)
    return where(equal(positions, 0), start, values)
