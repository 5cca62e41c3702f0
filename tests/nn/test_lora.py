"""Low-rank adapters, against their formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph import nn
from ngraph.optim import SGD
from tests.nn.harness import drawn

X = drawn("x", (2, 3, 4)).astype(np.float32)


class Transposed(nn.Module):
    """As in GPT-2, its weight is `(inputs, outputs)`."""

    def __init__(self, inputs, outputs):
        self.weight = nn.Parameter(np.eye(inputs, outputs))
        self.bias = nn.Parameter(drawn("bias", (outputs,)))

    def forward(self, x):
        return x @ self.weight + self.bias


class Upright(Transposed):
    def forward(self, x):
        return x @ self.weight.T + self.bias


def trained(adapter):
    adapter.lora_B.weight.value = drawn("B", adapter.lora_B.weight.shape)
    return adapter


@pytest.mark.parametrize(
    "kind, outputs",
    [(nn.Linear, 4), (nn.Linear, 5), (Transposed, 4), (Transposed, 5), (Upright, 4)],
)
def test_starts_as_the_layer_adds_its_change_and_merges(kind, outputs):
    layer = kind(4, outputs)
    before = np.asarray(layer(X))
    adapter = nn.LoRA(layer, 2, 6, in_features=4, out_features=outputs)
    assert_array_equal(adapter(X), before)
    assert list(adapter.train_vars()) == ["lora_A/weight", "lora_B/weight"]

    a, b = (x.value for x in trained(adapter).train_vars().values())
    merged = adapter.merged()
    assert type(merged) is kind
    for changed in (adapter, merged):
        assert_allclose(changed(X), before + 3 * X @ a.T @ b.T, atol=1e-5)
    assert_array_equal(layer(X), before)


def test_a_step_trains_only_the_adapter(default):
    adapter = nn.LoRA(nn.Linear(4, 5), 2)
    before, sgd = adapter.state_dict(), SGD(0.5)
    slope = ng.grad(lambda x: adapter(x).sum(), adapter.train_vars())
    ng.jit(lambda x: sgd.update(adapter.train_vars(), slope(x)))(X)

    change = -0.5 * (X @ before["lora_A.weight"].T).sum((0, 1))
    for name, value in adapter.state_dict().items():
        assert_allclose(value, before[name] + (change if "B" in name else 0), atol=1e-5)


def test_dropout_acts_on_the_change_alone_and_only_in_training():
    adapter = trained(nn.LoRA(layer := nn.Linear(4, 5), 2, dropout=1.0))
    assert_array_equal(adapter(X), layer(X))
    assert_allclose(adapter.eval()(X), adapter.merged()(X), atol=1e-5)


def test_named_axes():
    adapter = trained(nn.LoRA(nn.Linear(4, 5), 2))
    y = adapter(ng.tensor(X.T, ["C", "REC", "N"]))
    assert_allclose(ng.positional(y).T, adapter(X), atol=1e-5)


def test_a_16_bit_layer_gets_float32_adapters():
    adapter = nn.LoRA(nn.Linear(4, 5, dtype="bfloat16"), 2)
    assert adapter.lora_A.weight.dtype == np.float32
    assert adapter(X).dtype == adapter.merged().weight.dtype == adapter.base_layer.weight.dtype


def test_a_parent_that_reads_the_weight_sees_the_change():
    adapter = trained(nn.LoRA(nn.Linear(4, 4), 2))
    assert_allclose(nn.functional.linear(X, adapter.weight, adapter.bias), adapter(X), atol=1e-5)


def test_adapting_the_output_of_attention_has_an_effect_on_a_function_jitted_before():
    layer = nn.MultiheadAttention(4, 2)
    with ng.transformers.allocate_transformer("numpy").as_default():
        attend = ng.jit(lambda x: layer(x, x, x)[0])
        before = attend(X)
        trained(nn.add_lora(layer, "out_proj", 2).out_proj)
        after = attend(X)

        assert abs(after - before).max() > 0.01
        assert type(nn.merge_lora(layer).out_proj) is nn.Linear
        assert_allclose(attend(X), after, atol=1e-5)


def test_globs_choose_layers_wherever_they_are_held():
    model = nn.Module()
    model.blocks = nn.ModuleList(nn.TransformerEncoderLayer(4, 2, 3) for _ in "ab")
    model.heads = {"a": [shared := nn.Linear(4, 2)], "b": shared}
    nn.add_lora(nn.add_lora(model, ["blocks.*.linear1", "heads"], 2), "blocks.1", 1)

    ranks = {name: x.rank for name, x in model.named_modules() if isinstance(x, nn.LoRA)}
    assert ranks == {
        "blocks.0.linear1": 2,
        "blocks.1.self_attn.out_proj": 1,
        "blocks.1.linear1": 2,
        "blocks.1.linear2": 1,
        "heads.a.0": 2,
    }
    assert model.heads["b"] is model.heads["a"][0]
    trainable = {f"{name}/lora_{side}/weight".replace(".", "/") for name in ranks for side in "AB"}
    assert set(model.train_vars()) == trainable


def test_a_glob_that_matches_nothing_changes_nothing():
    model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
    with pytest.raises(ValueError, match="layers='1' matches none"):
        nn.add_lora(model, ["0", "1"], 2)
    assert len(model.train_vars()) == 4


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: nn.LoRA(nn.Linear(4, 4), 0), "LoRA's rank"),
        (lambda: nn.LoRA(Transposed(4, 4), 2), "Transposed has no `in_features`"),
        (lambda: nn.LoRA(nn.Linear(4, 4), 2, out_features=1)(X), "out_features=1"),
        (
            lambda: nn.LoRA(nn.Identity(), 2, in_features=4, out_features=4).merged(),
            "no such matrix",
        ),
        (lambda: nn.merge_lora(nn.Linear(4, 4)), "holds no LoRA"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        mistake()
