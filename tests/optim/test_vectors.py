"""Values from PyTorch, Keras, Optax, Flax, SciPy and arithmetic. Each case names its source."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import optim, solvers

REFERENCE = json.loads(Path(__file__).with_name("optim-vectors.json").read_text())


def cases(kind):
    chosen = [case for case in REFERENCE["vectors"] if case["kind"] == kind]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["name"])


def built(spec):
    if isinstance(spec, list):
        return [built(item) for item in spec]
    if not isinstance(spec, dict):
        return spec
    keywords = {name: built(value) for name, value in spec["kwargs"].items()}
    return getattr(optim, spec.get("optimizer") or spec["schedule"])(**keywords)


def looked_up(entry):
    return REFERENCE["inputs"][entry] if isinstance(entry, str) else entry


def tensor(spec, dtype="float64"):
    if not isinstance(spec, dict):
        return np.array(spec, float).astype(dtype)
    if "indices" in spec:
        return ng.IndexedSlices(tensor(spec["values"], dtype), spec["indices"], spec["shape"])
    return (
        np.full(spec["shape"], spec["fill"], dtype)
        if "fill" in spec
        else np.eye(spec["eye"]) * spec["scale"]
    )


def nested(flat, dtype):
    tree = {}
    for path, spec in flat.items():
        *parents, key = path.split("/")
        place = tree
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = tensor(spec, dtype)
    return tree


def assert_matches(actual, spec, case, label):
    expected = tensor(spec)
    assert np.shape(actual) == expected.shape, label
    assert_allclose(np.asarray(actual, float), expected, case["rtol"], case["atol"], err_msg=label)


def assert_outcome(case, params, state):
    expected = case["expected"]
    for path, spec in expected["params"].items():
        assert params[path].dtype == case["dtype"]
        assert_matches(params[path], spec, case, path)
    for key, spec in expected["slots"].items():
        assert_matches(state[key], spec, case, key)
    assert state["step"] == case["step"] + len(looked_up(case["grads"])) * case.get("repeat", 1)
    if expected.get("no_other_slots"):
        assert set(state) == {"step", *expected["slots"]}


def test_every_case_is_of_a_kind_that_is_run():
    kinds = [case["kind"] for case in REFERENCE["vectors"]]
    assert len(kinds) == 148
    assert set(kinds) == {"steps", "sparse", "solve"}


@cases("steps")
def test_the_functional_style(backend, case):
    with backend.as_default():
        train = built(case).create(
            nested(looked_up(case["params"]), case["dtype"]), case.get("focus")
        )
        edits = {key: tensor(spec) for key, spec in case["slots"].items()} | {"step": case["step"]}
        state = optim.restore_state(train.state, optim.state_dict(train.state) | edits)
        train = optim.TrainState(train.optimizer, train.target, state)
        for grads in looked_up(case["grads"]) * case.get("repeat", 1):
            train = train.apply_gradient(nested(grads, case["dtype"]), **case.get("overrides", {}))
    assert_outcome(case, optim.state_dict(train.target), optim.state_dict(train.state))


@pytest.mark.slow_on("cpu")
@cases("steps")
def test_the_graph_style_on_named_axes(backend, case):
    optimizer = built(case).replace(**case.get("overrides", {}))
    if "focus" in case:
        optimizer = optim.MultiOptimizer([(case["focus"], optimizer)])
    starts = {path: tensor(spec) for path, spec in looked_up(case["params"]).items()}
    variables = {
        path: ng.variable(list(map(ng.make_axis, x.shape)), case["dtype"], x)
        for path, x in starts.items()
    }
    with backend.as_default():
        if case["slots"] or not case["grads"]:
            # Building a step makes the slots.
            optimizer(sum(ng.sum(x) for x in variables.values()), variables)
        for key, spec in (case["slots"] | {"step": case["step"]}).items():
            optimizer.vars()[key].value = tensor(spec)
        for grads in looked_up(case["grads"]) * case.get("repeat", 1):
            optimizer.update(
                variables, {path: tensor(g, case["dtype"]) for path, g in grads.items()}
            )
    values = [
        {key: backend.get(x) for key, x in part.items()} for part in (variables, optimizer.vars())
    ]
    assert_outcome(case, *values)


@cases("sparse")
def test_slices(backend, case):
    slices = tensor(case["slices"], case["dtype"])
    with backend.as_default():
        if "optimizer" in case:
            slices = built(case).unscale(slices)
        for dense in (slices.to_dense(), ng.jit(ng.IndexedSlices.to_dense)(slices)):
            assert dense.dtype == case["dtype"]
            assert_matches(dense, case["expected"]["dense"], case, "dense")


@cases("solve")
def test_solvers(backend, case):
    matrix = tensor(looked_up(case["matrix"]))
    options = {name: tensor(x) if isinstance(x, list) else x for name, x in case["kwargs"].items()}
    with backend.as_default():
        result = getattr(solvers, case["solver"])(
            lambda v: matrix @ v, tensor(case["b"]), **options
        )
    for field, spec in case["expected"].items():
        if field == "flag":
            assert result.flag in spec
        else:
            assert_matches(getattr(result, field), spec, case, field)
