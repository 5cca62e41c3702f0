"""Logistic regression. With an amount as the target, it is linear regression."""

import ngraph as ng
from ngraph.cli.recipe import Recipe
from ngraph.frontends.neon import Affine, GaussianInit


def build(outputs: ng.Axis) -> ng.Module:
    return Affine(GaussianInit(), axes=outputs)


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
