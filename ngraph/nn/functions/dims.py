"""PyTorch's arguments about dims: a `dim` on named axes, and settings for each of several."""

from typing import Any

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.op import Op
from ngraph.nn.layout import BATCH, CHANNELS, TIME
from ngraph.ops.alignment import axes_at
from ngraph.ops.views import broadcast, find_axes
from ngraph.util import checks

PADDING_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def each_axis(
    name: str, given: Any, rank: int, check: checks.Check = checks.positive_count
) -> tuple[Any, ...]:
    """A setting for each of `rank` axes, from one for all or one for each."""
    items = list(given) if isinstance(given, tuple | list) else [given]
    if len(items) not in (1, rank):
        raise ValueError(f"{name} must be one number or {rank}, not {given!r}")
    return tuple(check(name, item) for item in items) * (rank // len(items))


def counted_order(x: Op, from_end: bool = False) -> Axes:
    """The order in which a `dim` counts: `N` first, and `C` next, or last if `from_end`.

    Beside `REC` the features may stand second or last, so there they stay where they are.
    """
    ranks = {BATCH: -2, CHANNELS: 1 if from_end else 0 if TIME in x.axes.names else -1}
    return Axes(sorted(x.axes, key=lambda axis: ranks.get(axis.name, 0)))


def axis_at(layer: str, x: Op, dim: Any) -> Axis:
    """The axis that `dim` gives: a position, a name or an axis."""
    if isinstance(dim, Axis | str):
        return find_axes(f"apply {layer}", x, dim)[0]
    order = counted_order(x, from_end=isinstance(dim, int) and dim < 0)
    return axes_at(f"apply {layer}", broadcast(x, order), [dim])[0]
