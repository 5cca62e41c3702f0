"""Networks of dense layers: over coordinates, over a graph's nodes, and as experts."""

import numpy as np

from tools.bench.namespaces import AnyNamespace, Model, Tensor
from tools.bench.networks.layers import Builder, Layer, chain, layer_norm, linear, mixture, residual
from tools.bench.workloads import normal


def sine(batch: int, layers: int, width: int) -> Model:
    """Fits colours to points of the plane. The first layer's frequencies are high, as in SIREN."""
    build = Builder()
    parts: list[Layer] = [linear(build, 2, width), lambda xp, x: xp.sin(30 * x)]
    for _ in range(layers - 1):
        parts += [linear(build, width, width), lambda xp, x: xp.sin(x)]
    body, waves = chain(*parts, linear(build, width, 3)), 10 * normal(build.rng, 2, 3)

    def draw() -> tuple[Tensor, Tensor]:
        points = build.rng.uniform(-1, 1, (batch, 2)).astype(np.float32)
        return points, np.sin(points @ waves)

    return build.model(lambda xp, x, colours: xp.squared_error(body(xp, x), colours), draw)


def graph(batch: int, nodes: int, edges: int, layers: int, width: int, classes: int) -> Model:
    """Classifies nodes by passing messages along weighted edges. A batch's graphs are joined."""
    build = Builder()
    passes = [(linear(build, width, width), linear(build, width, width)) for _ in range(layers)]
    head, rng = linear(build, width, classes), build.rng

    def loss(
        xp: AnyNamespace,
        h: Tensor,
        senders: Tensor,
        receivers: Tensor,
        strengths: Tensor,
        labels: Tensor,
    ) -> Tensor:
        for own, message in passes:
            messages = xp.gather(message(xp, h), senders) * strengths[:, None]
            h = xp.relu(own(xp, h) + xp.segment_sum(messages, receivers, h.shape[0]))
        return xp.cross_entropy(head(xp, h), labels)

    def draw() -> tuple[Tensor, ...]:
        ends = rng.integers(nodes, size=(2, batch, edges)) + nodes * np.arange(batch)[:, None]
        # Those that reach a node add up to about 1.
        strengths = rng.random(batch * edges, np.float32) * (2 * nodes / edges)
        features = normal(rng, batch * nodes, width)
        return features, *ends.reshape(2, -1), strengths, rng.integers(classes, size=len(features))

    return build.model(loss, draw)


def experts(batch: int, experts: int, width: int, hidden: int) -> Model:
    """A transformer's feed-forward half as a mixture of experts, over `batch` tokens."""
    build = Builder()
    body = residual(layer_norm(build, width), mixture(build, experts, width, hidden))

    def draw() -> tuple[Tensor, Tensor]:
        x = normal(build.rng, batch, width)
        return x, np.tanh(x)

    return build.model(
        lambda xp, x, target: xp.squared_error(body(xp, x), target), draw, is_data_dependent=True
    )
