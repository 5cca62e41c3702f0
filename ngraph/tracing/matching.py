"""Taking a tensor that a user gave for the place of another."""

from typing import Any

from ngraph.graph.errors import agreed, axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import has_named
from ngraph.ops.views import broadcast, cast_axes
from ngraph.tracing.values import as_traced
from ngraph.util import trees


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
