"""3 by 3 convolutions by Winograd's algorithm, against direct sums in float64."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import ngraph as ng
import ngraph.transformers as ngt
from tests.variants import stressed


def with_gradients(transformer, x, w, dy, padding=1):
    """The three results, and the kernels that use the algorithm."""
    ops = [ng.placeholder(ng.positional(ng.zeros(a.shape)).axes) for a in (x, w, dy)]
    y = ng.conv(*ops[:2], padding=padding)
    step = transformer.computation([y, *(ng.deriv(y, op, ops[2]) for op in ops[:2])], *ops)
    return step(x, w, dy), [k for k in step.executable.schedule.kernels if k.is_winograd]


def directly(x, w, dy):
    x, w, dy = (a.astype(np.float64) for a in (x, w, dy))

    def windows(a):
        return sliding_window_view(np.pad(a, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))

    with np.errstate(invalid="ignore"):
        return (
            np.einsum("nchwrs,kcrs->nkhw", windows(x), w),
            np.einsum("nkhwrs,kcrs->nchw", windows(dy), w[..., ::-1, ::-1]),
            np.einsum("nchwrs,nkhw->kcrs", windows(x), dy),
        )


def data(batch, channels, filters, height, width):
    rng = np.random.default_rng(0)
    x = np.maximum(rng.normal(size=(batch, channels, height, width)), 0)
    w, dy = (
        rng.normal(size=(filters, channels, 3, 3)),
        rng.normal(size=(batch, filters, height, width)),
    )
    return [a.astype(np.float32) for a in (x, w, dy)]


@pytest.mark.parametrize("sizes", [(4, 32, 48, 16, 12), (3, 61, 35, 14, 7), (2, 300, 40, 8, 8)])
def test_the_error_is_within_1e_5_of_the_largest_result(sizes):
    arrays = data(*sizes)

    results, kernels = with_gradients(ngt.allocate_transformer("cpu", winograd=True), *arrays)

    assert len(kernels) == 3
    for got, exact in zip(results, directly(*arrays), strict=True):
        assert np.abs(got - exact).max() <= 1e-5 * np.abs(exact).max()


@pytest.mark.parametrize("sizes", [(16, 3, 5, 9, 6), (1, 35, 2, 2, 5), (32, 9, 37, 4, 4)])
def test_threads_change_no_bit(sizes):
    arrays = data(*sizes)

    (alone, kernels), *shared = (with_gradients(stressed(n), *arrays) for n in (1, 2, 7))

    assert kernels
    for got, exact in zip(alone, directly(*arrays), strict=True):
        assert np.abs(got - exact).max() <= 1e-5 * np.abs(exact).max()
    for results, _ in shared:
        assert [x.tobytes() for x in results] == [x.tobytes() for x in alone]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("spoilt", range(3))
def test_nan_and_infinities_reach_only_what_they_reach_directly(spoilt, value):
    arrays = data(2, 32, 32, 10, 12)
    arrays[spoilt][1, 2, 1, 2] = value

    results, kernels = with_gradients(ngt.allocate_transformer("cpu", winograd=True), *arrays)

    assert len(kernels) == 3
    for got, exact in zip(results, directly(*arrays), strict=True):
        largest = np.abs(exact[np.isfinite(exact)]).max()
        np.testing.assert_allclose(got, exact, rtol=0, atol=1e-5 * largest)


def test_without_it_small_integers_convolve_exactly(monkeypatch):
    arrays = [np.round(3 * a) for a in data(2, 32, 32, 12, 12)]
    monkeypatch.setenv("NGRAPH_WINOGRAD", "0")

    results, kernels = with_gradients(ngt.allocate_transformer("cpu"), *arrays)

    assert not kernels
    for got, exact in zip(results, directly(*arrays), strict=True):
        np.testing.assert_array_equal(got, exact)


@pytest.mark.parametrize(
    "image_shape, filter_shape",
    [
        ((1, 1, 4, 7), (2, 1, 1, 1)),
        ((1, 16, 4, 7), (2, 1, 1, 1)),
        ((1, 16, 4, 7), (1, 16, 3, 3)),
        ((1, 1, 4, 7), (2, 16, 3, 3)),
    ],
)
def test_a_factor_may_be_broadcast(image_shape, filter_shape):
    x, w = (np.random.normal(size=s).astype(np.float32) for s in (image_shape, filter_shape))
    whole = np.broadcast_to(x, (3, 16, 4, 7)), np.broadcast_to(w, (2, 16, 3, 3))

    def convolved(x, w):
        x, w = (ng.broadcast_to(own, like.shape) for own, like in zip((x, w), whole))
        return ng.conv(x, w, padding=1)

    with stressed(threads=5).as_default():
        y = ng.jit(convolved)(x, w)

    np.testing.assert_allclose(y, directly(*whole, np.zeros(y.shape))[0], atol=1e-3)
