"""A run's curves, as a picture."""

from pathlib import Path
from typing import Any

import numpy as np

from ngraph.cli.training import Training
from ngraph.util.extras import install_hint


def new_figure(path: Path) -> Any:
    """Made before training, so that what is wrong shows at once."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ValueError(f"--plot needs matplotlib: {install_hint('plot')}") from None
    figure = Figure(figsize=(10, 4), layout="constrained")
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"{path}: --plot needs the name of a picture, such as .png, .svg or .pdf")
    return figure


def draw(figure: Any, path: Path, training: Training, baselines: dict[str, float]) -> None:
    totals, counts = np.array(training.progress.curve).T
    history = training.progress.epochs
    epochs = range(1, len(history) + 1)
    left, right = figure.subplots(1, 2)
    left.plot(counts.cumsum() / training.steps_per_epoch, totals / counts, label="training")
    left.plot(epochs, [scores["test_loss"] for scores in history], ".-", label="held out")
    for name, score in baselines.items():
        side = left if name.endswith("_loss") else right
        side.axhline(score, color="grey", linestyle=":", label=name.partition("_")[0])
        side.legend()
    left.set(xlabel="epoch", ylabel="loss")
    left.legend()
    name = "accuracy" if training.model.coding.classes else "RMSE"
    right.plot(epochs, [scores[f"test_{name.lower()}"] for scores in history], ".-", color="C1")
    right.set(xlabel="epoch", ylabel=f"held-out {name}")
    figure.suptitle(training.model.recipe.name)
    figure.savefig(path)
