"""The elementwise functions of complex numbers, in terms of real ones.

Branch cuts are NumPy's: on one, the sign of the part that is zero chooses the side. The inverse
functions follow Kahan, "Branch cuts for complex elementary functions" (1987).
"""

import math
from collections.abc import Callable
from typing import Any

from ngraph.graph.op import Kind, Op, Tangents
from ngraph.graph.rules import spread
from ngraph.ops.complex_numbers import RULES, each_part, is_real, pair, parts
from ngraph.ops.elementwise import arithmetic, functions
from ngraph.ops.elementwise.arithmetic import maximum, minimum, sign
from ngraph.ops.elementwise.base import chain, ones_like, typed
from ngraph.ops.elementwise.exponentials import hypot, over_length
from ngraph.ops.elementwise.floats import copysign, isinf
from ngraph.ops.elementwise.functions import cos, exp, expm1, log, log1p, sin, sqrt
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.elementwise.trigonometry import arcsin, arcsinh, arctan2, arctanh, cosh, sinh
from ngraph.ops.rules import total

Parts = tuple[Op, Op]
Rule = Callable[..., Op]

# Up to this exponent, a whole power is a product, as in NumPy.
_MOST_FACTORS = 100
# From this real part on, that of tanh is 1, even in float64.
_SATURATED = 20


def _holomorphic(*slopes: Callable[..., Any]) -> Callable[[Callable[..., Parts]], Rule]:
    """Makes a rule of a formula from parts to parts, with a `slope(result, *operands)` for each."""

    def jvp(op: Op, tangents: Tangents) -> Op | None:
        pairs = zip(slopes, tangents[1:])
        return total(chain(t, slope(op, *op.inputs[1:])) for slope, t in pairs if t is not None)

    def decorate(formula: Callable[..., Parts]) -> Rule:
        kind = Kind(
            formula.__name__.lstrip("_"),
            lambda op, value, *_: spread(value, op.inputs[0].axes, op),
            jvp,
            through=slice(1, None),
            holds_complex=True,
        )

        def rule(op: Op, *operands: Op) -> Op:
            value = pair(*formula(*(part for z in operands for part in parts(z))))
            return Op(kind, [value, *operands], op.axes, op.dtype)

        return rule

    return decorate


def _times(size: Op, factor: Op) -> Op:
    """A product that stays zero if `size` overflows."""
    return where(equal(factor, 0), factor * copysign(1, size), size * factor)


def _one_plus(z: Op) -> Op:
    """`1 + z`, which would turn an imaginary part of -0 into 0."""
    return pair(1 + z.real, z.imag)


def _times_i(z: Op) -> Op:
    return pair(-z.imag, z.real)


def _turned(function: Callable[[Op], Op]) -> Callable[[Op, Op], Op]:
    """The rule for `function(i z) / i`."""
    return lambda _, z: -_times_i(function(_times_i(z)))


@_holomorphic(lambda _, x, y: 1 / y, lambda out, x, y: -out / y)
def _quotient(a: Op, b: Op, c: Op, d: Op) -> Parts:
    # Smith's method never squares a part. Dividing both sides by i puts the larger one first.
    is_flat = abs(c) >= abs(d)
    a, b, c, d = (where(is_flat, x, y) for x, y in zip((a, b, c, d), (b, -a, d, -c)))
    ratio = over_length(d, c)
    divisor = c + d * ratio
    return (a + b * ratio) / divisor, (b - a * ratio) / divisor


def _divide(op: Op, x: Op, y: Op) -> Op:
    return each_part(lambda part: part / y.real, x) if is_real(y) else _quotient(op, x, y)


@_holomorphic(lambda out, z: 0.5 / out)
def _sqrt(a: Op, b: Op) -> Parts:
    # Scaling keeps the sum from overflowing, and its half from underflowing.
    root = where(maximum(abs(a), abs(b)) > 1, 0.5, typed(2, a.dtype))
    scale = root * root
    larger = sqrt((abs(a) * scale + hypot(a * scale, b * scale)) / 2) / root
    larger, smaller = (
        where(isinf(b), math.inf, x) for x in (larger, over_length(abs(b), 2 * larger))
    )
    return where(a < 0, smaller, larger), copysign(where(a < 0, larger, smaller), b)


@_holomorphic(lambda out, z: out)
def _exp(a: Op, b: Op) -> Parts:
    return exp(a) * cos(b), _times(exp(a), sin(b))


@_holomorphic(lambda _, z: exp(z))
def _expm1(a: Op, b: Op) -> Parts:
    return expm1(a) * cos(b) - 2 * sin(b / 2) ** 2, _times(exp(a), sin(b))


def _log_size(a: Op, b: Op) -> Op:
    high, low = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    near_one = log1p((high - 1) * (high + 1) + low * low) / 2
    return where(abs(high - 1) < 0.5, near_one, log(hypot(a, b)))


