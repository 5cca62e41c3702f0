"""Fourier transforms."""

from collections.abc import Sequence

import ngraph.numpy as xp
from ngraph.frontends.torch.registry import operator
from ngraph.graph.op import Op

# PyTorch numbers the divisors 1, the root of the length, and the length.
_FORWARD_NORMS = ("backward", "ortho", "forward")
_INVERSE_NORMS = _FORWARD_NORMS[::-1]


@operator("_fft_c2c")
def complex_to_complex(x: Op, dims: Sequence[int], divisor: int, is_forward: bool) -> Op:
    if not dims:
        return x
    if is_forward:
        return xp.fft.fftn(x, axes=dims, norm=_FORWARD_NORMS[divisor])
    return xp.fft.ifftn(x, axes=dims, norm=_INVERSE_NORMS[divisor])


@operator("_fft_r2c")
def real_to_complex(x: Op, dims: Sequence[int], divisor: int, is_one_sided: bool) -> Op:
    transform = xp.fft.rfftn if is_one_sided else xp.fft.fftn
    return transform(x, axes=dims, norm=_FORWARD_NORMS[divisor])


@operator("_fft_c2r")
def complex_to_real(x: Op, dims: Sequence[int], divisor: int, last_length: int) -> Op:
    lengths = [*(x.shape[n] for n in dims[:-1]), last_length]
    return xp.fft.irfftn(x, lengths, dims, _INVERSE_NORMS[divisor])


@operator("fft_fftfreq")
def fftfreq(length: int, spacing: float, *, dtype: object) -> Op:
    return xp.fft.fftfreq(length, spacing)


@operator("fft_rfftfreq")
def rfftfreq(length: int, spacing: float, *, dtype: object) -> Op:
    return xp.fft.rfftfreq(length, spacing)
