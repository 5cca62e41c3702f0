"""The transpose of a positional convolution."""

from ngraph.graph.axes import Axes
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.ops.elementwise.base import cast
from ngraph.ops.nn.convolution import CONVOLUTION
from ngraph.ops.nn.geometry import Geometry
from ngraph.ops.nn.windows import Window
from ngraph.ops.numpy_style import padded
from ngraph.ops.promotion import promote
from ngraph.ops.views import regroup, reshaped


def conv_transpose(x: Op, w: Op, geometry: Geometry, groups: int = 1) -> Op:
    """`x` is `(batch, channels, *space)`, and `w` is `(channels, filters of a group, *taps)`.

    The padding is cut off the result, so a negative one is PyTorch's `output_padding`.
    """
    if x.shape[1] != len(w) or len(w) % groups or w.shape[2:] != tuple(geometry.size):
        fix = f"give (channels, filters of each of {groups} groups, *{geometry.size}) as the filter"
        raise axes_error("cannot transpose a convolution", {"x": x, "w": w}, fix)
    lengths = geometry.input_lengths(x)
    settings = zip(lengths, geometry.size, geometry.stride, geometry.dilation)
    windows = [Window(InternalAxis(n), size, stride, 0, gap) for n, size, stride, gap in settings]
    batch, group, channel, out = map(InternalAxis, (len(x), groups, len(w) // groups, w.shape[1]))
    x = regroup(x, x.axes, [batch, group, channel, *(window.out for window in windows)])
    w = regroup(w, w.axes, [group, channel, out, *(window.tap for window in windows)])
    axes = Axes([batch, group, out, *(window.source for window in windows)])
    dtype = promote([x, w], "never")
    inputs = [cast(w, dtype), cast(x, dtype)]
    y = Op(CONVOLUTION, inputs, axes, dtype, role="input", windows=tuple(windows))
    y = reshaped(y, (len(batch), groups * len(out), *lengths))
    return padded(y, [(-before, -after) for before, after in geometry.padding])
