"""The training loop that all recipes share."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

import ngraph as ng
from ngraph import optim
from ngraph.cli.model import Model, log_softmax
from ngraph.cli.optimizers import make_optimizer, wrapped
from ngraph.cli.problem import PADDING, Problem
from ngraph.cli.recipe import Recipe
from ngraph.data import Examples

_CURVE_POINTS = 500


@dataclass
class Progress:
    """All of a run's state that is not in a tensor."""

    step: int = 0
    # The loss so far in this epoch, summed over its examples.
    total: float = 0.0
    # For each finished epoch, `final_loss` and the held-out scores.
    epochs: list[dict[str, Any]] = field(default_factory=list)
    # The sum and the number of the losses in each run of steps, for plots.
    curve: list[list[float]] = field(default_factory=list)


def evaluate(model: Model, test: Examples) -> dict[str, Any]:
    if model.coding.classes is None:
        errors = np.concatenate(list(model.logits(test.features)))[:, 0] - test.labels
        loss, variance = float(np.mean(errors**2)), float(test.labels.var())
        return {
            "test_accuracy": None,
            "test_loss": loss,
            "test_rmse": math.sqrt(loss) * model.coding.target_spread,
            "test_r2": 1 - loss / variance if np.ptp(test.labels) else None,
        }
    loss, correct, done = 0.0, 0, 0
    for logits in model.logits(test.features):
        labels = test.labels[done : (done := done + len(logits))]
        logits, labels = logits[labels != PADDING], labels[labels != PADDING]
        loss -= float(log_softmax(logits)[np.arange(len(labels)), labels].sum())
        correct += int((logits.argmax(axis=-1) == labels).sum())
    count = int((test.labels != PADDING).sum())
    return {"test_accuracy": correct / count, "test_loss": loss / count}


class Training:
    """A run on the default transformer."""

    def __init__(self, recipe: Recipe, settings: Mapping[str, Any], problem: Problem) -> None:
        self.problem, self.settings, self.progress = problem, settings, Progress()
        examples, size = len(problem.data.train), settings["batch_size"]
        self.steps_per_epoch = math.ceil(examples / size)
        self.steps = settings["epochs"] * self.steps_per_epoch
        # Initializers draw from np.random, and dropout from ng.seed's stream.
        np.random.seed(np.random.SeedSequence(settings["seed"]).generate_state(4))
        ng.seed(settings["seed"])
        self.model = Model(recipe, settings, problem.coding)
        has_classes = problem.coding.classes is not None
        self.optimizer = make_optimizer(recipe, settings, self.steps, examples, has_classes)
        # A short last batch gets a computation of its own, on the same variables.
        sizes = sorted({min(size, examples), examples % size or size})
        self._computations = {size: self._computation(size) for size in sizes}

    def _computation(self, size: int) -> Any:
        model = self.model
        x, output = model.graph(size, training=True)
        if model.coding.classes is None:
            targets = ng.placeholder(model.label_axes(x), output.dtype)
            losses = ng.square(output - targets)
        else:
            targets = ng.placeholder(model.label_axes(x), np.int32)
            losses = ng.softmax_cross_entropy(output, targets, model.outputs)
        loss = ng.mean(losses, out_axes=())
        needs_output = wrapped(self.optimizer, optim.NaturalGradient) is not None
        update = self.optimizer(loss, model.network.train_vars(), output if needs_output else None)
        return ng.default_transformer().computation([loss, update], x, targets)

    def run(self) -> Iterator[float]:
        """Make the steps that are left. At each loss that this yields, the state can be saved."""
        progress, stride = self.progress, math.ceil(self.steps / _CURVE_POINTS)
        while progress.step < self.steps:
            epoch, done = divmod(progress.step, self.steps_per_epoch)
            # The order depends on nothing earlier, so a resumed run finds it again.
            rng = np.random.default_rng([self.settings["seed"], epoch])
            batches = self.problem.epoch(rng).batches(self.settings["batch_size"], rng)
            for features, labels in islice(batches, done, None):
                step = self._computations[len(labels)]
                loss = float(step(self.model.inputs(features), labels)[0])
                self._require_finite(loss, "the loss")
                if progress.step % stride == 0:
                    progress.curve.append([0.0, 0])
                progress.curve[-1] = [progress.curve[-1][0] + loss, progress.curve[-1][1] + 1]
                progress.total += loss * len(labels)
                progress.step += 1
                if progress.step % self.steps_per_epoch == 0:
                    self._end_epoch()
                yield loss

    def _end_epoch(self) -> None:
        progress, data = self.progress, self.problem.data
        if progress.step == self.steps and (ema := wrapped(self.optimizer, optim.EMA)):
            weights = self.model.network.vars()
            for path, average in ema.averaged().items():
                weights[path].value = average.value
        scores = evaluate(self.model, data.test)
        self._require_finite(scores["test_loss"], "the held-out loss")
        progress.epochs.append({"final_loss": progress.total / len(data.train), **scores})
        progress.total = 0.0

    def require_finite_weights(self) -> None:
        for path, variable in self.model.network.vars().items():
            self._require_finite(float(np.abs(variable.value.astype(np.float64)).max()), path)

    def _require_finite(self, value: float, name: str) -> None:
        if not math.isfinite(value):
            raise ValueError(
                f"training diverged: {name} is {value} after {self.progress.step} steps; "
                "lower --learning-rate or give --gradient-clip-norm"
            )
