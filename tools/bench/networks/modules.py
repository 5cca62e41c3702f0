"""The networks again, from the layers of `ngraph.nn`, as one would write them for PyTorch.

Each function takes a network's sizes, and gives a module and its loss. The module's variables are
in the order of the hand-written network's weights.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import ngraph as ng
from ngraph import nn
from ngraph.optim import Adam
from tools.bench.namespaces import RATE, Model, Tensor
from tools.bench.workloads import Step

Trainable: TypeAlias = tuple[nn.Module, Callable[[Tensor, Tensor], Tensor]]


class _Sum(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        self.branch, self.shortcut = branch, nn.Identity() if shortcut is None else shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


def _conv_norm(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def _classifier(body: list[nn.Module], features: int, classes: int) -> Trainable:
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, classes)
    return nn.Sequential(*body, *head), nn.CrossEntropyLoss()


def _stages(widths: Sequence[int], blocks: int) -> list[nn.Module]:
    layers, inputs = [], widths[0]
    for stage, width in enumerate(widths):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            branch = _conv_norm(inputs, width, 3, stride), nn.ReLU(), _conv_norm(width, width, 3)
            shortcut = None if stride == 1 else _conv_norm(inputs, width, 1, stride)
            layers += [_Sum(nn.Sequential(*branch), shortcut), nn.ReLU()]
            inputs = width
    return layers


def resnet(widths: Sequence[int], blocks: int, classes: int, **_: Any) -> Trainable:
    body = [_conv_norm(3, widths[0], 3), nn.ReLU(), *_stages(widths, blocks)]
    return _classifier(body, widths[-1], classes)


def resnet18(widths: Sequence[int], blocks: int, classes: int, **_: Any) -> Trainable:
    stem = _conv_norm(3, widths[0], 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    return _classifier([*stem, *_stages(widths, blocks)], widths[-1], classes)


def _inverted(inputs: int, outputs: int, stride: int) -> nn.Module:
    wide = 6 * inputs
    return nn.Sequential(
        *(_conv_norm(inputs, wide, 1), nn.ReLU6()),
        *(_conv_norm(wide, wide, 3, stride, groups=wide), nn.ReLU6()),
        _conv_norm(wide, outputs, 1),
    )


def mobilenet(widths: Sequence[int], classes: int, **_: Any) -> Trainable:
    layers, features = [_conv_norm(3, widths[0], 3, 2), nn.ReLU6()], 4 * widths[-1]
    for inputs, width in pairwise(widths):
        layers += [_inverted(inputs, width, 2), _Sum(_inverted(width, width, 1))]
    last = _conv_norm(widths[-1], features, 1), nn.ReLU6()
    return _classifier([*layers, *last], features, classes)


def _two_convs(inputs: int, outputs: int) -> nn.Module:
    first, second = _conv_norm(inputs, outputs, 3), _conv_norm(outputs, outputs, 3)
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())


class _Level(nn.Module):
    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        self.encode = _two_convs(inputs, widths[0])
        inner = _Level(widths[0], widths[1:]) if widths[2:] else _two_convs(*widths)
        self.below = nn.Sequential(nn.MaxPool2d(2), inner, nn.Upsample(scale_factor=2))
        self.decode = _two_convs(widths[0] + widths[1], widths[0])

    def forward(self, x: Tensor) -> Tensor:
        skip = self.encode(x)
        return self.decode(ng.concatenate([skip, self.below(skip)], 1))


def unet(widths: Sequence[int], **_: Any) -> Trainable:
    return nn.Sequential(_Level(3, widths), nn.Conv2d(widths[0], 3, 1, bias=False)), nn.MSELoss()


class _Encoder(nn.Module):
    def __init__(self, tokens: int, layers: int, width: int, heads: int) -> None:
        self.positions = nn.Embedding(tokens, width)
        layer = nn.TransformerEncoderLayer(
            width, heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
        )
        self.layers = nn.TransformerEncoder(layer, layers, nn.LayerNorm(width))

    def forward(self, x: Tensor, is_causal: bool) -> Tensor:
        return self.layers(x + self.positions(ng.arange(x.shape[1])), is_causal=is_causal)


class _GPT(nn.Module):
    def __init__(self, words: int, width: int, encoder: _Encoder) -> None:
        self.table, self.encoder = nn.Embedding(words, width), encoder
        self.head = nn.Linear(width, words, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.encoder(self.table(ids), True))


def gpt(tokens: int, layers: int, width: int, heads: int, words: int, **_: Any) -> Trainable:
    def loss(logits: Tensor, following: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits.reshape(-1, words), following.reshape(-1))

    return _GPT(words, width, _Encoder(tokens, layers, width, heads)), loss


class _ViT(nn.Module):
    def __init__(self, patch: int, width: int, classes: int, encoder: _Encoder) -> None:
        self.embed, self.head = nn.Linear(3 * patch**2, width), nn.Linear(width, classes)
        self.patch, self.encoder = patch, encoder

    def forward(self, images: Tensor) -> Tensor:
        batch, across = images.shape[0], images.shape[1] // self.patch
        grid = images.reshape(batch, across, self.patch, across, -1).swapaxes(2, 3)
        patches = self.embed(grid.reshape(batch, across**2, -1))
        return self.head(self.encoder(patches, False).mean(axis=1))


def vit(
    side: int, patch: int, layers: int, width: int, heads: int, classes: int, **_: Any
) -> Trainable:
    encoder = _Encoder((side // patch) ** 2, layers, width, heads)
    return _ViT(patch, width, classes, encoder), nn.CrossEntropyLoss()


def training_step(network: nn.Module, loss: Callable[..., Tensor], rate: float) -> Step:
    adam, weights = Adam(rate), network.train_vars()

    @ng.jit
    def step(x: Tensor, target: Tensor) -> Tensor:
        gradients, value = ng.grad(lambda: loss(network(x), target), weights, return_value=True)()
        adam.update(weights, gradients)
        return value

    return lambda *batch: float(step(*batch))


def like(name: str, model: Model) -> Step:
    """A step of the network that this module has under `name`, from the weights of `model`."""
    network, loss = globals()[name](**model.sizes)
    tables = {x.weight for x in network.modules() if isinstance(x, nn.Embedding)}
    for variable, start in zip(network.parameters(), model.weights, strict=True):
        variable.value = start.T if start.ndim == 2 and variable not in tables else start
    return training_step(network, loss, RATE)
