"""Decorators that set how NumPy treats floating-point errors."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

__all__ = ["raise_all_numpy_errors", "with_error_settings"]

P = ParamSpec("P")
R = TypeVar("R")


def with_error_settings(**kw: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Run the decorated function under `np.errstate(**kw)`."""
    return np.errstate(**kw)


def raise_all_numpy_errors(function: Callable[P, R]) -> Callable[P, R]:
    """Make each NumPy floating-point error in `function` a `FloatingPointError`."""
    return with_error_settings(all="raise")(function)
