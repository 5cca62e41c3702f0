"""Sums, products and extremes over axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ngraph.graph.axes import Axes, AxesLike, Axis, make_axes
from ngraph.graph.errors import agreed, axes_error
from ngraph.graph.op import NONE, Kind, Op
from ngraph.graph.positions import PositionalAxis
from ngraph.graph.rules import dims_of, identity, pass_cotangent, spread
from ngraph.graph.storage import as_dtype, operand
from ngraph.ir import Node, build
from ngraph.ops import promotion
from ngraph.ops.alignment import chosen_axes
from ngraph.ops.elementwise.base import cast, chain, widened
from ngraph.ops.elementwise.logic import equal
from ngraph.ops.keywords import FIXES
from ngraph.ops.reductions.prod_derivatives import product_of_others
from ngraph.ops.rules import linear, per_input, tangent_dtype
from ngraph.ops.views import broadcast, find_axes, positional
from ngraph.util.dtypes import BOOL, INT32, INT64, DType, extremes, is_float, is_inexact, is_integer
from ngraph.util.source import warn

__all__ = ["argmax", "argmin", "max", "min", "prod", "sum"]

_FIXES_BESIDE_NAMES = {
    **{key: fix for key, fix in FIXES.items() if key not in ("dim", "dims")},
    **dict.fromkeys(("keepdim", "keepdims"), "leave it out, as names broadcast"),
}


@dataclass
class Reduction:
    """Which axes a user asked to reduce, and how the result should look."""

    over: Axes
    kept: Axes
    x: Op
    keepdims: bool = False
    keywords: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def parse(
        verb: str,
        x: Op,
        reduction_axes: Any,
        out_axes: AxesLike,
        keywords: dict[str, Any],
        default: Callable[[Axes], Axes] = Axes.feature_axes,
    ) -> Reduction:
        given = [reduction_axes, keywords.pop("over", None)]
        keepdims = False
        if x.is_positional:
            given.append(keywords.pop("axis", None))
            keepdims = keywords.pop("keepdims", False)
            # NumPy's own functions pass these on, whether or not they were given.
            keywords = {k: v for k, v in keywords.items() if v is not None or k not in FIXES}
        given = [axes for axes in given if axes is not None]
        if len(given) > 1:
            raise axes_error(f"the axes to {verb} are given twice", [x], "give them once")
        known: dict[str, Any] = {
            key: keywords.pop(key) for key in ("name", "metadata", "docstring") if key in keywords
        }
        for key in keywords:
            if x.is_positional:
                # Only legacy programs, whose axes have names, rely on its being ignored.
                fix = FIXES.get(key, "choose axes with `axis`, and keep them with `keepdims`")
                raise axes_error(f"{verb} has no keyword {key!r}", [x], fix)
            fix = _FIXES_BESIDE_NAMES.get(key, "name axes with `over` or `out_axes`")
            warn(f"{verb} ignores the unknown keyword {key!r}; {fix}")
        kept = None if out_axes is None else find_axes(verb, x, make_axes(out_axes))
        if given:
            over = chosen_axes(verb, x, given[0])
        else:
            over = default(x.axes) if kept is None else x.axes - kept
        if kept is not None and not kept.is_equal_set(x.axes - over):
            raise axes_error(
                f"cannot {verb} {over} and keep {kept}",
                [x],
                "put each axis in exactly one of reduction_axes and out_axes",
            )
        return Reduction(over, x.axes - over if kept is None else kept, x, keepdims, known)

    def finish(self, result: Op) -> Op:
        """`result`, which has the kept axes, as the user should see it."""
        result = broadcast(result, self.kept)
        if self.x.is_positional:
            if self.keepdims:
                units = [PositionalAxis(1, dim - self.x.ndim) for dim in range(self.x.ndim)]
                result = broadcast(
                    result, [u if a in self.over else a for a, u in zip(self.x.axes, units)]
                )
            result = positional(result)
        return identity(result).annotated(**self.keywords) if self.keywords else result


def _reducing(function: str) -> Callable[[Op, Node], Node]:
    def lower(op: Op, node: Node) -> Node:
        x = op.inputs[0]
        agreed("reduce", op.axes, [x])
        return spread(
            build.reduce(function, node, dims_of(x, x.axes - op.axes)), x.axes & op.axes, op
        )

    return lower


def reduce_over(kind: Kind, x: Op, over: Axes) -> Op:
    return Op(kind, [x], x.axes - over, x.dtype) if over else x


def _extreme_jvp(tangent: Op, out: Op, x: Op) -> Op:
    over = x.axes - out.axes
    winners = widened(equal(x, out, dtype=tangent_dtype(x)))
    return reduce_over(
        SUM, chain(widened(tangent), winners / reduce_over(SUM, winners, over)), over
    )


def _product_jvp(tangent: Op, out: Op, x: Op) -> Op:
    over, tangent = x.axes - out.axes, widened(tangent)
    return reduce_over(SUM, chain(tangent, product_of_others(cast(x, tangent.dtype), over)), over)


SUM = Kind("sum", _reducing("add"), linear, pass_cotangent)
PROD = Kind("prod", _reducing("mul"), per_input(_product_jvp))
MAX = Kind("max", _reducing("max"), per_input(_extreme_jvp))
MIN = Kind("min", _reducing("min"), MAX.jvp)


def result_dtype(kind: Kind, x: Op) -> DType:
    if x.is_positional and not is_inexact(x.dtype):
        return x.dtype if kind in (MAX, MIN) else np.zeros(0, x.dtype).sum().dtype
    dtype = promotion.promote([x], "never" if kind is PROD else "closed")
    return INT64 if kind is SUM and is_integer(dtype) else dtype


def _reduce(
    kind: Kind, x: Any, axes: Any, out_axes: AxesLike, dtype: DTypeLike | None, kw: dict[str, Any]
) -> Op:
    x = operand(x)
    reduction = Reduction.parse(kind.name, x, axes, out_axes, kw)
    working = result = result_dtype(kind, x)
    if dtype is not None:
        result = as_dtype(dtype)
        widens = is_float(result) == is_float(x.dtype) and result.itemsize >= x.dtype.itemsize
        # NumPy converts the elements, not the result.
        if widens or (x.is_positional and result != BOOL):
            working = result
    return reduction.finish(cast(reduce_over(kind, cast(x, working), reduction.over), result))


def sum(
    x: Any,
    reduction_axes: Any = None,
    out_axes: AxesLike = None,
    dtype: DTypeLike | None = None,
    **kw: Any,
) -> Op:
    """The sum, by default over all axes but `N` and `REC`."""
    return _reduce(SUM, x, reduction_axes, out_axes, dtype, kw)


def prod(
    x: Any,
    reduction_axes: Any = None,
    out_axes: AxesLike = None,
    dtype: DTypeLike | None = None,
    **kw: Any,
) -> Op:
    """The product, by default over all axes but `N` and `REC`."""
    return _reduce(PROD, x, reduction_axes, out_axes, dtype, kw)


def max(
    x: Any,
    reduction_axes: Any = None,
    out_axes: AxesLike = None,
    dtype: DTypeLike | None = None,
    **kw: Any,
) -> Op:
    """The greatest, or NaN, by default over all axes but `N` and `REC`. Ties share the slope."""
    return _reduce(MAX, x, reduction_axes, out_axes, dtype, kw)


def min(
    x: Any,
    reduction_axes: Any = None,
    out_axes: AxesLike = None,
    dtype: DTypeLike | None = None,
    **kw: Any,
) -> Op:
    """The least, or NaN, by default over all axes but `N` and `REC`. Ties share the slope."""
    return _reduce(MIN, x, reduction_axes, out_axes, dtype, kw)


def first_extreme(function: str, x: Node, dims: list[int]) -> Node:
    """The row-major position in `dims` of the first extreme, or of the first NaN."""
    kept = [dim for dim in range(len(x.shape)) if dim not in dims]
    lengths = tuple(x.shape[dim] for dim in dims)
    count = math.prod(lengths)
    flat = build.iota((count,), 0, INT32 if count < 2**31 else INT64)
    position = build.broadcast(build.reshape(flat, lengths), x.shape, dims)
    hit = build.apply("eq", x, build.broadcast(build.reduce(function, x, dims), x.shape, kept))
    if is_float(x.dtype):
        hit = build.apply("or", hit, build.apply("ne", x, x))
    return build.reduce("min", build.apply("select", hit, position, count), dims)


def _locating(function: str) -> Kind:
    def lower(op: Op, node: Node) -> Node:
        x = op.inputs[0]
        over = op.params["over"]
        if 0 in over.lengths:
            raise axes_error(
                f"arg{function} of no elements", [x], "reduce an axis that is not empty"
            )
        if is_integer(op.dtype) and over.size - 1 > extremes(op.dtype)[1]:
            problem = f"{op.dtype} cannot hold every position in {over}"
            raise axes_error(problem, [x], "give a wider `dtype`, such as int64")
        found = first_extreme(function, node, dims_of(x, over))
        return spread(build.cast(found, op.dtype), x.axes - over, op)

    return Kind(f"arg{function}", lower, through=NONE)


ARGMAX, ARGMIN = _locating("max"), _locating("min")


def _locate(kind: Kind, x: Any, dtype: Any, kw: dict[str, Any]) -> Op:
    x = operand(x)
    if x.is_positional and isinstance(dtype, int | np.integer | tuple):
        kw["axis"], dtype = dtype, None
    if isinstance(dtype, Axis | Axes | list | tuple):
        raise axes_error(f"{kind.name} takes a dtype there", [x], "give the axes as `over=`")
    reduction = Reduction.parse(
        kind.name, x, kw.pop("reduction_axes", None), kw.pop("out_axes", None), kw
    )
    size = None if None in reduction.over.lengths else reduction.over.size
    default = INT64 if x.is_positional else promotion.position_dtype(size)
    dtype = default if dtype is None else as_dtype(dtype)
    return reduction.finish(Op(kind, [x], reduction.kept, dtype, over=x.axes & reduction.over))


def argmax(x: Any, dtype: DTypeLike | None = None, **kw: Any) -> Op:
    """The position of the first maximum; over several axes, its row-major position."""
    return _locate(ARGMAX, x, dtype, kw)


def argmin(x: Any, dtype: DTypeLike | None = None, **kw: Any) -> Op:
    """The position of the first minimum; over several axes, its row-major position."""
    return _locate(ARGMIN, x, dtype, kw)
