"""The shared axes `ax`, the shadow axes of weights, and the axis order of spatial layers."""

from collections.abc import Sequence
from types import SimpleNamespace

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.graph.axes import AxesLike, DerivedAxis
from ngraph.graph.errors import axes_error

__all__ = ["ax", "is_shadow_axis", "make_shadow_axis", "reorder_spatial_axes"]

_SHADOW = "__NG_SHADOW"

ax = SimpleNamespace(N=Axis(name="N"), REC=Axis(name="REC"), Y=Axis(name="Y"))


def make_shadow_axis(axis: Axis) -> Axis:
    """An axis as long as `axis`, which a weight can have beside an input axis of that name."""
    name = axis.name + _SHADOW
    return DerivedAxis(name, [axis]) if axis.length is None else Axis(axis.length, name)


def is_shadow_axis(axis: Axis) -> bool:
    """Whether `axis` is an output axis of a weight."""
    return axis.name.endswith(_SHADOW)


def shadows(axes: AxesLike) -> Axes:
    return Axes(map(make_shadow_axis, ng.make_axes(axes)))


def unshadowed(x: Op) -> Op:
    """`x` with each shadow axis under the name of the axis that it stands for."""
    return ng.rename(x, {a: a.name.removesuffix(_SHADOW) for a in x.axes if is_shadow_axis(a)})


def five_axes(tensor: Op, channel_axis: str, spatial_axes: Sequence[str]) -> Axes:
    """The axes that `reorder_spatial_axes` gives."""
    names, own = (channel_axis, *spatial_axes, "N"), dict(zip(tensor.axes.names, tensor.axes))
    if len(names) != 5:
        problem = f"there must be three spatial axes, not {spatial_axes!r}"
        raise axes_error(problem, [tensor], "name a depth, a height and a width")
    if "N" not in own:
        raise axes_error("the input has no batch axis", [tensor], "give it an axis named 'N'")
    fix = "rename the input's axes, or give their names as `channel_axes` and `spatial_axes`"
    if not own.keys() & set(spatial_axes):
        raise axes_error(f"the input has none of the spatial axes {names[1:4]}", [tensor], fix)
    if others := [name for name in own if name not in names]:
        raise axes_error(f"the input's axes {others} are not among {names}", [tensor], fix)
    return Axes(own.get(name) or Axis(1, name) for name in names)


def reorder_spatial_axes(tensor: Op, channel_axis: str, spatial_axes: Sequence[str]) -> Op:
    """`tensor` over the channel axis, three spatial axes and `N`. Missing ones have length 1."""
    return ng.broadcast(tensor, five_axes(tensor, channel_axis, spatial_axes))
