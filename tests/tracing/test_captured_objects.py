"""`jit` follows values in all kinds of objects, and traces no more often than they change."""

import collections
import dataclasses
import gc
import sys
import types
import weakref

import numpy as np
import pytest

import ngraph as ng
from ngraph import nn

pytestmark = pytest.mark.usefixtures("default")
ONE = np.ones(())
GAIN = 2


def _traces(f, between):
    """How often four calls trace `f`."""
    traces = []
    jitted = ng.jit(lambda x: traces.append(1) or f(x))
    for step in range(1, 5):
        jitted(ONE)
        between(step)
    return len(traces)


def _with(options, x):
    return x * options.rate


class Helper:
    def __init__(self):
        self.gain = GAIN

    def first(self, x):
        return x * self.gain

    def second(self, x):
        return x * GAIN


class Heir(Helper):
    def second(self, x):
        return super().second(x)


class Record(tuple):
    def scaled(self, x):
        return x * GAIN


RECORD = Record()


def _importing(x):
    from settings_of_a_test import rate

    return x * rate


@pytest.mark.parametrize(
    "f",
    [
        lambda x: Helper().first(x),
        lambda x: Helper().second(x),
        Heir().second,
        lambda x, record=RECORD: record.scaled(x),
    ],
)
def test_a_global_that_a_plain_class_reads(f, monkeypatch):
    f = ng.jit(f)
    assert f(ONE) == 2
    monkeypatch.setitem(globals(), "GAIN", 3)
    assert f(ONE) == 3


def test_a_class_or_a_python_module_as_a_configuration(monkeypatch):
    module, kind = types.ModuleType("settings_of_a_test"), type("Settings", (), {})
    module.__file__ = __file__
    monkeypatch.setitem(sys.modules, module.__name__, module)
    fs = [*map(ng.jit, [lambda x: _with(kind, x), lambda x: _with(module, x), _importing])]
    for module.rate, kind.rate in [(2, 2), (3, 3)]:
        assert [f(ONE) for f in fs] == [kind.rate] * 3


@dataclasses.dataclass
class Rated:
    rate: int = 1


class Indexed:
    def __getitem__(self, key):
        return {"rate": self.rate}[key]


@pytest.mark.parametrize(
    ("kind", "rate"),
    [
        (types.SimpleNamespace, lambda options: dict(**vars(options))["rate"]),
        (Rated, lambda options: dataclasses.asdict(options)["rate"]),
        (Indexed, lambda options: options["rate"]),
        (type("Listing", (list,), {}), lambda options: options.rate),
    ],
)
def test_other_ways_to_an_attribute(kind, rate):
    options = kind()
    bound = types.MethodType(rate, options)
    f = ng.jit(lambda x: x * bound())
    for options.rate in (2, 3):
        assert f(ONE) == options.rate


def test_an_attribute_or_a_key_that_was_missing_and_a_deque():
    options, table, recent = Helper(), {}, collections.deque([1])
    f = ng.jit(lambda x: x * getattr(options, "rate", 1) * table.get("rate", 1) * recent[-1])
    assert f(ONE) == 1
    options.rate = 2
    assert f(ONE) == 2
    table["rate"] = 3
    assert f(ONE) == 6
    recent.append(5)
    assert f(ONE) == 30


@pytest.mark.parametrize("base", [object, ng.Module, nn.Module])
def test_a_method_that_is_replaced(base):
    class Model(base):
        def forward(self, x):
            return 2 * x

    model = Model()
    f = ng.jit(lambda x: model.forward(x))
    assert f(ONE) == 2
    Model.forward = lambda self, x: 3 * x
    assert f(ONE) == 3
    model.forward = lambda x: 4 * x
    assert f(ONE) == 4


def test_an_equal_layer_with_other_weights():
    @dataclasses.dataclass
    class Layer(ng.Module):
        width: int = 1

    layers = [Layer()]
    kept = layers[0]
    kept.w = ng.variable(initial_value=2.0)
    f = ng.jit(lambda x: sum(x * layer.w for layer in layers))
    assert f(ONE) == 2
    layers[0] = Layer()
    layers[0].w = ng.variable(initial_value=3.0)
    assert f(ONE) == 3


def test_zeros_differ_and_nans_do_not():
    options = types.SimpleNamespace(rate=0.0)
    f = ng.jit(lambda x: x / options.rate)
    assert f(ONE) == np.inf
    options.rate = -0.0
    assert f(ONE) == -np.inf
    options.rate = float("nan")
    assert _traces(f, lambda _: setattr(options, "rate", float("nan"))) == 1


class Temporary(ng.Module):
    shared = 1

    def __init__(self):
        self.helper, self.mask = Helper(), np.ones(())

    def __call__(self, x):
        return self.helper.first(x) * self.mask * self.shared


@pytest.mark.parametrize("f", [lambda x: nn.MSELoss()(x, x), lambda x: Temporary()(x)])
def test_modules_that_live_only_in_the_trace(f):
    other = nn.ReLU()
    assert _traces(f, lambda _: (other.train(), gc.collect(0))) == 1


def test_a_counter_beside_a_setting_traces_nothing():
    class Model(ng.Module):
        def __call__(self, x):
            return {"rate": x * self.table["gain"] * self.table.get("other", 1)}

    def step(trainer, x):
        return {"loss": x * trainer.gain}

    model, trainer = Model(), Helper()
    model.table, trainer.loss = {"gain": 2, "step": 0}, 0
    assert _traces(model, lambda n: model.table.update(step=n)) == 1
    assert _traces(lambda x: step(trainer, x), lambda n: setattr(trainer, "loss", n)) == 1


def test_data_of_which_only_the_length_is_read():
    class Model(ng.Module):
        def __call__(self, x):
            return x / len(self.data) / len(data) / len(rows)

    model, data, rows = Model(), np.zeros(5), [0]
    model.data = data

    def shuffle(step):
        data[0] = rows[0] = step

    assert _traces(model, shuffle) == 1
    assert _traces(model, rows.append) == 4


class Frozen(dict):
    def __setitem__(self, key, value):
        raise TypeError("frozen")


class Dotted(dict):
    def __init__(self):
        self.name = "dotted"

    def __getattr__(self, name):
        return self[name]


class Slotted:
    __slots__ = ("table",)

    def __getattr__(self, name):
        raise KeyError(name)


def _nested(depth):
    inner = None
    for _ in range(depth):
        inner = [inner]
    return inner


@pytest.mark.parametrize(
    "make",
    [lambda: Frozen(a=1), Dotted, Slotted, lambda: _nested(2000), lambda: weakref.proxy(Helper())],
)
def test_an_odd_object_breaks_nothing(make):
    odd = make()
    assert _traces(lambda x: x * (odd is not None), lambda _: None) == 1
