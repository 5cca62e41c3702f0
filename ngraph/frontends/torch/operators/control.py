"""Python's arithmetic on lengths, assertions, loops and branches, and what steers gradients."""

import builtins
import math
import operator as python
from collections.abc import Callable, Sequence
from typing import Any

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph.autodiff.derivatives import zero_derivative
from ngraph.frontends.torch.registry import operator
from ngraph.graph.bodies import parameter, replay
from ngraph.graph.op import Op
from ngraph.ops.requirements import required

_ARITHMETIC = "add sub mul truediv floordiv mod pow neg pos abs lshift rshift getitem"
_LOGIC = "eq ne lt le gt ge and_ or_ xor not_"
for _name in f"{_ARITHMETIC} {_LOGIC}".split():
    operator(f"python::{_name}")(getattr(python, _name))


def _on_numbers(name: str, on_ops: Callable[..., Any], plain: Callable[..., Any]) -> None:
    """A number that came from `item()` is an op."""
    operator(f"python::{name}")(
        lambda *xs: (on_ops if any(isinstance(x, Op) for x in xs) else plain)(*xs)
    )


def _as_integer(rounded: Callable[[Op], Op]) -> Callable[[Op], Op]:
    return lambda x: rounded(x).astype(xp.int64)


_on_numbers("sym_max", xp.maximum, builtins.max)
_on_numbers("sym_min", xp.minimum, builtins.min)
_on_numbers("sym_not", xp.logical_not, python.not_)
_on_numbers("sym_ite", xp.where, lambda test, yes, no: yes if test else no)
_on_numbers("sym_float", lambda x: x.astype(xp.float64), lambda x: x * 1.0)
_on_numbers("_sym_sqrt", xp.sqrt, lambda x: x**0.5)
_on_numbers("sym_int", _as_integer(xp.trunc), int)
_on_numbers("trunc", _as_integer(xp.trunc), math.trunc)
_on_numbers("floor", _as_integer(xp.floor), math.floor)
_on_numbers("ceil", _as_integer(xp.ceil), math.ceil)
_on_numbers("round", _as_integer(xp.round), round)
for _name in "cos cosh sin sinh tan tanh asin acos atan log2".split():  # noqa: SIM905
    _on_numbers(f"_sym_{_name}", getattr(xp, _name), getattr(math, _name))
operator("python::sym_sum")(sum)


@operator("sym_size.int")
def sym_size(x: Op, dim: int) -> Any:
    return x.shape[dim]


@operator("sym_numel")
def sym_numel(x: Op) -> int:
    return math.prod(x.shape)


@operator("_local_scalar_dense")
def item(x: Op) -> Op:
    """Python's numbers have 64 bits, and no gradient."""
    wide = {"b": xp.bool, "i": xp.int64, "u": xp.int64, "c": xp.complex128}
    return ng.stop_gradient(x.reshape(())).astype(wide.get(x.dtype.kind, xp.float64))


@operator("_assert_tensor_metadata", "sym_constrain_range_for_size", "sym_constrain_range")
def already_checked(*args: Any, **kwargs: Any) -> None:
    """Export has checked these, or follows them by assertions."""


@operator("_assert_scalar", "_assert_async")
def require(holds: Any, message: str = "an assertion of the model fails") -> Op | None:
    if isinstance(holds, Op):
        return required(holds, xp.logical_not(holds), message)
    if not holds:
        raise ValueError(message)
    return None


@operator("higher_order::cond")
def cond(test: Any, if_true: Any, if_false: Any, operands: Sequence[Any]) -> Any:
    if not isinstance(test, Op):
        return (if_true if test else if_false)(*operands)
    return ng.cond(test.reshape(()), lambda: if_true(*operands), lambda: if_false(*operands))


@operator("higher_order::while_loop")
def while_loop(test: Any, body: Any, carried: Sequence[Any], shared: Sequence[Any]) -> Any:
    return ng.while_loop(
        lambda own: test(*own, *shared)[0], lambda own: body(*own, *shared), list(carried)
    )


operator("detach")(ng.stop_gradient)


@operator("ngraph::cotangent")
def cotangent(y: Op) -> Op:
    return parameter(zero_derivative(y))


@operator("ngraph::with_gradients")
def with_gradients(ys: list[Op], cotangents: list[Op], xs: list[Op], gradients: list[Op]) -> Any:
    def rule(given: list[Op]) -> list[Op]:
        return replay(gradients, dict(zip(cotangents, given)), min(x.serial for x in cotangents))

    return ng.custom_gradient(lambda _: (list(ys), rule))(list(xs))


@operator("ngraph::straight_through")
def straight_through(value: Op, source: Op) -> Any:
    return ng.custom_jvp(lambda _: (ng.stop_gradient(value), lambda tangent: tangent))(source)
