"""Pre-norm transformers, for text and for images."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from tools.bench.namespaces import AnyNamespace, Model, Tensor
from tools.bench.networks.layers import Builder, gelu, layer_norm, linear, residual
from tools.bench.workloads import normal

# Of queries, keys and values, each as `(batch, tokens, heads, features)`.
Attention: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]

# This gives tables GPT-2's standard deviation of 0.02.
TABLE_FAN_IN = 2500


def _attention_from_primitives(xp: AnyNamespace, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    return (xp.softmax(q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5) @ v).swapaxes(1, 2)


def _block(build: Builder, width: int, heads: int) -> Callable[..., Tensor]:
    joint, out = linear(build, width, 3 * width), linear(build, width, width)
    up, down = linear(build, width, 4 * width), linear(build, 4 * width, width)
    norm = layer_norm(build, width)
    feed_forward = residual(layer_norm(build, width), up, gelu, down)

    def apply(xp: AnyNamespace, x: Tensor, attention: Attention) -> Tensor:
        batch, tokens, _ = x.shape
        parts = joint(xp, norm(xp, x)).reshape(batch, tokens, 3, heads, width // heads)
        attended = attention(*xp.unstack(parts, 2)).reshape(batch, tokens, width)
        return feed_forward(xp, x + out(xp, attended))

    return apply


def _encoder(
    build: Builder, most_tokens: int, layers: int, width: int, heads: int
) -> Callable[..., Tensor]:
    positions = build.weight(most_tokens, width, fan_in=TABLE_FAN_IN)
    blocks = [_block(build, width, heads) for _ in range(layers)]
    norm = layer_norm(build, width)

    def apply(
        xp: AnyNamespace, x: Tensor, attentions: Sequence[Attention], start: int = 0
    ) -> Tensor:
        x = x + xp.weights[positions][start : start + x.shape[1]]
        for block, attention in zip(blocks, attentions, strict=True):
            x = block(xp, x, attention)
        return norm(xp, x)

    return apply


def gpt(batch: int, tokens: int, layers: int, width: int, heads: int, words: int) -> Model:
    """Predicts the next word, with one table for the input and the output."""
    build = Builder()
    table = build.weight(words, width, fan_in=TABLE_FAN_IN)
    body = _encoder(build, tokens, layers, width, heads)

    def loss(xp: AnyNamespace, ids: Tensor, following: Tensor) -> Tensor:
        states = body(xp, xp.embedding(xp.weights[table], ids), [xp.causal_attention] * layers)
        return xp.cross_entropy(xp.linear(states, xp.weights[table].T), following)

    def draw() -> tuple[Tensor, Tensor]:
        text = build.rng.integers(words, size=(batch, tokens + 1))
        return text[:, :-1].copy(), text[:, 1:].copy()

    return build.model(loss, draw)


def gpt_with_cache(
    batch: int, tokens: int, layers: int, width: int, heads: int, words: int
) -> Model:
    """`gpt`, with room for `tokens`. Given words from `start` on, it gives the next's logits."""
    build = Builder()
    table = build.weight(words, width, fan_in=TABLE_FAN_IN)
    body = _encoder(build, tokens, layers, width, heads)

    def logits(xp: AnyNamespace, ids: Tensor, start: int) -> Tensor:
        attentions = [partial(xp.cached_attention, layer, start) for layer in range(layers)]
        states = body(xp, xp.embedding(xp.weights[table], ids), attentions, start)
        return xp.linear(states[:, -1], xp.weights[table].T)

    model = build.model(logits, lambda: (build.rng.integers(words, size=(batch, tokens)),))
    shape = batch, heads, tokens, width // heads
    return dataclasses.replace(model, cache_shapes=(shape,) * layers)


def vit(
    batch: int, side: int, patch: int, layers: int, width: int, heads: int, classes: int
) -> Model:
    """Classifies images, given as `(batch, side, side, 3)`, from the mean of their patches."""
    build, across = Builder(), side // patch
    embed, head = linear(build, 3 * patch**2, width), linear(build, width, classes)
    body = _encoder(build, across**2, layers, width, heads)

    def loss(xp: AnyNamespace, images: Tensor, labels: Tensor) -> Tensor:
        grid = images.reshape(batch, across, patch, across, 3 * patch).swapaxes(2, 3)
        patches = embed(xp, grid.reshape(batch, across**2, 3 * patch**2))
        states = body(xp, patches, [partial(_attention_from_primitives, xp)] * layers)
        return xp.cross_entropy(head(xp, states.mean(axis=1)), labels)

    rng = build.rng
    return build.model(
        loss, lambda: (normal(rng, batch, side, side, 3), rng.integers(classes, size=batch))
    )
