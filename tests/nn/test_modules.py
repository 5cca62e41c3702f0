"""What holds for a whole model: its state, copies, files, open lengths and compiled code."""

import copy
import inspect
import pickle
import re
from collections import Counter

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import nn
from ngraph.frontends.onnx import export
from ngraph.optim import SGD

IDS = np.array([[0, 1, 4], [2, 2, 3]])


def tied(nn):
    """A model whose first and last layers share their weight."""

    class Transpose(nn.Module):
        def forward(self, x):
            return x.swapaxes(1, 2)

    layers = nn.Embedding(5, 4), Transpose(), nn.BatchNorm1d(4), Transpose(), nn.Linear(4, 5)
    layers[-1].weight = layers[0].weight
    return nn.Sequential(*layers)


def assert_same_state(found, wanted):
    assert list(found) == list(wanted)
    for name, value in wanted.items():
        assert_array_equal(found[name], value, strict=True)


@pytest.fixture
def model():
    with ng.transformers.allocate_transformer("numpy").as_default():
        model = nn.Sequential(nn.Embedding(5, 4), nn.BatchNorm1d(3), nn.Linear(4, 5))
        model[2].weight = model[0].weight
        model(IDS)
        yield model


def test_names_and_members(model):
    statistics = ["1.running_mean", "1.running_var", "1.num_batches_tracked"]
    assert list(model.state_dict()) == [
        "0.weight",
        "1.weight",
        "1.bias",
        *statistics,
        "2.weight",
        "2.bias",
    ]
    assert list(dict(model.named_parameters())) == ["0.weight", "1.weight", "1.bias", "2.bias"]
    assert list(dict(model.named_buffers())) == statistics
    outer = nn.ModuleDict({"body": model})
    assert list(dict(outer.named_modules())) == ["", "body", "body.0", "body.1", "body.2"]
    assert outer.get_submodule("body.1") is model[1]
    with pytest.raises(AttributeError, match="Sequential has no '3'"):
        outer.get_submodule("body.3")
    visited = []
    assert outer.apply(visited.append) is outer
    assert visited == [*model, model, outer]


def test_a_buffer_that_is_not_persistent_is_cast_but_not_saved(model):
    model.register_buffer("mask", np.ones(2), persistent=False)
    assert "mask" not in model.state_dict()
    assert model.to(np.float16).mask.dtype == np.float16


def test_requires_grad_freezes(model):
    model[0].weight.requires_grad = False
    model[1].requires_grad_(False)
    assert list(model.train_vars()) == ["2/bias"]
    assert [x.requires_grad for x in model.parameters()] == [False, False, False, True]
    assert len(model.requires_grad_().train_vars()) == 4
    with pytest.raises(ValueError, match="which is no variable"):
        model[1].running_mean.requires_grad = True


def test_a_weight_is_not_silently_replaced_by_an_array(model):
    with pytest.raises(TypeError, match=r"set `bias\.value`"):
        model[2].bias = np.zeros(5)
    with pytest.raises(AttributeError, match="use its `value`"):
        model[2].bias.data = np.zeros(5)


def test_devices_other_than_the_cpu_are_refused(model):
    assert model.to("cpu")[2].bias.dtype == np.float32
    assert model.to("cpu", "float64")[2].bias.dtype == np.float64
    for mistake in (lambda: model.to("cuda:0"), lambda: nn.Linear(1, 1, device="cuda:0")):
        with pytest.raises(NotImplementedError, match="does not support device='cuda:0'"):
            mistake()


def test_tied_weights_need_one_of_their_names_and_the_count_of_batches_none(model):
    state = {name: value + 1 for name, value in model.state_dict().items()}
    given = {k: x for k, x in state.items() if k not in ("0.weight", "1.num_batches_tracked")}
    assert model.load_state_dict(given) == ([], [])
    assert_same_state(model.state_dict(), state | {"1.num_batches_tracked": np.array(1)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"2.bias": None}, "no value for '2.bias'"),
        ({"3.bias": np.zeros(5)}, "no place for '3.bias'"),
        ({"2.bias": np.zeros(1)}, r"'2.bias' has shape \(5,\), but was given \(1,\)"),
        ({"2.bias": np.full(5, 1e300)}, "'2.bias' is float32, which cannot hold 1e"),
        ({"2.bias": np.array(list("abcde"))}, "'2.bias' must hold numbers"),
        ({"1.num_batches_tracked": 0.5}, "is int64, which cannot hold 0.5"),
        ({"2.weight": np.zeros((5, 4))}, "'0.weight' and '2.weight' are one tensor"),
    ],
)
def test_a_bad_state_dict_changes_nothing(model, change, message):
    before = model.state_dict()
    given = {name: value + 1 for name, value in before.items()} | change
    with pytest.raises(ValueError, match=message):
        model.load_state_dict({name: x for name, x in given.items() if x is not None})
    assert_same_state(model.state_dict(), before)


