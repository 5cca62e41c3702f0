"""The sizes, strides, padding and dilation of windows, as users give them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ngraph.graph.axes import Axes
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.ops.alignment import chosen_axes


class Geometry(NamedTuple):
    """PyTorch's settings, with an item for each of the last axes. Padding is `(before, after)`."""

    size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[tuple[int, int]]
    dilation: Sequence[int]
    # Whether a last window may reach beyond the padding.
    ceil_mode: bool = False

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation)]

    @property
    def margins(self) -> list[tuple[int, int]]:
        """The padding, with what `ceil_mode` adds at the end."""
        if not self.ceil_mode:
            return list(self.padding)
        # Room for one more window, unless that would start in the padding at the end.
        return [
            (before, min(after + stride, max(span, after)) - 1)
            for span, stride, (before, after) in zip(self.spans, self.stride, self.padding)
        ]

    def input_lengths(self, y: Op) -> list[int]:
        """The least lengths, padding included, whose windows give `y`."""
        settings = zip(y.shape[2:], self.stride, self.spans, strict=True)
        return [(count - 1) * stride + span for count, stride, span in settings]


def per_axis(role: str, given: Any, x: Op, axes: Axes, default: Any) -> list[Any]:
    """A setting for each of these `axes` of `x`: from one for all, or a dict."""
    if not isinstance(given, Mapping):
        is_list = isinstance(given, tuple | list) and len(given) == len(axes)
        # With names, two counts of padding are before and after. Positions follow PyTorch.
        is_pair = role == "padding" and not x.is_positional and len(axes) == 2
        if is_list and not (is_pair and all(hasattr(n, "__index__") for n in given)):
            return list(given)
        return [given] * len(axes)
    own = chosen_axes(f"set the {role}", x, list(given))
    for key, axis in zip(given, own):
        if axis not in axes:
            problem = f"there is a {role} for {key!r}, but no window"
            raise axes_error(problem, [x], "give settings only for axes with a window")
    settings = dict(zip(own, given.values()))
    return [settings.get(axis, default) for axis in axes]
