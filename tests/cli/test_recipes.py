import csv
import errno
import io
import math
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from ngraph.cli.main import main
from ngraph.cli.recipe import Recipe
from ngraph.data import load_digits
from ngraph.frontends.neon import Affine

TABLE = ("--data", "table.csv", "--target", "kind")
TEXT = ("--data", "text.txt", "--width", 16, "--depth", 1, "--context", 6, "--batch-size", 59)
QUICK = ("--epochs", 1, "-b", "numpy")


def predictions(ngraph, *arguments):
    rows = csv.DictReader(io.StringIO(ngraph("predict", "run.npz", *arguments)))
    return [row["prediction"] for row in rows]


def test_the_digits_are_predicted_as_they_were_tested(ngraph):
    outcome = ngraph.train("logreg", "--epochs", 2, "--checkpoint", "run.npz")
    found = np.array(predictions(ngraph), int)
    assert np.mean(found == load_digits().test.labels) == outcome["test_accuracy"] > 0.9


@pytest.mark.parametrize("recipe", ["convnet", "resnet"])
def test_image_recipes_learn_and_predict(ngraph, recipe):
    data = ("--data", "images.npz", "-b", "numpy")
    options = ("--width", 4, "--depth", 1, "--epochs", 20, "--batch-size", 18, "--lr", 0.02)
    assert ngraph.train(recipe, *data, *options, "--checkpoint", "run.npz")["test_accuracy"] == 1
    assert predictions(ngraph, *data) == [str(n % 2) for n in range(43)]
    assert "takes (5, 6, 3)" in ngraph.error("predict", "run.npz")


@pytest.mark.parametrize("recipe", ["char-lstm", "gpt"])
def test_text_recipes_learn_and_generate(ngraph, recipe):
    options = ("--epochs", 120, "--lr", 0.02, "--checkpoint", "run.npz")
    outcome = ngraph.train(recipe, *TEXT, *options)
    # What follows b depends on the character before, so no bigram model is below log(2) / 2.
    assert outcome["test_loss"] < math.log(2) / 4
    assert 0 < outcome["trigram_loss"] < 0.05

    def generate(*arguments):
        return ngraph("generate", "run.npz", "--prompt", "cb", "-b", "numpy", *arguments)

    assert generate("--temperature", 0, "--length", 12) == "cb" + "abcb" * 3 + "\n"
    hot = [generate("--temperature", 50, "--length", 20, "--seed", seed) for seed in (1, 1, 2)]
    assert hot[0] == hot[1] != hot[2]
    assert "'z'" in ngraph.error("generate", "run.npz", "--prompt", "z")
    assert "use ngraph generate" in ngraph.error("predict", "run.npz")


def test_a_text_comes_built_in(ngraph):
    outcome = ngraph.train("char-lstm", "--width", 8, "--context", 16, "--batch-size", 512, *QUICK)
    assert outcome["trigram_loss"] < outcome["test_loss"]


def test_regression_finds_a_line_in_the_units_of_the_target(ngraph):
    data = ("--data", "table.csv", "--target", "price", "--ignore", "kind")
    outcome = ngraph.train("logreg", *data, "--checkpoint", "run.npz")
    assert outcome["test_accuracy"] is None and outcome["test_rmse"] < 0.1
    Path("new.csv").write_text("letter;n\nb;10,5\na;0\n")
    found = list(map(float, predictions(ngraph, "--data", "new.csv")))
    assert found == pytest.approx([131.5, 0], abs=0.1)


def test_no_class_becomes_a_formula(ngraph):
    names = {"=1+1": "'=1+1", "@x": "'@x", "-y": "'-y", "a;+b": "a;'+b", "-3": "-3", "é,": "é,"}
    rows = [f'w{n},"{name}"\n' for n, name in enumerate(names)]
    Path("table.csv").write_text("word,kind\n" + "".join(rows * 5), "utf-8")
    ngraph.train("logreg", *TABLE, "--epochs", 30, "--checkpoint", "run.npz")
    ngraph("predict", "run.npz", "--data", "table.csv", "-o", "out.csv")
    rows = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert [row["prediction"] for row in rows] == list(names.values()) * 5
    assert "also uses" in ngraph.error("predict", "run.npz", "--data", "out.csv", "-o", "out.csv")


