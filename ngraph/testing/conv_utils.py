"""Convolution in plain NumPy, and the shapes and axes to test it with."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ngraph.frontends.common.utils import conv_output_dim, deconv_output_dim
from ngraph.graph.axes import make_axes
from ngraph.util.dtypes import Array

__all__ = ["ConvParams", "reference_conv", "reference_deconv_bprop", "reference_deconv_fprop"]


def _settings(params: Mapping[str, Any]) -> list[tuple[Any, int, int]]:
    """Padding, stride and dilation along depth, height and width."""
    return [(params[f"pad_{a}"], params[f"str_{a}"], params.get(f"dil_{a}", 1)) for a in "dhw"]


def _output_lengths(
    params: Mapping[str, Any], space: Sequence[int], taps: Sequence[int], deconv: bool
) -> list[int]:
    rule = deconv_output_dim if deconv else conv_output_dim
    return [
        rule(length, size, padding, stride, dilation=dilation)
        for length, size, (padding, stride, dilation) in zip(space, taps, _settings(params))
    ]


class ConvParams:
    """The parameters, shapes and axes of the inputs, filters and outputs of one convolution."""

    def __init__(
        self,
        C: int = 1,
        N: int = 1,
        K: int = 1,
        D: int = 1,
        H: int = 1,
        W: int = 1,
        T: int = 1,
        R: int = 1,
        S: int = 1,
        pad_d: int = 0,
        pad_h: int = 0,
        pad_w: int = 0,
        str_d: int = 1,
        str_h: int = 1,
        str_w: int = 1,
        dil_d: int = 1,
        dil_h: int = 1,
        dil_w: int = 1,
        deconv: bool = False,
    ) -> None:
        keys = [f"{setting}_{a}" for setting in ("pad", "str", "dil") for a in "dhw"]
        values = pad_d, pad_h, pad_w, str_d, str_h, str_w, dil_d, dil_h, dil_w
        self.conv_params = dict(zip(keys, values))
        self.dimI = (C, D, H, W, N)
        self.dimF = (K, T, R, S, C) if deconv else (C, T, R, S, K)
        self.dimO = (K, *_output_lengths(self.conv_params, (D, H, W), (T, R, S), deconv), N)
        self.ax_i = make_axes(dict(zip("CDHWN", self.dimI)))
        self.ax_f = make_axes(dict(zip("CDHWK", self.dimF)))
        self.ax_o = make_axes(dict(zip("CDHWN", self.dimO)))


def _meetings(
    params: Mapping[str, Any], dimI: Sequence[int], dimF: Sequence[int], dimO: Sequence[int]
) -> Iterator[tuple[Any, Any, Any]]:
    """For each tap: indices of the inputs that it meets, of the tap, and of those outputs."""
    everything = slice(None)
    for tap in itertools.product(*map(range, dimF[1:4])):
        inputs, outputs = [], []
        for j, length, count, (padding, stride, dilation) in zip(
            tap, dimI[1:4], dimO[1:4], _settings(params)
        ):
            places = np.arange(count) * stride + j * dilation - np.ravel(padding)[0]
            inside = (places >= 0) & (places < length)
            inputs.append(places[inside])
            outputs.append(np.flatnonzero(inside))
        yield (everything, *np.ix_(*inputs)), (everything, *tap), (everything, *np.ix_(*outputs))


def reference_conv(
    dimI: Sequence[int],
    dimF: Sequence[int],
    dimO: Sequence[int],
    conv_params: Mapping[str, Any],
    valI: ArrayLike,
    valF: ArrayLike,
    valE: ArrayLike,
) -> tuple[Array, Array, Array]:
    """The output, and the gradients of the inputs and the filters for the error `valE`.

    All three are float64.
    """
    x, w, error = (
        np.asarray(value, np.float64).reshape(shape)
        for value, shape in ((valI, dimI), (valF, dimF), (valE, dimO))
    )
    y, dx, dw = np.zeros_like(error), np.zeros_like(x), np.zeros_like(w)
    for inputs, tap, outputs in _meetings(conv_params, dimI, dimF, dimO):
        y[outputs] += np.tensordot(w[tap].T, x[inputs], 1)
        dx[inputs] += np.tensordot(w[tap], error[outputs], 1)
        dw[tap] = np.tensordot(x[inputs], error[outputs], ([1, 2, 3, 4], [1, 2, 3, 4]))
    return y, dx, dw


def reference_deconv_fprop(
    conv_params: Mapping[str, Any], valI: ArrayLike, valF: ArrayLike
) -> Array:
    """The output of a deconvolution, which is the input gradient of a convolution."""
    x, w = np.asarray(valI), np.asarray(valF)
    space = _output_lengths(conv_params, x.shape[1:4], w.shape[1:4], deconv=True)
    shape = (w.shape[0], *space, x.shape[4])
    return reference_conv(shape, w.shape, x.shape, conv_params, np.zeros(shape), w, x)[1]


def reference_deconv_bprop(
    conv_params: Mapping[str, Any], valE: ArrayLike, valI: ArrayLike, valF: ArrayLike
) -> tuple[Array, Array]:
    """The gradients of a deconvolution's inputs and filters for the error `valE`."""
    error, x, w = np.asarray(valE), np.asarray(valI), np.asarray(valF)
    dx, _, dw = reference_conv(error.shape, w.shape, x.shape, conv_params, error, w, x)
    return dx, dw
