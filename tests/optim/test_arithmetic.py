import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph.graph.op import ancestors
from ngraph.optim import SGD, Adam

PAIR = ng.make_axis(2, "pair")


def stepped(backend, optimizer, start, gradient, dtype=np.float32):
    w = ng.variable([PAIR], dtype, start)
    backend.computation(optimizer.apply_gradients([(ng.constant(gradient, [PAIR]), w)]))()
    return w


def test_float16_parameters_are_updated_in_float32(backend):
    optimizer = Adam(0.25)
    # The square of either gradient is out of float16's range.
    w = stepped(backend, optimizer, [1, 1], [1e-4, -1e4], np.float16)
    assert backend.get(w).dtype == np.float16
    assert_array_equal(backend.get(w), [0.75, 1.25])
    v = backend.get(optimizer.get_slot(w, "v"))
    assert v.dtype == np.float32
    assert_allclose(v, [1e-11, 1e5], rtol=1e-6)


def test_a_beta_near_one_is_not_rounded_before_it_is_subtracted(backend):
    w = stepped(backend, Adam(1.0, beta1=1 - 1e-9, beta2=1 - 1e-9), [0, 0], [3, -5])
    assert_allclose(backend.get(w), [-1, 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("gradient", "clipped"),
    [([0, 0], [0, 0]), ([0.3, 0.4], [0.3, 0.4]), ([3, 4], [0.6, 0.8]), ([3e30, 4e30], [0.6, 0.8])],
)
def test_the_norm_clip(backend, gradient, clipped):
    w = stepped(backend, SGD(1.0, gradient_clip_norm=1.0), [0, 0], gradient)
    assert_allclose(-backend.get(w), clipped, rtol=1e-6)


def test_the_keywords_act_in_order(backend):
    clips = {"gradient_clip_norm": 2.5, "gradient_clip_value": 3.5, "weight_clip_value": 5.0}
    w = stepped(backend, SGD(1.0, weight_decay=0.5, **clips), [8, 20], [3, 4])
    # The raw norm gives c = 1/2, so g = [3, 3.5]/2 + [8, 20]/2, and 20 - 11.75 is clamped.
    assert_array_equal(backend.get(w), [2.5, 5])


def test_adam_takes_one_root_and_one_division_per_element():
    w = ng.variable([PAIR])
    step = Adam(eps_root=1e-9).apply_gradients([(ng.placeholder([PAIR]), w)])
    per_element = [op for op in ancestors([step]) if op.axes]
    kinds = [op.kind.name for op in per_element]
    assert (kinds.count("sqrt"), kinds.count("divide"), kinds.count("power")) == (1, 1, 0)
    assert {op.dtype for op in per_element} == {np.dtype(np.float32)}


def test_the_noise_of_sgld_begins_after_burn_in_and_differs_by_path_and_step(backend):
    zeros = {path: np.zeros(10_000) for path in "ab"}
    with backend.as_default():
        trains = [ng.optim.SGLD(0.04, rho=1.0, burnin=0, eps_root=0).create(zeros)]
        for _ in range(3):
            trains.append(trains[-1].apply_gradient(zeros))
    moves = np.diff([list(train.target.values()) for train in trains], axis=0)

    assert not moves[0].any()
    # Four standard errors.
    np.testing.assert_allclose(np.cov(moves[1:].reshape(4, -1)) / 0.04, np.eye(4), atol=0.06)
