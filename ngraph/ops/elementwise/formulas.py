"""Functions of real numbers that are written in terms of other elementwise ops."""

import functools
from collections.abc import Callable
from typing import Any

from ngraph.graph.op import Op
from ngraph.ops import promotion
from ngraph.ops.elementwise.base import (
    cast,
    combine,
    of_numbers,
    operands_of,
    pointwise,
    typed,
    widened,
)
from ngraph.ops.elementwise.slopes import with_slopes
from ngraph.util.dtypes import is_complex

Formula = Callable[..., Op]


def real_function(*slopes: Callable[..., Any]) -> Callable[[Formula], Formula]:
    """Gives a formula its operands as floats of one dtype. 16-bit ones are rounded only at the end.

    `slopes` has a `slope(result, *operands)` for each operand. They replace the derivative of the
    formula, which may then branch and rescale as its values need.
    """

    jvp = with_slopes(*slopes)

    def decorate(formula: Formula) -> Formula:
        kind = pointwise(formula.__name__, lambda value, *_: value, jvp=jvp, through=slice(1, None))

        @functools.wraps(formula)
        def function(*given: Any) -> Op:
            operands = operands_of(kind.name, *given)
            if promotion.are_plain_numbers(operands):
                return of_numbers(function, operands)
            dtype = promotion.promote(operands, "never")
            promotion.warn_if_widened(operands, dtype)
            wide = [widened(typed(x, dtype)) for x in operands]
            # This refuses axes that do not fit in the function's name, and finds a complex rule.
            op = combine(kind, wide, dtype)
            if not is_complex(dtype):
                value = formula(*wide)
                op = cast(combine(kind, [value, *wide], value.dtype) if slopes else value, dtype)
            op.is_weak = promotion.is_weak(operands)
            return op

        return function

    return decorate
