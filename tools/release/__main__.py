"""Records what tests/release holds later versions to. It must run on the release's code:

mkdir ../release && git archive 82a8244 | tar -x -C ../release
PYTHONPATH=../release:../release/transformers python tools/release
"""

import json
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import api
import numpy as np
import runs

import ngraph as ng
from ngraph import optim
from ngraph.cli.main import main
from ngraph.cli.training import Training
from ngraph.frontends import neon

ROOT = Path(__file__).resolve().parents[2]
NAMES = ROOT / "tests" / "release" / "names"
SAVED = ROOT / "tests" / "release" / "saved"


def write_data() -> None:
    rows = [f"{n},{'ab'[n % 2]},{3 * n + 9 * (n % 2)},{('low', 'high')[n > 6]}" for n in range(14)]
    (SAVED / "table.csv").write_text("\n".join(["n,letter,price,kind", *rows, ""]))
    (SAVED / "text.txt").write_text("the cat sat on the mat, and then the cat ate the hat\n")
    labels = np.arange(14) % 2
    pixels = np.random.default_rng(0).normal(size=(14, 4, 4)) + labels[:, None, None]
    np.savez(SAVED / "images.npz", x=pixels.astype(np.float32), y=labels)


def record_recipe(recipe: str) -> dict[str, Any]:
    run = Training.run

    def run_until_ctrl_c(training: Training) -> Iterator[float]:
        for step, loss in enumerate(run(training), 1):
            if step == runs.STEPS_BEFORE_SAVING:
                signal.raise_signal(signal.SIGINT)
            yield loss

    name, flags = runs.RECIPES[recipe]
    data, checkpoint = SAVED / name, SAVED / f"{recipe}.npz"
    saving = ["--batch-size", "4", "--lr", "0.05", "--checkpoint", str(checkpoint), "--overwrite"]
    with mock.patch.object(Training, "run", run_until_ctrl_c):
        if main(["train", recipe, "--data", name, *flags.split(), *saving]) != 130:
            sys.exit(f"{recipe} did not stop in the middle of its run")
    with tempfile.TemporaryDirectory() as scratch:
        resumed = runs.resume(recipe, checkpoint, data, Path(scratch))
    return {"predictions": runs.predictions(checkpoint, data), "resumed": resumed}


def record_neon(optimizer: str) -> list[float]:
    np.random.seed(0)
    run = runs.NeonRun(optimizer)
    run.losses(2)
    ng.save(SAVED / f"neon-{optimizer}-tree.npz", run.tree)
    ng.Saver().save(SAVED / f"neon-{optimizer}-saver.npz", True, ng.default_transformer(), run.step)
    return run.losses(3)


def write_pickle() -> None:
    module = ng.Module()
    module.named = ng.variable([ng.make_axis(2, "F")], initial_value=[1, 2])
    module.named.value = [3, 4]
    module.inner = ng.Module()
    module.inner.tied = module.named
    module.positional = ng.variable(initial_value=np.float32([[1, 2], [3, 4]]))
    module.count = ng.persistent_tensor((), dtype=np.int32, initial_value=7)
    module.scale = ng.constant(np.float32([10, 100]), module.named.axes)
    module.half = ng.constant(0.5)
    (SAVED / "module.pickle").write_bytes(pickle.dumps(module))


def write_optimizers() -> None:
    """Each has made one step of rate 0.5 and momentum 0.5 from [1, 2], with the gradient 2."""
    w, v = (ng.variable([ng.make_axis(2, "F")], initial_value=[1, 2]) for _ in range(2))
    grouped = optim.MultiOptimizer([("*", optim.SGD(0.5, momentum=0.5))])
    grouped.update({"w": w}, {"w": np.float32([2, 2])})
    legacy = neon.GradientDescentMomentum(0.5, 0.5)
    ng.default_transformer().computation(legacy(ng.sum(2 * v)))()
    (SAVED / "optimizers.pickle").write_bytes(pickle.dumps((w, grouped, v, legacy)))


def write_functions() -> None:
    """What a module may hold besides storage, by its name in `ngraph`."""
    names = "relu tanh square softmax attention dot cast safelog sum mean dropout IndexedSlices"
    held = {name: getattr(ng, name) for name in names.split()}
    (SAVED / "functions.pickle").write_bytes(pickle.dumps(held))


if __name__ == "__main__":
    if Path(ng.__file__).resolve().is_relative_to(ROOT / "ngraph"):
        sys.exit(f"ngraph is this checkout's, not the release's. {__doc__}")
    os.environ["NGRAPH_BACKEND"] = "numpy"
    for name, lines in [
        ("paths", api.path_lines()),
        ("signatures", api.signature_lines()),
        ("flags", api.flag_lines()),
    ]:
        (NAMES / f"{name}.txt").write_text("\n".join([*lines, ""]))
    # Data is named by a relative path, so that no file records where it was made.
    os.chdir(SAVED)
    write_data()
    write_pickle()
    write_optimizers()
    write_functions()
    expected = {
        "recipes": {recipe: record_recipe(recipe) for recipe in runs.RECIPES},
        "neon": {optimizer: record_neon(optimizer) for optimizer in runs.NEON_OPTIMIZERS},
    }
    (SAVED / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
