"""A small residual network (He et al., 2016)."""

import ngraph as ng
from ngraph.cli.recipe import Recipe
from ngraph.frontends import neon


def convolution(channels: int) -> neon.Convolution:
    return neon.Convolution(
        (3, 3, channels), neon.KaimingInit(), padding="same", batch_norm=True, activation=ng.relu
    )


def stage(channels: int) -> neon.Sequential:
    """Widen, halve the image, and refine it with a residual block."""
    halve = neon.Pooling((2, 2), strides=2, padding="same")
    block = neon.ResidualModule(neon.Sequential([convolution(channels), convolution(channels)]))
    return neon.Sequential([convolution(channels), halve, block])


class ResNet(ng.Module):
    def __init__(self, outputs: ng.Axis, width: int, depth: int, dropout: float) -> None:
        self.stages = neon.Sequential([stage(width << level) for level in range(depth)])
        self.pool = neon.Pooling((2, 2), strides=2, padding="same", pool_type="avg")
        self.head = neon.Affine(neon.GaussianInit(), axes=outputs)
        self.dropout = dropout

    def __call__(self, images: ng.Op) -> ng.Op:
        return self.head(ng.dropout(self.pool(self.stages(images)), self.dropout))


RECIPE = Recipe(
    "resnet",
    ResNet,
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
