"""Logistic regression with SGD. The step is so small that it measures the cost of a call."""

from typing import Any

import numpy as np

from tools.bench import peers
from tools.bench.workloads import BATCHES, Array, Problem, Step

RATE = 0.1


def problem(odd: bool, scale: int = 1) -> Problem:
    return sized(37 * scale, 23) if odd else sized(32 * scale, 20)


def sized(batch: int, features: int) -> Problem:
    rng = np.random.default_rng(0)
    weights: list[Array] = [
        rng.standard_normal(features, np.float32) / 10,
        np.zeros((), np.float32),
    ]
    truth = rng.standard_normal(features)
    inputs = [rng.standard_normal((batch, features), np.float32) for _ in range(BATCHES)]
    # Noisy labels keep the weights bounded however many steps are timed.
    labels = [x @ truth + 3 * rng.logistic(size=batch) > 0 for x in inputs]
    return Problem(weights, [(x, t.astype(np.float32)) for x, t in zip(inputs, labels)])


def with_ngraph(problem: Problem) -> Step:
    import ngraph as ng
    from ngraph.optim import SGD

    batch, feature = map(ng.make_axis, problem.batches[0][0].shape, ["N", "feature"])
    x, t = ng.placeholder([batch, feature]), ng.placeholder([batch])
    w = ng.variable([feature], initial_value=problem.weights[0])
    b = ng.variable([], initial_value=problem.weights[1])
    loss = ng.mean(ng.cross_entropy_binary(ng.sigmoid(ng.dot(x, w) + b), t), out_axes=())
    train = ng.transformers.make_transformer().computation([loss, SGD(RATE)(loss)], x, t)
    return lambda x, t: float(train(x, t)[0])


def with_jax(problem: Problem) -> Step:
    import optax

    def loss(weights: Any, x: Any, t: Any) -> Any:
        return optax.sigmoid_binary_cross_entropy(x @ weights[0] + weights[1], t).mean()

    return peers.jax_step(loss, problem.weights, optax.sgd(RATE))


def with_torch(problem: Problem, compiled: bool) -> Step:
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits

    w, b = peers.torch_parameters(problem.weights)

    def loss(x: Any, t: Any) -> Any:
        return binary_cross_entropy_with_logits(torch.addmv(b, x, w), t)

    return peers.torch_step(loss, torch.optim.SGD([w, b], RATE, fused=True), compiled)


def with_pytensor(problem: Problem) -> Step:
    import pytensor.tensor as pt

    x, t = peers.pytensor_inputs(problem.batches[0])
    w, b = weights = peers.pytensor_parameters(problem.weights)
    z = x @ w + b
    loss = pt.mean(pt.softplus(z) - t * z)
    return peers.pytensor_step([x, t], loss, peers.pytensor_sgd(loss, weights, RATE))
