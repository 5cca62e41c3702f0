"""Sorting. The order is a primitive, and the values follow by a lookup."""

from collections.abc import Callable
from typing import Any

from ngraph.graph.axes import Axes, Axis, DerivedAxis, length_of
from ngraph.graph.errors import axes_error
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import arranged, spread
from ngraph.graph.storage import operand
from ngraph.ir import Node, build
from ngraph.ops.alignment import numbered_like, one_axis
from ngraph.ops.elementwise.base import cast, widened
from ngraph.ops.elementwise.bitwise import bitwise_not
from ngraph.ops.elementwise.logic import equal
from ngraph.ops.indexing.gather import gathered
from ngraph.ops.promotion import position_dtype
from ngraph.ops.views import broadcast, relabel
from ngraph.util.dtypes import BOOL, INT64, is_float

__all__ = ["argsort", "sort", "top_k"]


def _lower(op: Op, node: Node) -> Node:
    [x], axis, rank = op.inputs, op.params["axis"], op.params["rank"]
    rows = arranged(node, x, (x.axes - axis) + axis)
    count = op.params["count"]()
    order = build.sort_order(rows, rows.shape[-1] if count is None else count, count is not None)
    return spread(order, (x.axes - axis) + rank, op)


ARGSORT = Kind("argsort", _lower, through=NONE)


def _order(x: Op, axis: Axis, rank: Axis, count: Callable[[], int | None] = lambda: None) -> Op:
    """Positions along `axis`, listed along `rank`: of the `count` greatest, or of all, rising."""
    axes = Axes([rank if own == axis else own for own in x.axes])
    return Op(ARGSORT, [widened(x)], axes, INT64, axis=axis, rank=rank, count=count)


def _as_indices(order: Op, x: Op, axis: Axis) -> Op:
    return order if x.is_positional else cast(order, position_dtype(axis.length))


def argsort(x: Any, over: Any = None, *, axis: Any = None) -> Op:
    """The positions of the elements from least to greatest. It is stable, and NaN comes last."""
    x = operand(x)
    own = one_axis("argsort", x, over, axis, -1)
    return _as_indices(_order(x, own, own), x, own)


def order_reversed(x: Op) -> Op:
    """Values that sort in the opposite order, but for NaN. Twice, this gives `x`."""
    if x.dtype == BOOL:
        return equal(x, False, dtype=BOOL)
    return -x if is_float(x.dtype) else bitwise_not(x)


def _picked(x: Op, axis: Axis, order: Op) -> Op:
    """The elements of `x` at `order`, which has an axis of the name of `axis` too."""
    own = order.axes[order.axes.index(axis)]
    rank = InternalAxis(own)
    return broadcast(relabel(gathered(x, axis, relabel(order, own, rank)), rank, own), order.axes)


def sort(x: Any, over: Any = None, *, axis: Any = None) -> Op:
    """The elements from least to greatest along one axis, by default a positional op's last."""
    x = operand(x)
    own = one_axis("sort", x, over, axis, -1)
    return _picked(x, own, _order(x, own, own))


def top_k(x: Any, k: int, over: Any = None, *, axis: Any = None) -> tuple[Op, Op]:
    """The `k` greatest elements, greatest first, and their positions. The axis keeps its name."""
    x = operand(x)
    own = one_axis("top_k", x, over, axis, -1)

    def count() -> int:
        if not (hasattr(k, "__index__") and 0 <= k <= length_of(own)):
            raise axes_error(f"cannot take the top {k!r} of {own}", [x], "give a smaller whole k")
        return int(k)

    if own.length is not None or not hasattr(k, "__index__"):
        count()
    order = _order(x, own, DerivedAxis(own, [], lambda: k), count)
    return numbered_like(_picked(x, own, order), x), _as_indices(numbered_like(order, x), x, own)
