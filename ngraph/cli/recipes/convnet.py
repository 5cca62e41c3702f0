"""Rounds of convolution and pooling, and then a hidden layer."""

import ngraph as ng
from ngraph.cli.recipe import Recipe
from ngraph.frontends.neon import Affine, Convolution, KaimingInit, Pooling, Sequential, XavierInit


def stage(channels: int) -> Sequential:
    convolution = Convolution(
        (3, 3, channels), KaimingInit(), padding="same", batch_norm=True, activation=ng.relu
    )
    return Sequential([convolution, Pooling((2, 2), strides=2, padding="same")])


class ConvNet(ng.Module):
    def __init__(self, outputs: ng.Axis, width: int, depth: int, dropout: float) -> None:
        self.stages = Sequential([stage(width << level) for level in range(depth)])
        self.hidden = Affine(XavierInit(), nout=4 * width, activation=ng.relu)
        self.head = Affine(XavierInit(), axes=outputs)
        self.dropout = dropout

    def __call__(self, images: ng.Op) -> ng.Op:
        return self.head(ng.dropout(self.hidden(self.stages(images)), self.dropout))


RECIPE = Recipe(
    "convnet",
    ConvNet,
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
