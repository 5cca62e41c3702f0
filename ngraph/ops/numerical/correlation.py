"""How signals and variables go together: sliding products, and covariances."""

from ngraph.graph.axes import Axes
from ngraph.graph.context import overriding
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.ops import promotion
from ngraph.ops.alignment import positional_operand
from ngraph.ops.complex_numbers import each_part
from ngraph.ops.elementwise.arithmetic import clip, maximum
from ngraph.ops.elementwise.base import cast, ones, widened
from ngraph.ops.elementwise.floats import scale_for_squares
from ngraph.ops.elementwise.functions import sqrt
from ngraph.ops.linalg.diagonals import diagonal
from ngraph.ops.nn.convolution import CONVOLUTION
from ngraph.ops.nn.windows import Window
from ngraph.ops.views import cast_axes, positional
from ngraph.util.dtypes import BOOL, INT64, real_of


def _signals(verb: str, *given: Op) -> list[Op]:
    ops = [positional_operand(verb, x) for x in given]
    if any(x.ndim > 1 or x.size == 0 for x in ops):
        raise axes_error(f"cannot {verb}", ops, "give two vectors that are not empty")
    return [x.ravel() for x in ops]


def correlate(x: Op, y: Op, mode: str) -> Op:
    """The dot product of two vectors at each shift. `mode` says how far they must overlap."""
    x, y = _signals("correlate", x, y)
    return _slid(y.conj(), x, mode)[::-1] if x.size < y.size else _slid(x, y.conj(), mode)


def _slid(x: Op, y: Op, mode: str) -> Op:
    reach = y.size - 1
    paddings = {"valid": 0, "same": (y.size // 2, reach // 2), "full": reach}
    if mode not in paddings:
        raise value_error(f"there is no mode {mode!r}", [], 'give "valid", "same" or "full"')
    dtype = promotion.promote([x, y], "numpy")
    window = Window(x.axes[0], y.axes[0], 1, paddings[mode], 1)
    x, y = (cast(z, INT64 if dtype == BOOL else dtype) for z in (x, y))
    # `conv` would take integers as floats.
    inputs = [cast_axes(x, window.source), cast_axes(y, window.tap)]
    settings = {"role": "output", "windows": (window,), "factors": None}
    return cast(positional(Op(CONVOLUTION, inputs, Axes(window.out), x.dtype, **settings)), dtype)


def convolve(x: Op, y: Op, mode: str) -> Op:
    """`correlate`, with the shorter vector reversed and neither conjugated."""
    x, y = _signals("convolve", x, y)
    return _slid(y, x[::-1], mode) if x.size < y.size else _slid(x, y[::-1], mode)


def covariance(x: Op, ddof: float, counts: Op | None = None, weights: Op | None = None) -> Op:
    """The covariances of the rows of a float matrix.

    Each column is an observation that was made `counts` times, and has the importance `weights`.
    """
    wide = widened(x)
    dtype = real_of(wide.dtype)
    for given in (counts, weights):
        if given is not None and given.axes.lengths != x.shape[1:]:
            raise axes_error("cannot take cov", [x, given], "give one weight for each observation")
    counts, weights = (
        ones(x.shape[1:], dtype) if given is None else cast(given, dtype)
        for given in (counts, weights)
    )
    shares = counts * weights
    total = shares.sum()
    centred = wide - (wide * shares).sum(axis=1, keepdims=True) / total
    freedom = maximum(total - ddof * (shares * weights).sum() / total, 0)
    with overriding(autocast=None):
        return cast(centred @ (centred * shares).conj().T / freedom, x.dtype)


def correlation(x: Op) -> Op:
    """Pearson's coefficients of the rows of a float matrix."""
    wide = widened(x)
    # The coefficients do not depend on the size of a row, but its squares could leave the range.
    products = covariance(wide * scale_for_squares(abs(wide).max(axis=1, keepdims=True)), 0)
    deviations = sqrt(diagonal(products).real)
    ratios = products / deviations[:, None] / deviations
    return cast(each_part(lambda part: clip(part, -1, 1), ratios), x.dtype)
