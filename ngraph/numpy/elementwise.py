"""Elementwise functions, under the array API's names and NumPy's."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ngraph.graph.op import Op
from ngraph.graph.storage import mention
from ngraph.numpy.conversion import asarray, operands
from ngraph.ops import complex_numbers
from ngraph.ops.elementwise import (
    arithmetic,
    bitwise,
    exponentials,
    floats,
    functions,
    logic,
    trigonometry,
)
from ngraph.ops.elementwise.base import cast
from ngraph.util.dtypes import extremes, is_complex, is_float, is_integer

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "allclose", "angle", "arccos", "arccosh", "arcsin",
    "arcsinh", "arctan", "arctan2", "arctanh", "around", "array_equal", "asin", "asinh", "atan",
    "atan2", "atanh", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "clip", "conj", "conjugate",
    "copysign", "cos", "cosh", "deg2rad", "degrees", "divide", "divmod", "equal", "exp", "exp2",
    "expm1", "fabs", "floor", "floor_divide", "fmax", "fmin", "fmod", "greater", "greater_equal",
    "heaviside", "hypot", "imag", "invert", "isclose", "iscomplexobj", "isfinite", "isinf", "isnan",
    "isneginf", "isposinf", "left_shift", "less", "less_equal", "log", "log1p", "log2", "log10",
    "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum",
    "minimum", "mod", "multiply", "nan_to_num", "negative", "nextafter", "not_equal", "positive",
    "pow", "power", "rad2deg", "radians", "real", "reciprocal", "remainder", "right_shift", "rint",
    "round", "sign", "signbit", "sin", "sinc", "sinh", "sqrt", "square", "subtract", "tan", "tanh",
    "true_divide", "trunc",
]  # fmt: skip


def _unary(function: Callable[..., Op]) -> Callable[[Any], Op]:
    def unary(x: Any, /) -> Op:
        return function(*operands(x))

    unary.__name__ = unary.__qualname__ = function.__name__
    unary.__doc__ = function.__doc__
    return unary


def _binary(function: Callable[..., Op]) -> Callable[[Any, Any], Op]:
    def binary(x1: Any, x2: Any, /) -> Op:
        return function(*operands(x1, x2))

    binary.__name__ = binary.__qualname__ = function.__name__
    binary.__doc__ = function.__doc__
    return binary


abs = absolute = _unary(arithmetic.absolute)
negative = _unary(arithmetic.negative)
reciprocal = _unary(arithmetic.reciprocal)
sign = _unary(arithmetic.sign)
square = _unary(arithmetic.square)
add = _binary(arithmetic.add)
subtract = _binary(arithmetic.subtract)
multiply = _binary(arithmetic.multiply)
divide = true_divide = _binary(arithmetic.divide)
floor_divide = _binary(arithmetic.floordivide)
remainder = mod = _binary(arithmetic.mod)
pow = power = _binary(arithmetic.power)
maximum = _binary(arithmetic.maximum)
minimum = _binary(arithmetic.minimum)

sqrt = _unary(functions.sqrt)
exp = _unary(functions.exp)
expm1 = _unary(functions.expm1)
log = _unary(functions.log)
log1p = _unary(functions.log1p)
cbrt = _unary(exponentials.cbrt)
exp2 = _unary(exponentials.exp2)
log2 = _unary(exponentials.log2)
log10 = _unary(exponentials.log10)
hypot = _binary(exponentials.hypot)
logaddexp = _binary(exponentials.logaddexp)
logaddexp2 = _binary(exponentials.logaddexp2)

sin = _unary(functions.sin)
cos = _unary(functions.cos)
tan = _unary(trigonometry.tan)
sinh = _unary(trigonometry.sinh)
cosh = _unary(trigonometry.cosh)
tanh = _unary(functions.tanh)
asin = arcsin = _unary(trigonometry.arcsin)
acos = arccos = _unary(trigonometry.arccos)
atan = arctan = _unary(trigonometry.arctan)
atan2 = arctan2 = _binary(trigonometry.arctan2)
asinh = arcsinh = _unary(trigonometry.arcsinh)
acosh = arccosh = _unary(trigonometry.arccosh)
atanh = arctanh = _unary(trigonometry.arctanh)
deg2rad = radians = _unary(trigonometry.deg2rad)
rad2deg = degrees = _unary(trigonometry.rad2deg)
sinc = _unary(trigonometry.sinc)

floor = _unary(functions.floor)
ceil = _unary(functions.ceil)
trunc = _unary(floats.trunc)
rint = _unary(floats.rint)
fabs = _unary(floats.fabs)
signbit = _unary(floats.signbit)
copysign = _binary(floats.copysign)
nextafter = _binary(floats.nextafter)
fmod = _binary(floats.fmod)
fmax = _binary(floats.fmax)
fmin = _binary(floats.fmin)
heaviside = _binary(floats.heaviside)

equal = _binary(logic.equal)
not_equal = _binary(logic.not_equal)
less = _binary(logic.less)
less_equal = _binary(logic.less_equal)
greater = _binary(logic.greater)
greater_equal = _binary(logic.greater_equal)
logical_and = _binary(logic.logical_and)
logical_or = _binary(logic.logical_or)
logical_xor = _binary(logic.logical_xor)
logical_not = _unary(logic.logical_not)
isfinite = _unary(logic.isfinite)
isnan = _unary(logic.isnan)
isinf = _unary(floats.isinf)
isposinf = _unary(floats.isposinf)
isneginf = _unary(floats.isneginf)

bitwise_and = _binary(bitwise.bitwise_and)
bitwise_or = _binary(bitwise.bitwise_or)
bitwise_xor = _binary(bitwise.bitwise_xor)
bitwise_invert = bitwise_not = invert = _unary(bitwise.bitwise_not)
bitwise_left_shift = left_shift = _binary(bitwise.left_shift)
bitwise_right_shift = right_shift = _binary(bitwise.right_shift)


def positive(x: Any, /) -> Op:
    """`x` itself."""
    return mention(*operands(x))


real = _unary(complex_numbers.real)
imag = _unary(complex_numbers.imag)
conj = conjugate = _unary(complex_numbers.conj)


def angle(z: Any, deg: bool = False) -> Op:
    """The angle from the positive real axis, from -pi to pi, or in degrees."""
    z = asarray(z)
    return degrees(angle(z)) if deg else arctan2(z.imag, z.real)


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    return is_complex(asarray(x).dtype)


def divmod(x1: Any, x2: Any, /) -> tuple[Op, Op]:
    """`floor_divide` and `remainder`."""
    return floor_divide(x1, x2), remainder(x1, x2)


def round(x: Any, /, decimals: int = 0) -> Op:
    """`x` rounded to that many decimal places; halves go to the even digit."""
    return floats.round_to(operands(x)[0], operator.index(decimals))


around = round


def _is_numpy_scalar(x: Any) -> bool:
    return isinstance(x, np.generic) or (isinstance(x, Op) and x._is_numpy_scalar)


def clip(
    x: Any, /, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None
) -> Op:
    """`x` held between bounds that may be None. Those of its own kind keep its dtype."""
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("clip takes `min` and `max`, or `a_min` and `a_max`, not both")
    x, low, high = asarray(x), a_min if min is None else min, a_max if max is None else max
    if is_float(x.dtype):
        low, high = (asarray(b, x.dtype) if _is_numpy_scalar(b) else b for b in (low, high))
    result = arithmetic.clip(x, *operands(x, low, high)[1:])
    if is_integer(x.dtype) and is_integer(result.dtype) and result.dtype != x.dtype:
        return cast(arithmetic.clip(result, *extremes(x.dtype)), x.dtype)
    return cast(result, x.dtype) if is_float(x.dtype) else result


def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Op:
    """`x` with numbers in place of NaN and the infinities; by default 0 and the dtype's limits."""
    return complex_numbers.each_part(
        lambda z: floats.nan_to_num(z, nan, posinf, neginf), asarray(x)
    )


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Op:
    """True where `|a - b| <= atol + rtol * |b|`, or both are the same infinity."""
    a, b = operands(a, b)
    return floats.isclose(a, b, rtol, atol, equal_nan)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Op:
    """Whether `isclose` holds everywhere, as a scalar op."""
    return isclose(a, b, rtol, atol, equal_nan).all()


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Op:
    """Whether the shapes and all elements are equal, as a scalar op."""
    a1, a2 = asarray(a1), asarray(a2)
    if a1.is_positional and a2.is_positional and a1.shape != a2.shape:
        return asarray(False)
    is_same = equal(a1, a2)
    return (is_same | (isnan(a1) & isnan(a2)) if equal_nan else is_same).all()
