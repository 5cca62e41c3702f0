"""Running ops on the default back end, and checking their derivatives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import ngraph.core as ng
from ngraph.testing.error_check import assert_allclose
from ngraph.transformers import Computation, make_transformer

__all__ = [
    "ExecutorFactory",
    "check_derivative",
    "executor",
    "is_flex_factory",
    "numeric_derivative",
]


class ExecutorFactory:
    """Makes callables that share the storage of one new transformer."""

    def __init__(self) -> None:
        self.transformer = make_transformer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.transformer.close()

    def executor(self, results: Any, *parameters: Any) -> Computation:
        """A function from values of `parameters` to `results`."""
        return self.transformer.computation(results, *parameters)

    def derivative(self, f: ng.Op, px: ng.Op, *parameters: ng.Op) -> Callable[..., NDArray[Any]]:
        """A function of `(x, *values)` that gives the Jacobian of `f`, shaped `f` then `px`."""
        if not f.axes:
            return self.executor(ng.deriv(f, px), px, *parameters)
        error = ng.placeholder(f.axes, f.dtype)
        gradient = ng.deriv(f, px, error)
        row = self.executor(gradient, error, px, *parameters)
        f_shape, x_shape = f.axes.lengths, px.axes.lengths

        def jacobian(x: Any, *values: Any) -> NDArray[Any]:
            result = np.empty(f_shape + x_shape, gradient.dtype)
            one_hot = np.zeros(f_shape, error.dtype)
            for index in np.ndindex(f_shape):
                one_hot[index] = 1
                result[index] = row(one_hot, x, *values)
                one_hot[index] = 0
            return result

        return jacobian

    def numeric_derivative(
        self, f: ng.Op, p_x: ng.Op, dx: float, *params: ng.Op
    ) -> Callable[..., NDArray[np.float32]]:
        """Like `derivative`, by forward differences with the step `dx`."""
        compute = self.executor(f, p_x, *params)
        x_shape = p_x.axes.lengths

        def jacobian(x: Any, *values: Any) -> NDArray[np.float32]:
            whole = np.broadcast_to(x, x_shape)
            return numeric_derivative(lambda moved: compute(moved, *values), whole, dx)

        return jacobian


@contextmanager
def executor(results: Any, *parameters: Any) -> Iterator[Computation]:
    """A function from values of `parameters` to `results`, on a new transformer."""
    with ExecutorFactory() as factory:
        yield factory.executor(results, *parameters)


def numeric_derivative(f: Callable[[Any], Any], x: Any, dx: float) -> NDArray[np.float32]:
    """Forward differences of the Python function `f` at `x`, shaped `f(x)` then `x`."""
    x = np.asarray(x)
    if x.dtype.kind in "biu":
        raise ValueError(f"x has dtype {x.dtype}, which cannot move by {dx}\nFix: give floats.")
    y = np.array(f(x.copy()), np.float64)
    jacobian = np.empty(y.shape + x.shape, np.float32)
    for index in np.ndindex(x.shape):
        moved = x.copy()
        moved[index] += dx
        # The step as rounded to the dtype of x, which is the one that f sees.
        step = float(moved[index]) - float(x[index])
        if step == 0:
            raise ValueError(
                f"adding {dx} does not change {x[index]} in {x.dtype}\nFix: give a larger dx."
            )
        jacobian[(..., *index)] = (np.asarray(f(moved), np.float64) - y) / step
    return jacobian


def check_derivative(
    f: ng.Op,
    x: ng.Op,
    delta: float,
    x_value: Any,
    parameters: Sequence[ng.Op] = (),
    parameter_values: Sequence[Any] = (),
    **kw: Any,
) -> None:
    """Assert that `ng.deriv` agrees with forward differences. `kw` goes to `assert_allclose`."""
    with ExecutorFactory() as factory:
        numeric = factory.numeric_derivative(f, x, delta, *parameters)
        symbolic = factory.derivative(f, x, *parameters)
        values = (x_value, *parameter_values)
        assert_allclose(numeric(*values), symbolic(*values), **kw)


def is_flex_factory(factory: object) -> bool:
    """Whether `factory` makes fixed-point transformers. No back end is one."""
    return False
