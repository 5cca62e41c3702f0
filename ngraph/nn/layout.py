"""Which axis of an input plays which role, so that one layer serves positions and names.

Axes named `N`, `REC` and `C` are the batch, the time and the channels or features, wherever they
stand. Other axes take the remaining roles in PyTorch's order.
"""

from collections.abc import Sequence
from typing import Any

from ngraph.graph.axes import Axes, Axis, DerivedAxis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.storage import operand
from ngraph.ops.alignment import opened
from ngraph.ops.views import broadcast, cast_axes, positional

BATCH, TIME, CHANNELS = "N", "REC", "C"


class Layout:
    """An input in PyTorch's order, as `x`, on internal axes that may have no length yet.

    `first` and `last` are the roles at each end. One that the input has no axis named after goes to
    the next of its other axes.
    """

    def __init__(self, x: Any, first: Sequence[str] = (), last: Sequence[str] = ()) -> None:
        self.given = x = operand(x)
        self._order = x.axes if x.is_positional else _by_role(x.axes, first, last)
        self.x = opened(broadcast(x, self._order))

    def require(self, layer: str, position: int, length: int, what: str) -> None:
        """Raise unless the axis at `position` of `x` has the length of the layer's `what`."""
        found = self.x.axes[position].length if -self.x.ndim <= position < self.x.ndim else 0
        if found is not None and found != length:
            fix = f"give an input with {length} there, or make the layer for this input"
            problem = f"{layer} has {what}={length}, but its input has {found}"
            raise axes_error(problem, {"input": self.given}, fix)

    def restored(self, y: Op) -> Op:
        """A result whose axes stand for those of `x` one by one, with any lengths."""
        if self.given.is_positional:
            return positional(y)
        named = Axes([_renamed(old, new) for old, new in zip(self._order, y.axes, strict=True)])
        return broadcast(cast_axes(y, named), [named[named.index(a)] for a in self.given.axes])


def _renamed(old: Axis, new: Axis) -> Axis:
    return DerivedAxis(old.name, [new])


def _by_role(axes: Axes, first: Sequence[str], last: Sequence[str]) -> Axes:
    claimed = {axis.name: axis for axis in axes if axis.name in (*first, *last)}
    # A batch or a time axis never stands in for the features.
    rest = [a for a in axes if a.name not in claimed]
    rest.sort(key=lambda a: bool(last) and a.name not in (BATCH, TIME))
    end = [claimed.get(role) or rest.pop() for role in reversed(last) if role in claimed or rest]
    start = [claimed.get(role) or rest.pop(0) for role in first if role in claimed or rest]
    return Axes([*start, *rest, *reversed(end)])
