"""What to write in place of the keywords of NumPy and PyTorch that ops do not take."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ngraph.graph.errors import explain

FIXES = {
    "dim": "give `axis`",
    "dims": "give `axis`",
    "keepdim": "give `keepdims`",
    "unbiased": "give `ddof=1` for True, or `ddof=0` for False",
    "correction": "give `ddof`",
    "out": "use the result in place of `out`",
    "where": "fill the other places with ng.where: with 0 before a sum, with -inf before a "
    "maximum, and so on. A mean is such a sum over the sum of the mask",
    "initial": "combine the result with that value, as in `ng.maximum(x.max(), initial)`",
    "dtype": "cast the operands with `.astype(dtype)`",
    "order": "ops are row-major, so for Fortran's order transpose before and after",
}


def require_known(function: Callable[..., Any], keywords: dict[str, Any]) -> None:
    """Refuse a keyword that `function` lacks, if there is advice for it."""
    for key in keywords:
        if key in FIXES and key not in inspect.signature(function).parameters:
            raise TypeError(explain(f"{function.__name__} has no keyword {key!r}", [], FIXES[key]))


def advising(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with `require_known` before each call."""

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        require_known(function, keywords)
        return function(*args, **keywords)

    return checked
