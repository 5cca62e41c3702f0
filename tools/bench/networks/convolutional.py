"""Convolutional networks with batch norm. Batches are `(batch, 3, side, side)`."""

from collections.abc import Sequence
from itertools import pairwise

from tools.bench.namespaces import AnyNamespace, Model, Tensor
from tools.bench.networks.layers import (
    Builder,
    Layer,
    batch_norm,
    chain,
    conv,
    linear,
    relu,
    relu6,
    residual,
)
from tools.bench.workloads import normal


def _conv_norm(
    build: Builder, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> Layer:
    return chain(conv(build, inputs, outputs, size, stride, groups), batch_norm(build, outputs))


def _classifier(
    build: Builder, body: Layer, features: int, batch: int, side: int, classes: int
) -> Model:
    head, rng = linear(build, features, classes), build.rng

    def loss(xp: AnyNamespace, images: Tensor, labels: Tensor) -> Tensor:
        return xp.cross_entropy(head(xp, xp.spatial_mean(body(xp, xp.images(images)))), labels)

    return build.model(
        loss, lambda: (normal(rng, batch, 3, side, side), rng.integers(classes, size=batch))
    )


def _basic_block(build: Builder, inputs: int, outputs: int, stride: int) -> Layer:
    branch = chain(
        _conv_norm(build, inputs, outputs, 3, stride), relu, _conv_norm(build, outputs, outputs, 3)
    )
    keeps_shape = (inputs, stride) == (outputs, 1)
    shortcut = chain() if keeps_shape else _conv_norm(build, inputs, outputs, 1, stride)
    return lambda xp, x: xp.relu(branch(xp, x) + shortcut(xp, x))


def _stages(build: Builder, widths: Sequence[int], blocks: int) -> Layer:
    layers, inputs = [], widths[0]
    for stage, width in enumerate(widths):
        for block in range(blocks):
            layers.append(_basic_block(build, inputs, width, 2 if stage and not block else 1))
            inputs = width
    return chain(*layers)


def resnet(batch: int, side: int, widths: Sequence[int], blocks: int, classes: int) -> Model:
    build = Builder()
    body = chain(_conv_norm(build, 3, widths[0], 3), relu, _stages(build, widths, blocks))
    return _classifier(build, body, widths[-1], batch, side, classes)


def _large_stem(build: Builder, width: int) -> Layer:
    """A 7x7 convolution and a pooling, each with a stride of 2."""
    return chain(_conv_norm(build, 3, width, 7, 2), relu, lambda xp, x: xp.max_pool(x, 3, 2, 1))


def resnet18(batch: int, side: int, widths: Sequence[int], blocks: int, classes: int) -> Model:
    build = Builder()
    body = chain(_large_stem(build, widths[0]), _stages(build, widths, blocks))
    return _classifier(build, body, widths[-1], batch, side, classes)


def _bottleneck(build: Builder, inputs: int, outputs: int, stride: int) -> Layer:
    keeps_shape, narrow = (inputs, stride) == (outputs, 1), outputs // 4
    shortcut = chain() if keeps_shape else _conv_norm(build, inputs, outputs, 1, stride)
    branch = chain(
        *(_conv_norm(build, inputs, narrow, 1), relu),
        *(_conv_norm(build, narrow, narrow, 3, stride), relu),
        _conv_norm(build, narrow, outputs, 1),
    )
    return lambda xp, x: xp.relu(branch(xp, x) + shortcut(xp, x))


def resnet50(
    batch: int, side: int, widths: Sequence[int], depths: Sequence[int], classes: int
) -> Model:
    build, inputs = Builder(), widths[0] // 4
    layers = [_large_stem(build, inputs)]
    for stage, (width, depth) in enumerate(zip(widths, depths)):
        for block in range(depth):
            layers.append(_bottleneck(build, inputs, width, 2 if stage and not block else 1))
            inputs = width
    return _classifier(build, chain(*layers), inputs, batch, side, classes)


def _inverted_residual(build: Builder, inputs: int, outputs: int, stride: int) -> Layer:
    wide = 6 * inputs
    branch = chain(
        *(_conv_norm(build, inputs, wide, 1), relu6),
        *(_conv_norm(build, wide, wide, 3, stride, groups=wide), relu6),
        _conv_norm(build, wide, outputs, 1),
    )
    return residual(branch) if (inputs, stride) == (outputs, 1) else branch


def mobilenet(batch: int, side: int, widths: Sequence[int], classes: int) -> Model:
    build, features = Builder(), 4 * widths[-1]
    layers = [_conv_norm(build, 3, widths[0], 3, 2), relu6]
    for inputs, width in pairwise(widths):
        layers.append(_inverted_residual(build, inputs, width, 2))
        layers.append(_inverted_residual(build, width, width, 1))
    body = chain(*layers, _conv_norm(build, widths[-1], features, 1), relu6)
    return _classifier(build, body, features, batch, side, classes)


def _two_convs(build: Builder, inputs: int, outputs: int) -> Layer:
    return chain(
        _conv_norm(build, inputs, outputs, 3), relu, _conv_norm(build, outputs, outputs, 3), relu
    )


def _unet_level(build: Builder, inputs: int, widths: Sequence[int]) -> Layer:
    encode = _two_convs(build, inputs, widths[0])
    if len(widths) == 1:
        return encode
    below = _unet_level(build, widths[0], widths[1:])
    decode = _two_convs(build, widths[0] + widths[1], widths[0])

    def apply(xp: AnyNamespace, x: Tensor) -> Tensor:
        skip = encode(xp, x)
        coarse = xp.upsample(below(xp, xp.max_pool(skip, 2, 2, 0)))
        return decode(xp, xp.concatenate([skip, coarse], xp.channel_axis))

    return apply


def unet(batch: int, side: int, widths: Sequence[int]) -> Model:
    """Learns to take noise off images."""
    build = Builder()
    body = chain(_unet_level(build, 3, widths), conv(build, widths[0], 3, 1))

    def loss(xp: AnyNamespace, noisy: Tensor, clean: Tensor) -> Tensor:
        return xp.squared_error(body(xp, xp.images(noisy)), xp.images(clean))

    def draw() -> tuple[Tensor, Tensor]:
        clean, noise = normal(build.rng, 2, batch, 3, side, side)
        return clean + noise, clean

    return build.model(loss, draw)
