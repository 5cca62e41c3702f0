"""Steps from huge, tiny and zero gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import optim as o
from tests.optim.catalogue import RULES

# With no eps, their steps do not depend on the gradient's size.
SCALE_FREE = {
    "Adagrad": o.Adagrad(0.1, eps=0),
    "RMSProp": o.RMSProp(0.1, eps=0, centered=True),
    "Adam": o.Adam(0.1, eps=0, amsgrad=True),
    "Adamax": o.Adamax(0.1, eps=0),
    "Nadam": o.Nadam(0.1, eps=0),
    "Lion": o.Lion(0.1),
    "LAMB": o.LAMB(0.1, eps=0),
    "Adafactor": o.Adafactor(0.1, eps1=0, min_dim_size_to_factor=2),
    "Adafactor, whole": o.Adafactor(0.1, eps1=0),
    "Muon": o.Muon(0.1, eps=0, ns_steps=1),
    "SGD, clipped": o.SGD(0.1, gradient_clip_norm=0.5),
}
OTHERS = {
    **RULES,
    "Shampoo, grafted": o.Shampoo(0.1, graft="adagrad", diagonal_eps=0),
    "SOAP, no eps": o.SOAP(0.1, eps=0, precondition_every=1),
    "Adadelta, no eps": o.Adadelta(eps=0),
    "WeightNorm": o.WeightNorm(o.SGD(0.1)),
}
SIGNS = np.array([[1, -1], [1, 1], [0, 0]])


def stepper(optimizer, dtype):
    """Gives the parameter and the state after three steps from ones."""
    step = ng.jit(optimizer.apply_gradient)

    def steps(size):
        p, g = {"shift": np.ones(SIGNS.shape, dtype)}, {"shift": (SIGNS * size).astype(dtype)}
        state = optimizer.init_state(p)
        for _ in range(3):
            p, state = step(p, state, g)
        return p["shift"], state

    return steps


def test_adafactor_moves_only_the_row_with_a_huge_gradient(default):
    p, g = np.ones((128, 128), np.float32), np.zeros((128, 128), np.float32)
    g[5] = 1e9
    optimizer = o.Adafactor(0.1)

    p, _ = optimizer.apply_gradient(p, optimizer.init_state(p), g)

    assert_allclose(p, np.where(g, 0.9, 1), rtol=1e-6)


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SCALE_FREE)
def test_a_rule_without_a_scale_steps_alike_at_any_size(default, name, dtype):
    steps, limits = stepper(SCALE_FREE[name], dtype), np.finfo(dtype)
    usual, _ = steps(1)

    assert np.abs(usual - 1).max() > 0.01
    for size in (limits.max**0.4, limits.max**0.6, limits.max / 4):
        assert_allclose(steps(size)[0], usual, rtol=0, atol=16 * limits.eps, err_msg=str(size))
    # Where the squares vanish, the step may shrink but must not grow.
    for size in (limits.tiny**0.5 / 64, limits.tiny**0.7, limits.smallest_subnormal):
        assert np.abs(steps(size)[0] - 1).max() <= 2 * np.abs(usual - 1).max(), size
    assert_array_equal(steps(0)[0], 1)


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("name", OTHERS)
def test_parameters_and_slots_stay_finite(default, name):
    steps = stepper(OTHERS[name], np.float32)

    for size in (0, 1e-45, 1e-30, 1e-20, 1e9, 1e20, 1e36):
        p, state = steps(size)
        for key, value in {"p": p, **o.state_dict(state)}.items():
            assert np.isfinite(value).all(), (size, key)


def test_an_infinite_gradient_is_not_hidden(default):
    p, optimizer = np.ones(3, np.float32), o.Adam(0.1)

    p, _ = optimizer.apply_gradient(p, optimizer.init_state(p), np.float32([np.inf, np.nan, 1]))

    assert_allclose(p, [np.nan, np.nan, 0.9], rtol=1e-6)
