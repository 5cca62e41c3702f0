import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import optim as o
from tests.optim.catalogue import assert_same, start


def test_the_scale_halves_after_an_overflow_and_doubles_after_good_steps(default):
    train, seen = o.LossScale(o.SGD(1.0), 4.0, growth_steps=2).create(np.zeros(1)), []
    for g in [4, np.inf, 2, 2, np.nan, -np.inf, np.inf, 1]:
        train = train.apply_gradient(np.full(1, float(g)))
        shared = train.state.shared
        seen.append((shared["scale"], shared["good_steps"], -train.target[0]))

    scales, streaks, moves = zip(*seen)
    assert scales == (4, 2, 2, 4, 2, 1, 1, 1)
    assert streaks == (1, 0, 1, 0, 0, 0, 0, 1)
    assert moves == (1, 1, 2, 3, 3, 3, 3, 4)
    assert (train.state.step, train.state.inner[0].step) == (8, 4)


def test_the_scale_stays_finite(default):
    train = o.LossScale(o.SGD(), 2.0**127, growth_steps=1).create(np.zeros(1))
    assert train.apply_gradient(np.ones(1)).state.shared["scale"] == 2.0**127


@pytest.mark.parametrize("inner", [o.Adam(0.5), o.Adam(0.5, sparse="lazy"), o.WeightNorm(o.SGD())])
def test_one_bad_gradient_holds_back_everything_within(default, inner):
    train = o.LossScale(inner, dynamic=False).create(start())
    rows = [ng.IndexedSlices(np.full((1, 2), x), [3]) for x in (1.0, np.nan)]
    before = train.apply_gradient({"words": rows[0], "shift": None})
    after = before.apply_gradient({"words": rows[1], "shift": None})

    assert_same([after.target, after.state.inner], [before.target, before.state.inner], rtol=0)
    assert after.state.shared == {"scale": 2**15}


def test_scale_loss_and_unscale_widen_float16(default):
    optimizer = o.LossScale(o.SGD())
    for state in (None, optimizer.init_state({})):
        scaled = optimizer.scale_loss(np.float16(8), state)
        [small] = optimizer.unscale([np.float16([2**-20])], state)
        assert (scaled, small) == (2**18, 2.0**-35)
        assert scaled.dtype == small.dtype == np.float32


def test_each_group_has_its_own_loss_scale_and_its_own_clip(default):
    a, b, frozen = (ng.variable([], np.float64) for _ in range(3))
    groups = [([a], o.LossScale(o.SGD(1.0))), ([b], o.SGD(1.0, gradient_clip_norm=2.0))]
    default.computation(o.MultiOptimizer(groups)(3 * a + 4 * b + frozen))()
    assert (a.value, b.value, frozen.value) == (-3, -2, 0)


def test_accumulate_steps_with_the_mean_and_ema_follows_every_call(default):
    optimizer = o.EMA(o.Accumulate(o.SGD(1.0), 2), 0.5)
    w = ng.variable(dtype=np.float64, initial_value=[0.0])
    # The average starts from the value at the first step.
    w.value, seen = [8.0], []
    for g in (1.0, 7.0, 2.0, 2.0):
        optimizer.update({"w": w}, {"w": np.array([g])})
        seen.append((w.value[0], optimizer.averaged()["w"].value[0]))

    assert seen == [(8, 8), (4, 6), (4, 5), (2, 3.5)]
    assert optimizer.get_slot(w, "sum").value == 0 and optimizer.inner.inner.step.value == 2
    assert optimizer.averaged(optimizer.init_state({"w": np.ones(1)})) == {"w": 1}


def test_weight_norm_follows_the_gradients_of_direction_and_scale(default):
    p, g = start()["words"], np.cos(start()["words"])
    scale = np.linalg.norm(p, axis=0)
    unit = p / scale
    along = (g * unit).sum(0)
    direction = unit - 0.1 * scale * (g - along * unit)
    expected = (scale - 0.1 * along) * direction / np.linalg.norm(direction, axis=0)

    for out_axis, turn in [(-1, np.asarray), (0, np.transpose)]:
        train = o.WeightNorm(o.SGD(0.1), wn_eps=0, out_axis=out_axis).create(turn(p))
        assert_allclose(train.apply_gradient(turn(g)).target, turn(expected), rtol=1e-12)


def test_wrappers_leave_frozen_integers_as_they_are(default):
    params = {"w": np.ones(2), "counts": np.array([[3, 1], [7, 9]])}
    opt = o.EMA(o.WeightNorm(o.MultiOptimizer([("w", o.SGD(0.5))])), decay=0.5)
    train = opt.create(params).apply_gradient({"w": np.ones(2), "counts": np.zeros((2, 2), int)})

    for tree, w in ((train.target, 0.5), (opt.averaged(train), 0.75)):
        assert tree["counts"].tolist() == [[3, 1], [7, 9]] and tree["w"].tolist() == [w, w]


def test_frozen_variables_are_left_out_by_default(default):
    model = ng.Module()
    model.a, model.b = ng.variable([]), ng.variable([])
    model.freeze("a")
    default.computation(o.SGD(1.0)(model.a + model.b))()
    assert_array_equal([model.a.value, model.b.value], [0, -1])


SCALED = o.LossScale(o.SGD())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: o.MultiOptimizer([("*", o.SGD()), ("w", o.SGD())]), "'w' is selected by two"),
        (lambda: o.MultiOptimizer([("v", o.SGD())]), "'v' matches none"),
        (lambda: o.MultiOptimizer([o.SGD()]), r"\(selector, optimizer\) pairs"),
        (lambda: o.Accumulate(o.SGD(), 0), "Accumulate's every"),
        (lambda: o.EMA("sgd"), "EMA's inner"),
        (lambda: o.LossScale(o.SGD(), 1e60), "initial_scale must fit in float32"),
        (lambda: o.WeightNorm(o.SGD(), out_axis=2), "out_axis"),
        (lambda: o.WeightNorm(SCALED, wn_decay=0.1), "put the LossScale outside"),
        (lambda: o.WeightNorm(o.MultiOptimizer([("*/scale", SCALED)])), "different loss scales"),
    ],
)
def test_a_wrong_wrapper_is_explained(make, message):
    w = ng.variable(initial_value=np.ones((2, 2)))
    with pytest.raises(ValueError, match=message):
        make()(w.sum(), {"w": w})
