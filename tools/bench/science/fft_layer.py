"""A training step of a causal convolution with one learnt filter per channel, by the FFT."""

from typing import Any

import numpy as np

from tools.bench import peers
from tools.bench.workloads import BATCHES, Problem, Step, normal

RATE = 1e-3


def problem(odd: bool, scale: int = 1) -> Problem:
    rng = np.random.default_rng(0)
    batch, channels, length = (7, 29, 4000) if odd else (8, 32, 4096)
    shape = batch * scale, channels, length
    batches = [(normal(rng, *shape), normal(rng, *shape)) for _ in range(BATCHES)]
    return Problem([normal(rng, channels, length, fan_in=length)], list(batches))


def _loss(fft: Any, filters: Any, x: Any, target: Any) -> Any:
    # With twice the length, the end of a signal does not wrap around to its start.
    length = x.shape[-1]
    spectrum = fft.rfft(x, 2 * length) * fft.rfft(filters, 2 * length)
    return ((fft.irfft(spectrum)[..., :length] - target) ** 2).mean()


def with_ngraph(problem: Problem) -> Step:
    import ngraph as ng
    from ngraph.optim import Adam

    filters = ng.variable(initial_value=problem.weights[0])
    optimizer = Adam(RATE)

    @ng.jit
    def train(x: Any, target: Any) -> Any:
        loss = _loss(ng.fft, ng.positional(filters), x, target)
        optimizer(loss)
        return loss

    return lambda x, target: float(train(x, target))


def with_jax(problem: Problem) -> Step:
    import jax.numpy as jnp
    import optax

    def loss(weights: Any, x: Any, target: Any) -> Any:
        return _loss(jnp.fft, *weights, x, target)

    return peers.jax_step(loss, problem.weights, optax.adam(RATE))
