"""Helpers for testing programs that are written with ngraph."""

from ngraph.testing.decorators import raise_all_numpy_errors, with_error_settings
from ngraph.testing.error_check import assert_allclose
from ngraph.testing.execution import (
    ExecutorFactory,
    check_derivative,
    executor,
    is_flex_factory,
    numeric_derivative,
)
from ngraph.testing.random import RandomTensorGenerator

__all__ = [
    "ExecutorFactory",
    "RandomTensorGenerator",
    "assert_allclose",
    "check_derivative",
    "executor",
    "is_flex_factory",
    "numeric_derivative",
    "raise_all_numpy_errors",
    "with_error_settings",
]
