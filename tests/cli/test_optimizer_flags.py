import math
from pathlib import Path

import numpy as np
import pytest

import ngraph as ng
from ngraph.cli.main import main
from ngraph.cli.optimizers import OPTIMIZERS
from ngraph.cli.recipe import Recipe
from ngraph.frontends.neon import Affine

CALLS = {"multioptimizer": "MultiOptimizer([('*', sgd)])"}
# The first has a cross entropy whose gradient by the weights is (0.5, -0.5) at 0. The second is
# y = x once both are standardised.
CLASSES = "x,y\n" + "-1,a\n1,b\n" * 5
AMOUNTS = "x,y\n" + "-1,10\n1,30\n" * 5


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_learns_with_its_default_rate(ngraph, name):
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 4
    np.savez("blobs.npz", x=4 * np.eye(4, 8)[labels] + rng.normal(size=(400, 8)) / 2, y=labels)
    options = ("--width", 32, "--depth", 1, "--epochs", 30, "-b", "numpy")
    options += ("--optimizer", CALLS.get(name, name))
    assert ngraph.train("mlp", "--data", "blobs.npz", *options)["test_accuracy"] > 0.9


@pytest.mark.parametrize("name", ["sgd", "shampoo", "variationalsgd", "naturalgradient"])
def test_steps_as_long_as_the_gradient_do_not_diverge_in_regression(ngraph, name):
    x = np.random.default_rng(0).normal(size=(400, 10))
    np.savez("line.npz", x=x, y=x.sum(axis=1))
    options = ("--depth", 1, "--epochs", 10, "--optimizer", name, "-b", "numpy")
    assert ngraph.train("mlp", "--data", "line.npz", *options)["test_r2"] > 0.8


def trained(table, *flags, first=0, **fields):
    """The weights of a linear model after whole-batch steps, by default one."""
    Path("table.csv").write_text(table)
    recipe = Recipe("own", lambda y: Affine(first, axes=y), "vectors", 1, 64, 0.1, **fields)
    arguments = ["train", "own", "--data", "table.csv", "--target", "y", "--epochs", 1, *flags]
    assert main(list(map(str, [*arguments, "-b", "numpy", "--checkpoint", "run"])), [recipe]) == 0
    with np.load("run") as saved:
        return saved["model/linear/W"].ravel()


@pytest.mark.usefixtures("ngraph")
class TestSteps:
    def test_the_natural_gradient_of_classes(self):
        # The Fisher matrix at even chances has the eigenvalue 0.5 along the gradient.
        found = trained(CLASSES, "--optimizer", "naturalgradient", "--lr", 1)
        assert found == pytest.approx([-0.5 / 0.6, 0.5 / 0.6], rel=1e-4)

    def test_the_natural_gradient_of_amounts(self):
        # The gradient is -2, and the Fisher matrix of a unit Gaussian is 1.
        found = trained(AMOUNTS, "--task", "regression", "--optimizer", "naturalgradient")
        assert found == pytest.approx([0.1 * 2 / 1.1], rel=1e-4)

    def test_a_schedule_spans_the_updates_that_accumulate_makes(self):
        flags = ("--optimizer", "Accumulate(SGD, 3)", "--lr", 1, "--epochs", 6)
        # The second of two updates has half the rate.
        weight = 0.5 + 0.5 / (1 + math.e)
        assert trained(CLASSES, *flags) == pytest.approx([-weight, weight], rel=1e-5)

    @pytest.mark.parametrize(
        ("flags", "decayed"),
        [
            ((), 1 - 0.1 * 0.5),
            (("--optimizer", "lossscale"), 1 - 0.1 * 0.5),
            (("--weight-decay", 0), 1),
            (("--optimizer", "sgd", "--lr", 0.2), 1),
        ],
    )
    def test_the_recipes_decay_is_for_its_own_rule(self, flags, decayed):
        found = trained(CLASSES, *flags, first=1, optimizer="AdamW", weight_decay=0.5)
        assert found == pytest.approx([decayed - 0.1, decayed + 0.1], rel=1e-5)

    def test_a_total_decay_is_shared_among_the_steps(self):
        trained(CLASSES, "--epochs", 8, "--lr", 0.5, total_decay=2, fewest_steps=1)
        assert ng.load("run", {}, strict=False)["settings"]["weight_decay"] == 2 / (0.5 * 8)
