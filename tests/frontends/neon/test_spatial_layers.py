import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph.frontends import neon
from tests.neon_checks import check_gradients, drawn, random_init


@pytest.mark.parametrize(
    "padding, stride, dilation, margins",
    [
        (1, 1, 1, (1, 1)),
        ((2, 0), 2, 1, (2, 0)),
        ("valid", 1, 2, (0, 0)),
        ("full", 1, 2, (4, 4)),
        ("causal", 1, 2, (4, 0)),
        ("same", 2, 1, (0, 1)),
    ],
)
def test_convolution(backend, padding, stride, dilation, margins):
    x, value = drawn(N=2, H=6, C=2, W=8)
    layer = neon.Convolution((3, 3, 4), random_init(), stride, padding, dilation, 0.5, ng.tanh)
    y = layer(x)

    padded = np.pad(value, [(0, 0), margins, (0, 0), margins])
    windows = sliding_window_view(padded, [2 * dilation + 1] * 2, (1, 3))
    windows = windows[:, ::stride, :, ::stride, ::dilation, ::dilation]
    expected = np.einsum("nhcwrs,crsk->nhkw", windows, backend.get(layer.conv.W)[:, 0])
    assert y.axes == x.axes and layer.conv.W.axes.names == (*"CDHW", "K__NG_SHADOW")
    assert_allclose(backend.computation(y, x)(value), np.tanh(expected + 0.5))


@pytest.mark.parametrize(
    "padding, out_shape, cut",
    [(0, None, slice(None)), ((1, 2), None, slice(1, -2)), (0, (1, 1, 6), slice(1, 7))],
)
def test_deconvolution(backend, padding, out_shape, cut):
    x, value = drawn(C=2, W=4, N=2)
    layer = neon.Deconvolution((3, 5), random_init(), 2, padding, deconv_out_shape=out_shape)
    y = layer(x)

    expected, w = np.zeros((5, 9, 2)), backend.get(layer.conv.W)[:, 0, 0]
    for n in range(4):
        expected[:, 2 * n : 2 * n + 3] += w @ value[:, n]
    assert_allclose(backend.computation(y, x)(value), expected[:, cut])


@pytest.mark.parametrize("pool_type, reduce", [("max", np.nanmax), ("avg", np.nanmean)])
def test_padding_does_not_count_in_pooling(backend, pool_type, reduce):
    x, value = drawn(H=5, N=2, W=4)
    y = neon.Pooling((2, 3), {"H": 2}, (1, 0), pool_type)(x)

    padded = np.pad(value, [(1, 0), (0, 0), (1, 0)], constant_values=np.nan)
    expected = reduce(sliding_window_view(padded, (2, 3), (0, 2))[::2], axis=(3, 4))
    assert_allclose(backend.computation(y, x)(value), expected)


def test_gradients_of_a_convolutional_network(backend):
    x, value = drawn(N=2, C=2, H=4, W=4)
    model = neon.Sequential(
        [
            neon.Convolution((3, 3, 3), random_init(), padding="same", batch_norm=True),
            neon.Pooling((2, 2), strides=2),
            neon.Deconvolution((2, 2, 2), random_init(), 2, bias_init=0, activation=ng.tanh),
        ]
    )
    y = model(x)
    assert y.axes == x.axes and model.layers[0].bias is None
    check_gradients(backend, y, x, value)


def test_other_axis_names_and_a_missing_channel():
    x = ng.placeholder({"REC": 6, "N": 2})
    y = neon.Convolution((3, 4), 1)(x, "F", {"W": "REC"})
    assert (y.axes.names, y.axes.lengths) == (("REC", "N", "F"), (4, 2, 4))
    assert neon.Convolution((3, 1), 1)(x, spatial_axes=("D", "H", "REC")).axes == x.axes
    assert neon.Pooling(2, 2)(y, "F", {"W": "REC"}).axes.lengths == (2, 2, 4)
    assert neon.Pooling((2, 1, 1, 1))(y, "F", {"W": "REC"}).axes.lengths == (4, 2, 3)


def test_the_bare_layers_take_dicts_and_leave_them_alone():
    shape, x = {"D": 1, "H": 1, "W": 2, "K": 3}, ng.placeholder({"C": 2, "W": 5, "N": 1})
    assert neon.ConvBase(shape, 1, {"str_w": 2}, {}, {})(x).axes.lengths == (3, 4, 1)
    assert neon.DeconvBase(shape, 1, {}, {}, {"W": 2})(x).axes.lengths == (3, 7, 1)
    assert shape["K"] == 3
    with pytest.raises(TypeError, match="strides"):
        neon.ConvBase(shape, 1, 1, {}, {})
    with pytest.raises(TypeError, match="pool_shape"):
        neon.PoolBase((2, 2), {}, {})


@pytest.mark.parametrize("names", ["CW", "CN", "CWNA"])
def test_inputs_are_checked(names):
    x = ng.placeholder(dict.fromkeys(names, 3))
    for use in neon.Pooling(1), lambda x: neon.reorder_spatial_axes(x, "C", "DHW"):
        with pytest.raises(ng.IncompatibleAxesError):
            use(x)


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: neon.Convolution((3,), 1), "filter_shape"),
        (lambda: neon.Convolution({"W": 3, "K": 1}, 1), "lacks D, H"),
        (lambda: neon.Convolution((3, 1), 1, padding="half"), "padding"),
        (lambda: neon.Convolution((3, 1), 1, bias_init=0, batch_norm=True), "bias_init"),
        (lambda: neon.Pooling((2, 2), pool_type="min"), "pool_type"),
        (
            lambda: neon.Deconvolution((2, 1), 1, deconv_out_shape=(1, 1, 5))(drawn(W=3, N=1)[0]),
            "cannot crop",
        ),
    ],
)
def test_bad_settings(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
