"""A multilayer perceptron that classifies images."""

import functools
import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

import ngraph as ng
from ngraph.data import Dataset
from ngraph.optim import Adam
from ngraph.transformers import Computation, Transformer

HIDDEN = (256, 128)
PEAK_RATE = 2e-3


def train(
    data: Dataset,
    transformer: Transformer,
    epochs: int,
    batch_size: int,
    seed: int,
    on_step: Callable[[float], None],
) -> tuple[float, float]:
    """Returns the mean loss of the last epoch, and the accuracy on the test examples."""
    rng = np.random.default_rng(seed)
    images = data.train.features
    sample = images[:: max(len(images) // 4096, 1)].astype(np.float64)
    mean, spread = float(sample.mean()), float(sample.std()) or 1.0

    widths = [images[0].size, *HIDDEN, data.classes]
    axes = [ng.make_axis(width, f"layer{depth}") for depth, width in enumerate(widths)]
    layers = []
    for below, above in pairwise(axes):
        start = rng.normal(0, math.sqrt(2 / len(below)), (len(below), len(above)))
        layers.append((ng.variable([below, above], initial_value=start), ng.variable([above])))

    def logits_of(x: ng.Op) -> ng.Op:
        h = (x - mean) / spread
        for depth, (weights, bias) in enumerate(layers):
            h = ng.dot(ng.relu(h) if depth else h, weights) + bias
        return h

    steps = epochs * math.ceil(len(data.train) / batch_size)
    optimizer = Adam(lambda n: PEAK_RATE * (1 + ng.cos(math.pi * n / steps)) / 2)

    # A short last batch gets a computation of its own, on the same variables.
    @functools.cache
    def step(size: int) -> Computation:
        batch = ng.make_axis(size, "N")
        x, labels = ng.placeholder([batch, axes[0]]), ng.placeholder([batch], np.int32)
        losses = ng.cross_entropy_multi(ng.softmax(logits_of(x)), ng.one_hot(labels, axes[-1]))
        return transformer.computation([ng.mean(losses, over=batch), optimizer(losses)], x, labels)

    @functools.cache
    def predict(size: int) -> Computation:
        x = ng.placeholder([ng.make_axis(size, "N"), axes[0]])
        return transformer.computation(ng.argmax(logits_of(x), over=axes[-1]), x)

    for _ in range(epochs):
        total = 0.0
        for x, labels in data.train.batches(batch_size, shuffle=rng):
            loss = float(step(len(x))(x.reshape(len(x), -1), labels)[0])
            total += loss * len(x)
            on_step(loss)
    correct = sum(
        int((predict(len(x))(x.reshape(len(x), -1)) == labels).sum())
        for x, labels in data.test.batches(1024)
    )
    return total / len(data.train), correct / len(data.test)
