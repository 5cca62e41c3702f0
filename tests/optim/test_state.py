"""Overrides, checkpoints, copies, and the errors of the functional style."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import optim
from tests.optim.catalogue import ALL, NESTINGS, assert_same, start

GRADS = {path: np.cos(7 * x) for path, x in start().items()}
NOT_NUMERIC = {"no_decay", "block_size", "max_dim", "min_dim_size_to_factor", "ns_steps"}
NOT_NUMERIC |= {"out_axis", "seed", "initial_accumulator", "initial_scale"}


def other_numbers(optimizer):
    """Another value for every number that one call may replace."""
    changes = {}
    for name, x in optimizer.hyper_params.items():
        if name in NOT_NUMERIC or isinstance(x, bool):
            continue
        if isinstance(x, int):
            changes[name] = x + 1
        elif isinstance(x, float):
            changes[name] = 0.75 * x if x or name == "momentum" else 0.125
        elif x is None:
            changes[name] = 0.75
    return changes


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("name", ALL)
def test_overrides_equal_replace(default, name):
    optimizer = ALL[name]
    changes = {"learning_rate": 0.05} | other_numbers(optimizer)
    if name == "VariationalSGD":
        del changes["learning_rate"]
    if name == "all four reversed":
        del changes["wn_decay"]  # refused around a LossScale
    actual = optimizer.create(start())
    expected = optim.TrainState(optimizer.replace(**changes), actual.target, actual.state)
    for _ in range(3):
        actual = actual.apply_gradient(GRADS, **changes)
        with ngt.allocate_transformer("numpy").as_default():
            expected = expected.apply_gradient(GRADS)
    assert_same(actual, expected)


def test_overrides_compile_once(default, monkeypatch):
    train = optim.EMA(optim.SGD()).create(np.zeros(1)).apply_gradient(np.ones(1), learning_rate=1)
    monkeypatch.delattr(ngt.Transformer, "add_computation")
    for rate in (2, 0.5, np.float64(0.25), np.float32(4), np.int64(8)):
        train = train.apply_gradient(np.ones(1), learning_rate=rate)
    assert train.target == -15.75


@pytest.mark.parametrize(
    ("optimizer", "overrides", "message"),
    [
        (optim.Adam(), {"beta3": 0.5}, "no hyper-parameter 'beta3'"),
        (optim.Adam(), {"beta1": 1.5}, "override of Adam's beta1"),
        (optim.Adam(), {"amsgrad": True}, "amsgrad cannot be overridden"),
        (optim.EMA(optim.Adam()), {"learning_rate": -1}, "Adam's learning_rate"),
        (optim.SGD(), {"momentum": 0.5}, "keeps no momentum"),
        (optim.Adafactor(0.1), {"beta1": 0.5}, "keeps no momentum"),
        (optim.Shampoo(0.1), {"block_size": 2}, "block_size cannot be overridden"),
        (optim.Adagrad(), {"initial_accumulator": 2.0}, "initial_accumulator cannot be"),
        (optim.LossScale(optim.SGD()), {"initial_scale": 2.0}, "initial_scale cannot be"),
    ],
)
def test_a_bad_override_is_named(optimizer, overrides, message):
    with pytest.raises(ValueError, match=message):
        optimizer.apply_gradient({}, None, {}, **overrides)


@pytest.mark.parametrize(
    ("grads", "message"),
    [
        ({"words": GRADS["words"]}, "shift"),
        (GRADS | {"more": np.ones(2)}, "more"),
        (GRADS | {"shift": np.ones(3)}, "shift"),
        (GRADS | {"words": np.ones(2)}, "words"),
        (GRADS | {"shift": {"a": np.ones(2)}}, "shift"),
    ],
)
def test_a_mismatched_tree_is_named_and_changes_nothing(default, grads, message):
    optimizer = optim.Adam()
    with pytest.raises(ValueError, match=message):
        optimizer.create(start()).apply_gradient(grads)
    variables = {path: ng.variable(initial_value=np.ones(x.shape)) for path, x in start().items()}
    with pytest.raises(ValueError, match=message):
        optimizer.update(variables, grads)
    assert {path: x.value for path, x in optimizer.vars().items()} == {"step": 0}
    assert all((x.value == 1).all() for x in variables.values())


def test_the_state_of_another_optimizer_is_refused(default):
    with pytest.raises(ValueError, match="the state"):
        optim.Adam().apply_gradient(start(), optim.SGD().init_state(start()), GRADS)


@pytest.mark.parametrize("name", ["Nadam", "Shampoo", "SOAP", *NESTINGS])
def test_training_resumes_from_a_file(default, name, tmp_path):
    fresh = ALL[name].create(start())
    train = fresh.apply_gradient(GRADS)
    np.savez(tmp_path / "saved.npz", **optim.state_dict(train))
    with np.load(tmp_path / "saved.npz") as saved:
        restored = optim.restore_state(fresh, saved)

    assert_same(restored, train, rtol=0)
    assert_same(restored.apply_gradient(GRADS), train.apply_gradient(GRADS), rtol=0)


def test_the_keys_and_dtypes_of_a_state(default):
    train = optim.LossScale(optim.SOAP()).create({"a": [np.ones((2, 3), np.float16)]})
    slots = ["m", "v", "stats/0", "stats/1", "basis/0", "basis/1"]
    assert {key: x.dtype for key, x in optim.state_dict(train).items()} == {
        "target/a/0": np.float16,
        "state/step": np.int64,
        "state/shared/scale": np.float32,
        "state/shared/good_steps": np.int64,
        "state/inner/0/step": np.int64,
        **{f"state/inner/0/slots/a/0/{slot}": np.float32 for slot in slots},
    }


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"step": 0}, r"lacks \['slots/w/m'\]"),
        ({"step": 0, "slots/w/m": [0, 0], "more": 0}, r"extra \['more'\]"),
        ({"step": 0, "slots/w/m": [0]}, "'slots/w/m' has shape"),
        ({"step": 0.5, "slots/w/m": [0, 0]}, "'step' is 0.5"),
    ],
)
def test_a_bad_checkpoint_is_named(saved, message):
    with pytest.raises(ValueError, match=message):
        optim.restore_state(optim.Lion().init_state({"w": np.ones(2)}), saved)


@pytest.mark.parametrize("name", ["Adam", "Accumulate", "LossScale", "WeightNorm", "EMA"])
def test_an_empty_tree_is_legal(default, name):
    train = ALL[name].create({}).apply_gradient({})
    assert (train.target, train.state.step) == ({}, 1)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("name", ["Nesterov", "all four"])
def test_a_copy_goes_on_from_the_same_state_on_its_own(default, clone, name):
    variables = {k: ng.variable(dtype=np.float64, initial_value=x) for k, x in start().items()}
    optimizer = ALL[name].replace()
    optimizer.update(variables, GRADS)
    twins, twin = clone((variables, optimizer))

    twin.update(twins, GRADS)
    assert (optimizer.step.value, twin.step.value) == (1, 2)
    optimizer.update(variables, GRADS)
    for a, b in [(variables, twins), (optimizer.vars(), twin.vars())]:
        assert_same(*({path: x.value for path, x in part.items()} for part in (a, b)), rtol=0)


def test_a_train_state_goes_through_jit_scan_and_pickle(default):
    def run(train):
        return ng.scan(lambda t, _: (t.apply_gradient(t.target), None), train, length=3)[0]

    train = pickle.loads(pickle.dumps(ng.jit(run)(optim.SGD(0.5).create(np.array([8.0])))))
    assert (train.target, train.state.step) == (1, 3)
    assert train.apply_gradient(np.ones(1)).target == 0.5


def test_focus_freezes_the_rest_and_hyper_params_are_read_only(default):
    train = optim.SGD(1.0).create(start(), focus="shift").apply_gradient(GRADS)
    assert_array_equal(train.target["words"], start()["words"])
    assert_array_equal(train.target["shift"], start()["shift"] - GRADS["shift"])
    with pytest.raises(TypeError):
        train.optimizer.hyper_params["groups"] = ()


def test_an_optimizer_and_its_slots_are_freed(default):
    w, optimizer = ng.variable(initial_value=np.ones(3)), optim.Adam()
    optimizer.update([w], [np.ones(3)])
    references = [weakref.ref(x) for x in (w, optimizer, optimizer.get_slot(w, "m"))]
    del w, optimizer
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_the_count_is_made_before_the_slots_as_savers_keep_that_order():
    w, optimizer = ng.variable([]), optim.SGD(momentum=0.5)
    optimizer(w)
    assert optimizer.step.serial < optimizer.get_slot(w, "m").serial
