"""A small residual network (He et al., 2016)."""

import math

import ngraph as ng
from ngraph import nn
from ngraph.cli.recipe import Recipe
from ngraph.cli.recipes.convnet import convolution


class Stage(nn.Module):
    """Widen, halve the image, and refine it with a residual block."""

    def __init__(self, inputs: int, channels: int) -> None:
        self.widen = convolution(inputs, channels)
        self.halve = nn.MaxPool2d(2, ceil_mode=True)
        self.refine = nn.Sequential(*(convolution(channels, channels) for _ in range(2)))

    def forward(self, images: ng.Op) -> ng.Op:
        x = self.halve(self.widen(images))
        return ng.add(x, self.refine(x))


def build(outputs: ng.Axis, example: ng.Axes, width: int, depth: int, dropout: float) -> nn.Module:
    network, channels = nn.Sequential(), example.find_by_name("C").size
    for level in range(depth):
        network.append(Stage(channels, channels := width << level))
    pixels = math.prod(
        math.ceil(example.find_by_name(side).size / 2 ** (depth + 1)) for side in "HW"
    )
    head = nn.Linear(channels * pixels, len(outputs))
    return network.extend(
        [nn.AvgPool2d(2, ceil_mode=True), nn.Flatten(), nn.Dropout(dropout), head]
    )


RECIPE = Recipe(
    "resnet",
    build,
    "images",
    sizes={"width": 32, "depth": 2, "dropout": 0.2},
    epochs=10,
    batch_size=64,
    optimizer="AdamW",
    learning_rate=3e-3,
    warmup=0.1,
    weight_decay=0.05,
    open_batch=True,
)
