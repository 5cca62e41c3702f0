"""Decorators that set how NumPy treats floating-point errors."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

__all__ = ["raise_all_numpy_errors", "with_error_settings"]

P = ParamSpec("P")
R = TypeVar("R")


def with_error_settings(**kw: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Run the decorated function under `np.errstate(**kw)`."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
            with np.errstate(**kw):
                return function(*args, **kwargs)

        return wrapper

    return decorate


def raise_all_numpy_errors(function: Callable[P, R]) -> Callable[P, R]:
    """Make each NumPy floating-point error in `function` a `FloatingPointError`."""
    return with_error_settings(all="raise")(function)
