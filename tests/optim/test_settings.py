"""Assigning to an optimizer takes effect, or says that it cannot."""

import copy
import inspect
import threading
import time
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import optim
from ngraph.frontends import neon

pytestmark = pytest.mark.usefixtures("default")
RULES = [
    x
    for x in map(optim.__dict__.get, optim.__all__)
    if isinstance(x, type) and issubclass(x, optim.rule.Rule)
]


def stepper(style, opt):
    """A function that makes a step with a gradient of 1, and gives the weight."""
    w = ng.variable(initial_value=0.0)
    if style == "functional":
        state = [np.float32(0), opt.init_state(np.float32(0))]
        return lambda: state.__setitem__(slice(2), opt.apply_gradient(*state, 1.0)) or state[0]
    if style == "graph":
        run = ng.default_transformer().computation(opt(w * 1))
    else:
        run = {
            "jit": ng.jit(lambda: opt.update([w], [ng.ones_like(w)])),
            "jit of a call": ng.jit(lambda: opt(w * 1)),
            "update": lambda: opt.update([w], [np.float32(1)]),
        }[style]
    return lambda: [run(), w.value][1]


@pytest.mark.parametrize("style", ["graph", "jit", "update", "functional"])
@pytest.mark.parametrize("wrap", [lambda x: x, optim.EMA, lambda x: optim.Accumulate(x, 1)])
def test_the_learning_rate_takes_effect_in_compiled_steps(style, wrap):
    opt = wrap(optim.SGD(0.1))
    step = stepper(style, opt)
    seen = [step()]
    for opt.learning_rate in (0.5, 0, 2):
        seen.append(step())

    assert_allclose(seen, [-0.1, -0.6, -0.6, -2.6], 1e-6)
    assert opt.learning_rate == opt.replace().learning_rate == copy.deepcopy(opt).learning_rate == 2


@pytest.mark.parametrize("style", ["graph", "jit of a call"])
@pytest.mark.parametrize("name", ["lrate", "learning_rate"])
def test_so_does_that_of_neon(style, name):
    opt = neon.GradientDescentMomentum(0.1)
    step = stepper(style, opt)
    step()
    setattr(opt, name, 0.5)

    assert_allclose(step(), -0.6, 1e-6)
    assert ng.default_transformer().computation(copy.deepcopy(opt).lrate)() == 0.5


@pytest.mark.parametrize("style", ["graph", "jit of a call"])
def test_the_rate_of_neon_may_be_scaled_in_place(style):
    opt = neon.GradientDescentMomentum(1)
    opt.lrate *= 2
    step = stepper(style, opt)
    assert step() == -2
    opt.lrate /= 4
    assert step() == -2.5
    local = opt.lrate
    local *= 8
    assert step() == -3


def test_a_number_that_changes_in_each_step_is_traced_once_more():
    opt, w, traces = optim.SGD(1, 0.5), ng.variable(initial_value=0.0), []
    step = ng.jit(lambda: traces.append(1) or opt.update([w], [ng.ones_like(w)]))
    m = expected = 0
    for n in range(6):
        opt.learning_rate, opt.momentum = 1 + n, 0.5 / (1 + n)
        step()
        expected -= (1 + n) * (m := m * 0.5 / (1 + n) + 1)

    assert_allclose(w.value, expected, 1e-6)
    assert len(traces) == 2
    assert len(opt.vars()) == 2


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("learning_rate", lambda n: 3 * n, -4),
        ("weight_decay", 0.5, -1.5),
        ("gradient_clip_value", 0.25, -1.25),
        ("momentum", 0.5, -2),
    ],
)
def test_a_setting_that_changes_the_formula(name, value, expected):
    step = stepper("jit", opt := optim.SGD(1))
    step()
    setattr(opt, name, value)

    assert step() == expected


@pytest.mark.parametrize("rule", RULES)
def test_each_setting_of_each_rule_acts_as_if_it_had_been_given(rule):
    parameters = inspect.signature(rule).parameters.values()
    needed = {p.name: 4 for p in parameters if p.default is p.empty and p.name != "common"}
    needed |= {"learning_rate": 0.1} if "learning_rate" in needed else {}
    opt, start = rule(**needed), np.arange(1.0, 7).reshape(2, 3)
    changes = {name: x / 2 for name, x in opt.hyper_params.items() if type(x) is float and x}
    weights = [ng.variable(initial_value=start, dtype="float64") for _ in range(2)]
    step = ng.jit(lambda: opt.update(weights[:1], [weights[0] ** 2]))
    step.explain()
    for name, value in list(changes.items()):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            setattr(opt, name, value)
        if said:
            assert "cannot change" in str(said[0].message)
            del changes[name]
    other = rule(**needed | changes)
    for _ in range(2):
        step()
        other.update(weights[1:], [weights[1].value ** 2])

    assert opt.hyper_params == other.hyper_params
    assert_allclose(weights[0].value, weights[1].value, 1e-5)


