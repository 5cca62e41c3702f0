"""Train a sparse recurrent network of spiking neurons to remember a cue, by surrogate gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import ngraph as ng

NEURONS, DENSITY, INPUTS, CUES = 200, 0.1, 20, 4
# The cue ends after 10 of the 40 steps, and the answer is read from the last 10.
STEPS, CUE_STEPS, ANSWER_STEPS = 40, 10, 10
LEAK, SHARPNESS = 0.9, 10.0


@ng.custom_jvp
def spike(excess: ng.Op) -> tuple[ng.Op, Callable[[ng.Op], ng.Op]]:
    """A step, with the slope of a fast sigmoid in place of its own."""
    return (excess > 0).astype(excess.dtype), lambda t: t / (1 + SHARPNESS * abs(excess)) ** 2


def initial_weights(rng: np.random.Generator) -> dict[str, Any]:
    synapses = scipy.sparse.csr_array(rng.random((NEURONS, NEURONS)) < DENSITY)
    return {
        "input": rng.normal(0, 0.3, (INPUTS, NEURONS)),
        "recurrent": ng.SparseMatrix(synapses).with_values(rng.normal(0, 0.2, synapses.nnz)),
        "output": rng.normal(0, 0.1, (NEURONS, CUES)),
    }


def trials(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Input spikes by step, trial and channel, and the cues, which raise some channels' rates."""
    cues = rng.integers(CUES, size=count)
    rates = np.full((STEPS, count, INPUTS), 0.05)
    rates[:CUE_STEPS] += 0.5 * (np.arange(INPUTS) % CUES == cues[:, None])
    return (rng.random(rates.shape) < rates).astype(float), cues


def logits(weights: dict[str, Any], inputs: ng.Op) -> ng.Op:
    def step(state: tuple[ng.Op, ng.Op], x: ng.Op) -> tuple[tuple[ng.Op, ng.Op], ng.Op]:
        voltage, spikes = state
        # Leaky integrate-and-fire: a spike resets the voltage, and arrives a step later.
        voltage = LEAK * voltage * (1 - ng.stop_gradient(spikes))
        voltage += x @ weights["input"] + spikes @ weights["recurrent"]
        spikes = spike(voltage - 1)
        return (voltage, spikes), spikes

    rest = np.zeros((inputs.shape[1], NEURONS))
    _, spikes = ng.scan(step, (rest, rest), inputs)
    return spikes[-ANSWER_STEPS:].mean(axis=0) @ weights["output"]


def loss(weights: dict[str, Any], inputs: ng.Op, cues: ng.Op) -> ng.Op:
    return ng.softmax_cross_entropy(logits(weights, inputs), cues).mean()


def main(updates: int = 150) -> tuple[float, float]:
    """Returns the accuracy on new trials, before training and after."""
    rng = np.random.default_rng(0)
    weights = ng.tree.map(
        lambda x: ng.variable(initial_value=x, dtype=x.dtype), initial_weights(rng)
    )
    optimizer = ng.optim.Adam(0.01)

    @ng.jit
    def train(inputs: ng.Op, cues: ng.Op) -> None:
        optimizer.update(weights, ng.grad(lambda: loss(weights, inputs, cues), weights)())

    @ng.jit
    def accuracy(inputs: ng.Op, cues: ng.Op) -> ng.Op:
        return (logits(weights, inputs).argmax(axis=1) == cues).mean()

    unseen = trials(rng, 256)
    before = float(accuracy(*unseen))
    for _ in range(updates):
        train(*trials(rng, 32))
    after = float(accuracy(*unseen))
    print(f"accuracy {before:.0%} -> {after:.0%}, with {weights['recurrent'].nnz} synapses")
    return before, after


if __name__ == "__main__":
    main()
