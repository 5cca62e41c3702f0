"""The logarithm of the beta function, without the cancellation of three `gammaln`."""

import functools
import math

from ngraph.graph.op import Op
from ngraph.ops.elementwise.arithmetic import maximum, minimum
from ngraph.ops.elementwise.floats import isinf, isposinf
from ngraph.ops.elementwise.formulas import Formula, real_function
from ngraph.ops.elementwise.functions import log, log1p
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.special.gamma import (
    LOG_ROOT_TWO_PI,
    STIRLING_FROM,
    euler_maclaurin,
    polygamma_of_order,
    stirling_correction,
    unreflected_gammaln,
)
from ngraph.ops.special.polynomials import fraction, sine_over_pi


@functools.cache
def _polygamma_drop(order: int) -> Formula:
    """`polygamma(order, x) - polygamma(order, x + step)`, accurate however small the step."""

    @real_function(
        lambda _, x, step: _polygamma_drop(order + 1)(x, step),
        lambda _, x, step: -polygamma_of_order(order + 1)(x + step),
    )
    def betaln_slope(x: Op, step: Op) -> Op:
        def drops_of_powers(y: Op, highest: int) -> list[Op]:
            # u^n - v^n = u (u^(n-1) - v^(n-1)) + v^(n-1) (u - v), whose terms have one sign.
            u, v = 1 / y, 1 / (y + step)
            last = step * v * u
            drops = [log1p(step * u), last]
            for _ in range(highest - 1):
                last = last * v
                drops.append(u * drops[-1] + last)
            return drops

        polygamma = polygamma_of_order(order)
        is_close = (step < x + 1) & (step > -x / 2) & (x > 0)
        plain = polygamma(x) - polygamma(x + step)
        return where(is_close, euler_maclaurin(order, x, drops_of_powers), plain)

    return betaln_slope


def _of_positive(a: Op, b: Op) -> Op:
    """Beside a large argument, the other may also be as low as -1/2."""
    a, b = minimum(a, b), maximum(a, b)
    growth = log1p(a / b)
    log_sum = log(b) + growth
    # Stirling's formula for b and a + b, with the large terms cancelled by hand.
    shared = stirling_correction(b) - stirling_correction(a + b) - (b - 0.5) * growth
    both_far = LOG_ROOT_TWO_PI + stirling_correction(a) - (a - 0.5) * log1p(b / a) - log_sum / 2
    near = unreflected_gammaln(b) - unreflected_gammaln(a + b)
    rest = where(b < STIRLING_FROM, near, shared + a * (1 - log_sum))
    result = where(a < STIRLING_FROM, unreflected_gammaln(a) + rest, shared + both_far)
    return where(isposinf(b), where(a > 0, -b, b), result)


@real_function(lambda _, a, b: _polygamma_drop(0)(a, b), lambda _, a, b: _polygamma_drop(0)(b, a))
def betaln(a: Op, b: Op) -> Op:
    """`gammaln(a) + gammaln(b) - gammaln(a + b)`, accurate for huge arguments too."""
    a, b = minimum(a, b), maximum(a, b)
    total = a + b
    sine_a, sine_b, sine_total = (
        abs(sine_over_pi(fraction(x))) for x in (a, b, fraction(a) + fraction(b))
    )
    # Reflection turns each case with a negative argument into a beta function of positive ones.
    is_direct = (a > 0) | ((a > -0.5) & (total >= STIRLING_FROM))
    is_ratio = (b > 0) & (total <= 0)
    first = where(is_direct, a, where(is_ratio, 1 - total, 1 - a))
    second = where(is_direct | is_ratio, b, where(b > 0, total, 1 - b))
    positive = _of_positive(first, second)
    above = where(total > 0, 1 / maximum(b, 1), sine_total / where(b > 0, 1, sine_b * (1 - total)))
    log_factor = log(above) - log(sine_a) - where(total > 0, log(minimum(b, 1)), 0)
    reflected = log_factor + where(is_ratio, positive, -positive)
    # A pole of gamma(a) is cancelled only by one of gamma(a + b).
    at_pole = where(is_ratio & equal(sine_b, 0), positive, math.inf)
    is_pole = equal(sine_a, 0) | ((b <= 0) & equal(sine_b, 0))
    reflected = where(isinf(total), math.inf, where(is_pole, at_pole, reflected))
    return where(is_direct, positive, reflected)
