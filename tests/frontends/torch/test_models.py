"""Whole models train as they do in PyTorch."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.utils._pytree import tree_leaves

import ngraph as ng
import transformers as hf
from examples import fine_tune_torch
from ngraph.frontends.torch import load
from ngraph.frontends.torch.tensors import to_array

WORDS = 50
BERT = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4}
BERT |= {"num_hidden_layers": 2}


def text(batch, length):
    ids = torch.randint(2, WORDS, (batch, length))
    mask = (torch.arange(length) < torch.randint(1, length + 1, (batch, 1))).long()
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def unpadded(batch, length):
    ids = torch.randint(2, WORDS, (batch, length))
    return {"input_ids": ids, "labels": ids}


def images(batch, length):
    return {"pixel_values": torch.randn(batch, 3, 32, 32), "labels": torch.randint(2, (batch,))}


def exact_images(batch, length):
    """In float32, rounding flips a ReLU now and then, and a small network's gradient jumps."""
    return images(batch, length) | {"pixel_values": torch.randn(batch, 3, 32, 32).double()}


def sequences(batch, length):
    return {"input": torch.randn(batch, length, 8)}


def pairs(batch, length):
    padding = torch.arange(length) > torch.randint(length, (batch, 1))
    return {
        "src": torch.randn(batch, length, 8),
        "tgt": torch.randn(batch, length + 2, 8),
        "tgt_mask": nn.Transformer.generate_square_subsequent_mask(length + 2),
        "src_key_padding_mask": padding,
        "memory_key_padding_mask": padding,
        "tgt_is_causal": True,
    }


def without_dropout(kind, config, **settings):
    config = config(**settings)
    for name, value in config.to_dict().items():
        if "drop" in name and isinstance(value, float):
            setattr(config, name, 0.0)
    return kind(config).to(config.dtype)


def from_hub(kind, config, **settings):
    return lambda: without_dropout(kind, config, **settings)


MODELS = {
    "gpt2": (
        from_hub(
            hf.GPT2LMHeadModel, hf.GPT2Config, vocab_size=WORDS, n_embd=16, n_layer=2, n_head=2
        ),
        unpadded,
    ),
    "llama": (
        from_hub(
            hf.LlamaForCausalLM, hf.LlamaConfig, vocab_size=WORDS, num_key_value_heads=2, **BERT
        ),
        text,
    ),
    "bert": (from_hub(hf.BertForMaskedLM, hf.BertConfig, vocab_size=WORDS, **BERT), text),
    "vit": (
        from_hub(hf.ViTForImageClassification, hf.ViTConfig, image_size=32, patch_size=8, **BERT),
        images,
    ),
    "resnet": (
        from_hub(
            hf.ResNetForImageClassification,
            hf.ResNetConfig,
            embedding_size=8,
            hidden_sizes=[16, 32],
            depths=[1, 2],
            dtype=torch.float64,
        ),
        exact_images,
    ),
    "t5": (
        from_hub(
            hf.T5ForConditionalGeneration,
            hf.T5Config,
            vocab_size=WORDS,
            d_model=16,
            d_kv=4,
            d_ff=24,
            num_heads=2,
            num_layers=1,
            decoder_start_token_id=0,
        ),
        text,
    ),
    "mixtral": (
        from_hub(
            hf.MixtralForCausalLM, hf.MixtralConfig, vocab_size=WORDS, num_key_value_heads=2, **BERT
        ),
        text,
    ),
    "lstm": (lambda: nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True), sequences),
    "gru": (lambda: nn.GRU(8, 6, 2), sequences),
    "transformer": (lambda: nn.Transformer(8, 2, 1, 1, 16, 0.0, batch_first=True), pairs),
}


def loss_of(output):
    if isinstance(output, dict):
        return output["loss"]
    return sum(((y - 0.5) ** 2).mean() for y in tree_leaves(output))


def assert_same_outputs(model, original, batch):
    expected, actual = original(**batch), model(**batch)
    if isinstance(expected, dict):
        expected = {name: x for name, x in expected.items() if not isinstance(x, hf.Cache)}
        assert type(actual) is dict
        assert list(actual) == list(expected)
    for x, y in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert_allclose(x, to_array(y), 1e-3, 1e-4)


