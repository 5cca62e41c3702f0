"""Helpers for positional ops that several families share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import ngraph.core as ng
from ngraph.graph.op import Op
from ngraph.graph.storage import positional_constant
from ngraph.util.dtypes import computed_in


def constant(value: Any, dtype: DTypeLike | None = None) -> Op:
    return positional_constant(np.asarray(value, dtype))


def full(shape: Sequence[int], value: Any, dtype: DTypeLike) -> Op:
    return ng.broadcast_to(constant(value, dtype), shape)


def widened(x: Op) -> Op:
    """`x`, in float32 if it is a 16-bit float."""
    return ng.cast(x, computed_in(x.dtype))


def position(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def at(x: Op, axis: int, item: Any) -> Op:
    """`x` with the subscript `item` on one axis."""
    return x[(*[slice(None)] * position(axis, x.ndim), item)]


def along(vector: Op, axis: int, rank: int) -> Op:
    """`vector`, shaped so that it broadcasts along `axis`."""
    return vector.reshape(-1, *[1] * (rank - 1 - position(axis, rank)))


def moved(x: Op, source: int, target: int) -> Op:
    order = list(range(x.ndim))
    order.insert(position(target, x.ndim), order.pop(position(source, x.ndim)))
    return ng.transpose(x, order)


def padded(x: Op, pairs: Sequence[tuple[int, int]], value: Any = None) -> Op:
    """`x` amid `value`, or zeros, on its last axes. A negative count cuts."""
    pairs = [(0, 0)] * (x.ndim - len(pairs)) + list(pairs)
    grown = [(max(before, 0), max(after, 0)) for before, after in pairs]
    y = x
    if any(map(any, grown)):
        y = ng.pad(x, grown)
        if value is not None:
            y = ng.where(ng.pad(full(x.shape, True, bool), grown), y, value)
    if grown == pairs:
        return y
    return y[tuple(slice(max(-a, 0), max(n + min(b, 0), 0)) for (a, b), n in zip(pairs, y.shape))]


def in_pairs(pads: Sequence[int], count: int) -> list[tuple[int, int]]:
    """ONNX lists all counts before, and then all counts after."""
    if len(pads) != 2 * count:
        raise ValueError(f"{count} axes need {2 * count} pads, not {list(pads)}")
    return list(zip(pads[:count], pads[count:]))
