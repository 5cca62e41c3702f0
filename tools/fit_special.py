"""Writes ngraph/ops/special/coefficients.py: `python tools/fit_special.py`.

Each polynomial is a Chebyshev interpolant, cut at the least degree that its dtype allows.
"""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp

TABLE = Path(__file__).parent.parent / "ngraph" / "ops" / "special" / "coefficients.py"
NODES = 48
# A quarter of each dtype's epsilon.
TOLERANCES = {32: 2.0**-25, 64: 2.0**-54}
mp.mp.dps = 60
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)


class Fit(NamedTuple):
    function: Callable[[Any], Any]
    low: float
    high: float
    # The polynomial is in the distance from here.
    center: float
    # The error is relative to this if given, as for a small correction to a larger sum.
    size: float | None = None


def stirling(w: Any) -> Any:
    x = 1 / mp.sqrt(w)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma_far(w: Any) -> Any:
    x = 1 / mp.sqrt(w)
    return (mp.log(x) - 1 / (2 * x) - mp.digamma(x)) / w


def erfcx(t: Any) -> Any:
    x = 3 * t / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (x + 3)


def erfcinv(log_tail: Any) -> Any:
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) - log_tail, mp.sqrt(-log_tail))


def erfinv_near(w: Any) -> Any:
    y = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(y) / y


def bessel_near(order: int) -> Fit:
    return Fit(lambda s: mp.besseli(order, mp.sqrt(s)) / mp.sqrt(s) ** order, 0, 144, 0)


def bessel_far(order: int) -> Fit:
    return Fit(lambda t: mp.besseli(order, 1 / t) * mp.exp(-1 / t) / mp.sqrt(t), 0, 1 / 12, 0)


FITS = {
    "sine": Fit(lambda s: mp.sincpi(mp.sqrt(s)), 0, 0.25, 0),
    "gammaln": Fit(lambda t: mp.loggamma(2 + t) / t, -0.5, 0.5, 0),
    "stirling": Fit(stirling, 0, 0.16, 0, size=0.7),
    "digamma_near": Fit(lambda x: mp.digamma(x) * x * (x + 1) / (x - DIGAMMA_ROOT), 0, 2.5, 1),
    "digamma_far": Fit(digamma_far, 0, 0.16, 0, size=4),
    "erfcx": Fit(erfcx, 0, 1, 0.5),
    "erfinv_near": Fit(erfinv_near, 0, 5.6, 2.75),
    "erfinv_far": Fit(lambda t: erfcinv(-(t**-4)) * t * t, 0.19, 0.64, 0.40625),
    **{f"i{order}_near": bessel_near(order) for order in (0, 1)},
    **{f"i{order}_far": bessel_far(order) for order in (0, 1)},
}


def polynomials(fit: Fit) -> dict[int, list[float]]:
    """For each dtype's bits, the coefficients from the constant term up."""
    middle, radius = (mp.mpf(fit.high) + fit.low) / 2, (mp.mpf(fit.high) - fit.low) / 2
    angles = [mp.pi * (n + 0.5) / NODES for n in range(NODES)]
    values = [fit.function(middle + radius * mp.cos(angle)) for angle in angles]
    weights = [
        mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES
        for k in range(NODES)
    ]
    # The Chebyshev polynomials, as columns of coefficients.
    variable = mp.eye(NODES) * (fit.center - middle) / radius
    for k in range(1, NODES):
        variable[k, k - 1] = 1 / radius
    basis = [mp.eye(NODES)[:, 0], variable[:, 0]]
    found = {}
    for bits, tolerance in TOLERANCES.items():
        allowed = tolerance * (fit.size or min(map(abs, values)))
        count = next(n for n in range(2, NODES - 4) if sum(map(abs, weights[n:])) < allowed)
        while len(basis) < count:
            basis.append(2 * (variable * basis[-1]) - basis[-2])
        total = sum((w * column for w, column in zip(weights[:count], basis)), mp.zeros(NODES, 1))
        found[bits] = [float(c) for c in total[:count]]
    return found


def listed(numbers: list[float], digits: int = 17) -> str:
    text = ", ".join(repr(float(f"{x:.{digits}g}")) for x in numbers)
    return "(\n" + textwrap.indent(textwrap.fill(text, 96, break_on_hyphens=False), "    ") + ",\n)"


def source() -> str:
    lines = [
        '"""Written by tools/fit_special.py, which says what each polynomial stands for."""\n',
        "# fmt: off",
        f"DIGAMMA_ROOT = {float(DIGAMMA_ROOT)!r}",
        f"DIGAMMA_ROOT_REST = {float(DIGAMMA_ROOT - float(DIGAMMA_ROOT))!r}",
        f"EVEN_BERNOULLI = {listed([float(mp.bernoulli(2 * k)) for k in range(1, 9)])}\n",
        "# By name and bits: the center, then the coefficients from the constant term up.",
        "POLYNOMIALS: dict[tuple[str, int], tuple[float, ...]] = {}",
    ]
    for name, fit in FITS.items():
        for bits, terms in polynomials(fit).items():
            numbers = listed([fit.center, *terms], 9 if bits == 32 else 17)
            lines.append(f'POLYNOMIALS["{name}", {bits}] = {numbers}')
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(source())
