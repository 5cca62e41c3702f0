"""Rotary positions, against complex multiplication."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import nn
from ngraph.nn.functional import rotary
from tests.nn.harness import drawn

X = drawn("x", (2, 2, 3, 8))


def expected(x, positions, base=10000.0, dim=8, interleaved=False):
    half = dim // 2
    real, imaginary = (
        (np.s_[:dim:2], np.s_[1:dim:2]) if interleaved else (np.s_[:half], np.s_[half:dim])
    )
    turns = np.exp(1j * np.asarray(positions)[..., None] / base ** (np.arange(half) / half))
    z, y = (x[..., real] + 1j * x[..., imaginary]) * turns, x.astype(np.float64)
    y[..., real], y[..., imaginary] = z.real, z.imag
    return y


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("settings", [{}, {"dim": 4, "base": 50.0}, {"dim": 2}])
def test_values_and_gradients(settings, interleaved):
    layer, steps = nn.RotaryEmbedding(**settings, interleaved=interleaved), np.arange(3)
    assert_allclose(layer(X), expected(X, steps, **settings, interleaved=interleaved))

    # The transpose of a rotation turns back.
    with ng.transformers.allocate_transformer("numpy").as_default():
        slope = ng.grad(lambda x: (layer(x) * X).sum())(X)
    assert_allclose(slope, expected(X, -steps, **settings, interleaved=interleaved))


def test_positions_and_offsets_go_with_the_batch_and_not_the_heads():
    positions, offsets = np.array([[4, 0, 9], [1, 2, 2]]), np.array([5, 7])

    assert_allclose(rotary(X, positions[0], offset=2), expected(X, positions[0] + 2))
    assert_allclose(rotary(X, positions), expected(X, positions[:, None]))
    assert_allclose(rotary(X, offset=offsets), expected(X, offsets[:, None, None] + np.arange(3)))


def test_time_may_come_before_the_heads():
    y = rotary(X.swapaxes(1, 2), time_axis=1)
    assert_allclose(y.swapaxes(1, 2), expected(X, np.arange(3)))


def test_named_axes_that_have_no_length(run):
    batch, time = ng.make_axis(name="N"), ng.make_axis(name="REC")
    x = ng.placeholder([ng.make_axis(2, "H"), ng.make_axis(8, "D"), time, batch], np.float64)
    offset = ng.placeholder([batch], np.int64)
    y = rotary(x, offset=offset, dim=6)

    assert y.axes == x.axes
    found = run(y, {x: X.transpose(1, 3, 2, 0), offset: [0, 4]}).transpose(3, 0, 2, 1)
    assert_allclose(found, expected(X, [[[0, 1, 2]], [[4, 5, 6]]], dim=6))


@pytest.mark.parametrize("dynamic", [["x", "offset"], ["x"]])
def test_far_offsets_are_accurate_in_float32_from_one_trace(default, dynamic):
    traces = []

    @ng.jit(dynamic=dynamic)
    def turned(x, offset):
        traces.append(1)
        return rotary(x, offset=offset)

    for tokens, offset in [(3, 5), (6, 20_000_001)]:
        x = drawn("x", (2, tokens, 8)).astype(np.float32)
        y = turned(x, offset)
        assert y.dtype == np.float32
        assert_allclose(y, expected(x, offset + np.arange(tokens)), atol=1e-6)
    assert len(traces) == 1


def test_16_bit_inputs_are_rounded_once():
    x = X.astype(np.float16)
    y = np.asarray(rotary(x, offset=3000))
    assert y.dtype == np.float16
    assert_allclose(y, expected(x, 3000 + np.arange(3)), rtol=2**-11, atol=1e-6)


@pytest.mark.parametrize(
    "x, options, message",
    [
        (X, {"dim": 3}, "even `dim`"),
        (X, {"dim": 10}, "10 of 8 features"),
        (X, {"base": 0}, "base must be"),
        (X, {"positions": np.arange(4)}, r"shape \(4,\) does not fit"),
        (X, {"time_axis": -1}, "different axes"),
        (X[0, 0, 0], {}, "no axis at position -2"),
        (ng.tensor(X[0, 0], ["T", "D"]), {}, "REC"),
    ],
)
def test_mistakes_are_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        rotary(x, **options)
