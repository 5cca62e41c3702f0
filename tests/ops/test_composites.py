"""The ops that importers translate to: values by NumPy and SciPy, slopes by finite differences."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal, special, stats

import ngraph as ng
from ngraph.ops import numpy_style
from ngraph.ops.elementwise import activations, bitwise, floats, trigonometry
from ngraph.ops.nn import normalization, quantization, resampling, spatial_pooling
from ngraph.ops.nn.convolution import conv_transpose
from ngraph.ops.nn.geometry import Geometry
from ngraph.ops.numpy_style import array

X = np.random.default_rng(0).uniform(-0.9, 0.9, (1, 4, 7))
DILATED = Geometry([2], [2], [(0, 0)], [2])
POSITIONS, FILTER = np.array([0.25, 2.5, 5.75]), np.array([1.0, -2, 3])


def dilated_windows(x):
    return sliding_window_view(x, 3, -1)[..., ::2, ::2]


def interpolated(x):
    return np.apply_along_axis(lambda row: np.interp(POSITIONS, range(7), row), -1, x)


ELEMENTWISE = {
    name: (getattr(trigonometry, name), getattr(np, name))
    for name in ("tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arctanh")
} | {
    "arccosh": (lambda x: trigonometry.arccosh(x + 2), lambda x: np.arccosh(x + 2)),
    "elu": (activations.elu, lambda x: np.where(x > 0, x, np.expm1(x))),
    "leaky_relu": (activations.leaky_relu, lambda x: np.maximum(x, x / 100)),
    "hardswish": (
        lambda x: activations.hardswish(5 * x),
        lambda x: 5 * x * np.clip(5 * x + 3, 0, 6) / 6,
    ),
    "mish": (activations.mish, lambda x: x * np.tanh(np.logaddexp(0, x))),
    "softsign": (activations.softsign, lambda x: x / (1 + abs(x))),
    "fmod": (lambda x: floats.fmod(x, 0.3 * ng.ones_like(x)), lambda x: np.fmod(x, 0.3)),
}
POSITIONAL = {
    "log_softmax": (
        lambda x: normalization.log_softmax(x, axis=1),
        lambda x: special.log_softmax(x, 1),
    ),
    "group_norm": (
        lambda x: normalization.group_norm(x, 2, 0),
        lambda x: stats.zscore(x.reshape(2, -1), 1).reshape(x.shape),
    ),
    "normalize": (lambda x: normalization.normalize(x, 3), lambda x: x / np.linalg.norm(x, 3, 1)),
    "local_response_norm": (
        lambda x: normalization.local_response_norm(x, 2, 1, 1),
        lambda x: x / (1 + ndimage.uniform_filter1d(x * x, 2, 1, mode="constant")),
    ),
    "max_pool": (
        lambda x: spatial_pooling.max_pool_nd(x, DILATED),
        lambda x: dilated_windows(x).max(-1),
    ),
    "avg_pool": (
        lambda x: spatial_pooling.avg_pool_nd(x, DILATED),
        lambda x: dilated_windows(x).mean(-1),
    ),
    "lp_pool": (
        lambda x: spatial_pooling.lp_pool(x, DILATED),
        lambda x: np.linalg.norm(dilated_windows(x), axis=-1),
    ),
    "conv_transpose": (
        lambda x: conv_transpose(x, array([[FILTER]] * 4), Geometry([3], [2], [(1, 1)], [1]), 4),
        lambda x: signal.upfirdn(FILTER, x, up=2)[..., 1:-1],
    ),
    "interpolate": (lambda x: resampling.interpolate(x, 2, POSITIONS), interpolated),
    "grid_sample": (
        lambda x: resampling.grid_sample(
            x, array(POSITIONS[None, :, None] / 3 - 1), align_corners=True
        ),
        interpolated,
    ),
    "padded": (
        lambda x: numpy_style.padded(x, [(2, -1)], mode="reflect"),
        lambda x: np.pad(x[..., :-1], [(0, 0), (0, 0), (2, 0)], "reflect"),
    ),
}


@pytest.mark.parametrize("name", [*ELEMENTWISE, *POSITIONAL])
def test_value_and_gradient(run, name):
    function, reference = (ELEMENTWISE | POSITIONAL)[name]
    x = ng.placeholder(dict(zip("abc", X.shape)), np.float64)
    y = ng.positional(function(x if name in ELEMENTWISE else ng.positional(x)))
    weights = np.random.default_rng(1).normal(size=y.shape)
    steps = 1e-6 * np.eye(X.size).reshape(-1, *X.shape)
    slopes = [((reference(X + h) - reference(X - h)) * weights).sum() / 2e-6 for h in steps]

    value, gradient = run([y, ng.deriv((y * weights).sum(), x)], {x: X})

    assert_allclose(value, reference(X), 1e-10)
    assert_allclose(gradient.ravel(), slopes, 1e-6, 1e-7)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
def test_bit_operations_on_named_axes(run, dtype):
    a, b = np.array([-128, -5, 0, 7, 127]).astype(dtype), np.array([0, 1, 7, 9, 64], dtype)
    x, y = ng.placeholder({"a": 5}, dtype), ng.placeholder({"b": 5}, dtype)
    names = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]

    ops = [bitwise.bitwise_not(x), *(getattr(bitwise, name)(x, y) for name in names)]

    expected = [~a, *(getattr(np, name).outer(a, b) for name in names)]
    for actual, wanted in zip(run(ops, {x: a, y: b}), expected):
        assert_array_equal(actual, wanted, strict=True)


def test_quantization_rounds_to_even_and_saturates(run):
    scale, zero = array(0.5, np.float32), array(1, np.int8)
    q = quantization.quantize(array([-99, 0.25, 0.75, 99], np.float32), scale, zero)

    integers, numbers = run([q, quantization.dequantize(q, scale, zero)])

    assert_array_equal(integers, np.int8([-128, 1, 3, 127]), strict=True)
    assert_array_equal(numbers, [-64.5, 0, 1, 63])
