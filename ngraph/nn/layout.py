"""Which axis of an input plays which role, so that one layer serves positions and names.

Axes named `N`, `REC` and `C` are the batch, the time and the channels or features, wherever they
stand. Other axes take the remaining roles in PyTorch's order.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ngraph.graph.axes import Axes, Axis, DerivedAxis
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.storage import operand
from ngraph.ops.alignment import opened, positional_operand
from ngraph.ops.views import broadcast, cast_axes, positional

BATCH, TIME, CHANNELS = "N", "REC", "C"


class Layout:
    """An input in PyTorch's order, as `x`, on internal axes that may have no length yet.

    `first` and `last` are the roles at each end. One that the input has no axis named after goes to
    the next of its other axes.
    """

    def __init__(self, x: Any, first: Sequence[str] = (), last: Sequence[str] = ()) -> None:
        self.given = x = operand(x)
        self._order = x.axes if x.is_positional else _by_role(x, first, last)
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
        named = Axes([DerivedAxis(a.name, [b]) for a, b in zip(self._order, y.axes, strict=True)])
        return broadcast(cast_axes(y, named), [named[named.index(a)] for a in self.given.axes])


def on_axes(layer: str, name: str, weight: Any, axes: Sequence[Axis] | Axes) -> Op:
    """A positional weight on these axes of a `Layout`'s `x`."""
    weight, lengths = positional_operand(f"apply {layer}", weight), Axes(axes).lengths
    if weight.ndim != len(lengths) or any(
        n not in (None, m) for n, m in zip(lengths, weight.shape)
    ):
        problem = f"the {name} of {layer} has shape {weight.shape}, but the input needs {lengths}"
        raise axes_error(problem, {name: weight}, "make the layer for this input")
    return cast_axes(weight, axes)


def _by_role(x: Op, first: Sequence[str], last: Sequence[str]) -> Axes:
    by_name = {axis.name: axis for axis in x.axes}
    reserved = {BATCH, TIME, *first, *last}
    free = [axis for axis in x.axes if axis.name not in reserved]

    def taken(roles: Iterable[str], end: int) -> list[Axis]:
        found = []
        for role in roles:
            if role in by_name or free:
                found.append(by_name[role] if role in by_name else free.pop(end))
            elif role not in (BATCH, TIME):
                problem = "the input has no axis for the channels or features"
                raise axes_error(problem, {"input": x}, f"add one, not named {BATCH} or {TIME}")
        return found

    end, start = taken(reversed(last), -1)[::-1], taken(first, 0)
    return Axes([*start, *(x.axes - start - end), *end])


def channels_first(layer: str, x: Any, dims: int) -> Layout:
    """The layout `(N, C, *space)` or, without a batch, `(C, *space)`, for `dims` axes of space."""
    x = operand(x)
    is_batched = x.ndim == dims + 2
    if not is_batched and (x.ndim != dims + 1 or BATCH in x.axes.names):
        problem = f"{layer} takes {dims + 2} axes, or {dims + 1} without a batch, not {x.ndim}"
        raise axes_error(problem, {"input": x}, f"give the batch, the channels and {dims} more")
    return Layout(x, [BATCH, CHANNELS] if is_batched else [CHANNELS])
