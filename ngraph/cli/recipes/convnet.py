"""Rounds of convolution and pooling, and then a hidden layer."""

import math

import ngraph as ng
from ngraph import nn
from ngraph.cli.recipe import Recipe


def convolution(inputs: int, channels: int) -> nn.Module:
    layer = nn.Conv2d(inputs, channels, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.BatchNorm2d(channels), nn.ReLU())


def build(outputs: ng.Axis, example: ng.Axes, width: int, depth: int, dropout: float) -> nn.Module:
    network, channels = nn.Sequential(), example.find_by_name("C").size
    for level in range(depth):
        network.append(convolution(channels, channels := width << level))
        network.append(nn.MaxPool2d(2, ceil_mode=True))
    pixels = math.prod(math.ceil(example.find_by_name(side).size / 2**depth) for side in "HW")
    network.extend([nn.Flatten(), nn.Linear(channels * pixels, 4 * width), nn.ReLU()])
    return network.extend([nn.Dropout(dropout), nn.Linear(4 * width, len(outputs))])


RECIPE = Recipe(
    "convnet",
    build,
    "images",
    sizes={"width": 32, "depth": 2, "dropout": 0.2},
    epochs=7,
    batch_size=64,
    optimizer="AdamW",
    learning_rate=1.5e-3,
    warmup=0.1,
    weight_decay=0.05,
    open_batch=True,
)
