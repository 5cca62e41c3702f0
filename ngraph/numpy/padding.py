"""`pad`, and the many forms of its arguments."""

from collections.abc import Mapping
from typing import Any

from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.numpy.arguments import (
    whole_number,
)
from ngraph.numpy.conversion import asarray
from ngraph.ops import numpy_style, rearranging
from ngraph.ops.alignment import one_axis
from ngraph.ops.elementwise.base import typed
from ngraph.ops.numpy_style import is_several, listed

__all__ = ["pad"]


def _pairs(role: str, given: Any, x: Op) -> list[tuple[Any, Any]]:
    """`(before, after)` for each axis of `x`, from one value, one pair, or either for each."""
    if isinstance(given, Mapping):
        by_axis = {one_axis("pad", x, axis, None): listed(ends) for axis, ends in given.items()}
        rows = [by_axis.get(axis, [0]) for axis in x.axes]
    elif any(map(is_several, listed(given))):
        rows = list(map(listed, given))
    else:
        rows = [listed(given)]
    if len(rows) not in (1, x.ndim) or any(len(row) not in (1, 2) for row in rows):
        fix = "give one value, one pair (before, after), or a pair for each axis"
        raise axes_error(f"the {role} {given!r} does not fit", [x], fix)
    return [(row[0], row[-1]) for row in (rows * x.ndim)[: x.ndim]]


def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Op:
    """`array` extended in the mode "constant", "edge", "reflect", "symmetric" or "wrap".

    `pad_width` may also be a dict from axes, or their names, to counts or pairs of them.
    """
    x = asarray(array)
    widths = [
        (whole_number("pad_width", before), whole_number("pad_width", after))
        for before, after in _pairs("pad_width", pad_width, x)
    ]
    is_plain = isinstance(constant_values, int) and constant_values == 0
    if mode not in ("constant", *rearranging.EXTENSIONS):
        fix = f"choose among constant, {', '.join(rearranging.EXTENSIONS)}"
        raise value_error(f"there is no padding mode {mode!r}", [], fix)
    if is_plain:
        return numpy_style.padded(x, widths, mode=mode)
    if mode != "constant":
        raise value_error(f"the mode {mode!r} takes no constant_values", [], "leave them out")
    if not is_several(constant_values):
        return numpy_style.padded(x, widths, typed(constant_values, x.dtype))
    for dim, (first, last) in enumerate(_pairs("constant_values", constant_values, x)):
        later = [(0, 0)] * (x.ndim - 1 - dim)
        x = numpy_style.padded(x, [(widths[dim][0], 0), *later], typed(first, x.dtype))
        x = numpy_style.padded(x, [(0, widths[dim][1]), *later], typed(last, x.dtype))
    return x
