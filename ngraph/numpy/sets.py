"""Distinct elements, and membership.

Distinct elements come sorted. Under `jit`, give their number as `size`: they are cut to that, or
filled up with `fill_value`, by default the least of them, with counts of 0.
"""

import math
from typing import Any, NamedTuple

from ngraph.graph.op import Op
from ngraph.numpy.arguments import compared, keeping_values, result_size, unnamed
from ngraph.numpy.conversion import asarray
from ngraph.ops.elementwise.base import typed
from ngraph.ops.elementwise.logic import logical_not, where
from ngraph.ops.numpy_style import along_axis, moveaxis, padded
from ngraph.ops.reductions.truth import count_nonzero
from ngraph.ops.selection import searching
from ngraph.ops.views import flatten

__all__ = ["isin", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAllResult(NamedTuple):
    values: Op
    indices: Op
    inverse_indices: Op
    counts: Op


class UniqueCountsResult(NamedTuple):
    values: Op
    counts: Op


class UniqueInverseResult(NamedTuple):
    values: Op
    inverse_indices: Op


def _unique(x: Any, axis: Any, equal_nan: bool, size: Any, fill_value: Any) -> UniqueAllResult:
    op = unnamed("unique", x)
    with keeping_values(op):
        items = op.ravel() if axis is None else moveaxis(op, axis, 0)
        rows = items.reshape(items.shape[0], math.prod(items.shape[1:]))
        order, is_first = searching.equal_runs(rows, equal_nan)
    size = result_size("unique", size, is_first, count_nonzero)
    firsts, kinds, counts = searching.distinct(order, is_first, size)
    values = (items if order.size else padded(items, [(0, 1)] + [(0, 0)] * (items.ndim - 1)))[
        firsts
    ]
    if fill_value is not None:
        values = where(along_axis(counts > 0, 0, values.ndim), values, typed(fill_value, op.dtype))
    if axis is None:
        return UniqueAllResult(values, firsts, kinds.reshape(op.shape), counts)
    return UniqueAllResult(moveaxis(values, 0, axis), firsts, kinds, counts)


def unique_all(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> UniqueAllResult:
    """The distinct values, where each first is, which of them each element is, and their counts.

    Under `jit`, give their number as `size`. They are cut to that, or filled up with `fill_value`.
    """
    return _unique(x, None, False, size, fill_value)


def unique_counts(
    x: Any, /, *, size: int | None = None, fill_value: Any = None
) -> UniqueCountsResult:
    """The values and counts of `unique_all`."""
    found = unique_all(x, size=size, fill_value=fill_value)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(
    x: Any, /, *, size: int | None = None, fill_value: Any = None
) -> UniqueInverseResult:
    """The values and inverse indices of `unique_all`."""
    found = unique_all(x, size=size, fill_value=fill_value)
    return UniqueInverseResult(found.values, found.inverse_indices)


def unique_values(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> Op:
    """The values of `unique_all`. Each NaN is distinct."""
    return unique_all(x, size=size, fill_value=fill_value).values


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    """The distinct elements, or slices along `axis`, and what else of `unique_all` is asked for."""
    # NumPy lets NaN equal NaN only among single elements.
    is_single = axis is None or asarray(ar).ndim == 1
    values, *others = _unique(ar, axis, equal_nan and is_single, size, fill_value)
    wanted = [x for x, asked in zip(others, (return_index, return_inverse, return_counts)) if asked]
    return (values, *wanted) if wanted else values


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Op:
    """Whether each element of `x1` is among those of `x2`; with `invert`, whether it is not."""
    x, members = compared(x1, x2)
    found = searching.isin(x, flatten(members) if members.ndim else members[None])
    return logical_not(found) if invert else found
