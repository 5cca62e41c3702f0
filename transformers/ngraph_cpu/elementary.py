"""exp, log and their kin as inline vector polynomials, with IEEE results for special values.

Errors are within 3 units in the last place; for erfc, within 6.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ngraph.util.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType
from ngraph_cpu.code import Value, from_lanes

# ln 2 in two parts. The first is so short that its product with any exponent is exact.
_LN2_HIGH = 2839 / 4096
_LN2_REST = Fraction("0.693147180559945309417232121458176568") - Fraction(_LN2_HIGH)
_LN2_LOW = float(_LN2_REST)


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


def _mantissa_less_one(x: Value) -> tuple[Value, Value]:
    """`e` and `f` for which `x = 2**e * (1 + f)`, with `1 + f` between the roots of 1/2 and 2."""
    integer, fraction, _ = _format(x)
    subnormal = x < float(np.finfo(x.dtype).tiny)
    bits = x.where(subnormal, x * 2.0**fraction).convert("bitcast", integer)
    e = (bits - x.like(math.sqrt(0.5)).convert("bitcast", integer)) >> fraction
    f = (bits - (e << fraction)).convert("bitcast", x.dtype) - 1
    exponent = e.convert("trunc", INT32).convert("sitofp", x.dtype)
    return exponent.where(subnormal, exponent - fraction), f


def _log_of_positive(x: Value, correction: Value | float = 0) -> Value:
    exponent, f = _mantissa_less_one(x)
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


def _pi_halves(dtype: DType) -> list[float]:
    """Three numbers of `dtype` whose sum is half of pi, to three times its precision."""
    rest, parts = Fraction("3.14159265358979323846264338327950288419716939937510582097") / 2, []
    for _ in range(3):
        parts.append(float(dtype.type(float(rest))))
        rest -= Fraction(parts[-1])
    return parts


def _sine(name: str, x: Value, quarter_turns: int) -> Value:
    """`sin(x + quarter_turns * pi / 2)`, which the C library knows as `name`."""
    code, (integer, fraction, _) = x.code, _format(x)
    if not code.module.has_fma:
        return from_libm(name, x)
    shifter = x.like(1.5 * 2.0**fraction)
    shifted = x.multiply_add(2 / math.pi, shifter)
    n, r = shifted - shifter, x
    for part in _pi_halves(x.dtype):
        r = n.multiply_add(-part, r)
    z, terms = r * r, range(1, 5 if x.dtype == FLOAT32 else 9)
    odd = _polynomial(z, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    even = _polynomial(z, [(-1) ** k / math.factorial(2 * k) for k in (0, *terms, len(terms) + 1)])
    quadrant = shifted.convert("bitcast", integer) + quarter_turns
    result = (r * z).multiply_add(odd, r).where((quadrant & 1).compare("ne", 0), even)
    sign = quadrant >> 1 << 8 * x.dtype.itemsize - 1
    result = (result.convert("bitcast", integer) ^ sign).convert("bitcast", x.dtype)
    if not quarter_turns:
        result = result.where(x.compare("eq", 0), x)
    # Further out, the three parts no longer hold enough of pi.
    is_far = x.intrinsic("fabs") > (2.0**17 if x.dtype == FLOAT32 else 2.0**30)
    return code.rarely(is_far, result, lambda: from_libm(name, x))


def sin(x: Value) -> Value:
    return _sine("sin", x, 0)


def cos(x: Value) -> Value:
    return _sine("cos", x, 1)


def _sum_exactly(larger: Value, smaller: Value) -> tuple[Value, Value]:
    total = larger + smaller
    return total, larger - total + smaller


def _product_exactly(x: Value, y: Value) -> tuple[Value, Value]:
    product = x * y
    return product, x.multiply_add(y, -product)


def _long_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a positive float64, as a sum of two that has some 65 bits right."""
    exponent, f = _mantissa_less_one(x)
    divisor, divisor_rest = _sum_exactly(f.like(2), f)
    s = f / divisor
    s_rest = (-s).multiply_add(divisor_rest, (-s).multiply_add(divisor, f)) / divisor
    # log(1 + f) = 2 s + 2/3 s**3 + ..., of which these two terms need more than float64.
    z, z_rest = _product_exactly(s, s)
    cube, cube_rest = _product_exactly(z, s)
    third, third_rest = _product_exactly(cube, s.like(2 / 3))
    series = _polynomial(z, [2 / (2 * k + 5) for k in range(11)])
    rest = z.multiply_add(series, float(Fraction(2, 3) - Fraction(2 / 3))).multiply_add(
        cube, third_rest
    )
    rest = z_rest.multiply_add(s, cube_rest).multiply_add(2 / 3, rest)
    rest = (z.multiply_add(z, z) + 1).multiply_add(s_rest * 2, rest)
    total, low = exponent * _LN2_HIGH, exponent * float(_LN2_REST - Fraction(_LN2_LOW))
    high_rest, low_rest = _product_exactly(exponent, x.like(_LN2_LOW))
    for term in (s * 2, third, high_rest):
        # Any of them may be the larger.
        before, total = total, total + term
        taken = total - before
        low += before - (total - taken) + (term - taken)
    return _sum_exactly(total, low + low_rest + rest)


def _long_power(x: Value, y: Value) -> Value:
    """Of a float64 that is not negative. Where the result is a float64, it is found exactly."""
    high, low = _long_log(x)
    t, t_rest = _product_exactly(_with_log_limits(high, x), y)
    _, fraction, _ = _format(x)
    shifter = x.like(1.5 * 2.0**fraction)
    shifted = t.multiply_add(1 / math.log(2), shifter)
    n = shifted - shifter
    small = n.multiply_add(-_LN2_LOW, low.multiply_add(y, t_rest))
    r, r_rest = _sum_exactly(n.multiply_add(-_LN2_HIGH, t), small)
    tail = _polynomial(r, [1 / math.factorial(k) for k in range(2, 15)])
    head, rest = _sum_exactly(x.like(1), r)
    mantissa = head + (r * r).multiply_add(tail, r_rest.multiply_add(head, rest))
    whole = shifted.convert("bitcast", INT64) - shifter.convert("bitcast", INT64)
    result = mantissa * _power_of_two(whole >> 1, x) * _power_of_two(whole - (whole >> 1), x)
    return result.where(t > 710, math.inf).where(t < -746, 0)


def power(x: Value, y: Value) -> Value:
    size = x.intrinsic("fabs")
    if x.dtype == FLOAT32:
        logarithm = log(size.convert("fpext", FLOAT64))
        result = exp(logarithm * y.convert("fpext", FLOAT64)).convert("fptrunc", FLOAT32)
    elif x.code.module.has_fma:
        result = _long_power(size, y)
    else:
        return from_libm("pow", x, y)
    is_fraction, half = y.intrinsic("floor").compare("ne", y), y * 0.5
    is_odd = half.intrinsic("floor").compare("ne", half) & (is_fraction ^ True)
    result = result.where(size.compare("eq", 1) & y.compare("eq", y), 1)
    result = result.where(is_odd, result.intrinsic("copysign", x))
    result = result.where(is_fraction & (x < 0) & (size < math.inf), math.nan)
    return result.where(y.compare("eq", 0) | x.compare("eq", 1), 1)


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
