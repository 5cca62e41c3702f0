"""Sequences and what comes with them, on standard axes whatever their own order and names."""

from collections.abc import Sequence
from typing import Any

from ngraph.graph.axes import Axes, Axis, DerivedAxis
from ngraph.graph.errors import axes_error, lengths_differ
from ngraph.graph.op import Op
from ngraph.graph.storage import operand
from ngraph.nn.layout import BATCH, CHANNELS, TIME, Layout
from ngraph.ops.elementwise.base import cast
from ngraph.ops.views import broadcast, cast_axes, positional


def sequence_roles(batch_first: bool) -> list[str]:
    return [BATCH, TIME] if batch_first else [TIME, BATCH]


class Tokens:
    """An input of `layer`, as `x`, on axes named after `roles` and then `C`. It may lack `N`.

    `width` is the setting that the features must match, and its value.
    """

    def __init__(
        self, layer: str, given: Any, roles: Sequence[str], width: tuple[str, int], dtype: Any
    ) -> None:
        self._layer, x = layer, operand(given)
        if x.ndim == len(roles) and BATCH not in x.axes.names:
            roles = [role for role in roles if role != BATCH]
        if x.ndim != len(roles) + 1:
            shape = ", ".join(["batch" if role == BATCH else "time" for role in roles])
            problem = f"{layer} cannot take an input with {x.ndim} axes"
            raise axes_error(problem, {"input": x}, f"give ({shape}, features); batch is optional")
        self._layout = layout = Layout(x, roles, [CHANNELS])
        layout.require(layer, -1, width[1], width[0])
        standard = [DerivedAxis(name, [a]) for name, a in zip([*roles, CHANNELS], layout.x.axes)]
        self.x = cast(cast_axes(layout.x, standard), dtype)
        self.batch = Axes([axis for axis in self.x.axes if axis.name == BATCH])
        self._names = dict(zip(self.x.axes.names, layout._order.names))

    def restored(self, y: Op) -> Op:
        """A result on the axes of `x`, with any features, in the form that the input came in."""
        return self._layout.restored(broadcast(y, [y.axes[y.axes.index(a)] for a in self.x.axes]))

    def labelled(self, y: Op) -> Op:
        """Any other result, in its own order: positional, or with the input's names."""
        if self._layout.given.is_positional:
            return positional(y)
        return cast_axes(y, [DerivedAxis(self._names.get(a.name, a.name), [a]) for a in y.axes])

    def fitted(self, what: str, given: Any, axes: Sequence[Axis] | Axes) -> Op:
        """Another argument, on `axes`. Its axes go by their names, and otherwise by their order."""
        value, axes = operand(given), Axes(axes)
        if value.ndim == len(axes):
            names = [self._names.get(name, name) for name in axes.names]
            ordered = Layout(value, names).x
            if not lengths_differ(ordered.axes, axes):
                return cast_axes(ordered, axes)
        problem = f"{self._layer} needs {what} of shape {axes.lengths}, not {value.axes.lengths}"
        raise axes_error(problem, {"input": self._layout.given, what: value}, "give that shape")
