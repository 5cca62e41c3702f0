"""Three dense layers with ReLU, cross entropy and Adam."""

from itertools import pairwise
from typing import Any

import numpy as np

from tools.bench import peers
from tools.bench.workloads import BATCHES, Array, Problem, Step

RATE = 1e-3


def problem(odd: bool, scale: int = 1) -> Problem:
    batch, widths = (113, [701, 487, 251, 13]) if odd else (128, [784, 512, 256, 10])
    return sized(batch * scale, widths)


def sized(batch: int, widths: list[int]) -> Problem:
    rng = np.random.default_rng(0)
    weights: list[Array] = []
    for fan_in, fan_out in pairwise(widths):
        weights.append(rng.standard_normal((fan_in, fan_out), np.float32) * fan_in**-0.5)
        weights.append(np.zeros(fan_out, np.float32))
    inputs = [rng.standard_normal((batch, widths[0]), np.float32) for _ in range(BATCHES // 2)]
    # Each input comes with two sets of labels. A model that could learn them by heart would
    # drive its gradients down to subnormal numbers, and the timings would measure those.
    return Problem(weights, [(x, rng.integers(widths[-1], size=batch)) for x in inputs * 2])


def _layers(weights: list[Any]) -> list[tuple[Any, Any]]:
    return list(zip(weights[::2], weights[1::2]))


def with_ngraph(problem: Problem) -> Step:
    import ngraph as ng
    from ngraph.optim import Adam

    batch, width = map(ng.make_axis, problem.batches[0][0].shape, ["N", "input"])
    x, labels = ng.placeholder([batch, width]), ng.placeholder([batch], np.int64)
    h: ng.Op = x
    for depth, (w, b) in enumerate(_layers(problem.weights)):
        below, width = width, ng.make_axis(len(b))
        h = ng.dot(ng.relu(h) if depth else h, ng.variable([below, width], initial_value=w))
        h = h + ng.variable([width], initial_value=b)
    loss = ng.mean(ng.cross_entropy_multi(ng.softmax(h), ng.one_hot(labels, width)), out_axes=())
    train = ng.transformers.make_transformer().computation([loss, Adam(RATE)(loss)], x, labels)
    return lambda x, labels: float(train(x, labels)[0])


def with_jax(problem: Problem) -> Step:
    import jax
    import optax

    def loss(weights: Any, h: Any, labels: Any) -> Any:
        for depth, (w, b) in enumerate(_layers(weights)):
            h = (jax.nn.relu(h) if depth else h) @ w + b
        return optax.softmax_cross_entropy_with_integer_labels(h, labels).mean()

    return peers.jax_step(loss, problem.weights, optax.adam(RATE))


def with_torch(problem: Problem, compiled: bool) -> Step:
    import torch
    from torch.nn.functional import cross_entropy, linear

    weights = peers.torch_parameters([w.T for w in problem.weights])
    layers = _layers(weights)

    def loss(h: Any, labels: Any) -> Any:
        for depth, (w, b) in enumerate(layers):
            h = linear(h.relu_() if depth else h, w, b)
        return cross_entropy(h, labels)

    return peers.torch_step(loss, torch.optim.Adam(weights, RATE, fused=True), compiled)


def with_pytensor(problem: Problem) -> Step:
    import pytensor.tensor as pt

    x, labels = peers.pytensor_inputs(problem.batches[0])
    weights = peers.pytensor_parameters(problem.weights)
    h = x
    for depth, (w, b) in enumerate(_layers(weights)):
        h = (pt.maximum(h, 0) if depth else h) @ w + b
    loss = -pt.mean(pt.special.log_softmax(h, axis=1)[pt.arange(labels.shape[0]), labels])
    return peers.pytensor_step([x, labels], loss, peers.pytensor_adam(loss, weights, RATE))
