"""exp, log and their kin as inline vector polynomials, with IEEE results for special values.

Errors are within 3 units in the last place; for erfc, within 6.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ngraph.util.dtypes import FLOAT32, INT32, DType
from ngraph_cpu.code import Value, from_lanes

# ln 2 in two parts. The first is so short that its product with any exponent is exact.
_LN2_HIGH = 2839 / 4096
_LN2_LOW = 3.1946184945309415e-05


def _format(x: Value) -> tuple[DType, int, int]:
    """The integer type of the same size, the bits of the fraction, and the exponent's bias."""
    info = np.finfo(x.dtype)
    return np.dtype(f"i{x.dtype.itemsize}"), info.nmant, info.maxexp - 1


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.multiply_add(x, coefficient)
    return result


def _reduce_exponent(x: Value) -> tuple[Value, Value]:
    """The integer `n` and the small `q` for which `exp(x) = 2**n * (1 + q)`."""
    integer, fraction, _ = _format(x)
    # Adding this rounds to a whole number, and leaves that number in the low bits.
    shifter = x.like(1.5 * 2.0**fraction)
    shifted = x.multiply_add(1 / math.log(2), shifter)
    n = shifted - shifter
    r = n.multiply_add(-_LN2_LOW, n.multiply_add(-_LN2_HIGH, x))
    degree = 7 if x.dtype == FLOAT32 else 13
    tail = _polynomial(r, [1 / math.factorial(k) for k in range(2, degree + 1)])
    whole = shifted.convert("bitcast", integer) - shifter.convert("bitcast", integer)
    return whole, (r * r).multiply_add(tail, r)


def _power_of_two(n: Value, like: Value) -> Value:
    _, fraction, bias = _format(like)
    return ((n + bias) << fraction).convert("bitcast", like.dtype)


def _at_most(x: Value, limit: float) -> Value:
    return x.where(x > limit, limit)


def exp(x: Value) -> Value:
    _, fraction, bias = _format(x)
    vanishes = x < -(bias + fraction + 1) * math.log(2)
    # Underflow is slow on some machines, and masked logits are full of it.
    n, q = _reduce_exponent(_at_most(x, (bias + 2) * math.log(2)).where(vanishes, 0))
    half = n >> 1
    scale = _power_of_two(half, x)
    return (q.multiply_add(scale, scale) * _power_of_two(n - half, x)).where(vanishes, 0)


def expm1(x: Value) -> Value:
    _, _, bias = _format(x)
    n, q = _reduce_exponent(_at_most(x.where(x < -50, -50), (bias + 1.25) * math.log(2)))
    half_scale = _power_of_two(n - 1, x)
    result = q.multiply_add(half_scale, half_scale - 0.5) * 2
    return result.where(n.compare("eq", 0), q).intrinsic("copysign", x)


def tanh(x: Value) -> Value:
    n, q = _reduce_exponent(_at_most(x.intrinsic("fabs"), 20) * 2)
    scale = _power_of_two(n, x)
    grown = q.multiply_add(scale, scale - 1)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def _log_of_positive(x: Value, correction: Value | float = 0) -> Value:
    integer, fraction, _ = _format(x)
    subnormal = x < float(np.finfo(x.dtype).tiny)
    bits = x.where(subnormal, x * 2.0**fraction).convert("bitcast", integer)
    # x = 2**e * m, with m between the roots of 1/2 and 2.
    e = (bits - x.like(math.sqrt(0.5)).convert("bitcast", integer)) >> fraction
    f = (bits - (e << fraction)).convert("bitcast", x.dtype) - 1
    exponent = e.convert("trunc", INT32).convert("sitofp", x.dtype)
    exponent = exponent.where(subnormal, exponent - fraction)
    # log(1 + f) = 2 atanh(s), arranged so that f itself is added last.
    s = f / (f + 2)
    z = s * s
    series = _polynomial(z, [2 / (2 * k + 3) for k in range(4 if x.dtype == FLOAT32 else 10)])
    half_square = f * f * 0.5
    small = s.multiply_add(
        z.multiply_add(series, half_square), exponent.multiply_add(_LN2_LOW, correction)
    )
    return exponent.multiply_add(_LN2_HIGH, f - (half_square - small))


def _with_log_limits(result: Value, x: Value) -> Value:
    result = result.where((x < math.inf) ^ True, x)
    return result.where(x < 0, math.nan).where(x.compare("eq", 0), -math.inf)


def log(x: Value) -> Value:
    return _with_log_limits(_log_of_positive(x), x)


def log1p(x: Value) -> Value:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    return _with_log_limits(_log_of_positive(rounded, lost), rounded).where(x.compare("eq", 0), x)


def from_libm(name: str, *operands: Value) -> Value:
    """The C library's function, lane by lane."""
    x = operands[0]
    name += "f" * (x.dtype == FLOAT32)
    lanes = []
    for lane in range(x.width):
        scalars = [operand.lane(lane) for operand in operands]
        lanes.append(Value(x.code, x.code.call(scalars[0].type, name, scalars), x.dtype))
    return from_lanes(lanes)


_ERFC_VANISHES = 10.5


@functools.cache
def _erfc_coefficients() -> list[float]:
    """Of `erfc(x) * exp(x * x) * (x + 2)`, which is smooth in `x / (x + 2)`."""

    def scaled(t: float) -> float:
        x = 2 * t / (1 - t)
        return math.erfc(x) * math.exp(x * x) * (x + 2)

    domain = [0, _ERFC_VANISHES / (_ERFC_VANISHES + 2)]
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(scaled), 10, domain)
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef]


def _erfc_of_magnitude(x: Value) -> Value:
    x = _at_most(x.intrinsic("fabs"), _ERFC_VANISHES)
    # x * x is taken in two parts, as exp would magnify its rounding error.
    if x.code.module.has_fma:
        square = x * x
        rough = exp(-square)
        decay = (-x).multiply_add(x, square).multiply_add(rough, rough)
    else:
        head = (x.convert("bitcast", INT32) & -4096).convert("bitcast", x.dtype)
        rest = (head - x) * (head + x)
        decay = exp(-head * head) * _polynomial(rest, [1, 1, 1 / 2, 1 / 6, 1 / 24, 1 / 120])
    inverse = x.like(1) / (x + 2)
    return _polynomial(x * inverse, _erfc_coefficients()) * inverse * decay


def erfc(x: Value) -> Value:
    if x.dtype != FLOAT32:
        return from_libm("erfc", x)
    tail = _erfc_of_magnitude(x)
    return tail.where(x < 0, x.like(2) - tail)


def erf(x: Value) -> Value:
    if x.dtype != FLOAT32:
        return from_libm("erf", x)
    taylor = [
        2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(11)
    ]
    far = (x.like(1) - _erfc_of_magnitude(x)).intrinsic("copysign", x)
    return far.where(x.intrinsic("fabs") < 1, x * _polynomial(x * x, taylor))
