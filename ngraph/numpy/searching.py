"""Sorting, searching, and picking elements by position or by condition."""

import math
from collections.abc import Sequence
from typing import Any

from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.numpy.arguments import integers, result_size, sought, unnamed, vector, whole_number
from ngraph.numpy.conversion import asarray
from ngraph.ops import numpy_style
from ngraph.ops.alignment import flattened_unless
from ngraph.ops.elementwise import logic
from ngraph.ops.elementwise.base import operands_of, typed
from ngraph.ops.indexing import gather, sorting
from ngraph.ops.numpy_style import listed
from ngraph.ops.promotion import of_python_numbers, promote
from ngraph.ops.reductions.truth import count_nonzero
from ngraph.ops.selection import searching
from ngraph.ops.views import tensor
from ngraph.util.dtypes import INT64

__all__ = [
    "argsort",
    "argwhere",
    "flatnonzero",
    "nonzero",
    "searchsorted",
    "select",
    "sort",
    "take",
    "take_along_axis",
    "unravel_index",
    "where",
]


def _sort_keys(verb: str, x: Any, axis: Any, kind: Any, descending: bool) -> tuple[Op, Any]:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise value_error(f"there is no kind of sort {kind!r}", [], "leave it out")
    op, own = flattened_unless(verb, asarray(x), axis)
    return sorting.order_reversed(op) if descending else op, own


def sort(
    x: Any, /, axis: Any = -1, kind: Any = None, *, descending: bool = False, stable: Any = True
) -> Op:
    """The elements in order along `axis`. Any kind of sort is stable, and puts NaN last."""
    result = sorting.sort(*_sort_keys("sort", x, axis, kind, descending))
    return sorting.order_reversed(result) if descending else result


def argsort(
    x: Any, /, axis: Any = -1, kind: Any = None, *, descending: bool = False, stable: Any = True
) -> Op:
    """The positions that `sort` takes its elements from."""
    return sorting.argsort(*_sort_keys("argsort", x, axis, kind, descending))


def take(x: Any, /, indices: Any, axis: Any = None) -> Op:
    """The elements at `indices` along `axis`, by default of the flattened `x`."""
    (op, own), places = flattened_unless("take", asarray(x), axis), integers("indices", indices)
    if places.is_positional and places.ndim == 1 and not op.is_positional:
        places = tensor(places, [own.name])
    return gather.take(op, own, places)


def take_along_axis(x: Any, /, indices: Any, axis: int | None = -1) -> Op:
    """For each line of `x` along `axis`, the elements at that line's `indices`."""
    return gather.take_along_axis(asarray(x), integers("indices", indices), axis)


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Op:
    """Where each of `x2` would go in the sorted vector `x1`: at that `side` of its equals."""
    if side not in ("left", "right"):
        raise value_error(f"there is no side {side!r}", [], "give 'left' or 'right'")
    ordered = vector("the sorted array", x1)
    ordered = ordered if sorter is None else take(ordered, sorter, ordered.axes[0])
    return searching.searchsorted(ordered, sought(x2, ordered), side == "right")


def flatnonzero(a: Any, *, size: int | None = None, fill_value: Any = 0) -> Op:
    """The positions of the nonzero elements of the flattened `a`. See `nonzero` for `size`."""
    return nonzero(unnamed("nonzero", a).ravel(), size=size, fill_value=fill_value)[0]


def nonzero(x: Any, /, *, size: int | None = None, fill_value: Any = 0) -> tuple[Op, ...]:
    """For each axis, the positions of the nonzero elements.

    Under `jit`, give their number as `size`. They are cut to that, or filled up with `fill_value`.
    """
    op, fills = unnamed("nonzero", x), listed(fill_value)
    if not op.ndim or len(fills) not in (1, op.ndim):
        fix = "give an array with axes, and one fill value or one for each axis"
        raise value_error("cannot list the nonzero elements", [op], fix)
    size = result_size("nonzero", size, op, count_nonzero)
    found = searching.true_positions(op.ravel(), size, -1)
    return tuple(
        logic.where(found < 0, asarray(fill, INT64), subscripts)
        for subscripts, fill in zip(searching.unravel_index(found, op.shape), fills * op.ndim)
    )


def argwhere(a: Any, *, size: int | None = None, fill_value: Any = 0) -> Op:
    """A row of subscripts for each nonzero element. See `nonzero` for `size`."""
    x = unnamed("argwhere", a)
    subscripts = nonzero(x if x.ndim else x[None], size=size, fill_value=fill_value)
    return numpy_style.stack(subscripts, 1)[:, : x.ndim]


def where(
    condition: Any,
    x1: Any = None,
    x2: Any = None,
    /,
    *,
    size: int | None = None,
    fill_value: Any = 0,
) -> Any:
    """`x1` where `condition` holds, else `x2`. Without those two, `nonzero(condition)`."""
    if x1 is None and x2 is None:
        return nonzero(condition, size=size, fill_value=fill_value)
    if x1 is None or x2 is None or size is not None:
        raise value_error("where takes both `x1` and `x2`, or else `size`", [], "give one form")
    sides = (x if isinstance(x, int | float | Op) else asarray(x) for x in (x1, x2))
    return logic.where(asarray(condition), *sides)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Op:
    """For each element, the choice of the first condition that holds, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        problem = f"select has {len(condlist)} conditions for {len(choicelist)} choices"
        raise value_error(problem, [], "give as many of each, and at least one")
    conditions = list(map(asarray, condlist))
    *choices, last = operands_of("select", *choicelist, default, conditions[0])[:-1]
    # Python numbers take the dtype of the other choices, and among themselves NumPy's default.
    ops = [x for x in (*choices, last) if isinstance(x, Op)]
    dtype = promote([*choices, last], "closed") if ops else of_python_numbers([*choices, last])
    result = typed(last, dtype)
    for condition, choice in zip(conditions[::-1], choices[::-1]):
        result = logic.where(condition, typed(choice, dtype), result)
    return result


def unravel_index(indices: Any, shape: Any) -> tuple[Op, ...]:
    """For each axis of `shape`, the subscripts of these row-major positions."""
    lengths = [whole_number("a length", n) for n in listed(shape)]
    whole = InternalAxis(math.prod(lengths))
    return searching.unravel_index(
        gather.checked(integers("indices", indices), whole, "unravel_index"), lengths
    )
