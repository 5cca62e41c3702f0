"""Checking that one value could take the place of another, and making it fit there."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes
from ngraph.graph.errors import agreed, axes_error, lengths_differ, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import has_named
from ngraph.graph.rules import identity
from ngraph.ops.elementwise.base import cast
from ngraph.ops.views import broadcast, cast_axes, regroup
from ngraph.tracing.values import as_traced
from ngraph.util import trees
from ngraph.util.dtypes import BOOL, is_complex, is_inexact, is_integer


def _rank(x: Op) -> int:
    return 2 + is_complex(x.dtype) if is_inexact(x.dtype) else int(is_integer(x.dtype))


def holds_all_of(number: Op, x: Op) -> bool:
    """Whether the dtype that stands for a Python number has every value of `x`, and is its kind."""
    return _rank(number) >= _rank(x) and (
        x.is_weak or (_rank(number) == _rank(x) and x.dtype != np.uint64)
    )


def require_same_axes(problem: str, sides: Mapping[str, Op]) -> None:
    a, b = sides.values()
    if not a.axes.is_equal_set(b.axes) or lengths_differ(
        b.axes, Axes(a.axes[a.axes.index(axis)] for axis in b.axes)
    ):
        raise axes_error(f"{problem}: its axes differ", sides, "give both the same axes")


def agreeing(problem: str, sides: Mapping[str, Op]) -> list[Op]:
    """Both sides in one dtype. Only a Python number may change its own."""
    require_same_axes(problem, sides)
    ops = sorted(sides.values(), key=lambda x: (not x.is_weak, _rank(x)))
    if ops[0].dtype != ops[1].dtype and not (ops[0].is_weak and _rank(ops[0]) <= _rank(ops[1])):
        raise value_error(f"{problem}: its dtypes differ", sides, "cast one with ng.cast")
    results = [cast(x, ops[1].dtype) if x.is_weak else x for x in sides.values()]
    for x in results:
        x.is_weak = ops[1].is_weak
    return results


def as_flag(value: Any, role: str) -> Op:
    """A new boolean scalar."""
    op = as_traced(value, role)
    if any(length != 1 for length in op.axes.lengths):
        raise axes_error(f"{role} must be a scalar", [op], "reduce it, or select with ng.where")
    return identity(cast(regroup(op, op.axes, ()) if op.axes else op, BOOL))


def matched(given: Any, like: Op, role: str) -> Op:
    """`given` on the axes of `like`: by name if both have names, else by position."""
    if trees.flatten(given)[1] is not trees.LEAF:
        raise ValueError(f"{role} should be a tensor, not {type(given).__name__}")
    x = as_traced(given, role)
    by_name = has_named(x.axes) and has_named(like.axes)
    if not (x.axes.is_equal_set(like.axes) if by_name else x.axes.lengths == like.axes.lengths):
        sides = {"expected": like, "given": x}
        raise axes_error(f"{role} has other axes than expected", sides, "give the same axes")
    if not by_name:
        return cast_axes(x, like.axes) if x.axes else x
    agreed(f"use {role}", like.axes, [like, x])
    return broadcast(x, like.axes)
