import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng
from ngraph import nn

LAYERS = [
    (nn.Dropout, (40, 50), 2),
    (nn.Dropout1d, (40, 50, 3), 2),
    (nn.Dropout1d, (2000, 3), 1),
    (nn.Dropout2d, (40, 50, 2, 3), 2),
    (nn.Dropout3d, (40, 50, 2, 1, 2), 2),
]


@pytest.mark.parametrize(("kind", "shape", "drawn_axes"), LAYERS)
def test_a_share_is_dropped_and_the_rest_scaled(kind, shape, drawn_axes):
    layer, x = kind(0.75, inplace=True), np.ones(shape, np.float32)
    y = np.asarray(layer(x)).reshape(*shape[:drawn_axes], -1)
    assert np.unique(y).tolist() == [0, 4]
    assert (y == y[..., :1]).all()
    # Four standard deviations of 2000 draws.
    assert abs((y == 0).mean() - 0.75) < 0.04
    assert_array_equal(layer.eval()(x), x)
    assert_array_equal(kind(1)(x), 0 * x)


def test_each_call_has_a_new_mask_which_its_gradient_shares(default):
    layer, x = nn.Dropout(), np.ones(64, np.float32)

    def total(x):
        y = layer(x)
        return y.sum(), y

    step = ng.jit(ng.grad(total, has_aux=True))
    (slope, first), (_, second) = step(x), step(x)
    assert_array_equal(slope, first)
    assert (first != second).any()
    layer.eval()
    assert_array_equal(step(x), [x, x])


def test_named_channels_are_dropped_wherever_they_stand(run):
    y = nn.Dropout1d()(ng.tensor(np.ones((3, 8, 8)), ["W", "C", "N"]))
    assert list(y.axes.names) == ["W", "C", "N"]
    y = run(y)
    assert (y == y[0]).all()
    assert np.ptp(y, axis=1).any()
    assert np.ptp(y, axis=2).any()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="Dropout's p must be a number from 0 to 1"):
        nn.Dropout(1.5)
    with pytest.raises(ValueError, match="ambiguous to Dropout2d"):
        nn.Dropout2d()(np.ones((2, 3, 4)))
