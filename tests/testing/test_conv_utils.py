import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import correlate

from ngraph.frontends.common.utils import conv_output_dim, deconv_output_dim
from ngraph.testing import (
    ConvParams,
    reference_conv,
    reference_deconv_bprop,
    reference_deconv_fprop,
)


def test_output_lengths():
    assert conv_output_dim(10, 3, 1, 2) == 5
    assert conv_output_dim(10, 3, (0, 2), 1, dilation=2) == 8
    assert conv_output_dim(2, 3, 0, 1) == 0
    assert deconv_output_dim(5, 3, 1, 2) == 9
    assert deconv_output_dim(8, 3, (0, 2), 1, dilation=2) == 10


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (conv_output_dim, (2, 5, 0, 1), "spans 5 does not fit a length of 2"),
        (conv_output_dim, (9, 2, 2, 1, True), "holds nothing"),
        (conv_output_dim, (9, 2, 0, 0), "stride must be at least 1"),
        (conv_output_dim, (9, 2, (1, 1, 1), 1), "before and after"),
        (deconv_output_dim, (1, 2, 2, 1), "removes more"),
    ],
)
def test_impossible_settings_are_refused(function, arguments, words):
    with pytest.raises(ValueError, match=words):
        function(*arguments)


def test_conv_params_give_shapes_and_axes():
    conv = ConvParams(C=2, N=3, K=4, H=9, W=5, R=3, S=2, pad_w=1, str_h=2, dil_h=2)
    assert (conv.dimI, conv.dimF, conv.dimO) == ((2, 1, 9, 5, 3), (2, 1, 3, 2, 4), (4, 1, 3, 6, 3))
    every = conv.ax_i, conv.ax_f, conv.ax_o
    assert ["".join(axes.names) for axes in every] == ["CDHWN", "CDHWK", "CDHWN"]
    assert [axes.lengths for axes in every] == [conv.dimI, conv.dimF, conv.dimO]
    deconv = ConvParams(C=2, K=4, H=3, R=3, str_h=2, dil_h=2, deconv=True)
    assert (deconv.dimF, deconv.dimO) == ((4, 1, 3, 1, 2), (4, 1, 9, 1, 1))


def test_the_reference_convolution_is_a_correlation_with_its_two_transposes():
    c = ConvParams(C=2, K=3, H=7, W=6, R=2, S=3, pad_w=1, str_w=2, dil_h=3)
    rng = np.random.default_rng(0)
    x, w, error, other_x, other_w = map(
        rng.standard_normal, [c.dimI, c.dimF, c.dimO, c.dimI, c.dimF]
    )

    def by_scipy(x, w):
        padded = np.pad(x[..., 0], [(0, 0), (0, 0), (0, 0), (1, 1)])
        dilated = np.insert(w, [1, 1], 0, axis=2)
        rows = [correlate(padded, dilated[..., k], "valid")[0, :, :, ::2] for k in range(3)]
        return np.stack(rows)[..., None]

    y, dx, dw = reference_conv(c.dimI, c.dimF, c.dimO, c.conv_params, x, w, error)
    assert_allclose(y, by_scipy(x, w))
    assert_allclose(np.vdot(dx, other_x), np.vdot(error, by_scipy(other_x, w)))
    assert_allclose(np.vdot(dw, other_w), np.vdot(error, by_scipy(x, other_w)))


def test_the_reference_deconvolution_spreads_each_input():
    params = ConvParams(str_w=2, dil_w=3).conv_params
    x, w, error = (np.reshape(v, (1, 1, 1, -1, 1)) for v in ([1, 2], [10, 20], [1, 2, 3, 4, 5, 6]))
    assert reference_deconv_fprop(params, x, w).ravel().tolist() == [10, 0, 20, 20, 0, 40]
    slopes = reference_deconv_bprop(params, error, x, w)
    assert [slope.ravel().tolist() for slope in slopes] == [[90, 150], [7, 16]]
