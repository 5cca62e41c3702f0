"""Sorting. The order comes from NumPy, and the values follow by a lookup."""

from typing import Any

import numpy as np

from ngraph.graph.axes import Axis, DerivedAxis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import arranged, spread
from ngraph.graph.storage import operand
from ngraph.ir import Node, build
from ngraph.ops.alignment import numbered_like, one_axis
from ngraph.ops.elementwise.base import cast, widened
from ngraph.ops.indexing.gather import gathered
from ngraph.ops.slicing import Cut, take_cuts
from ngraph.ops.views import broadcast, relabel
from ngraph.util.dtypes import INT32, INT64, Array

__all__ = ["argsort", "sort", "top_k"]


def _rising(x: Array) -> list[Array]:
    return [np.argsort(x, kind="stable")]


def _falling(x: Array) -> list[Array]:
    # Reversing twice keeps equal elements in order, and negates nothing that could overflow.
    return [x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]]


def _lower(op: Op, node: Node) -> Node:
    axes = (op.axes - op.params["axis"]) + op.params["axis"]
    rows = arranged(node, op.inputs[0], axes)
    [order] = build.call_out("argsort", op.params["order"], [rows], [(rows.shape, INT64)])
    return spread(order, axes, op)


ARGSORT = Kind("argsort", _lower, through=NONE)


def _order(x: Op, axis: Axis, order: Any) -> Op:
    return Op(ARGSORT, [widened(x)], x.axes, INT64, axis=axis, order=order)


def _as_indices(order: Op, x: Op) -> Op:
    return order if x.is_positional else cast(order, INT32)


def argsort(x: Any, over: Any = None, *, axis: Any = None) -> Op:
    """The positions of the elements from least to greatest. It is stable, and NaN comes last."""
    x = operand(x)
    return _as_indices(_order(x, one_axis("argsort", x, over, axis, -1), _rising), x)


def _picked(x: Op, axis: Axis, order: Op) -> Op:
    """The elements of `x` at `order`, which has an axis of the name of `axis` too."""
    own = order.axes[order.axes.index(axis)]
    rank = InternalAxis(own)
    return broadcast(relabel(gathered(x, axis, relabel(order, own, rank)), rank, own), order.axes)


def sort(x: Any, over: Any = None, *, axis: Any = None) -> Op:
    """The elements from least to greatest along one axis, by default a positional op's last."""
    x = operand(x)
    own = one_axis("sort", x, over, axis, -1)
    return _picked(x, own, _order(x, own, _rising))


def top_k(x: Any, k: int, over: Any = None, *, axis: Any = None) -> tuple[Op, Op]:
    """The `k` greatest elements, greatest first, and their positions. The axis keeps its name."""
    x = operand(x)
    own = one_axis("top_k", x, over, axis, -1)

    def positions() -> range:
        if not (hasattr(k, "__index__") and 0 <= k <= len(own)):
            raise axes_error(f"cannot take the top {k!r} of {own}", [x], "give a smaller whole k")
        return range(k)

    if own.length is not None or not hasattr(k, "__index__"):
        positions()
    best = DerivedAxis(own, [], lambda: k)
    order = take_cuts(_order(x, own, _falling), [Cut(own, best, positions)])
    return numbered_like(_picked(x, own, order), x), _as_indices(numbered_like(order, x), x)
