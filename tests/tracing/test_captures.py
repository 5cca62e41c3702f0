"""A jitted function follows the Python values that it reads."""

import argparse
import dataclasses
import functools
import gc
import logging
import sys
import threading
import time
import types
import weakref

import numpy as np
import pytest

import ngraph as ng
from ngraph import nn
from ngraph.frontends import neon

pytestmark = pytest.mark.usefixtures("default")
ONE = np.ones(())
SCALE = NET = STATE = None


class Net(ng.Module):
    shared = 1

    def __init__(self, w=1.0):
        self.w, self.scale, self._offset = ng.variable(initial_value=w), 1, 0
        self.options, self.parts = {"factor": 1}, [1]
        self.config, self.mask, self.act = types.SimpleNamespace(gain=1), np.ones(()), ng.absolute

    @property
    def offset(self):
        return self._offset

    def _scaled(self, x):
        config = self.config
        return x * self.scale * config.gain * self.shared * getattr(self, "extra", 1)

    def __call__(self, x):
        y = self._scaled(self.act(x * self.w)) * self.options["factor"] * self.mask
        return y * sum(self.parts) + self.offset


@pytest.mark.parametrize(
    "change",
    [
        "net.scale = 5",
        "net._offset = 4",
        "net.extra = 5",
        "net.shared = 5",
        "type(net).shared = 5",
        "net.options['factor'] = 5",
        "net.options = {'factor': 5}",
        "net.parts.append(4)",
        "net.parts[0] = 5",
        "net.config.gain = 5",
        "net.mask = 5 * net.mask",
        "net.mask *= 5",
        "net.act = lambda x: 5 * x",
    ],
)
@pytest.mark.parametrize("wrap", [lambda net: net, lambda net: lambda x: net(x), nn.Sequential])
def test_an_attribute_of_a_module_takes_effect_for_old_shapes_and_new(change, wrap):
    net = type("Own", (Net,), {})()
    f = ng.jit(wrap(net))
    assert f(ONE) == 1
    exec(change, {"net": net})

    assert f(ONE) == 5
    assert f(np.ones(2)).tolist() == [5, 5]


def test_values_that_come_back_and_values_that_are_not_read_trace_nothing():
    net, traces = Net(), []
    f = ng.jit(lambda x: traces.append(1) or net(x))
    for step in range(6):
        net.scale, net.epoch, net.config.note = 1000.0 + step % 2, step, step
        assert f(ONE) == 1000 + step % 2

    assert len(traces) == 2


def _current_net():
    return NET


@pytest.mark.parametrize("f", [lambda x: NET(x), lambda x: _current_net()(x)])
def test_a_global_that_is_rebound_for_each_fold(f, monkeypatch):
    f, kept = ng.jit(f), []
    for fold in (1.0, 2.0, 3.0):
        kept.append(Net(fold))
        monkeypatch.setitem(globals(), "NET", kept[-1])
        assert f(ONE) == fold


def _scaled(x):
    return x * SCALE


@pytest.mark.parametrize(
    "f",
    [
        _scaled,
        lambda x: _scaled(x),
        lambda x: sum(x * SCALE for _ in range(1)),
        lambda x: x * sys.modules[__name__].SCALE if __name__ in sys.modules else _scaled(x),
        ng.grad(_scaled),
        functools.partial(lambda g, x: g(x), ng.jit(_scaled)),
        lambda x, steps=(_scaled,): steps[0](x),
    ],
)
def test_a_global_number(f, monkeypatch):
    f = ng.jit(f)
    for scale in (2, 3.5, 2):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert f(ONE) == scale


@pytest.mark.parametrize("size", [3, 5000])
def test_an_array_that_is_changed_in_place(size):
    array = np.ones(size)
    f = ng.jit(lambda x: x * array.mean())
    assert f(ONE) == 1
    array *= 2

    assert f(ONE) == 2


def test_a_closure_and_a_function_that_is_defined_again():
    rate, g = 2, ng.absolute
    f = ng.jit(lambda x: g(x) * rate)
    assert f(ONE) == 2
    rate = 3
    assert f(ONE) == 3
    g = ng.negative
    assert f(ONE) == -3


@dataclasses.dataclass(slots=True, eq=False)
class Slotted:
    rate: float


def _with(options, x):
    return x * options.rate


@pytest.mark.parametrize("kind", [argparse.Namespace, Slotted])
def test_an_attribute_of_a_plain_object(kind):
    options = kind(rate=2)
    fs = [ng.jit(lambda x: x * options.rate), ng.jit(lambda x: _with(options, x))]
    if kind is Slotted:
        fs.append(functools.partial(ng.jit(_with, static_argnums=0), options))
    for options.rate in (2, 7):
        assert [f(ONE) for f in fs] == [options.rate] * len(fs)


