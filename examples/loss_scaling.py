"""Train a float16 network on the digits, with and without loss scaling.

The loss is weighted down until its gradients are too small for float16, as happens by itself deep
in a large network. Adam would make up for the weight, but it cannot bring back a zero.
"""

import numpy as np

import ngraph as ng
from ngraph import optim

WEIGHT = 1e-6


def accuracy_after(optimizer: optim.Optimizer, steps: int) -> float:
    digits = ng.data.load_digits()
    train, held_out = digits.train, digits.test
    rng = np.random.default_rng(0)
    hidden, last = (
        ng.variable(dtype=np.float16, initial_value=rng.normal(0, 0.1, shape))
        for shape in [(64, 32), (32, 10)]
    )

    @ng.jit
    def logits(images: ng.Op) -> ng.Op:
        pixels = ng.cast(images, np.float16).reshape(-1, 64) / 16
        return ng.cast(ng.relu(pixels @ hidden) @ last, np.float32)

    @ng.jit
    def step(images: ng.Op, labels: ng.Op) -> None:
        optimizer(-WEIGHT * ng.log_softmax(logits(images))[np.arange(128), labels].mean())

    for _ in range(steps):
        batch = rng.integers(len(train), size=128)
        step(train.features[batch], train.labels[batch])
    return float((logits(held_out.features).argmax(axis=1) == held_out.labels).mean())


def main(steps: int = 200) -> tuple[float, float]:
    """Returns the held-out accuracy without loss scaling, and with it."""
    plain = accuracy_after(optim.Adam(0.01, eps=1e-14), steps)
    scaled = accuracy_after(optim.LossScale(optim.Adam(0.01, eps=1e-14)), steps)
    print(f"held-out accuracy: {plain:.1%} without loss scaling, {scaled:.1%} with it")
    return plain, scaled


if __name__ == "__main__":
    main()