@pytest.mark.parametrize(
    ("make", "name", "value", "message"),
    [
        (optim.SGD, "lr", 0.5, "no setting 'lr'.*learning_rate"),
        (optim.SGD, "momentum", 0.5, "SGD.momentum was assigned to after"),
        (lambda: optim.EMA(optim.SGD()), "learning_rate", lambda n: 1, "SGD.learning_rate was"),
        (optim.Adagrad, "initial_accumulator", 3, "cannot change"),
        (lambda: optim.EMA(optim.SGD()), "inner", optim.Adam(), "cannot change"),
        (neon.Adam, "beta_1", 0.5, "Adam.beta_1 was"),
        (neon.Adam, "lrate", ng.constant(0.5), "Adam.lrate was"),
    ],
)
def test_what_a_built_step_cannot_heed_is_said(make, name, value, message):
    step = stepper("graph", opt := make())
    with pytest.warns(UserWarning, match=message):
        setattr(opt, name, value), step()


def test_a_bad_value_changes_nothing():
    groups = optim.SGD(0.1), optim.Adam(0.2)
    opt = optim.MultiOptimizer(list(zip("ab", groups)))
    with pytest.raises(ValueError, match="learning_rate"):
        opt.learning_rate = -1
    assert [x.learning_rate for x in groups] == [0.1, 0.2]
    opt.learning_rate = 0.3
    assert [x.learning_rate for x in groups] == [0.3, 0.3]


def test_setting_in_a_trace_and_changing_a_schedule_are_refused():
    stepper("update", opt := optim.SGD())()
    with pytest.raises(ValueError, match="in a trace"):
        ng.jit(lambda: setattr(opt, "learning_rate", 0.5))()
    with pytest.raises(AttributeError):
        optim.ExponentialDecay(1, 1, 0.5).initial = 2


def test_a_schedule_follows_what_it_closes_over():
    rate = 1
    step = stepper("update", optim.SGD(lambda n: rate + 0 * n))
    step()
    rate = 3

    assert step() == -4


def test_a_checkpoint_holds_no_setting(tmp_path):
    for opt in (optim.SGD(0.1), neon.GradientDescentMomentum(0.1)):
        update = opt(ng.variable(initial_value=0.0) * 1)
        ng.Saver().save(tmp_path / "a", False, ng.default_transformer(), ng.computation(update))
        ng.save(tmp_path / "b.npz", opt)
        for name in ("a.npz", "b.npz"):
            with np.load(tmp_path / name) as file:
                assert not [key for key in file if "rate" in key]


@pytest.mark.parametrize("is_shared", [True, False])
def test_threads_that_make_the_first_step_together_share_the_slots(is_shared, monkeypatch):
    opt, w = optim.SGD(1, 0.5), ng.variable(initial_value=0.0)
    transformer, new_slot = ng.default_transformer(), optim.SGD._new_slot
    monkeypatch.setattr(optim.SGD, "_new_slot", lambda *args: time.sleep(0.02) or new_slot(*args))
    steps = [ng.jit(lambda: opt.update([w], [ng.ones_like(w)])) for _ in range(4)]
    steps = steps[:1] * 4 if is_shared else steps

    def call(step):
        with transformer.as_default():
            step()

    threads = [threading.Thread(target=call, args=[step]) for step in steps]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    for step in steps * 3:
        step()

    assert_allclose(w.value, -30 - 2.0**-15)
    assert_allclose(opt.get_slot(w, "m").value, 2 - 2.0**-15)


def test_a_selector_may_list_globs():
    weights = {name: ng.variable(initial_value=1.0) for name in ("a.bias", "b.gain", "c")}
    zeros = dict.fromkeys(weights, np.float32(0))
    optim.SGD(1, weight_decay=0.5, no_decay=["*.bias", "*.gain"]).update(weights, zeros)

    assert [x.value for x in weights.values()] == [1, 1, 0.5]
    with pytest.raises(ValueError, match="'typo' matches none"):
        optim.SGD(1, weight_decay=0.5, no_decay=["c", "typo"]).update(weights, zeros)
