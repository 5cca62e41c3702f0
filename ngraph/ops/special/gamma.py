"""The logarithm of the gamma function, and its derivatives."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ngraph.graph.errors import value_error
from ngraph.graph.op import Op
from ngraph.ops.elementwise.floats import isinf
from ngraph.ops.elementwise.formulas import Formula, real_function
from ngraph.ops.elementwise.functions import log, round
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.special.coefficients import DIGAMMA_ROOT, DIGAMMA_ROOT_REST, EVEN_BERNOULLI
from ngraph.ops.special.polynomials import fitted, fraction, horner, is_double, sine_over_pi

# From here up, Stirling's formula with a fitted correction has full precision.
STIRLING_FROM = 2.5
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# Beyond this order, the factorials in the series near the end of float32's range.
_HIGHEST_ORDER = 20


def stirling_correction(x: Op) -> Op:
    """What `gammaln(x)` has beyond `(x - 1/2) log(x) - x + log(2 pi) / 2`."""
    inverse = 1 / x
    return inverse * fitted("stirling", inverse * inverse)


def unreflected_gammaln(x: Op) -> Op:
    """For `x` from -1/2 up."""
    is_far = x >= STIRLING_FROM
    # The recurrence leads to 2 + t. The factor t keeps the zeros at 1 and 2 exact.
    whole = round(x)
    t = x - whole
    logarithm = log(where(whole < 1, abs(x) * (1 + x), where((whole > 1) & ~is_far, 1, x)))
    far = (x - 0.5) * (logarithm - 1) + (LOG_ROOT_TWO_PI - 0.5 + stirling_correction(x))
    return where(is_far, far, t * fitted("gammaln", t) - logarithm)


@real_function(lambda y, x: digamma(x))
def gammaln(x: Op) -> Op:
    """The logarithm of the absolute value of the gamma function. It is infinite at the poles."""
    is_reflected = x < -0.5
    direct = unreflected_gammaln(where(is_reflected, -x, x))
    sine = abs(x * sine_over_pi(fraction(x)))
    reflected = where(equal(sine, 0), math.inf, -log(sine) - direct)
    return where(isinf(x), x, where(is_reflected, reflected, direct))


def _pi_cotangent(x: Op) -> Op:
    """`pi / tan(pi * x)`."""
    t = fraction(x)
    return math.pi * sine_over_pi(0.5 - abs(t)) / sine_over_pi(t)


@real_function(lambda y, x: polygamma(1, x))
def digamma(x: Op) -> Op:
    """The derivative of `gammaln`. It is NaN at the negative integers."""
    z = where(x < 0, 1 - x, x)
    is_far = z >= STIRLING_FROM
    inverse = 1 / where(is_far, z, z * (z + 1))
    far = log(z) - inverse * (0.5 + inverse * fitted("digamma_far", inverse * inverse))
    # The root is taken off in two parts, so that the result keeps its digits beside it.
    root = float(x.dtype.type(DIGAMMA_ROOT))
    from_root = z - root - (DIGAMMA_ROOT - root + DIGAMMA_ROOT_REST)
    direct = where(is_far, far, from_root * fitted("digamma_near", z) * inverse)
    reflected = where(equal(fraction(x), 0), math.nan, direct - _pi_cotangent(x))
    return where(x < 0, reflected, direct)


def euler_maclaurin(order: int, x: Op, powers: Callable[[Op, int], list[Op]]) -> Op:
    """The polygamma function of `x > 0`, which is linear in the inverse powers of `x + k`.

    `powers(y, n)` lists those of `y` up to the `n`th. Order 0 reads `-log(y)` in the first place.
    """
    shift, terms = (10, 8) if is_double(x) else (4, 4)
    far = powers(x + shift, order + 2 * terms)
    total = far[order] * math.factorial(max(order - 1, 0))
    for k, bernoulli in enumerate(EVEN_BERNOULLI[:terms], 1):
        weight = bernoulli * math.factorial(2 * k + order - 1) / math.factorial(2 * k)
        total = total + far[order + 2 * k] * weight
    near = far[order + 1] / 2
    for k in reversed(range(shift)):
        near = near + powers(x + k, order + 1)[-1]
    total = total + near * math.factorial(order)
    return total if order % 2 else -total


def _inverse_powers(y: Op, highest: int) -> list[Op]:
    powers = [-log(y), 1 / y]
    for n in range(2, highest + 1):
        powers.append(powers[n // 2] * powers[n - n // 2])
    return powers


@functools.cache
def polygamma_of_order(order: int) -> Formula:
    if not order:
        return digamma
    # Each derivative of c = pi cot(pi x) is a polynomial in c, as c' = -(pi^2 + c^2).
    in_cotangent = np.polynomial.Polynomial([0, 1])
    for _ in range(order):
        in_cotangent = -in_cotangent.deriv() * [math.pi**2, 0, 1]

    @real_function(lambda y, x: polygamma_of_order(order + 1)(x))
    def polygamma(x: Op) -> Op:
        direct = euler_maclaurin(order, where(x < 0, 1 - x, abs(x)), _inverse_powers)
        periodic = horner(_pi_cotangent(x), np.real(in_cotangent.coef).tolist())
        return where(x < 0, (-1) ** order * direct - periodic, direct)

    return polygamma


def polygamma(n: int, x: Any) -> Op:
    """The `n`th derivative of `digamma`, for a Python integer `n` from 0 to 20."""
    if not isinstance(n, int | np.integer) or not 0 <= n <= _HIGHEST_ORDER:
        fix = f"give one integer from 0 to {_HIGHEST_ORDER}"
        raise value_error(f"the order of polygamma is {n!r}", [], fix)
    return polygamma_of_order(int(n))(x)
