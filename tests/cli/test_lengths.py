"""One compilation serves every batch and every prompt, with the results of fixed lengths."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph.cli import checkpoints
from ngraph.cli.generate import scorer
from ngraph.cli.main import main
from ngraph.cli.model import Model
from ngraph.cli.recipe import Recipe
from ngraph.cli.recipes import RECIPES, gpt
from ngraph.data.coding import Coding
from ngraph.frontends import neon
from ngraph.transformers import Transformer

BY_NAME = {recipe.name: recipe for recipe in RECIPES}
SMALL = "--width", 8, "--depth", 1, "--dropout", 0
# Each leaves a short last batch. The tests of the digits and of the text have one too.
RUNS = {
    "logreg": (),
    "mlp": SMALL,
    "convnet": (*SMALL, "--data", "images.npz", "--batch-size", 12),
    "resnet": (*SMALL, "--data", "images.npz", "--batch-size", 12),
    "char-lstm": (*SMALL, "--data", "long.txt", "--context", 3, "--batch-size", 500),
    "gpt": (*SMALL, "--data", "long.txt", "--context", 3, "--batch-size", 500),
}


@pytest.fixture
def compiled(monkeypatch):
    """The number of parameters of each computation that is compiled, if it has any."""
    counts, compile = [], Transformer._compiled

    def counted(self, computation, *more, **named):
        counts.extend(filter(None, [len(computation.parameters)]))
        return compile(self, computation, *more, **named)

    monkeypatch.setattr(Transformer, "_compiled", counted)
    return counts


def run(recipe, *arguments):
    assert main(list(map(str, arguments)), [recipe]) == 0


def progress(path):
    return ng.load(path, {}, strict=False)["progress"]


@pytest.mark.parametrize(
    "backend_name", ["numpy", pytest.param("cpu", marks=pytest.mark.slow)], ids=str
)
@pytest.mark.parametrize("name", RUNS)
def test_one_step_and_one_test_serve_all_batches(ngraph, compiled, name, backend_name):
    Path("long.txt").write_text("abcb" * 1000)
    flags = "train", name, *RUNS[name], "--epochs", 1, "--optimizer", "sgd", "-b", backend_name

    run(BY_NAME[name], *flags, "--checkpoint", "open.npz")
    assert compiled == [2, 1]

    run(dataclasses.replace(BY_NAME[name], open_batch=False), *flags, "--checkpoint", "fixed.npz")
    assert compiled[2:] == [2, 2, 1]
    found, expected = progress("open.npz"), progress("fixed.npz")
    assert_allclose(found["curve"], expected["curve"], rtol=1e-5)
    assert found["epochs"][0] == pytest.approx(expected["epochs"][0], rel=1e-5)


def test_predictions_are_neither_padded_nor_compiled_again(default, compiled, monkeypatch):
    model = Model(BY_NAME["logreg"], {"dtype": "float32"}, Coding([3], ["a", "b"]))
    x = np.random.default_rng(0).normal(size=(300, 3))
    [matrix] = [w.value for w in model.network.vars().values() if w.ndim == 2]
    sizes, inputs = [], model.inputs
    monkeypatch.setattr(model, "inputs", lambda batch: sizes.append(len(batch)) or inputs(batch))

    for count in (300, 7):
        found = np.concatenate(list(model.logits(x[:count])))
        assert_allclose(found, x[:count] @ matrix.T, atol=1e-6)

    assert sizes == [128, 128, 44, 7]
    assert compiled == [1]


@pytest.mark.parametrize("batch_size", [16, 13], ids=["8 left", "1 left"])
def test_a_run_that_resumes_at_its_short_batch_ends_bit_for_bit(ngraph, monkeypatch, batch_size):
    flags = "mlp", "--data", "table.csv", "--target", "kind", "--dropout", 0.3, "--epochs", 2
    flags += "--batch-size", batch_size, "--checkpoint-every", 1
    save = checkpoints.save

    def save_each(path, training):
        save(Path(f"{path.stem}-{training.progress.step}.npz"), training)

    monkeypatch.setattr(checkpoints, "save", save_each)
    whole, last = 40 // batch_size, 2 * (40 // batch_size + 1)
    ngraph.train(*flags, "--checkpoint", "whole.npz")
    ngraph.train(*flags, "--resume", f"whole-{whole}.npz", "--checkpoint", "resumed.npz")

    with np.load(f"whole-{last}.npz") as expected, np.load(f"resumed-{last}.npz") as found:
        assert all(found[key].tobytes() == expected[key].tobytes() for key in expected)


def test_a_recipe_that_needs_the_length_of_its_batch_gets_it(ngraph):
    seen = []

    class Own(ng.Module):
        def __init__(self, outputs):
            self.head = neon.Affine(0, axes=outputs)

        def __call__(self, x):
            seen.append(len(x.axes.batch_axis()))
            return self.head(x)

    own = Recipe("own", Own, "vectors", 1, 16, 0.1, fewest_steps=1)
    run(own, "train", "own", "--data", "table.csv", "--target", "kind", "-b", "numpy")

    # One example makes the weights. Then come the 40 to train on, and the 10 to test.
    assert seen == [1, 8, 16, 10]


def text_model(recipe, context, dtype="float32"):
    settings = {"width": 8, "depth": 2, "dropout": 0.5, "context": context, "dtype": dtype}
    model = Model(recipe, settings, Coding([context], list("abcde")))
    for weight in model.network.vars().values():
        weight.value = np.random.normal(0, 0.5, weight.axes.lengths)
    return model


def plain_logits(model, ids):
    [context] = model.coding.shape
    window = ids[-context:]
    padded = np.array([window + [0] * (context - len(window))], np.int32)
    return next(model.logits(padded))[0, len(window) - 1]


def assert_continues(model, score, ids, prompt, tolerance=1e-5):
    for end in range(prompt, len(ids)):
        assert_allclose(score(ids[:end]), plain_logits(model, ids[:end]), atol=tolerance)


@pytest.mark.parametrize(
    ("context", "prompt"), [(6, 1), (6, 2), (6, 4), (6, 6), (6, 9), (1, 1), (2, 1)]
)
@pytest.mark.parametrize("name", ["char-lstm", "gpt"])
def test_the_past_gives_the_logits_of_the_last_window(compiled, name, context, prompt):
    with ng.transformers.allocate_transformer("numpy").as_default():
        model = text_model(BY_NAME[name], context)
        paths = list(model.network.vars())

        assert_continues(model, scorer(model), list(np.random.randint(5, size=12)), prompt)

        # The other compilation is that of the plain window.
        assert len(compiled) == 2
        assert list(model.network.vars()) == paths


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("bfloat16", 2**-5)])
@pytest.mark.parametrize("name", ["char-lstm", "gpt"])
def test_the_past_is_kept_in_the_models_dtype(name, dtype, tolerance):
    with ng.transformers.allocate_transformer("numpy").as_default():
        model = text_model(BY_NAME[name], 4, dtype)
        assert_continues(model, scorer(model), [3, 1, 4, 1, 0, 2, 2], 1, tolerance)


@pytest.mark.parametrize("name", ["char-lstm", "gpt"])
def test_a_step_within_the_window_computes_two_characters(name):
    with ng.transformers.allocate_transformer("numpy").as_default():
        score, lengths = scorer(text_model(BY_NAME[name], 6)), []
        step = score._step
        score._step = lambda new, start: lengths.append(new.shape[1]) or step(new, start)
        for end in range(3, 9):
            score([1] * end)

    assert lengths == [3, 2, 2, 2, 6, 6]


def changed(recipe, change):
    def build(outputs, example, **sizes):
        network = recipe.build(outputs, example, **sizes)
        change(network)
        return network

    return dataclasses.replace(recipe, build=build)


def test_a_block_that_is_applied_twice_has_two_pasts():
    with ng.transformers.allocate_transformer("numpy").as_default():
        model = text_model(changed(gpt.RECIPE, lambda x: x.blocks.append(x.blocks[0])), 6)
        assert_continues(model, scorer(model), [3, 1, 4, 1, 0, 2, 2], 1)


def test_a_layer_that_looks_ahead_has_no_past(default):
    both_ways = ng.nn.LSTM(32, 4, bidirectional=True)
    model = text_model(changed(BY_NAME["char-lstm"], lambda x: setattr(x, "lstm", both_ways)), 6)

    with pytest.raises(ValueError, match="leave takes_past out"):
        scorer(model)([1, 2])


@pytest.mark.parametrize("name", ["char-lstm", "gpt"])
def test_a_seed_gives_the_text_of_a_recipe_without_a_past(ngraph, capsys, compiled, name):
    class Plain(BY_NAME[name].build):
        def __call__(self, characters):
            return super().__call__(characters)

    plain = dataclasses.replace(BY_NAME[name], build=Plain, open_batch=False, takes_past=False)
    flags = "--data", "text.txt", "--width", 8, "--context", 12, "--epochs", 20, "--lr", 0.03
    ngraph.train(name, *flags, "-b", "numpy", "--checkpoint", "run.npz")
    saved = Path("run.npz").read_bytes()

    for prompt in ("", "abcba"):
        command = "generate", "run.npz", "--prompt", prompt, "--length", 40, "--temperature", 1.5
        compiled.clear()
        found = ngraph(*command)
        assert len(compiled) == 1
        run(plain, *command, "-b", "numpy")
        assert found == capsys.readouterr().out
        assert set(found) == set("abc\n")
    assert Path("run.npz").read_bytes() == saved
