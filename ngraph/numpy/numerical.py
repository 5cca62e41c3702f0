"""Interpolation, polynomials, calculus on samples, and correlations."""

from typing import Any

from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.storage import as_dtype
from ngraph.numpy.conversion import asarray
from ngraph.ops.alignment import chosen_axes, positional_operand
from ngraph.ops.elementwise.base import cast
from ngraph.ops.numerical import calculus, correlation, interpolation
from ngraph.ops.numpy_style import concatenate, squeeze
from ngraph.util.dtypes import COMPLEX128, FLOAT64, is_complex, is_inexact

__all__ = [
    "convolve",
    "corrcoef",
    "correlate",
    "cov",
    "gradient",
    "interp",
    "polyval",
    "trapezoid",
    "vander",
]


def _optional(x: Any) -> Op | None:
    return None if x is None else asarray(x)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Op:
    """The broken line through the values `fp` at the rising points `xp`, at `x`, in float64.

    Beyond the points it is `left` and `right`, or the nearest value, unless it has a `period`.
    """
    x, xp, fp = asarray(x), asarray(xp), asarray(fp)
    if period is not None:
        return interpolation.interpolate_periodic(x, xp, fp, period)
    return interpolation.interpolate(x, xp, fp, _optional(left), _optional(right))


def polyval(p: Any, x: Any) -> Op:
    """The polynomial with the coefficients `p`, highest power first, at `x`."""
    return interpolation.polyval(asarray(p), asarray(x))


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Op:
    """The Vandermonde matrix: `N` powers of each element of a vector, by default falling."""
    return interpolation.vandermonde(asarray(x), N, increasing)


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Op | tuple[Op, ...]:
    """Finite differences of samples along each axis, or along `axis`; for several, a tuple.

    `varargs` is one distance between samples, or for each axis a distance or the coordinates.
    """
    f, spacings = asarray(f), [asarray(x) for x in varargs or [1.0]]
    axes = f.axes if axis is None else chosen_axes("take gradient", f, axis)
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        problem = f"{len(spacings)} spacings were given for {len(axes)} axes"
        raise axes_error(problem, [f], "give one number, or a number or a vector for each axis")
    slopes = tuple(calculus.gradient(f, x, own, edge_order) for x, own in zip(spacings, axes))
    return slopes[0] if len(slopes) == 1 else slopes


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Op:
    """The integral of samples along `axis`, which lie at `x`, or else `dx` apart."""
    return calculus.trapezoid(asarray(y), _optional(x), dx, axis)


def convolve(a: Any, v: Any, mode: str = "full") -> Op:
    """The convolution of two vectors: "full", the "same" length as the longer, or "valid"."""
    return correlation.convolve(asarray(a), asarray(v), mode)


def correlate(a: Any, v: Any, mode: str = "valid") -> Op:
    """The dot product of two vectors at each shift, with the modes of `convolve`."""
    return correlation.correlate(asarray(a), asarray(v), mode)


def _variables(verb: str, x: Any, y: Any, rowvar: bool, dtype: Any) -> Op:
    """A matrix with a row for each variable of `x` and `y`."""
    given = [positional_operand(verb, asarray(z)) for z in ([x] if y is None else [x, y])]
    widest = COMPLEX128 if any(is_complex(z.dtype) for z in given) else FLOAT64
    dtype = widest if dtype is None else as_dtype(dtype)
    if not is_inexact(dtype):
        raise value_error(f"cannot take {verb} in {dtype}", [], "give a float dtype")
    if any(z.ndim > 2 for z in given):
        raise axes_error(f"cannot take {verb}", given, "give vectors or matrices")
    rows = [z.ravel()[None] if z.ndim < 2 else z if rowvar else z.T for z in given]
    return concatenate([cast(z, dtype) for z in rows])


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Op:
    """The covariances of the rows of `m` and `y`, or without `rowvar` of their columns."""
    x, ddof = _variables("cov", m, y, rowvar, dtype), int(not bias) if ddof is None else ddof
    return squeeze(correlation.covariance(x, ddof, _optional(fweights), _optional(aweights)))


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Op:
    """Pearson's correlation coefficients, of variables that are given as for `cov`."""
    return squeeze(correlation.correlation(_variables("corrcoef", x, y, rowvar, dtype)))