def test_a_lenient_load_reports_the_other_names(model):
    keys = model[2].load_state_dict({"bias": np.arange(5), "gain": 1}, strict=False)
    assert (keys.missing_keys, keys.unexpected_keys) == (["weight"], ["gain"])
    assert model[2].bias.value.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_a_cast_keeps_values_ties_and_frozen_variables(model, dtype):
    before, old, predict = model.freeze("1").state_dict(), model[0].weight, ng.jit(model.eval())
    predict(IDS)
    model.astype(dtype)
    cast = {k: x.astype(dtype) if x.dtype.kind == "f" else x for k, x in before.items()}
    assert_same_state(model.state_dict(), cast)
    assert list(model.train_vars()) == ["0/weight", "2/bias"]
    assert model[0].weight is model[2].weight
    assert predict(IDS).dtype == model.train()(IDS).dtype == dtype
    with pytest.raises(ValueError, match="was replaced when its module was cast"):
        old + 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_the_same_state_and_ties_in_storage_of_its_own(model, duplicate):
    before, twin = model.state_dict(), duplicate(model.eval().freeze("1"))
    assert_same_state(twin.state_dict(), before)
    assert_array_equal(twin(IDS), model(IDS))
    assert twin[0].weight is twin[2].weight
    assert list(twin.train_vars()) == ["0/weight", "2/bias"]
    twin.train()(IDS)
    nn.init.zeros_(twin[0].weight)
    assert_same_state(model.state_dict(), before)


@pytest.mark.parametrize("name", ["model.npz", "model.safetensors"])
def test_a_checkpoint_restores_a_trained_model(tmp_path, name):
    with ng.transformers.allocate_transformer("numpy").as_default():
        model, other = tied(nn), tied(nn)
        weights = model.train_vars()
        SGD(0.1).update(weights, ng.grad(lambda ids: (model(ids) ** 2).mean(), weights)(IDS))
        ng.save(tmp_path / name, model)
        ng.load(tmp_path / name, other)
        assert other[2].num_batches_tracked.value == 1
        assert_same_state(other.state_dict(), model.state_dict())


