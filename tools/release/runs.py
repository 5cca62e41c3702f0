"""Small training runs, which the release starts and later versions must take up."""

import contextlib
import csv
import io
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

import ngraph as ng
from ngraph.cli.main import main
from ngraph.frontends import neon

# The data file and the flags of each recipe. Every run has more than STEPS_BEFORE_SAVING steps.
RECIPES = {
    "logreg": ("table.csv", "--target price --epochs 3"),
    "mlp": ("table.csv", "--target kind --width 4 --dropout 0.1 --epochs 3"),
    "convnet": ("images.npz", "--width 2 --depth 1 --epochs 3"),
    "resnet": ("images.npz", "--width 2 --depth 1 --epochs 3"),
    "char-lstm": ("text.txt", "--width 4 --context 4 --epochs 3"),
    "gpt": ("text.txt", "--width 8 --depth 1 --context 4 --epochs 3"),
}
STEPS_BEFORE_SAVING = 4


def command(*arguments: object) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = main(list(map(str, arguments)))
    if status:
        raise RuntimeError(f"ngraph {arguments} ended with status {status}")
    return printed.getvalue()


def predictions(checkpoint: Path, data: Path) -> dict[str, list[Any]]:
    """The columns that `predict` writes, or for a text, what `generate` does."""
    if data.suffix == ".txt":
        flags = ["generate", checkpoint, "--prompt", "the", "--length", 30, "--temperature"]
        return {"text": [command(*flags, temperature) for temperature in (0, 0.8)]}
    header, *rows = csv.reader(command("predict", checkpoint, "--data", data).splitlines())
    return {name: list(map(_cell, column)) for name, column in zip(header, zip(*rows))}


def _cell(text: str) -> float | str:
    return text if text.isalpha() else float(text)


def resume(recipe: str, checkpoint: Path, data: Path, scratch: Path) -> dict[str, Any]:
    """Finish the run, in a copy of its checkpoint."""
    copy = shutil.copy(checkpoint, scratch)
    outcome = json.loads(command("train", recipe, "--data", data, "--resume", copy, "--json"))
    curve = ng.load(copy, {}, strict=False)["progress"]["curve"]
    return {
        "losses": [total / count for total, count in curve[STEPS_BEFORE_SAVING:]],
        "final_loss": outcome["final_loss"],
    }


class OwnMomentum(neon.LearningRateOptimizer):
    def variable_update(self, variable: ng.Op, grad: ng.Op, scale_factor: ng.Op) -> ng.Op:
        velocity = ng.persistent_tensor(variable.axes, initial_value=0)
        faster = ng.assign(velocity, velocity / 2 + grad)
        return ng.sequential([faster, ng.assign(variable, variable - self.lrate * velocity)])


NEON_OPTIMIZERS = {
    "momentum": lambda: neon.GradientDescentMomentum(0.1, 0.9),
    "rmsprop": lambda: neon.RMSProp(learning_rate=0.1, momentum_coef=0.5),
    "adam": lambda: neon.Adam(0.1),
    "adagrad": lambda: neon.Adagrad(0.1),
    "subclass": lambda: OwnMomentum(0.1),
}


class NeonRun:
    """Two neon layers and an optimizer, on the default transformer."""

    def __init__(self, optimizer: str) -> None:
        F, N, Y = ng.make_axis(3, "F"), ng.make_axis(2, "N"), ng.make_axis(2, "Y")
        x = ng.constant(np.float32([[1, -1], [0.5, 2], [-2, 0]]), [F, N])
        targets = ng.constant(np.eye(2, dtype=np.float32), [Y, N])
        init = neon.GaussianInit(0, 0.5)
        hidden = neon.Affine(init, nout=2, activation=neon.Tanh())
        model = neon.Sequential([hidden, neon.Affine(init, axes=Y, activation=neon.Softmax())])
        loss = ng.cross_entropy_multi(model(x), targets)
        self.tree = {"model": model, "opt": NEON_OPTIMIZERS[optimizer]()}
        self.step = ng.computation(
            ng.sequential([self.tree["opt"](loss), ng.mean(loss, out_axes=())])
        )

    def losses(self, steps: int) -> list[float]:
        step = ng.default_transformer().add_computation(self.step)
        return [float(step()) for _ in range(steps)]
