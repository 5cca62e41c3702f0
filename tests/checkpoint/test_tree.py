import json

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import optim


class Net(ng.Module):
    def __init__(self, seed=0):
        random = np.random.default_rng(seed)
        self.layers = [{"w": ng.variable(initial_value=random.normal(size=(3, 2)))}]
        self.bias = ng.variable(initial_value=random.normal(size=2))

    def loss(self):
        return ng.square(ng.tanh(self.layers[0]["w"] + self.bias)).sum()


def trainer(net, opt):
    return ng.jit(lambda: opt.update(net.train_vars(), ng.grad(net.loss, net.train_vars())()))


def values(module):
    return {path: x.value.tolist() for path, x in module.vars().items()}


@pytest.fixture
def path(tmp_path):
    ngt.set_transformer_factory(ngt.make_transformer_factory("numpy"))
    yield tmp_path / "run.npz"
    ngt.set_transformer_factory(None)


OPTIMIZERS = {
    "adam": lambda: optim.Adam(0.1),
    "shampoo": lambda: optim.Shampoo(0.1),
    "adafactor": lambda: optim.Adafactor(0.1, min_dim_size_to_factor=2),
    "loss scale": lambda: optim.LossScale(optim.Adam(0.1)),
    "nested": lambda: optim.EMA(optim.Accumulate(optim.WeightNorm(optim.Adam(0.1)), 2), 0.5),
    "groups": lambda: optim.MultiOptimizer(
        [("layers/*", optim.WeightNorm(optim.Adam(0.1))), ("bias", optim.EMA(optim.Adam(0.2)))]
    ),
}


@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_a_fresh_optimizer_gets_its_slots_and_goes_on_exactly(path, make):
    net, opt, copy, fresh = Net(), make(), Net(1), make()
    step = trainer(net, opt)
    for _ in range(3):
        step()
    ng.save(path, {"opt": opt, "net": net})

    ng.load(path, {"opt": fresh, "net": copy})

    assert values(fresh) == values(opt)
    resumed = trainer(copy, fresh)
    for _ in range(3):
        step(), resumed()
    assert values(copy) == values(net) and values(fresh) == values(opt)


def test_slots_are_keyed_by_path_when_the_optimizer_knew_only_names(path):
    def build():
        net = Net()
        net.opt = optim.Adam(0.1)
        return net

    net, copy = build(), build()
    ng.default_transformer().computation(net.opt(net.loss()))()
    ng.save(path, net)
    ng.load(path, copy)

    slots = {f"opt/slots/{p}/{slot}" for p in ("layers/0/w", "bias") for slot in "mv"}
    with np.load(path) as file:
        assert set(file) == {"__ngraph__", "layers/0/w", "bias", "opt/step"} | slots
    assert_array_equal(
        copy.opt.get_slot(copy.bias, "m").value, net.opt.get_slot(net.bias, "m").value
    )


def test_slots_without_their_variable_cannot_be_saved(path):
    net, opt = Net(), optim.Adam()
    opt(net.loss())

    with pytest.raises(ValueError, match="not in the tree"):
        ng.save(path, opt)


def test_extra_alone_can_be_read_without_touching_the_random_state(path):
    extra = {"epoch": 3, "classes": ["é", "=1+1", "\0"], "none": None}
    ng.save(path, Net(), extra | {"loss": np.float32(0.5)})
    np.random.seed(7)

    assert ng.load(path, {}, strict=False) == extra | {"loss": 0.5}
    assert np.random.rand() == np.random.RandomState(7).rand()


@pytest.mark.parametrize("seed", [None, 5])
def test_random_draws_go_on_from_the_checkpoint(path, seed):
    net, draw = Net(), ng.jit(lambda: ng.normal((4,)))
    ng.seed(seed)
    draw(), np.random.normal()
    ng.save(path, net)
    expected = draw().tolist(), np.random.normal()
    ng.seed(99)

    ng.load(path, net)

    assert (draw().tolist(), np.random.normal()) == expected


