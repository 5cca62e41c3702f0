"""The recipes' networks in runs of format 1, which such runs still resume and predict with.

Their weights have other shapes than those of `ngraph.nn`, and the state of an optimizer such as
Shampoo or Adafactor cannot be carried from one shape to another.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import ngraph as ng
from ngraph.cli.recipe import Recipe
from ngraph.cli.recipes import RECIPES
from ngraph.frontends import neon
from ngraph.frontends.neon import Affine, GaussianInit, KaimingInit, Sequential, XavierInit


def _logreg(outputs: ng.Axis) -> ng.Module:
    return Affine(GaussianInit(), axes=outputs)


class MLP(ng.Module):
    def __init__(self, outputs: ng.Axis, width: int, depth: int, dropout: float) -> None:
        self.hidden = [
            Affine(KaimingInit(), nout=max(width >> level, 1), activation=ng.relu)
            for level in range(depth)
        ]
        self.head = Affine(XavierInit(), axes=outputs)
        self.dropout = dropout

    def __call__(self, x: ng.Op) -> ng.Op:
        for layer in self.hidden:
            x = ng.dropout(layer(x), self.dropout)
        return self.head(x)


def _convolution(channels: int) -> neon.Convolution:
    return neon.Convolution(
        (3, 3, channels), KaimingInit(), padding="same", batch_norm=True, activation=ng.relu
    )


def _halving(pool_type: str = "max") -> neon.Pooling:
    return neon.Pooling((2, 2), strides=2, padding="same", pool_type=pool_type)


class ConvNet(ng.Module):
    def __init__(self, outputs: ng.Axis, width: int, depth: int, dropout: float) -> None:
        self.stages = Sequential(
            [Sequential([_convolution(width << level), _halving()]) for level in range(depth)]
        )
        self.hidden = Affine(XavierInit(), nout=4 * width, activation=ng.relu)
        self.head = Affine(XavierInit(), axes=outputs)
        self.dropout = dropout

    def __call__(self, images: ng.Op) -> ng.Op:
        return self.head(ng.dropout(self.hidden(self.stages(images)), self.dropout))


def _residual_stage(channels: int) -> Sequential:
    block = neon.ResidualModule(Sequential([_convolution(channels), _convolution(channels)]))
    return Sequential([_convolution(channels), _halving(), block])


class ResNet(ng.Module):
    def __init__(self, outputs: ng.Axis, width: int, depth: int, dropout: float) -> None:
        self.stages = Sequential([_residual_stage(width << level) for level in range(depth)])
        self.pool = _halving("avg")
        self.head = Affine(GaussianInit(), axes=outputs)
        self.dropout = dropout

    def __call__(self, images: ng.Op) -> ng.Op:
        return self.head(ng.dropout(self.pool(self.stages(images)), self.dropout))


class CharLSTM(ng.Module):
    def __init__(
        self, outputs: ng.Axis, width: int, depth: int, dropout: float, context: int, dtype: str
    ) -> None:
        self.embedding = neon.Embedding(len(outputs), 32, GaussianInit(std=1.0))
        self.layers = [
            neon.LSTM(width, XavierInit(), activation=ng.tanh, gate_activation=ng.sigmoid)
            for _ in range(depth)
        ]
        self.head = Affine(XavierInit(), axes=outputs)
        self.dropout, self.dtype = dropout, dtype

    def __call__(self, characters: ng.Op) -> ng.Op:
        x = ng.cast(self.embedding(characters), self.dtype)
        for layer in self.layers:
            x = ng.dropout(layer(x), self.dropout)
        return self.head(x)


class GPT(ng.Module):
    def __init__(
        self, outputs: ng.Axis, width: int, depth: int, dropout: float, context: int, dtype: str
    ) -> None:
        init, heads = GaussianInit(std=0.02), math.gcd(width, 4)
        self.characters = neon.Embedding(len(outputs), width, init)
        self.positions = neon.Embedding(context, width, init)
        self.blocks = [
            neon.TransformerBlock(heads, init=init, causal=True, dropout=dropout)
            for _ in range(depth)
        ]
        self.norm = neon.LayerNorm()
        self.head = Affine(init, axes=outputs)
        self.dtype = dtype

    def __call__(self, characters: ng.Op) -> ng.Op:
        positions = ng.arange(characters.axes[1], np.int32)
        x = ng.cast(self.characters(characters) + self.positions(positions), self.dtype)
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


_BY_NAME: dict[str, Callable[..., Any]] = {
    "logreg": _logreg,
    "mlp": MLP,
    "convnet": ConvNet,
    "resnet": ResNet,
    "char-lstm": CharLSTM,
    "gpt": GPT,
}


def in_format_1(recipe: Recipe) -> Recipe:
    """`recipe` as a run of format 1 knew it. Only the built-in networks have changed since."""
    for own in RECIPES:
        if recipe.build is own.build:
            return dataclasses.replace(recipe, build=_BY_NAME[own.name], takes_past=False)
    return recipe
