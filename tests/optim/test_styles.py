"""Every way to call an optimizer gives what the functional style gives for dense gradients."""

import functools

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import optim
from tests.optim.catalogue import ALL, assert_same, start

IDS = np.array([[3, 0, 3], [1, 4, 0], [2, 2, 2]], np.int32)
TARGETS = np.random.default_rng(1).normal(size=(3, 3, 2))
ROW, WIDTH, N = ng.make_axis(5, "row"), ng.make_axis(2, "width"), ng.make_axis(3, "N")
# Made once, as a path may be a name, and a name that is taken gets a suffix.
NAMED = {
    path: ng.variable(axes, np.float64, start()[path], name=path)
    for path, axes in [("words", [ROW, WIDTH]), ("shift", [WIDTH])]
}


def gradients(params, ids, target):
    """Of half the squared error of `words[ids] + shift`, over the batch."""
    error = (params["words"][ids] + params["shift"] - target) / len(ids)
    return {"words": ng.IndexedSlices(error, ids, (5, 2)), "shift": error.sum(0)}


def loss_scale(state):
    return np.prod(
        [x for key, x in optim.state_dict(state).items() if key.endswith("shared/scale")]
    )


@functools.cache
def reference(name):
    """The scaled sparse gradients of three steps, and the end that their dense forms lead to."""
    with ngt.allocate_transformer("numpy").as_default():
        train, history = ALL[name].create(start()), []
        for batch in zip(IDS, TARGETS):
            scale = float(loss_scale(train.state))
            history.append({k: g * scale for k, g in gradients(train.target, *batch).items()})
            train = train.apply_gradient({k: np.asarray(g) for k, g in history[-1].items()})
    assert not np.allclose(train.target["words"], start()["words"])
    return history, train


def assert_stored(name, variables, optimizer):
    expected = reference(name)[1]
    assert_same({path: x.value for path, x in variables.items()}, expected.target)
    assert_same({path: x.value for path, x in optimizer.vars().items()}, expected.state)


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("name", ALL)
def test_minimising_a_cost_with_a_lookup(default, name):
    optimizer, variables = ALL[name].replace(), NAMED
    ids, target = ng.placeholder([N], np.int32), ng.placeholder([N, WIDTH], np.float64)
    error = ng.take(variables["words"], ROW, ids) + variables["shift"] - target
    step = default.computation(optimizer(error * error / 2, variables), ids, target)
    for batch in zip(IDS, TARGETS):
        assert step(*batch) == 0
    assert_stored(name, variables, optimizer)


@pytest.mark.parametrize("name", ALL)
def test_the_functional_style_on_slices(default, name):
    history, expected = reference(name)
    train = ALL[name].create(start())
    for grads in history:
        train = train.apply_gradient(grads)
    assert_same(train, expected)


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("name", ALL)
def test_update_at_once_and_in_jit_share_their_state(default, name):
    optimizer = ALL[name].replace()
    variables = {k: ng.variable(dtype=np.float64, initial_value=x) for k, x in start().items()}
    first, second, third = reference(name)[0]
    traced = ng.jit(lambda grads: optimizer.update(variables, grads))

    traced(first)
    optimizer.update(variables, {path: np.asarray(g) for path, g in second.items()})
    traced(third)
    assert_stored(name, variables, optimizer)


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("name", ALL)
def test_apply_gradients_with_axes_in_another_order(default, name):
    optimizer, variables = ALL[name].replace(), NAMED
    fed = [ng.placeholder(axes, np.float64) for axes in ([WIDTH, ROW], [WIDTH])]
    step = default.computation(optimizer.apply_gradients(zip(fed, variables.values())), *fed)
    for grads in reference(name)[0]:
        step(np.asarray(grads["words"]).T, grads["shift"])
    assert_stored(name, variables, optimizer)