def test_strict_names_missing_and_unused_keys_and_changes_nothing(path):
    net, opt, other, sgd = Net(), optim.Adam(), Net(1), optim.SGD(0.1, momentum=0.9)
    trainer(net, opt)()
    ng.save(path, [net, opt])
    other.gain = ng.variable(initial_value=2.0)
    before = values(other)

    with pytest.raises(ValueError, match=r"run.npz.*missing '0/gain'.*unused.*bias/v'"):
        ng.load(path, [other, sgd])
    assert values(other) == before and list(sgd.vars()) == ["step"] and sgd.step.value == 0

    ng.load(path, [other], strict=False)
    assert values(other) == values(net) | {"gain": 2.0}


def storage(*axes, dtype=None, start=0):
    made = [ng.make_axis(length, name) for name, length in axes]
    return {"w": ng.variable(made, dtype, start)}


def test_named_axes_go_by_name_and_fresh_ones_by_position(path):
    array = np.arange(24).reshape(2, 2, 3, 2)
    ng.save(path, storage(("A", 2), ("B", 2), (None, 3), (None, 2), start=array))
    tree = storage((None, 3), ("B", 2), (None, 2), ("A", 2))
    positional = {"w": ng.variable(initial_value=np.zeros(array.shape))}

    ng.load(path, tree), ng.load(path, positional)

    assert_array_equal(tree["w"].value, array.transpose(2, 1, 3, 0))
    assert_array_equal(positional["w"].value, array)


@pytest.mark.parametrize(
    ("axes", "dtype", "cause"),
    [
        ([("A", 2), ("B", 4)], None, "shape"),
        ([("A", 2)], None, "shape"),
        ([("A", 3), ("B", 2)], None, "shape"),
        ([("A", 2), ("Z", 3)], None, "axes"),
        ([("A", 2), ("B", 3)], np.float64, "dtype"),
    ],
)
def test_a_mismatch_changes_no_storage(path, axes, dtype, cause):
    ng.save(path, [Net(), storage(("A", 2), ("B", 3))])
    net = Net(1)

    with pytest.raises(ValueError, match=rf"^cannot load .*run.npz: '1/w' has .*{cause}[^\n]*$"):
        ng.load(path, [net, storage(*axes, dtype=dtype)])
    assert values(net) == values(Net(1))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float64, np.uint64, bool])
def test_every_dtype_comes_back_and_plain_numpy_reads_it(backend, tmp_path, dtype):
    array = np.array([0, 1.5, 300]).astype(dtype)
    ng.save(tmp_path / "x", storage(("A", 3), dtype=dtype, start=array))
    tree = storage(("A", 3), dtype=dtype)

    ng.load(tmp_path / "x", tree)

    assert tree["w"].value.tobytes() == array.tobytes()
    with np.load(tmp_path / "x") as file:
        assert file["w"].tolist() == array.tolist()
        described = json.loads(str(file["__ngraph__"]))["tensors"]
    assert described == {"w": {"axes": ["A"], "dtype": np.dtype(dtype).name}}


@pytest.mark.parametrize(
    ("tree", "extra", "cause"),
    [
        (lambda: {"w": np.zeros(2)}, None, "'w' is a ndarray"),
        (lambda: {"__ngraph__": Net().bias}, None, "cannot be a key"),
        (lambda: {"a/b": Net().bias, "a": {"b": Net().bias}}, None, "two tensors"),
        (Net, {"classes": {1, 2}}, "not JSON"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_writing(path, tree, extra, cause):
    with pytest.raises(ValueError, match=cause):
        ng.save(path, tree(), extra)
    assert not list(path.parent.iterdir())


def test_values_trained_on_another_transformer_are_not_saved_as_initial_ones(path):
    net, other = Net(), ngt.make_transformer()
    other.set(net.bias, 4)

    with pytest.raises(ValueError, match="as_default"):
        ng.save(path, net)
    with other.as_default():
        ng.save(path, net)
    ng.load(path, net)
    assert net.bias.value.tolist() == [4, 4]
