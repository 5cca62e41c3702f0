"""SGD and Adam against values from PyTorch, Keras, Optax and Flax. Each case names its source."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import optim

REFERENCE = json.loads(Path(__file__).with_name("optim-vectors.json").read_text())

RULES = {
    "SGD": (optim.SGD, {}),
    "Adam": (optim.Adam, {}),
    "AdamW": (optim.Adam, {"weight_decay": 0.01, "decay_mode": "decoupled"}),
}


def exponential(n, initial, decay_steps, decay_rate, staircase=False):
    return initial * decay_rate ** (n // decay_steps if staircase else n / decay_steps)


def inverse_time(n, initial, decay_steps, decay_rate, staircase=False):
    return initial / (1 + decay_rate * (n // decay_steps if staircase else n / decay_steps))


def polynomial(n, initial, decay_steps, end, power):
    return end + (initial - end) * (1 - ng.minimum(n / decay_steps, 1)) ** power


def cosine(n, initial, decay_steps, end=0.0):
    return end + (initial - end) * (1 + ng.cos(math.pi * ng.minimum(n / decay_steps, 1))) / 2


def piecewise(n, boundaries, values):
    rate = ng.constant(values[0], dtype=np.float64)
    for boundary, value in zip(boundaries, values[1:]):
        rate = ng.where(n >= boundary, value, rate)
    return rate


def warmup(n, schedule, warmup_steps, start=0.0):
    rising = start + (schedule(0 * n) - start) * n / warmup_steps
    return ng.where(n < warmup_steps, rising, schedule(n - warmup_steps))


SCHEDULES = {
    "ExponentialDecay": exponential,
    "InverseTimeDecay": inverse_time,
    "PolynomialDecay": polynomial,
    "CosineDecay": cosine,
    "PiecewiseConstant": piecewise,
    "Warmup": warmup,
}


def keywords(given):
    return {name: scheduled(x) if isinstance(x, dict) else x for name, x in given.items()}


def scheduled(spec):
    return lambda n: SCHEDULES[spec["schedule"]](n, **keywords(spec["kwargs"]))


def looked_up(entry):
    return REFERENCE["inputs"][entry] if isinstance(entry, str) else entry


def dense(tensor):
    if not isinstance(tensor, dict):
        return tensor
    full = np.zeros(tensor["shape"])
    rows = np.reshape(tensor["values"], (-1, *tensor["shape"][1:]))
    np.add.at(full, np.array(tensor["indices"], int), rows)
    return full


# An exact sparse update equals that of the dense gradient, so those cases count too.
CASES = [
    case
    for case in REFERENCE["vectors"]
    if case["kind"] == "steps"
    and case["optimizer"] in RULES
    and "focus" not in case
    and "sparse" not in case["kwargs"]
]


def test_the_selection_finds_every_case():
    assert len(CASES) == 42


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_values(backend, case):
    rule, defaults = RULES[case["optimizer"]]
    options = defaults | keywords(case["kwargs"])
    variables = {
        path: ng.variable([ng.make_axis(n) for n in np.shape(start)], case["dtype"], start)
        for path, start in looked_up(case["params"]).items()
    }
    if "no_decay" in options:
        options["no_decay"] = [variables[options["no_decay"]]]
    optimizer = rule(**options)
    gradients = [ng.placeholder(x.axes, x.dtype) for x in variables.values()]
    step = backend.computation(
        optimizer.apply_gradients(zip(gradients, variables.values())), *gradients
    )

    def slot(key):
        _, path, name = key.split("/")
        return optimizer.get_slot(variables[path], name)

    backend.set(optimizer.step, case["step"])
    for key, value in case["slots"].items():
        backend.set(slot(key), value)
    feeds = looked_up(case["grads"]) * case.get("repeat", 1)
    for feed in feeds:
        assert step(*(dense(feed[path]) for path in variables)) == 0

    expected = case["expected"]
    wanted = {variables[path]: value for path, value in expected["params"].items()}
    wanted |= {slot(key): value for key, value in expected["slots"].items()}
    for storage, value in wanted.items():
        actual = backend.get(storage)
        assert actual.shape == np.shape(value)
        assert_allclose(actual.astype(np.float64), value, rtol=case["rtol"], atol=case["atol"])
    assert backend.get(optimizer.step) == case["step"] + len(feeds)
    if expected.get("no_other_slots"):
        assert set(optimizer.vars().values()) == {optimizer.step, *map(slot, expected["slots"])}
