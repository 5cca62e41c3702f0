"""The modified Bessel functions of orders 0 and 1, scaled by `exp(-|x|)`."""

import functools
import math
from fractions import Fraction

from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import sign
from ngraph.ops.elementwise.formulas import Formula, real_function
from ngraph.ops.elementwise.functions import exp, sqrt
from ngraph.ops.elementwise.logic import where
from ngraph.ops.special.polynomials import fitted, horner, is_double

# Where the fitted polynomials meet.
_FAR = 12
# The power series is in x over this, which keeps its coefficients within float32's range.
_UNIT = 16


def _rising(x: Fraction | int, count: int) -> Fraction:
    return Fraction(math.prod(x + k for k in range(count)))


def _power_series(n: int, count: int) -> list[Fraction]:
    """Of `exp(2x)` times the `n`th derivative of `i0e`. It is Kummer's M(1/2, n + 1, 2x)."""
    terms = [(-2) ** n * _rising(Fraction(1, 2), n) / math.factorial(n)]
    for k in range(1, count):
        terms.append(terms[-1] * Fraction((2 * k - 1) * _UNIT, (n + k) * k))
    return terms


def _asymptotic_series(order: int, n: int, count: int) -> list[float]:
    """In `1 / x`, of the `n`th derivative times `x ** (n + 1/2)`."""
    terms = [(-1) ** n / math.sqrt(2 * math.pi)]
    for k in range(1, count):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    return [term * _rising(k + Fraction(1, 2), n) for k, term in enumerate(terms)]


@functools.cache
def _derivative(order: int, n: int) -> Formula:
    """Each has its own series, as the recurrences cancel for large `x` and divide by 0 at 0."""

    @real_function(lambda y, x: _derivative(order, n + 1)(x))
    def bessel_slope(x: Op) -> Op:
        limit, near_terms, far_terms = (22, 112, 36) if is_double(x) else (12, 56, 18)
        series = _power_series(n, near_terms)
        if order:
            # For positive x, i1e = i0e + i0e'.
            series = [a + b for a, b in zip(series, _power_series(n + 1, near_terms))]
        size = abs(x)
        near = horner(size / _UNIT, list(map(float, series))) * exp(-2 * size)
        far = horner(1 / size, [0] * n + _asymptotic_series(order, n, far_terms)) / sqrt(size)
        result = where(size < limit, near, far)
        return result * sign(x) if (order + n) % 2 else result

    return bessel_slope


def _scaled_bessel(order: int, x: Op) -> Op:
    size = abs(x)
    near = fitted(f"i{order}_near", x * x) * exp(-size)
    far = fitted(f"i{order}_far", 1 / size) / sqrt(size)
    return where(size < _FAR, near * x, far * sign(x)) if order else where(size < _FAR, near, far)


@real_function(lambda y, x: _derivative(0, 1)(x))
def i0e(x: Op) -> Op:
    """The modified Bessel function of order 0, times `exp(-|x|)`."""
    return _scaled_bessel(0, x)


@real_function(lambda y, x: _derivative(1, 1)(x))
def i1e(x: Op) -> Op:
    """The modified Bessel function of order 1, times `exp(-|x|)`."""
    return _scaled_bessel(1, x)
