"""Leaky integrate-and-fire neurons with sparse synapses, trained by surrogate gradients."""

import functools
from typing import Any

import numpy as np

from tools.bench.workloads import BATCHES, Array, Problem, Step, normal

STEPS, INPUTS, CUES, DENSITY = 50, 32, 4, 0.02
LEAK, SHARPNESS, RATE = 0.9, 10.0, 0.01


def problem(odd: bool, scale: int = 1) -> Problem:
    """The weights are those of the input, the synapses and the output, then the synapses' ends."""
    batch, neurons = (29, 1999) if odd else (32, 2000)
    rng = np.random.default_rng(0)
    targets, sources = np.nonzero(rng.random((neurons, neurons)) < DENSITY)
    weights = [
        normal(rng, neurons, INPUTS, fan_in=INPUTS),
        normal(rng, len(sources)) / 50,
        normal(rng, CUES, neurons, fan_in=neurons),
    ]
    batches: list[tuple[Array, ...]] = []
    for cues in rng.integers(CUES, size=(BATCHES, batch * scale)):
        rates = 0.05 + 0.2 * (np.arange(INPUTS)[:, None] % CUES == cues)
        batches.append(((rng.random((STEPS, *rates.shape)) < rates).astype(np.float32), cues))
    return Problem([*weights, targets, sources], batches)


def with_ngraph(problem: Problem) -> Step:
    from scipy.sparse import coo_array

    import ngraph as ng

    *arrays, targets, sources = problem.weights
    w_in, values, w_out = weights = [ng.variable(initial_value=x) for x in arrays]
    synapses = coo_array((arrays[1], (targets, sources)), (len(arrays[0]),) * 2)
    recurrent = ng.SparseMatrix(synapses).with_values(values)

    @ng.custom_jvp
    def spike(excess: Any) -> Any:
        return (excess > 0).astype(np.float32), lambda t: t / (1 + SHARPNESS * abs(excess)) ** 2

    def advance(state: Any, x: Any) -> Any:
        voltage, spikes, counts = state
        voltage = LEAK * voltage * (1 - ng.stop_gradient(spikes)) + w_in @ x + recurrent @ spikes
        spikes = spike(voltage - 1)
        return (voltage, spikes, counts + spikes), None

    def loss(inputs: Any, cues: Any) -> Any:
        rest = ng.zeros((recurrent.shape[0], len(cues)))
        (_, _, counts), _ = ng.scan(advance, (rest, rest, rest), inputs)
        return ng.softmax_cross_entropy((w_out @ counts).T / STEPS, cues).mean()

    @ng.jit
    def update(inputs: Any, cues: Any) -> Any:
        gradients, value = ng.grad(loss, weights, return_value=True)(inputs, cues)
        for w, gradient in zip(weights, gradients):
            w.value -= RATE * gradient
        return value

    return lambda inputs, cues: float(update(inputs, cues))


def with_jax(problem: Problem) -> Step:
    import jax
    import optax
    from jax import numpy as jnp

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    *arrays, targets, sources = problem.weights
    neurons = len(arrays[0])

    # Quicker than keeping the terms, and than BCOO, BCSR, padded rows or a dense matrix.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def recurrent(values: Any, spikes: Any) -> Any:
        terms = values[:, None] * spikes[sources]
        return jax.ops.segment_sum(
            terms, targets, neurons, indices_are_sorted=True, mode="promise_in_bounds"
        )

    @jax.custom_jvp
    def spike(excess: Any) -> Any:
        return (excess > 0).astype(np.float32)

    spike.defjvps(lambda t, _, excess: t / (1 + SHARPNESS * abs(excess)) ** 2)

    def loss(weights: Any, inputs: Any, cues: Any) -> Any:
        w_in, values, w_out = weights

        def advance(state: Any, x: Any) -> Any:
            voltage, spikes, counts = state
            voltage = LEAK * voltage * (1 - jax.lax.stop_gradient(spikes))
            voltage = voltage + w_in @ x + recurrent(values, spikes)
            spikes = spike(voltage - 1)
            return (voltage, spikes, counts + spikes), None

        rest = jnp.zeros((neurons, len(cues)))
        (_, _, counts), _ = jax.lax.scan(advance, (rest, rest, rest), inputs)
        logits = (w_out @ counts).T / STEPS
        return optax.softmax_cross_entropy_with_integer_labels(logits, cues).mean()

    def update(weights: Any, inputs: Any, cues: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(weights, inputs, cues)
        return [w - RATE * gradient for w, gradient in zip(weights, gradients)], value

    jitted, weights = jax.jit(update, donate_argnums=0), list(map(jnp.array, arrays))

    def step(inputs: Array, cues: Array) -> float:
        nonlocal weights
        weights, value = jitted(weights, inputs, cues)
        return float(value)

    return step
