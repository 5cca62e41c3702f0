"""Elementwise operators."""

from collections.abc import Callable
from typing import Any

import ngraph.core as ng
import ngraph.numpy as xp
from ngraph import special
from ngraph.frontends.torch.operators.casting import converted, scaled, working
from ngraph.frontends.torch.registry import Call, operator
from ngraph.graph.op import Op
from ngraph.ops.complex_numbers import pair
from ngraph.ops.elementwise.arithmetic import trunc_divide
from ngraph.ops.elementwise.base import needing
from ngraph.util.dtypes import is_float, is_inexact

Function = Callable[..., Op]


def _in_result_dtype(function: Function) -> Function:
    def promoted(*operands: Any, call: Call, **options: Any) -> Op:
        dtype = call.dtype
        return function(*(x if x is None else working(x, dtype) for x in operands), **options)

    return promoted


def _in_common_dtype(function: Function) -> Function:
    def promoted(x: Any, y: Any, *, call: Call) -> Op:
        dtype = call.common_dtype(0, 1)
        return function(converted(x, dtype), converted(y, dtype))

    return promoted


def _sharing_ties(function: Function) -> Function:
    """A constant would take the whole slope at a tie, so neither side shows as one."""
    return lambda x, y: function(needing(x), needing(y))


def _divide(x: Op, y: Op, rounding_mode: str | None = None) -> Op:
    if rounding_mode == "trunc":
        return xp.trunc(x / y) if is_float(x.dtype) else trunc_divide(x, y)
    return x // y if rounding_mode == "floor" else x / y


def _clamp(x: Op, low: Op | None, high: Op | None) -> Op:
    """At a bound, `x` has the slope."""
    x = x if low is None else xp.where((x < low) | xp.isnan(low), low, x)
    return x if high is None else xp.where((x > high) | xp.isnan(high), high, x)


_NUMPY_NAMES = """
    acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor ceil copysign cos cosh exp exp2 expm1 floor floor_divide fmod
    hypot log log10 log1p log2 logaddexp logaddexp2 reciprocal remainder sin sinc sinh sqrt tan tanh
    trunc
"""
_PROMOTED: dict[str, Function] = {name: getattr(xp, name) for name in _NUMPY_NAMES.split()} | {
    "__lshift__": xp.left_shift,
    "__rshift__": xp.right_shift,
    "clamp": _clamp,
    "digamma": special.digamma,
    "div": _divide,
    "true_divide.Tensor": _divide,
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "fmax": lambda x, y: xp.where((x >= y) | xp.isnan(y), x, y),
    "fmin": lambda x, y: xp.where((x <= y) | xp.isnan(y), x, y),
    "i0": lambda x: special.i0e(x) * xp.exp(abs(x)),
    "ldexp": lambda x, exponent: x * xp.exp2(exponent),
    "lgamma": special.gammaln,
    "maximum": _sharing_ties(xp.maximum),
    "minimum": _sharing_ties(xp.minimum),
    "mul": xp.multiply,
    "neg": xp.negative,
    "round": lambda x, decimals=0: xp.round(x, decimals),
    "rsqrt": ng.rsqrt,
    "sigmoid": ng.sigmoid,
    "sign": lambda x: xp.where(xp.isnan(x), 0, xp.sign(x)),
    "special_i0e": special.i0e,
    "special_i1": lambda x: special.i1e(x) * xp.exp(abs(x)),
    "special_i1e": special.i1e,
    "special_log_ndtr": special.log_ndtr,
    "special_ndtri": special.ndtri,
    "special_xlog1py": special.xlog1py,
    "xlogy": special.xlogy,
}
_POWERS: dict[float, Function] = {2: xp.square, 0.5: xp.sqrt, -0.5: ng.rsqrt}
_IN_COMMON: dict[str, Function] = {
    "eq": xp.equal,
    "ge": xp.greater_equal,
    "gt": xp.greater,
    "le": xp.less_equal,
    "lt": xp.less,
    "ne": xp.not_equal,
    "nextafter": xp.nextafter,
}
_AS_GIVEN: dict[str, Function] = {
    "_conj": xp.conj,
    "_conj_physical": xp.conj,
    "_neg_view": xp.negative,
    "abs": xp.abs,
    "complex": pair,
    "isinf": xp.isinf,
    "isnan": xp.isnan,
    "logical_and": xp.logical_and,
    "logical_not": xp.logical_not,
    "logical_or": xp.logical_or,
    "logical_xor": xp.logical_xor,
    "polar": lambda size, angle: pair(size * xp.cos(angle), size * xp.sin(angle)),
    "signbit": xp.signbit,
    "view_as_complex": lambda x: pair(x[..., 0], x[..., 1]),
    "view_as_real": lambda z: xp.stack([z.real, z.imag], -1),
}
for _name, _function in _PROMOTED.items():
    operator(_name)(_in_result_dtype(_function))
for _name, _function in _IN_COMMON.items():
    operator(_name)(_in_common_dtype(_function))
for _name, _function in _AS_GIVEN.items():
    operator(_name)(_function)


@operator("add")
def add(x: Any, y: Any, alpha: Any = 1, *, call: Call) -> Op:
    return xp.add(working(x, call.dtype), scaled(working(y, call.dtype), alpha))


@operator("sub")
def subtract(x: Any, y: Any, alpha: Any = 1, *, call: Call) -> Op:
    return xp.subtract(working(x, call.dtype), scaled(working(y, call.dtype), alpha))


@operator("pow")
def power(x: Any, y: Any, *, call: Call) -> Op:
    base, exponent = working(x, call.dtype), working(y, call.dtype)
    if type(y) in (int, float) and y in _POWERS:
        return _POWERS[y](base)
    if isinstance(y, Op) and is_inexact(y.dtype):
        # PyTorch gives the exponent of `0 ** 0` no slope.
        exponent = xp.where((base == 0) & (exponent == 0), 0, exponent)
    return xp.pow(base, exponent)


@operator("where.self")
def where(condition: Op, x: Any, y: Any, *, call: Call) -> Any:
    return xp.where(condition, converted(x, call.dtype), converted(y, call.dtype))


@operator("masked_fill")
def masked_fill(x: Op, mask: Op, value: Any) -> Any:
    return xp.where(mask, converted(value, x.dtype), x)


@operator("angle")
def angle(z: Op, *, call: Call) -> Any:
    if z.dtype.kind == "c":
        return xp.angle(z)
    # The angle of -0 is 0.
    return xp.angle(ng.stop_gradient(xp.where(z == 0, 0, working(z, call.dtype))))


@operator("polygamma")
def polygamma(order: int, x: Op, *, call: Call) -> Op:
    return special.polygamma(order, working(x, call.dtype))
