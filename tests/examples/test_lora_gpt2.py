"""examples/lora_gpt2.py, on tiny random weights and on the published ones."""

import json
import logging
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from examples import lora_gpt2 as example
from ngraph import nn

WORDS = ["one", "two", "three", "four", "five", "six", "seven", "<end>"]
TINY = {"n_embd": 32, "n_head": 2, "n_layer": 2, "n_positions": 8}
TINY |= {"vocab_size": len(WORDS), "eos_token_id": WORDS.index("<end>")}
LINES = [
    "Captain's log: the kettle has left orbit.",
    "Captain's log: we met a comet, and it asked us for directions to the nearest library.",
    "Captain's log: no news.",
    "Captain's log: the crew voted to rename the moon, but could not agree on a name.",
    "Captain's log: soup again.",
    "Captain's log: the engine hums in B flat.",
    "Captain's log: our map turned out to be a tablecloth, which explains the stains.",
    "Captain's log: all is well, except for the goat.",
    "Captain's log: home soon.",
]


@pytest.fixture
def tiny(publish):
    """A random model, published as the real one is."""
    model = example.GPT2(TINY)
    model.wte.weight.value *= 0.25  # Large tied embeddings make a model repeat its last token.
    weights = {f"transformer.{name}": x for name, x in model.state_dict().items()}
    weights = {name: x.T.copy() if ".h." in name else x for name, x in weights.items()}
    weights["transformer.h.0.attn.bias"] = np.tri(8, dtype=np.float32)[None, None]
    vocabulary = {word: n for n, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "seven"},
    }
    (publish(example, TINY, weights) / "tokenizer.json").write_text(json.dumps(tokenizer))
    return model


@pytest.fixture
def recorded():
    with np.load(Path(__file__).with_name("recorded.npz")) as file:
        return dict(file)


def assert_only_adapters_changed(model, before):
    after = {name.replace("base_layer.", ""): x for name, x in model.state_dict().items()}
    for name, x in before.items():
        assert_array_equal(after.pop(name), x, name)
    # Each block has two adapted layers with two matrices each, and `lora_B` started as zeros.
    assert len(after) == 4 * len(model.h)
    assert all(".lora_" in name and x.any() for name, x in after.items())


def test_a_tiny_model_learns_a_file(tiny, tmp_path):
    text = "one two three\r\n\r\nfour five six seven one\r\n"
    (path := tmp_path / "lines.txt").write_bytes(text.encode("utf-8-sig"))

    losses, text = example.main([str(path), "--epochs", "160", "--prompt", "four"])

    assert losses[-1] < losses[0] / 4 and text == "four five six seven one"


def test_tuning_counts_each_token_once_and_changes_only_adapters(tiny):
    long = [7, 0, 1, 2, 3, 4, 5, 6, 0, 1]
    rows = [[7, 3, 7], [7, 0, 1, 2, 3, 4, 5, 6, 0], [0, 1, 7]]
    surprises = []
    for row in rows:
        logits = np.asarray(tiny(np.array([row[:-1]])))[0]
        surprises += [np.log(np.exp(x).sum()) - x[label] for x, label in zip(logits, row[1:])]
    model, _ = example.pretrained()

    [loss] = example.tune(model, [[7, 3], long], epochs=1)

    assert_allclose(loss, np.mean(surprises), rtol=1e-5)
    assert_only_adapters_changed(model, tiny.state_dict())


def test_the_cache_changes_no_token_and_generation_ends_with_the_context(tiny):
    for block in tiny.h:
        block.attn.c_attn.weight.value *= 8  # So that earlier tokens decide the next one.
    ids, tiny.end = [7, 2, 4], None
    while len(ids) <= tiny.context:
        ids.append(int(tiny(np.array([ids]))[0, -1].argmax()))

    assert len(set(ids[3:])) > 1 and example.generate(tiny, ids[:3], most=100) == ids[3:]


@pytest.mark.parametrize(
    ("content", "prompt", "message"),
    [
        (b" \n\n", "", "lines.txt has no text"),
        ("one".encode("utf-16"), "", "lines.txt as UTF-8"),
        (b"one", "one " * 8, "the prompt has 9 tokens, and the model takes 8"),
    ],
)
def test_bad_input_is_named(tiny, tmp_path, capsys, content, prompt, message):
    (path := tmp_path / "lines.txt").write_bytes(content)

    with pytest.raises(SystemExit):
        example.main([str(path), "--prompt", prompt])
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_logits_loss_and_continuation_are_those_of_transformers(recorded):
    model, tokenizer = example.pretrained()
    ids = example.encoded(str(recorded["prompt"]), tokenizer, model)

    logits = ng.jit(model)(np.array([ids]))[0]

    assert ids == recorded["ids"].tolist()
    assert_allclose(logits[:, ::100], recorded["gpt2_logits"], rtol=1e-5)
    loss = nn.functional.cross_entropy(logits[:-1], np.array(ids[1:]))
    assert_allclose(float(loss), recorded["loss"], rtol=1e-5)
    assert example.generate(model, ids, most=24) == recorded["continuation"].tolist()
    assert model.end not in example.encoded("<|endoftext|>", tokenizer, model)[1:]


@pytest.mark.slow
def test_the_published_model_learns_lines_in_few_traces(caplog):
    model, tokenizer = example.pretrained()
    before, texts = model.state_dict(), [example.encoded(x, tokenizer, model) for x in LINES]

    with caplog.at_level(logging.INFO, "ngraph.jit"):
        losses = example.tune(model, texts, epochs=10)

    # A batch of one row is traced by itself.
    [retrace] = caplog.messages
    assert "train again" in retrace and "lengths of 0 and 1" in retrace
    assert losses[-1] < losses[0] / 4
    assert_only_adapters_changed(model, before)
    new = example.generate(nn.merge_lora(model), [model.end], most=30)
    assert tokenizer.decode(new).startswith("Captain's log: ")
