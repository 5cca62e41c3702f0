"""Logistic regression. With an amount as the target, it is linear regression."""

import ngraph as ng
from ngraph import nn
from ngraph.cli.recipe import Recipe


def build(outputs: ng.Axis, example: ng.Axes) -> nn.Module:
    layer = nn.Linear(example.size, len(outputs))
    # The loss is convex, so there is no symmetry to break.
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.zeros_(layer.bias)
    return layer


RECIPE = Recipe(
    "logreg",
    build,
    "vectors",
    epochs=20,
    batch_size=64,
    learning_rate=2e-2,
    fewest_steps=1000,
    open_batch=True,
)
