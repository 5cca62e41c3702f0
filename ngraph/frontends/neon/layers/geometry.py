"""The settings and the axes that convolution and pooling layers share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ngraph.core as ng
from ngraph.core import Axes, Axis, Op
from ngraph.frontends.neon.axis import reorder_spatial_axes
from ngraph.frontends.neon.layers.weights import floats
from ngraph.graph.errors import value_error
from ngraph.ops.nn.windows import padding_of
from ngraph.ops.views import regroup
from ngraph.util import checks

SPACE = ("D", "H", "W")
SpatialAxes = Sequence[str] | Mapping[str, str]


def spelt_out(role: str, shape: Any, letters: str, least: int) -> tuple[Any, str]:
    """A shape as a dict of all `letters`, and those that it lists. A tuple gives the last ones."""
    if isinstance(shape, Mapping):
        return shape, letters
    sizes = list(shape) if isinstance(shape, tuple | list) else [shape]
    if not least <= len(sizes) <= len(letters):
        fix = f"give the last {least} to {len(letters)} of {', '.join(letters)}, or a dict of all"
        raise value_error(f"{role} is {shape!r}", [], fix)
    listed = letters[-len(sizes) :]
    return dict.fromkeys(letters, 1) | dict(zip(listed, sizes)), listed


def for_letters(setting: Any, listed: str) -> Any:
    return setting if isinstance(setting, Mapping) else dict.fromkeys(listed, setting)


def checked_padding(role: str, padding: Any) -> Any:
    if not isinstance(padding, str):
        return padding_of(padding)
    return checks.one_of("valid", "same", "full", "causal")(role, padding.lower())


def by_letter(
    role: str,
    given: Any,
    letters: Sequence[str],
    default: int | None = None,
    check: checks.Check = checks.positive_count,
) -> dict[str, Any]:
    """A setting for each of `letters`, from a dict that may have other keys too."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{role} must be a dict with keys among {', '.join(letters)}: {given!r}")
    if default is None and (missing := [x for x in letters if x not in given]):
        raise ValueError(f"{role} lacks {', '.join(missing)}; it needs all of {', '.join(letters)}")
    return {x: check(f"{x} of {role}", given.get(x, default)) for x in letters}


def margins(padding: Any, size: int, dilation: int = 1) -> Any:
    """The counts before and after, or "same", which depends on a length that may come late."""
    reach = dilation * (size - 1)
    return {"valid": (0, 0), "full": (reach, reach), "causal": (reach, 0)}.get(padding, padding)


def over_space(
    operation: Callable[[Op], Op], in_obj: Op, channel_axes: str, spatial_axes: SpatialAxes
) -> Op:
    """Apply an `operation` on `(C, D, H, W, N)` to an input with any names and order."""
    x = floats(in_obj)
    if isinstance(spatial_axes, Mapping):
        spatial_axes = [spatial_axes.get(letter, letter) for letter in SPACE]
    ordered = reorder_spatial_axes(x, channel_axes, spatial_axes)
    roles = Axes(Axis(name=letter) for letter in "CDHWN")
    y = ng.cast_role(operation(ng.cast_role(ordered, roles)), ordered.axes)
    if unit := Axes(axis for axis in y.axes - x.axes if axis.length == 1):
        y = regroup(y, unit, ())
    # The channel axis is first in `y`, and goes last if it is new.
    new = y.axes - x.axes
    order = x.axes + (new - ordered.axes[0]) + (new & ordered.axes[0])
    return ng.axes_with_order(y, [y.axes[y.axes.index(axis)] for axis in order])