def test_a_failed_write_keeps_the_old_predictions(ngraph, monkeypatch):
    ngraph.train("logreg", *TABLE, *QUICK, "--checkpoint", "run.npz")
    Path("out.csv").write_text("old")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in ngraph.error("predict", "run.npz", "--data", "table.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == "old"


def test_mlp_does_not_learn_the_noise_of_a_small_table(ngraph):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2300, 10))
    y = x[:, 0] + rng.normal(size=2300)
    np.savez("noisy.npz", x_train=x[:300], y_train=y[:300], x_test=x[300:], y_test=y[300:])
    # Half the variance is noise, so no model can reach more than 0.5.
    assert ngraph.train("mlp", "--data", "noisy.npz")["test_r2"] > 0.35
    assert ngraph.train("mlp", "--data", "noisy.npz", "--weight-decay", 0)["test_r2"] < 0.3


def weights():
    with np.load("run.npz") as saved:
        keys = [key for key in saved if key.startswith("model") and "lookups" not in key]
        [matrix] = [saved[key] for key in keys if saved[key].ndim == 2]
    return matrix


@pytest.mark.parametrize(
    ("flags", "weight"),
    [
        ((), 0.5),
        (("--gradient-clip-value", 0.1), 0.1),
        (("--gradient-clip-norm", 0.1), 0.1 / math.sqrt(2)),
        (("--weight-clip-value", 0.2), 0.2),
        # The second gradient is the chance of the wrong class, at logits of 0.5 and -0.5.
        (("--epochs", 2, "--schedule", "constant"), 0.5 + 1 / (1 + math.e)),
        (("--epochs", 2, "--schedule", "cosine"), 0.5 + 0.5 / (1 + math.e)),
    ],
)
def test_rates_and_clips_give_the_step_that_arithmetic_does(ngraph, flags, weight):
    Path("table.csv").write_text("x,kind\n" + "-1,a\n1,b\n" * 5)
    options = ("--optimizer", "sgd", "--checkpoint", "run.npz")
    own = Recipe("own", lambda outputs: Affine(0, axes=outputs), "vectors", 1, 64, 0.1)
    assert (
        main(list(map(str, ["train", "own", *TABLE, *QUICK, *options, "--lr", 1, *flags])), [own])
        == 0
    )
    assert weights().ravel() == pytest.approx([-weight, weight], rel=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_every_dtype_learns(ngraph, dtype):
    options = ("--dtype", dtype, "--epochs", 30, "--checkpoint", "run.npz")
    assert ngraph.train("logreg", *TABLE, *options)["test_accuracy"] == 1
    assert weights().dtype == (np.float64 if dtype == "float64" else np.float32)
    with np.load("run.npz") as saved:
        assert any(key.endswith("scale") for key in saved) == (dtype == "float16")
    assert predictions(ngraph, "--data", "table.csv") == ["even", "odd"] * 25


def test_a_plot_has_the_curves(ngraph, monkeypatch):
    ngraph.train("logreg", *TABLE, *QUICK, "--plot", "curves.svg")
    assert "held-out accuracy" in Path("curves.svg").read_text()
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "pip install '.[plot]'" in ngraph.error("train", "mlp", "--plot", "curves.svg")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("mlp", "--data", "table.csv"), "with --target; it has 'n', 'letter'"),
        (("mlp", "--target", "kind"), "--target does not apply"),
        (("convnet", *TABLE), "needs images"),
        (("gpt", "--data", "images.npz"), "needs a text file"),
        (("logreg", "--width", 3), "has no --width"),
        (("mlp", "--optimizer", "SGD(speed=1)"), "speed"),
        (("mlp", "--checkpoint", "absent/run.npz"), "cannot write"),
        (("mlp", "--plot", "curves.doc"), "name of a picture"),
        (("mlp", *QUICK, "--optimizer", "sgd", "--lr", 1e20), "diverged"),
    ],
)
def test_a_mistake_is_one_line(ngraph, arguments, cause):
    assert cause in ngraph.error("train", *arguments, "--json")


def test_a_last_batch_of_one_tiny_image_counts(ngraph):
    np.savez("tiny.npz", x=np.random.rand(11, 2, 2), y=np.arange(11) % 2)
    sizes = "--width", 2, "--epochs", 1, "--batch-size", 4, "-b", "numpy"
    assert np.isfinite(ngraph.train("convnet", "--data", "tiny.npz", *sizes)["final_loss"])
