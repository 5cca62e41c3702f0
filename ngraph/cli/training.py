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
from ngraph.cli.team import Team
from ngraph.data import Examples
from ngraph.graph.computation import ComputationOp
from ngraph.util.dtypes import Array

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


def evaluate(model: Model, test: Examples, team: Team) -> dict[str, Any]:
    own = team.share(len(test))
    features, done = test.features[own.start : own.stop], own.start
    if model.coding.classes is None:
        predictions = np.concatenate([np.empty((0, 1)), *model.logits(features)])[:, 0]
        errors = predictions - test.labels[own.start : own.stop]
        loss = team.total(float(np.sum(errors**2)))[0] / len(test)
        return {
            "test_accuracy": None,
            "test_loss": loss,
            "test_rmse": math.sqrt(loss) * model.coding.target_spread,
            "test_r2": 1 - loss / float(test.labels.var()) if np.ptp(test.labels) else None,
        }
    loss = correct = 0.0
    for logits in model.logits(features):
        labels = test.labels[done : (done := done + len(logits))]
        logits, labels = logits[labels != PADDING], labels[labels != PADDING]
        loss -= float(log_softmax(logits)[np.arange(len(labels)), labels].sum())
        correct += int((logits.argmax(axis=-1) == labels).sum())
    loss, correct = team.total(loss, correct)
    count = int((test.labels != PADDING).sum())
    return {"test_accuracy": correct / count, "test_loss": loss / count}


class Training:
    """A run on the default transformer."""

    def __init__(
        self, recipe: Recipe, settings: Mapping[str, Any], problem: Problem, team: Team
    ) -> None:
        self._team = team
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
        sizes = sorted({len(team.share(n)) for n in (min(size, examples), examples % size or size)})
        # Checkpoints leave this wrapper out, so that they suit any number of ranks.
        lookups = size * math.prod(problem.data.train.labels.shape[1:])
        self._joint = team.joint(self.optimizer, self.model.network, lookups)
        # Unless the batch is open, a short one gets a computation of its own.
        lengths = dict.fromkeys(map(self.model.batch_length, sizes))
        self._computations = {length: self._computation(length) for length in lengths}

    def _computation(self, length: int | None) -> Any:
        model = self.model
        x, output = model.graph(length, training=True)
        if model.coding.classes is None:
            targets = ng.placeholder(model.label_axes(x), output.dtype)
            losses = ng.square(output - targets)
        else:
            targets = ng.placeholder(model.label_axes(x), np.int32)
            losses = ng.softmax_cross_entropy(output, targets, model.outputs)
        loss = ng.mean(losses, out_axes=())
        needs_output = wrapped(self.optimizer, optim.NaturalGradient) is not None
        update = self._joint(loss, model.network.train_vars(), output if needs_output else None)
        return ng.default_transformer().computation([loss, update], x, targets)

    def first_step(self) -> tuple[ComputationOp, tuple[Array, Array]]:
        """The graph of a step on a whole batch, and arguments for it."""
        data = self.problem.data.train
        size = len(self._team.share(min(self.settings["batch_size"], len(data))))
        batch = self.model.inputs(data.features[:size]), data.labels[:size]
        return self._computations[self.model.batch_length(size)].computation_op, batch

    def run(self) -> Iterator[float]:
        """Make the steps that are left. At each loss that this yields, the state can be saved."""
        progress, stride = self.progress, math.ceil(self.steps / _CURVE_POINTS)
        while progress.step < self.steps:
            epoch, done = divmod(progress.step, self.steps_per_epoch)
            # The order depends on nothing earlier, so a resumed run finds it again.
            rng = np.random.default_rng([self.settings["seed"], epoch])
            batches = self.problem.epoch(rng).batches(self.settings["batch_size"], rng)
            for features, labels in islice(batches, done, None):
                loss = self._step(features, labels)
                self._require_finite(loss, "the loss")
                if progress.step % stride == 0:
                    progress.curve.append([0.0, 0])
                progress.curve[-1] = [progress.curve[-1][0] + loss, progress.curve[-1][1] + 1]
                progress.total += loss * len(labels)
                progress.step += 1
                if progress.step % self.steps_per_epoch == 0:
                    self._end_epoch()
                yield loss

    def _step(self, features: Array, labels: Array) -> float:
        own = self._team.share(len(labels))
        given = self.model.inputs(features[own.start : own.stop]), labels[own.start : own.stop]
        loss = float(self._computations[self.model.batch_length(len(own))](*given)[0])
        return self._team.total(loss * (len(own) / len(labels)) if own else 0.0)[0]

    def _end_epoch(self) -> None:
        progress, data = self.progress, self.problem.data
        if progress.step == self.steps and (ema := wrapped(self.optimizer, optim.EMA)):
            weights = self.model.network.vars()
            for path, average in ema.averaged().items():
                weights[path].value = average.value
        scores = evaluate(self.model, data.test, self._team)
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
                "lower --learning-rate or give --gradient-clip-norm; --check-finite shows where"
            )
