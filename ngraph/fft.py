"""NumPy's discrete Fourier transforms, for any length. Named axes are given by name, and keep it.

`n`, or `s` for several axes, cuts the signal off or continues it with zeros. `norm` says which
direction divides by the length: "backward" or "forward", or with "ortho" both by its root.
"""

from typing import Any

from ngraph.graph.axes import Axes, length_of
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Kind, Op
from ngraph.graph.origins import as_eager
from ngraph.graph.storage import as_dtype, operand
from ngraph.ops.alignment import chosen_axes, one_axis
from ngraph.ops.elementwise.base import cast
from ngraph.ops.elementwise.logic import where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.numerical.fourier import FFT, IFFT, IRFFT, OPPOSITE_NORMS, RFFT, transform
from ngraph.ops.rearranging import rolled
from ngraph.util.dtypes import FLOAT64, is_float

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip


def _along(kind: Kind, x: Any, n: Any, axis: Any, norm: str | None) -> Op:
    x = operand(x)
    return transform(kind, x, Axes(one_axis("transform", x, axis, None)), [n], norm)


def _over(kind: Kind, x: Any, s: Any, axes: Any, norm: str | None) -> Op:
    x = operand(x)
    if axes is None and s is not None:
        axes = tuple(range(-len(s), 0))
    over = x.axes if axes is None else chosen_axes("take a Fourier transform", x, axes)
    if s is not None and len(s) != len(over):
        problem = f"`s` has {len(s)} lengths for {len(over)} axes"
        raise axes_error(problem, [x], "give one for each of `axes`")
    lengths = [None] * len(over) if s is None else s
    lengths = [length_of(axis) if n == -1 else n for axis, n in zip(over, lengths)]
    return transform(kind, x, over, lengths, norm)


def fft(x: Any, /, n: int | None = None, axis: Any = -1, norm: str | None = "backward") -> Op:
    """The transform along one axis."""
    return _along(FFT, x, n, axis, norm)


def ifft(x: Any, /, n: int | None = None, axis: Any = -1, norm: str | None = "backward") -> Op:
    """The inverse of `fft`."""
    return _along(IFFT, x, n, axis, norm)


def rfft(x: Any, /, n: int | None = None, axis: Any = -1, norm: str | None = "backward") -> Op:
    """`fft` of a real signal, at the `n // 2 + 1` frequencies that are not negative."""
    return _along(RFFT, x, n, axis, norm)


def irfft(x: Any, /, n: int | None = None, axis: Any = -1, norm: str | None = "backward") -> Op:
    """The inverse of `rfft`. Without `n`, the signal has an even length."""
    return _along(IRFFT, x, n, axis, norm)


def hfft(x: Any, /, n: int | None = None, axis: Any = -1, norm: str | None = "backward") -> Op:
    """The real `fft` of a signal with Hermitian symmetry, of which `x` is the first half."""
    return irfft(operand(x).conj(), n, axis, OPPOSITE_NORMS.get(norm, norm))


def ihfft(x: Any, /, n: int | None = None, axis: Any = -1, norm: str | None = "backward") -> Op:
    """The inverse of `hfft`."""
    return rfft(x, n, axis, OPPOSITE_NORMS.get(norm, norm)).conj()


def fftn(x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward") -> Op:
    """The transform over several axes: by default all, or as many of the last as `s` has."""
    return _over(FFT, x, s, axes, norm)


def ifftn(x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward") -> Op:
    """The inverse of `fftn`."""
    return _over(IFFT, x, s, axes, norm)


def rfftn(x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward") -> Op:
    """`fftn` of a real signal, without the negative frequencies of the last of `axes`."""
    return _over(RFFT, x, s, axes, norm)


def irfftn(x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward") -> Op:
    """The inverse of `rfftn`."""
    return _over(IRFFT, x, s, axes, norm)


def fft2(x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: str | None = "backward") -> Op:
    """`fftn`, by default over the last two axes."""
    return fftn(x, s, axes, norm)


def ifft2(x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: str | None = "backward") -> Op:
    """The inverse of `fft2`."""
    return ifftn(x, s, axes, norm)


def rfft2(x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: str | None = "backward") -> Op:
    """`rfftn`, by default over the last two axes."""
    return rfftn(x, s, axes, norm)


def irfft2(x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: str | None = "backward") -> Op:
    """The inverse of `rfft2`."""
    return irfftn(x, s, axes, norm)


def _shifted(x: Op, axes: Any, direction: int) -> Op:
    for axis in x.axes if axes is None else chosen_axes("shift frequencies", x, axes):
        x = rolled(x, axis, direction * (length_of(axis) // 2))
    return x


def fftshift(x: Any, /, axes: Any = None) -> Op:
    """A spectrum with the frequency 0 in the middle of `axes`, by default of all."""
    return _shifted(operand(x), axes, 1)


def ifftshift(x: Any, /, axes: Any = None) -> Op:
    """The inverse of `fftshift`."""
    return _shifted(operand(x), axes, -1)


def _frequencies(n: int, d: Any, dtype: Any, device: Any, is_half: bool) -> Op:
    dtype = FLOAT64 if dtype is None else as_dtype(dtype)
    if not hasattr(n, "__index__") or n < 1 or not is_float(dtype) or device not in (None, "cpu"):
        problem = f"there are no frequencies of {n!r} points in {dtype} on the device {device!r}"
        raise value_error(problem, [], "give a whole number from 1 up, a float dtype and no device")
    cycles = as_eager(arange(n // 2 + 1 if is_half else n, dtype=FLOAT64))
    return cast((cycles if is_half else where(2 * cycles < n, cycles, cycles - n)) / (n * d), dtype)


def fftfreq(n: int, /, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Op:
    """The frequencies of `fft` for `n` samples that lie `d` apart, by default as float64."""
    return _frequencies(n, d, dtype, device, is_half=False)


def rfftfreq(n: int, /, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Op:
    """The frequencies of `rfft` for `n` samples that lie `d` apart, by default as float64."""
    return _frequencies(n, d, dtype, device, is_half=True)
