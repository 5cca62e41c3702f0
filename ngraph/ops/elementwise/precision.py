"""The dtype of an elementwise function that is composed of others."""

import functools
from collections.abc import Callable
from typing import Any

from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import cast, to_float, widened


def rounded_once(formula: Callable[..., Op]) -> Callable[..., Op]:
    """`formula` on its first argument as floats. 16-bit ones are rounded only at the end."""

    @functools.wraps(formula)
    def function(x: Any, *args: Any, **kwargs: Any) -> Op:
        x = to_float(x)
        return cast(formula(widened(x), *args, **kwargs), x.dtype)

    return function