def test_a_method_of_a_plain_object_ignores_its_counters():
    class Trainer:
        def __init__(self):
            self.rate, self.steps, self.traces, self.log = 2, 0, 0, {"n": 0, "gain": 1}
            self.step = ng.jit(self._step)

        def _step(self, x):
            self.traces += 1
            return x * self.rate * self.log["gain"]

    trainer = Trainer()
    for trainer.steps in range(6):
        trainer.log["n"], trainer.rate = trainer.steps, 2 + trainer.steps // 3
        assert trainer.step(np.ones(1 + trainer.steps % 2))[0] == trainer.rate

    assert trainer.traces == 4


def test_what_a_callback_reads_is_no_part_of_the_trace():
    step, seen, traces = 0, [], []

    @ng.jit
    def f(x):
        traces.append(1)
        ng.callback(lambda x: seen.append(step), None, x)
        return x

    for step in range(3):  # noqa: B007
        f(ONE)

    assert (seen, traces) == ([0, 1, 2], [1])


def test_a_value_that_keeps_changing_is_named(caplog):
    step = 0
    f = ng.jit(lambda x: x + step)
    with caplog.at_level(logging.WARNING):
        for step in range(13):
            assert f(ONE) == 1 + step

    assert caplog.text.count("traced again each time that step changes") == 1


def test_a_trace_keeps_no_model_alive():
    net = Net()
    f, reference = ng.jit(lambda x: net(x)), weakref.ref(net)
    f(ONE)
    net = Net(2.0)
    gc.collect()

    assert reference() is None
    assert f(ONE) == 2


class Carrier(ng.Module):
    def __init__(self, first):
        self.h, self.all = first, {"h": first}

    def adding(self, x):
        self.h = self.h + x
        return self.h

    def in_place(self, x):
        self.h += x
        return self.h

    def in_a_dict(self, x):
        self.all["h"] = self.all["h"] + x
        return x

    def from_none(self, x):
        self.h = x if self.h is None else self.h + x
        return self.h

    def keeping_a_result(self, x):
        self.h = 2 * x
        return self.h + 1


def _global_state(x):
    global STATE
    STATE = STATE + x
    return STATE


def _plain_state():
    box = types.SimpleNamespace(h=np.zeros(()))

    def f(x):
        box.h = box.h + x
        return box.h

    return f


@pytest.mark.parametrize(
    "make",
    [
        lambda: Carrier(np.zeros(())).adding,
        lambda: Carrier(0.0).in_place,
        lambda: Carrier(ng.zeros(())).adding,
        lambda: Carrier(np.zeros(())).in_a_dict,
        lambda: Carrier(None).from_none,
        lambda: _global_state,
        _plain_state,
    ],
)
def test_state_that_is_no_storage_is_said(make, monkeypatch):
    monkeypatch.setitem(globals(), "STATE", np.zeros(()))
    with pytest.warns(UserWarning, match="persistent_tensor"):
        ng.jit(make())(ONE)


def test_keeping_a_result_in_an_attribute_is_no_state():
    f = ng.jit(Carrier(np.zeros(())).keeping_a_result)

    assert f(ONE) == f(np.ones(1)) == f(ONE) == 3


@pytest.mark.parametrize("value", [np.ones(()), 2.0, [1.0], ng.constant(1.0)])
def test_storage_that_is_replaced_by_a_value_is_said(value):
    net = Net()
    net.parts = [net.w]
    with pytest.warns(UserWarning, match=r"'w' was storage.*`w.value`"):
        net.w = value
    with pytest.warns(UserWarning, match="'parts.0' was storage"):
        net.parts = [value]


def test_a_gradient_of_a_result_from_before_is_said():
    net = Net()
    y = net(ONE)
    with pytest.warns(UserWarning, match="compute the loss inside the function"):
        ng.grad(lambda: (y**2).sum(), net.train_vars())()


def test_threads_that_make_the_first_call_together_make_storage_once():
    class Lazy(ng.Module):
        count = None

        def __call__(self):
            if self.count is None:
                time.sleep(0.02)
                self.count = ng.persistent_tensor(initial_value=0.0)
            self.count += 1

    lazy, transformer = Lazy(), ng.default_transformer()
    f = ng.jit(lazy)

    def call():
        with transformer.as_default():
            f()

    threads = [threading.Thread(target=call) for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))

    assert lazy.count.value == 4


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: nn.Dropout(0.5), "p"),
        (lambda: nn.LeakyReLU(), "negative_slope"),
        (lambda: neon.Dropout(0.5), "keep"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda x: x, ng.jit, nn.Sequential])
def test_a_graph_that_was_built_before_an_assignment_says_so(default, make, name, wrap):
    layer, x = make(), ng.placeholder({"N": 2})
    old = default.computation(wrap(layer)(x), x)
    layer.note = "not read"
    old([1, 1])
    setattr(layer, name, 0.25)
    with pytest.warns(UserWarning, match=f"{name} was assigned to after"):
        old([1, 1])

    setattr(layer, name, 0.75)
    new = default.computation(layer(x), x)
    old([1, 1]), new([1, 1])