def assert_trains_alike(original, batches, dynamic):
    model = load(original, kwargs=batches[0], dynamic=dynamic)
    settings = {name: x for name, x in batches[0].items() if not torch.is_tensor(x)}
    ours, theirs = (
        ng.optim.SGD(0.02, momentum=0.9),
        torch.optim.SGD(original.parameters(), 0.02, 0.9),
    )
    weights, traces = model.train_vars(), []

    @ng.jit(dynamic=bool(dynamic))
    def step(batch):
        traces.append(1)
        gradients, loss = ng.grad(
            lambda: loss_of(model(**batch, **settings)), weights, return_value=True
        )()
        ours.update(weights, gradients)
        return loss

    assert list(weights) == [name for name, x in original.named_parameters() if x.requires_grad]
    for batch in batches:
        theirs.zero_grad()
        (expected := loss_of(original(**batch))).backward()
        theirs.step()
        tensors = {name: x for name, x in batch.items() if name not in settings}
        assert_allclose(step(tensors), expected.item(), 1e-3)
    for mode in (False, True):
        assert_same_outputs(model.train(mode), original.train(mode), batches[0])
    for (name, x), (own, y) in zip(
        model.state_dict().items(), original.state_dict().items(), strict=True
    ):
        assert name == own
        torch.testing.assert_close(x, y, rtol=1e-3, atol=1e-4)
    return len(traces)


@pytest.fixture(autouse=True)
def _same_tensors():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", MODELS)
def test_ten_steps_and_then_both_modes(name):
    make, draw = MODELS[name]

    assert assert_trains_alike(make(), [draw(4, 7) for _ in range(10)], None) == 1


@pytest.mark.parametrize("name", ["llama", "bert", "resnet", "lstm"])
def test_one_trace_serves_any_batch_and_length(name):
    make, draw = MODELS[name]
    batches = [draw(*lengths) for lengths in [(3, 7), (2, 19), (5, 3), (4, 4)]]
    dynamic = {"pixel_values": [0], "labels": [0]} if draw is exact_images else True

    assert assert_trains_alike(make(), batches, dynamic) == 1


@pytest.mark.parametrize("name", ["gpt2", "resnet", "transformer"])
def test_torch_compile_trains_alike(name):
    make, draw = MODELS[name]
    eager = make()
    twin = copy.deepcopy(eager)
    torch.compiler.reset()
    models = eager, torch.compile(twin, backend="ngraph")
    optimizers = [torch.optim.SGD(model.parameters(), 0.02, 0.9) for model in models]
    for batch in [draw(4, 7) for _ in range(4)]:
        losses = [loss_of(model(**batch)) for model in models]
        for loss, optimizer in zip(losses, optimizers):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        torch.testing.assert_close(*losses, rtol=1e-3, atol=0)

    torch.testing.assert_close(twin.state_dict(), eager.state_dict(), rtol=1e-3, atol=1e-4)


def test_the_example_saves_a_model_that_has_learnt(tmp_path):
    fine_tune_torch.main(str(tmp_path))
    model = hf.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    tokenizer = hf.AutoTokenizer.from_pretrained(tmp_path)

    for texts in fine_tune_torch.BATCHES:
        logits = model(**tokenizer([*texts], padding=True, return_tensors="pt")).logits
        assert np.argmax(to_array(logits), 1).tolist() == [*texts.values()]


@pytest.mark.parametrize("page", ["README.md", "docs/pytorch.md"])
def test_the_code_in_the_docs_trains(page):
    make, draw = MODELS["gpt2"]
    names = {"ng": ng, "original": make(), "batch": draw(3, 7)}
    before = names["original"](**names["batch"]).loss
    text = (Path(__file__).parents[3] / page).read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"^```py\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)), names)

    if page == "README.md":
        assert names["model"].copy_to()(**names["batch"]).loss < before
    else:
        assert all(x.grad is not None for x in names["original"].parameters())
