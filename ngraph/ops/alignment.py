"""Carrying positional operands over to named axes, so that one implementation serves both."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis, has_named
from ngraph.graph.storage import operand, positional_constant
from ngraph.graph.traced_lengths import OpenNumber
from ngraph.ops.elementwise.base import operands_of, typed
from ngraph.ops.views import find_axes, positional, regroup, relabel
from ngraph.util.dtypes import FLOAT32, INT64


def as_operands(verb: str, *given: Any) -> list[Op]:
    """Each as an op. A raw array beside a positional op is positional too."""
    return [
        x if isinstance(x, Op) else typed(x, FLOAT32 if isinstance(x, float) else INT64)
        for x in operands_of(verb, *given)
    ]


def positional_operand(verb: str, x: Any) -> Op:
    op = operand(x) if isinstance(x, Op | OpenNumber) else positional_constant(x)
    if has_named(op.axes):
        raise axes_error(
            f"cannot {verb}: named and positional axes do not mix",
            [op],
            "drop the names with ng.positional(x), and give them back with ng.cast_axes(x, axes)",
        )
    return op


def one_axis(verb: str, x: Op, over: Any, axis: Any, default: int | None = None) -> Axis:
    """The axis that `over` or `axis` gives. `default` is a position, for positional ops."""
    if over is None and axis is None and x.is_positional:
        axis = default
    axes = chosen_axes(verb, x, over, axis)
    if len(axes) != 1:
        raise axes_error(f"{verb} takes one axis, not {axes}", [x], "use ng.merge_axes first")
    return axes[0]


def flattened_unless(verb: str, x: Op, axis: Any) -> tuple[Op, Axis]:
    """`x` and one axis of it. Without `axis`, a positional op is flattened, as in NumPy."""
    if axis is None and x.is_positional:
        x, axis = x.ravel(), 0
    return x, one_axis(verb, x, axis, None)


def opened(x: Op) -> Op:
    """`x` with fresh names for all its axes."""
    return relabel(x, x.axes, list(map(InternalAxis, x.axes)))


def opened_at(x: Op, axis: Axis) -> tuple[Op, Axis]:
    """`opened(x)`, and what became of `axis`."""
    result = opened(x)
    return result, result.axes[x.axes.index(axis)]


def merged_axis(axes: Iterable[Axis]) -> Axis:
    """A fresh axis that is as long as all of `axes` together."""
    return InternalAxis(*axes, rule=lambda *lengths: math.prod(lengths))


def common_axes(verb: str, ops: Sequence[Op], ignoring: int = 0) -> Axes:
    """Fresh axes of the shape that `ops` broadcast to, without their last `ignoring` axes."""
    shapes = [x.axes.lengths[: max(x.ndim - ignoring, 0)] for x in ops]
    common = []
    for lengths in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        long = [n for n in lengths if n != 1] or [1]
        if any(n != long[0] for n in long):
            raise axes_error(
                f"cannot {verb}: the shapes {' and '.join(map(str, shapes))} do not broadcast",
                ops,
                "make the lengths equal or 1, counting from the right",
            )
        common.append(long[0])
    return Axes(map(InternalAxis, reversed(common)))


def aligned(verb: str, x: Op, axes: Axes, exactly: bool = False) -> Op:
    """A positional op on the last of `axes`, without those that it would be stretched along."""
    x = positional_operand(verb, x)
    pairs = list(zip(x.axes.lengths[::-1], axes[::-1]))[::-1]
    fits = x.ndim <= len(axes) and all(n in (1, axis.length) for n, axis in pairs)
    if not fits or (exactly and x.axes and x.axes.lengths != axes.lengths):
        problem = f"cannot {verb}: shape {x.axes.lengths} does not fit {axes.lengths}"
        raise axes_error(problem, [x], "give an operand of that shape")
    return regroup(x, x.axes, [axis for n, axis in pairs if n == axis.length])


def numbered_like(result: Op, x: Op) -> Op:
    """`result`, made positional if `x` is."""
    return positional(result) if x.is_positional else result


def axes_at(verb: str, x: Op, axis: Any) -> Axes:
    """The axes of `x` at one integer position or several."""
    positions = list(axis) if isinstance(axis, tuple | list) else [axis]
    if not all(hasattr(p, "__index__") and -x.ndim <= p < x.ndim for p in positions):
        raise axes_error(
            f"cannot {verb}: there is no axis at position {axis!r}",
            [x],
            f"give integers from {-x.ndim} to {x.ndim - 1}",
        )
    if len({p % x.ndim for p in positions}) < len(positions):
        raise axes_error(f"cannot {verb}: {axis} has a position twice", [x], "list each once")
    return Axes([x.axes[p] for p in positions])


def chosen_axes(verb: str, x: Op, over: Any, axis: Any = None) -> Axes:
    """The axes that `over` names, or on a positional op those at the positions `axis`."""
    if over is not None and axis is not None:
        raise axes_error(f"{verb} takes `over` or `axis`, not both", [x], "leave one out")
    given = axis if over is None else over
    if given is None:
        raise axes_error(f"{verb} needs an axis", [x], "give `over`, or `axis` if positional")
    items = given if isinstance(given, tuple | list) else [given]
    if not any(hasattr(item, "__index__") for item in items):
        return find_axes(verb, x, given)
    if x.axes and not x.is_positional:
        raise axes_error(
            f"cannot {verb} by position: the axes have names", [x], "give the axis or its name"
        )
    return axes_at(verb, x, given)