def convnet():
    return nn.Sequential(
        nn.Conv1d(2, 4, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm1d(4),
        nn.Dropout1d(0.0),
        nn.ConvTranspose1d(4, 4, 4, 2, 1, groups=2),
        nn.GroupNorm(2, 4),
        nn.Conv1d(4, 2, 3, 2, 1),
        nn.InstanceNorm1d(2),
    )


@pytest.mark.parametrize(
    ("make", "given"),
    [
        (convnet, lambda n: np.random.normal(size=(n, 2, n + 3)).astype(np.float32)),
        (
            lambda: nn.Sequential(*tied(nn), nn.LayerNorm(5), nn.RMSNorm(5)),
            lambda n: np.random.randint(0, 5, (n, n + 3)),
        ),
    ],
)
def test_one_trace_serves_all_lengths(make, given):
    with ng.transformers.allocate_transformer("numpy").as_default():
        model, traces = make().astype(np.float64), []
        slopes = ng.grad(lambda x: ng.sin(model(x)).sum(), model[0].weight)
        step = ng.jit(lambda x: traces.append(1) or slopes(x), dynamic=True)
        for x in map(given, (4, 6, 9)):
            assert_allclose(step(x), slopes(x), rtol=1e-9, atol=1e-12)
        assert len(traces) == 1


def test_onnx_runtime_runs_an_export():
    with ng.transformers.allocate_transformer("numpy").as_default():
        model = convnet().append(nn.Dropout()).append(nn.Linear(5, 3))
        x = np.random.normal(size=(3, 2, 5)).astype(np.float32)
        model(x)
        session = onnxruntime.InferenceSession(export(model.eval(), [x]).SerializeToString())
        [y] = session.run(None, {session.get_inputs()[0].name: x})
        assert_allclose(y, model(x), atol=1e-5)


def test_repr():
    class Block(nn.Module):
        def __init__(self):
            self.gain = nn.Parameter(np.ones(3))
            self.body = nn.Sequential(nn.Conv1d(3, 8, 3, 2, bias=False), nn.BatchNorm1d(8, 0.001))
            self.heads = [nn.Linear(8, 2), nn.Dropout(), nn.LayerNorm(2, elementwise_affine=False)]

    assert repr(Block()).splitlines() == [
        "Block(",
        "  gain: float32[3]",
        "  (body): Sequential(",
        "    (0): Conv1d(in_channels=3, out_channels=8, kernel_size=(3,), stride=(2,), bias=False)",
        "    (1): BatchNorm1d(num_features=8, eps=0.001)",
        "  )",
        "  (heads.0): Linear(in_features=8, out_features=2)",
        "  (heads.1): Dropout(p=0.5)",
        "  (heads.2): LayerNorm(normalized_shape=(2,), elementwise_affine=False, bias=False)",
        ")",
    ]


def test_layers_need_no_more_kernels_than_their_formulas():
    conv, norm, head = nn.Conv2d(16, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.Linear(16, 8)

    def layered(x):
        return ng.sin(head(ng.relu(norm(conv(x))).mean(axis=(2, 3)))).sum()

    def by_hand(x):
        x = ng.conv(x, conv.weight, padding=1)
        mean, variance = x.mean(axis=(0, 2, 3)), x.var(axis=(0, 2, 3))
        norm.running_mean += 0.1 * (mean - norm.running_mean)
        norm.running_var += 0.1 * (variance * (2048 / 2047) - norm.running_var)
        norm.num_batches_tracked += 1
        mean, variance, gain, shift = (
            v[:, None, None] for v in (mean, variance, norm.weight, norm.bias)
        )
        x = ng.relu((x - mean) * ng.rsqrt(variance + 1e-5) * gain + shift)
        return ng.sin(x.mean(axis=(2, 3)) @ head.weight.T + head.bias).sum()

    def passes_over_images(loss):
        step = ng.jit(ng.grad(loss, nn.ModuleList([conv, norm, head]).train_vars()))
        explained = str(step.explain(np.zeros((8, 16, 16, 16), np.float32)))
        return re.findall(r"^kernel \d+: (\S+) .*16x16", explained, re.MULTILINE)

    with ng.transformers.allocate_transformer("cpu").as_default():
        ours, wanted = map(passes_over_images, (layered, by_hand))
    assert ours.count("winograd") == 2
    assert len(ours) <= len(wanted)
    assert Counter("+".join(ours).split("+")) <= Counter("+".join(wanted).split("+"))


def test_a_changed_setting_of_a_layer_is_traced_again(default):
    layer, x = nn.LeakyReLU(0.5), np.float32([-2])
    jitted = ng.jit(nn.Sequential(layer))
    assert jitted(x) == -1

    layer.negative_slope = 0.25

    assert jitted(x) == -0.5


def test_the_ops_of_a_layer_in_a_container_carry_the_line_that_made_it():
    layer, line = nn.Tanh(), inspect.currentframe().f_lineno

    assert nn.Sequential(nn.Sequential(layer))(np.ones(2)).source.line == line


def test_settings_of_any_type_and_in_a_subclass_are_traced_again(default):
    class Own(nn.CrossEntropyLoss):
        pass

    loss, batch = Own(reduction="sum"), (np.zeros((1, 2), np.float32), np.array([1]))
    jitted = ng.jit(loss)
    first = jitted(*batch)
    loss.label_smoothing, loss.weight = np.float32(0), np.float32([1, 9])

    assert jitted(*batch) == pytest.approx(9 * first)


def test_an_optimizer_leaves_a_frozen_parameter_alone(default):
    model = nn.Sequential(nn.Linear(1, 1)).freeze("0.weight")
    before, weights = model.state_dict(), model.parameters()

    ng.optim.SGD(1.0).update(weights, [np.ones((1, 1), np.float32), np.ones(1, np.float32)])

    assert model[0].weight.value == before["0.weight"]
    assert model[0].bias.value == before["0.bias"] - 1


def test_a_loss_that_was_built_before_grad_draws_a_warning(default):
    layer = nn.Linear(1, 1)
    loss = layer(np.ones(1)).sum()

    with pytest.warns(UserWarning, match="compute the loss inside the function"):
        ng.grad(lambda: loss, layer.train_vars())()


def test_no_weight_drops_out_of_a_module():
    module = nn.Module()
    module.register_buffer("late", None)
    module.late = np.ones(2)

    assert list(module.state_dict()) == ["late"]
    with pytest.raises(TypeError, match=r"must be an nn\.Parameter"):
        module.register_parameter("p", np.ones(2))


@pytest.mark.slow
def test_pytorchs_own_layers_and_parameters_are_refused():
    import torch

    for member in (torch.nn.Parameter(torch.ones(1)), [torch.nn.Linear(1, 1)]):
        with pytest.raises(TypeError, match="would hold PyTorch's weights"):
            nn.Module().member = member
