"""Polynomials, and the sine that reflection formulas need."""

from collections.abc import Sequence

from ngraph.graph.op import Op
from ngraph.ops.elementwise.base import typed
from ngraph.ops.elementwise.functions import round
from ngraph.ops.special.coefficients import POLYNOMIALS


def is_double(x: Op) -> bool:
    return x.dtype.itemsize == 8


def horner(x: Op, coefficients: Sequence[float]) -> Op:
    """The constant term comes first."""
    result = typed(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def fitted(name: str, x: Op) -> Op:
    """The polynomial of that name, with as many terms as the dtype of `x` needs."""
    center, *coefficients = POLYNOMIALS[name, 8 * x.dtype.itemsize]
    t = x - center if center else x
    # Two chains of half the length keep a processor busier. The largest term is added last.
    odd, even = (horner(t * t, coefficients[first::2]) for first in (1, 2))
    return (even * t + odd) * t + coefficients[0]


def fraction(x: Op) -> Op:
    """The signed distance from the nearest whole number, which is exact."""
    return x - round(x)


def sine_over_pi(x: Op) -> Op:
    """`sin(pi * x) / pi`, for `x` from -1/2 to 1/2."""
    return x * fitted("sine", x * x)
