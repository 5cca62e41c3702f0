import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from ngraph.cli import checkpoints
from ngraph.cli.main import main
from ngraph.cli.recipes import RECIPES
from ngraph.frontends.onnx import load

SMALL = "--epochs", 1, "--width", 8
RUNS = {
    "logreg": ("--epochs", 1),
    "mlp": (*SMALL, "--data", "table.csv", "--target", "price"),
    "convnet": (*SMALL, "--data", "images.npz"),
    "resnet": SMALL,
    "char-lstm": (*SMALL, "--data", "text.txt", "--context", 6),
    "gpt": (*SMALL, "--data", "text.txt", "--context", 6),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "dtype"),
    [*((name, "float32") for name in RUNS), ("convnet", "float64"), ("gpt", "float64")],
)
def test_an_export_matches_in_onnx_runtime(ngraph, recipe, dtype):
    ngraph(
        "train", recipe, *RUNS[recipe], "--dtype", dtype, "-b", "numpy", "--checkpoint", "run.npz"
    )

    ngraph("export", "run.npz", "-o", "model.onnx")

    onnx.checker.check_model("model.onnx", full_check=True)
    proto, run = onnx.load("model.onnx"), checkpoints.read(Path("run.npz"), RECIPES)
    for border in (*proto.graph.input, *proto.graph.output):
        assert border.type.tensor_type.shape.dim[0].dim_param == "N"
    convolutions = {"convnet": 2, "resnet": 6}.get(recipe, 0) * (dtype == "float32")
    assert [node.op_type for node in proto.graph.node].count("Conv") == convolutions
    facts, coding = {x.key: x.value for x in proto.metadata_props}, run.coding
    assert json.loads(facts.get("classes", "null")) == coding.classes
    session, model = onnxruntime.InferenceSession("model.onnx"), run.model()
    for count in (1, 5):
        x = np.random.default_rng(0).integers(3, size=(count, *coding.shape))
        x = x if run.recipe.inputs == "text" else x.astype(np.float32)
        expected = next(model.logits(x)) * coding.target_spread + coding.target_mean
        assert_allclose(session.run(None, {"input": x})[0], expected, rtol=1e-5, atol=1e-5)
    imported = load("model.onnx")
    assert_allclose(imported(x), expected, rtol=1e-5, atol=1e-5)
    assert len(imported.train_vars()) <= len(model.network.vars())


def test_an_export_never_replaces_its_checkpoint(ngraph):
    ngraph("train", "logreg", "--epochs", 1, "--checkpoint", "run.npz")

    assert "also uses that file" in ngraph.error("export", "run.npz", "-o", "run.npz")
    assert "not written by" in ngraph.error("export", "images.npz", "-o", "model.onnx")


def test_explain_shows_the_recipes_lines(ngraph):
    text = ngraph("explain", "mlp", "--width", 7)

    assert all(part in text for part in ("== Kernels ==", "== LLVM IR ==", "[7, 64]", "mlp.py:"))


def test_explain_writes_a_page_with_the_profile(ngraph):
    assert not ngraph("explain", "logreg", "--html", "page.html")

    assert "GFLOP/s" in Path("page.html").read_text()


def test_cuda_source_needs_no_gpu():
    code = "import sys; sys.modules['cuda.bindings'] = None; import ngraph.__main__"
    command = [sys.executable, "-c", code, "explain", "logreg", "-b", "gpu"]

    assert "__global__ void" in subprocess.check_output(command, text=True)


def test_check_finite_places_a_divergence(ngraph, capsys):
    status = main(
        ["train", "mlp", "--optimizer", "sgd", "--lr", "1e30", "--json", "--check-finite"]
    )

    message = capsys.readouterr().err
    assert (status, "which began at" in message, "mlp.py:" in message) == (1, True, True)


@pytest.mark.parametrize("data", ["table.csv", "dates.npz"])
def test_an_export_gives_the_answers_of_predict(ngraph, data):
    dates = 1.7e9 + np.arange(50.0)[:, None]
    np.savez("dates.npz", x=dates, price=np.sqrt(np.arange(50)))
    ngraph("train", "logreg", "--data", data, "--target", "price", "--checkpoint", "run.npz")
    ngraph("export", "run.npz", "-o", "model.onnx")

    printed = ngraph("predict", "run.npz", "--data", data, "--inputs", "x.npy")

    [found] = onnxruntime.InferenceSession("model.onnx").run(None, {"input": np.load("x.npy")})
    assert_allclose(found[:, 0], np.array(printed.split()[1:], float), atol=1e-4)


def test_the_checkpoint_of_a_copied_recipe_is_not_taken_for_the_originals(ngraph, capsys):
    copied = [dataclasses.replace(RECIPES[0])]
    assert not main(["train", copied[0].name, "--epochs", "1", "--checkpoint", "own.npz"], copied)
    assert not main(["predict", "own.npz"], copied)
    capsys.readouterr()

    assert "another program's" in ngraph.error("export", "own.npz", "-o", "model.onnx")