@_holomorphic(lambda _, z: 1 / z)
def _log(a: Op, b: Op) -> Parts:
    return _log_size(a, b), arctan2(b, a)


@_holomorphic(lambda _, z: 1 / (1 + z))
def _log1p(a: Op, b: Op) -> Parts:
    near_zero = log1p(a * (2 + a) + b * b) / 2
    return where(abs(a) + abs(b) < 0.5, near_zero, _log_size(1 + a, b)), arctan2(b, 1 + a)


@_holomorphic(lambda _, x, y: chain(x ** (y - 1), y), lambda out, x, y: chain(log(x), out))
def _any_power(a: Op, b: Op, c: Op, d: Op) -> Parts:
    x, y = pair(a, b), pair(c, d)
    value = where(equal(x, 0), where(c > 0, x, complex(math.nan, math.nan)), exp(y * log(x)))
    return parts(where(equal(y, 0), 1, value))


def _power(op: Op, x: Op, y: Op) -> Op:
    exponent = complex(y.params["value"]).real if y.is_constant and is_real(y) else math.nan
    if exponent == 0.5:
        return sqrt(x)
    if not (exponent.is_integer() and abs(exponent) <= _MOST_FACTORS):
        return _any_power(op, x, y)
    result = x if exponent else ones_like(x)
    for bit in f"{abs(int(exponent)):b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return arithmetic.reciprocal(result) if exponent < 0 else result


@_holomorphic(lambda _, z: cosh(z))
def _sinh(a: Op, b: Op) -> Parts:
    return sinh(a) * cos(b), _times(cosh(a), sin(b))


@_holomorphic(lambda _, z: sinh(z))
def _cosh(a: Op, b: Op) -> Parts:
    return cosh(a) * cos(b), _times(sinh(a), sin(b))


@_holomorphic(lambda out, z: 1 - out * out)
def _tanh(a: Op, b: Op) -> Parts:
    divisor = sinh(a) ** 2 + cos(b) ** 2
    real = where(abs(a) > _SATURATED, sign(a), sinh(a) * cosh(a) / divisor)
    return real, sin(b) * cos(b) / divisor


def _roots(z: Op) -> tuple[Op, Op]:
    return sqrt(_one_plus(-z)), sqrt(_one_plus(z))


@_holomorphic(lambda _, z: 1 / math.prod(_roots(z)))
def _arcsin(a: Op, b: Op) -> Parts:
    minus, plus = _roots(pair(a, b))
    return arctan2(a, (minus * plus).real), arcsinh((minus.conj() * plus).imag)


@_holomorphic(lambda _, z: -1 / math.prod(_roots(z)))
def _arccos(a: Op, b: Op) -> Parts:
    minus, plus = _roots(pair(a, b))
    return 2 * arctan2(minus.real, plus.real), arcsinh((plus.conj() * minus).imag)


@_holomorphic(lambda _, z: 1 / (sqrt(-_one_plus(-z)) * sqrt(_one_plus(z))))
def _arccosh(a: Op, b: Op) -> Parts:
    minus, plus = sqrt(pair(a - 1, b)), sqrt(pair(a + 1, b))
    return arcsinh((minus.conj() * plus).real), 2 * arctan2(minus.imag, plus.real)


@_holomorphic(lambda _, z: 1 / ((1 - z) * (1 + z)))
def _arctanh(a: Op, b: Op) -> Parts:
    gap = hypot(1 - abs(a), b)
    near_pole = (log(hypot(1 + abs(a), b)) - log(gap)) / 2
    real = where(gap < 0.5, near_pole, log1p(abs(a) / gap / gap * 4) / 4)
    return copysign(real, a), arctan2(2 * b, (1 - a) * (1 + a) - b * b) / 2


RULES |= {
    arithmetic.ABSOLUTE: lambda _, z: hypot(*parts(z)),
    arithmetic.SIGN: lambda _, z: each_part(lambda part: over_length(part, abs(z)), z),
    arithmetic.SQUARE: lambda _, z: z * z,
    arithmetic.DIVIDE: _divide,
    arithmetic.POWER: _power,
    functions.SQRT: _sqrt,
    functions.RSQRT: lambda _, z: 1 / sqrt(z),
    functions.EXP: _exp,
    functions.EXPM1: _expm1,
    functions.LOG: _log,
    functions.LOG1P: _log1p,
    functions.SIN: _turned(sinh),
    functions.COS: lambda _, z: cosh(_times_i(z)),
    functions.TANH: _tanh,
    **dict.fromkeys([functions.ROUND, "rint"], lambda _, z: each_part(functions.round, z)),
    "exp2": lambda _, z: exp(z * math.log(2)),
    "log2": lambda _, z: log(z) / math.log(2),
    "log10": lambda _, z: log(z) / math.log(10),
    "tan": _turned(functions.tanh),
    "sinh": _sinh,
    "cosh": _cosh,
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": _turned(arctanh),
    "arcsinh": _turned(arcsin),
    "arccosh": _arccosh,
    "arctanh": _arctanh,
}
