"""A multilayer perceptron, each layer half as wide as the one before."""

import ngraph as ng
from ngraph import nn
from ngraph.cli.recipe import Recipe


def build(outputs: ng.Axis, example: ng.Axes, width: int, depth: int, dropout: float) -> nn.Module:
    network, features = nn.Sequential(), example.size
    for level in range(depth):
        layer = nn.Linear(features, features := max(width >> level, 1))
        nn.init.kaiming_normal_(layer.weight)
        nn.init.zeros_(layer.bias)
        network.extend([layer, nn.ReLU(), nn.Dropout(dropout)])
    head = nn.Linear(features, len(outputs))
    # A network that starts nearly flat stays smoother between a small table's rows.
    nn.init.normal_(head.weight, std=0.1 / features**0.5)
    return network.append(head)


RECIPE = Recipe(
    "mlp",
    build,
    "vectors",
    sizes={"width": 256, "depth": 2, "dropout": 0.0},
    epochs=20,
    batch_size=64,
    optimizer="AdamW",
    learning_rate=2e-3,
    total_decay=3.0,
    fewest_examples=100,
    open_batch=True,
)
