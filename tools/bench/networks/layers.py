"""Layers for every library. Each is a function of a namespace, `xp`, and its input."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tools.bench.namespaces import AnyNamespace, Model, Tensor
from tools.bench.workloads import Array, normal

Layer: TypeAlias = Callable[[AnyNamespace, Tensor], Tensor]

# The contest checks two steps for each batch, and these steps are slow.
BATCHES = 2


class Builder:
    """Collects a model's first weights. A layer keeps the place of its own in `xp.weights`."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self._weights: list[Array] = []
        self._statistics: list[Array] = []

    def weight(self, *shape: int, fan_in: int) -> int:
        self._weights.append(normal(self.rng, *shape, fan_in=fan_in))
        return len(self._weights) - 1

    def filled(self, length: int, value: float) -> int:
        self._weights.append(np.full(length, value, np.float32))
        return len(self._weights) - 1

    def running_statistics(self, channels: int) -> int:
        """The place of a mean in `xp.statistics`. The variance follows it."""
        self._statistics += [np.zeros(channels, np.float32), np.ones(channels, np.float32)]
        return len(self._statistics) - 2

    def model(
        self,
        function: Callable[..., Tensor],
        draw_batch: Callable[[], tuple[Array, ...]],
        is_data_dependent: bool = False,
    ) -> Model:
        batches = [draw_batch() for _ in range(BATCHES)]
        return Model(self._weights, batches, self._statistics, function, is_data_dependent)


def chain(*layers: Layer) -> Layer:
    def apply(xp: AnyNamespace, x: Tensor) -> Tensor:
        for layer in layers:
            x = layer(xp, x)
        return x

    return apply


def residual(*layers: Layer) -> Layer:
    branch = chain(*layers)
    return lambda xp, x: x + branch(xp, x)


def relu(xp: AnyNamespace, x: Tensor) -> Tensor:
    return xp.relu(x)


def relu6(xp: AnyNamespace, x: Tensor) -> Tensor:
    return xp.relu6(x)


def gelu(xp: AnyNamespace, x: Tensor) -> Tensor:
    return xp.gelu(x)


def linear(build: Builder, inputs: int, outputs: int) -> Layer:
    w, bias = build.weight(inputs, outputs, fan_in=inputs), build.filled(outputs, 0)
    return lambda xp, x: xp.linear(x, xp.weights[w], xp.weights[bias])


def conv(
    build: Builder, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> Layer:
    w = build.weight(outputs, inputs // groups, size, size, fan_in=inputs // groups * size**2)
    return lambda xp, x: xp.conv(x, xp.weights[w], stride, size // 2)


def batch_norm(build: Builder, channels: int) -> Layer:
    gain, shift = build.filled(channels, 1), build.filled(channels, 0)
    place = build.running_statistics(channels)
    return lambda xp, x: xp.batch_norm(x, xp.weights[gain], xp.weights[shift], place)


def layer_norm(build: Builder, width: int) -> Layer:
    gain, shift = build.filled(width, 1), build.filled(width, 0)
    return lambda xp, x: xp.layer_norm(x, xp.weights[gain], xp.weights[shift])


def mixture(build: Builder, experts: int, width: int, hidden: int) -> Layer:
    """A router sends each token to two experts, and weighs their answers."""
    router = build.weight(width, experts, fan_in=width)
    up = build.weight(experts, width, hidden, fan_in=width)
    down = build.weight(experts, hidden, width, fan_in=hidden)

    def apply(xp: AnyNamespace, x: Tensor) -> Tensor:
        scores, chosen = xp.top_k(x @ xp.weights[router], 2)
        answers = xp.experts(x, chosen, xp.weights[up], xp.weights[down])
        return (xp.softmax(scores)[:, :, None] * answers).sum(axis=1)

    return apply
