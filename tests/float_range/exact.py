"""Values and slopes of mpmath functions, at any float."""

import math
from typing import NamedTuple

import mpmath as mp

# A step is this many bits below its point, which is far less than any float's distance to a pole.
STEP_BITS = 110
BITS = 2 * STEP_BITS
# The value where mpmath refuses to divide by zero. Any infinity or NaN is right there.
POLE = object()


class Slope(NamedTuple):
    """The difference quotients on both sides. Their steps differ, so they agree only where the
    function is smooth.
    """

    left: mp.mpf
    right: mp.mpf


def evaluated(function, point):
    try:
        value = mp.mpmathify(function(*point))
    except (ZeroDivisionError, ValueError):
        return POLE
    return mp.nan if mp.im(value) else mp.re(value)


def is_finite(value):
    return value is not POLE and mp.isfinite(value)


def _bits_for(point):
    """Enough to add the numbers exactly, and a step to each."""
    sizes = [0, *(mp.mag(x) for x in point if x)]
    return BITS + max(sizes) - min(sizes) * (len(point) > 1)


def value_at(function, point):
    point = [mp.mpf(x) for x in point]
    if all(map(mp.isfinite, point)):
        with mp.workprec(_bits_for(point)):
            return evaluated(function, point)
    # A limit is that of two points beyond the range, unless the function keeps growing.
    with mp.workprec(BITS):
        near, far = (evaluated(function, [mp.sign(point[0]) * 2**n]) for n in (1200, 2400))
    if not is_finite(far):
        return far
    if math.isclose(near, far, rel_tol=1e-15):
        return far
    return mp.sign(far) * mp.inf if abs(far) > 1.9 * abs(near) and abs(far) > 100 else None


def slope_at(function, point, position, value, least):
    """Right to 64 bits, or to within `least`. None at an end of the domain."""
    point = [mp.mpf(x) for x in point]
    size = abs(point[position]) or min([abs(x) for x in point if x], default=1)
    step, bits = mp.ldexp(1, min(mp.mag(size), 0) - STEP_BITS), _bits_for(point)
    while True:
        with mp.workprec(bits):
            below, above = (
                evaluated(function, [x + move * (n == position) for n, x in enumerate(point)])
                for move in (-step, 2 * step)
            )
            if not (is_finite(below) and is_finite(above)):
                return None
            slope = Slope((value - below) / step, (above - value) / (2 * step))
            noise = mp.ldexp(max(abs(below), abs(above)) / step, 8 - bits)
            if noise <= max(mp.ldexp(max(map(abs, slope)), -64), least):
                return slope
        bits *= 2
        with mp.workprec(bits):
            value = evaluated(function, point)
