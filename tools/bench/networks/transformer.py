"""Pre-norm transformers, for text and for images."""

from collections.abc import Callable

from tools.bench.namespaces import AnyNamespace, Model, Tensor
from tools.bench.networks.layers import Builder, Layer, chain, gelu, layer_norm, linear, residual
from tools.bench.workloads import normal

# This gives tables GPT-2's standard deviation of 0.02.
TABLE_FAN_IN = 2500


def _causal_attention(xp: AnyNamespace, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return xp.causal_attention(q, k, v)


def _attention_from_primitives(xp: AnyNamespace, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    return (xp.softmax(q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5) @ v).swapaxes(1, 2)


def _block(build: Builder, width: int, heads: int, attention: Callable[..., Tensor]) -> Layer:
    def attend(xp: AnyNamespace, joint: Tensor) -> Tensor:
        batch, tokens, _ = joint.shape
        q, k, v = xp.unstack(joint.reshape(batch, tokens, 3, heads, width // heads), 2)
        return attention(xp, q, k, v).reshape(batch, tokens, width)

    joint, out = linear(build, width, 3 * width), linear(build, width, width)
    up, down = linear(build, width, 4 * width), linear(build, 4 * width, width)
    return chain(
        residual(layer_norm(build, width), joint, attend, out),
        residual(layer_norm(build, width), up, gelu, down),
    )


def _encoder(
    build: Builder,
    tokens: int,
    layers: int,
    width: int,
    heads: int,
    attention: Callable[..., Tensor],
) -> Layer:
    positions = build.weight(tokens, width, fan_in=TABLE_FAN_IN)
    blocks = [_block(build, width, heads, attention) for _ in range(layers)]
    return chain(lambda xp, x: x + xp.weights[positions], *blocks, layer_norm(build, width))


def gpt(batch: int, tokens: int, layers: int, width: int, heads: int, words: int) -> Model:
    """Predicts the next word, with one table for the input and the output."""
    build = Builder()
    table = build.weight(words, width, fan_in=TABLE_FAN_IN)
    body = _encoder(build, tokens, layers, width, heads, _causal_attention)

    def loss(xp: AnyNamespace, ids: Tensor, following: Tensor) -> Tensor:
        states = body(xp, xp.embedding(xp.weights[table], ids))
        return xp.cross_entropy(xp.linear(states, xp.weights[table].T), following)

    def draw() -> tuple[Tensor, Tensor]:
        text = build.rng.integers(words, size=(batch, tokens + 1))
        return text[:, :-1].copy(), text[:, 1:].copy()

    return build.model(loss, draw)


def vit(
    batch: int, side: int, patch: int, layers: int, width: int, heads: int, classes: int
) -> Model:
    """Classifies images, given as `(batch, side, side, 3)`, from the mean of their patches."""
    build, across = Builder(), side // patch
    embed, head = linear(build, 3 * patch**2, width), linear(build, width, classes)
    body = _encoder(build, across**2, layers, width, heads, _attention_from_primitives)

    def loss(xp: AnyNamespace, images: Tensor, labels: Tensor) -> Tensor:
        grid = images.reshape(batch, across, patch, across, 3 * patch).swapaxes(2, 3)
        states = body(xp, embed(xp, grid.reshape(batch, across**2, 3 * patch**2)))
        return xp.cross_entropy(head(xp, states.mean(axis=1)), labels)

    rng = build.rng
    return build.model(
        loss, lambda: (normal(rng, batch, side, side, 3), rng.integers(classes, size=batch))
    )
