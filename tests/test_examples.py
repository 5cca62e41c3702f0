"""Each script in examples/ runs, and shows what it says that it does."""

import runpy
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

import ngraph.transformers as ngt


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Path(__file__).parent.parent / "examples"
    with ngt.allocate_transformer("cpu").as_default():
        yield lambda name: runpy.run_path(str(folder / f"{name}.py"))["main"]()


def has_colour(path):
    image = matplotlib.image.imread(path)
    return (image[..., 0] != image[..., 2]).any()


def test_sparse_embeddings(run):
    losses, changed = run("sparse_embeddings")
    assert losses[-1] < losses[0] / 100
    assert changed == 50


def test_loss_scaling(run):
    plain, scaled = run("loss_scaling")
    assert plain < 0.3 and scaled > 0.9


def test_natural_gradient(run):
    curves = run("natural_gradient")
    assert curves.pop("natural gradient")[-1] < min(map(min, curves.values())) / 5
    assert has_colour("natural_gradient.png")


def test_fixed_points(run):
    outputs, is_stable = run("fixed_points")
    assert sorted(np.round(outputs[is_stable]).tolist()) == [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    assert (~is_stable).sum() >= 4
    assert has_colour("fixed_points.png")


@pytest.mark.slow
def test_fine_tune_onnx(run):
    losses = run("fine_tune_onnx")
    assert losses[-1] < losses[0] / 4
