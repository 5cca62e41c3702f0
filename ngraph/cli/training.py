"""The training loop that all recipes share."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import tee
from typing import Any

import numpy as np

import ngraph as ng
from ngraph import optim
from ngraph.cli.model import Model, has_channels_last
from ngraph.cli.optimizers import make_optimizer, wrapped
from ngraph.cli.problem import Problem
from ngraph.cli.recipe import Recipe
from ngraph.cli.scores import evaluate
from ngraph.cli.team import Team
from ngraph.data.augment import augmented
from ngraph.data.batches import batch_positions
from ngraph.data.dataset import gathered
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
        lookups *= len(problem.coding.lookups) or 1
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
        [features] = gathered(data.features, [np.arange(size)])
        batch = self.model.inputs(features), data.labels[:size]
        return self._computations[self.model.batch_length(size)].computation_op, batch

    def run(self) -> Iterator[float]:
        """Make the steps that are left. At each loss that this yields, the state can be saved."""
        progress, stride = self.progress, math.ceil(self.steps / _CURVE_POINTS)
        while progress.step < self.steps:
            epoch, done = divmod(progress.step, self.steps_per_epoch)
            for features, labels, count in self._batches(epoch, done):
                loss = self._step(features, labels, count)
                self._require_finite(loss, "the loss")
                if progress.step % stride == 0:
                    progress.curve.append([0.0, 0])
                progress.curve[-1] = [progress.curve[-1][0] + loss, progress.curve[-1][1] + 1]
                progress.total += loss * count
                progress.step += 1
                if progress.step % self.steps_per_epoch == 0:
                    self._end_epoch()
                yield loss

    def _batches(self, epoch: int, done: int) -> Iterator[tuple[Array, Array, int]]:
        """This rank's part of each batch after the first `done`, and the size of the whole."""
        # The order depends on nothing earlier, so a resumed run finds it again.
        rng = np.random.default_rng([self.settings["seed"], epoch])
        data = self.problem.epoch(rng)
        wholes = batch_positions(len(data), self.settings["batch_size"], rng, done)
        parts, ahead = tee((whole, self._team.share(len(whole))) for whole in wholes)
        features = gathered(data.features, (whole[own.start : own.stop] for whole, own in ahead))
        for (whole, own), batch in zip(parts, features):
            if self.settings["flip"] or self.settings["crop"]:
                batch = self._augmented(batch, own, len(whole))
            yield batch, data.labels[whole[own.start : own.stop]], len(whole)

    def _augmented(self, batch: Array, own: range, count: int) -> Array:
        # Every rank draws for the whole batch, so that their number makes no difference.
        rng = np.random.default_rng([self.settings["seed"], self.progress.step, 1])
        draws = rng.random((count, 3))[own.start : own.stop]
        images = batch if batch.ndim == 4 else batch[:, None]
        channels = 3 if has_channels_last(images.shape[1:]) else 1
        changed = augmented(
            np.moveaxis(images, channels, 3), draws, self.settings["flip"], self.settings["crop"]
        )
        return np.moveaxis(changed, 3, channels).reshape(batch.shape)

    def _step(self, features: Array, labels: Array, count: int) -> float:
        step = self._computations[self.model.batch_length(own := len(labels))]
        loss = float(step(self.model.inputs(features), labels)[0])
        return self._team.total(loss * (own / count) if own else 0.0)[0]

    def _end_epoch(self) -> None:
        progress, data = self.progress, self.problem.data
        if progress.step == self.steps and (ema := wrapped(self.optimizer, optim.EMA)):
            weights = self.model.network.vars()
            for path, average in ema.averaged().items():
                weights[path].value = average.value
        scores = evaluate(self.model, self.problem, self._team)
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
