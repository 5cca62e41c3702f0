"""A causal pre-norm transformer block with a GELU layer, from primitives; squared error; Adam."""

from typing import Any

import numpy as np

from tools.bench import peers
from tools.bench.workloads import BATCHES, Array, Problem, Step, normal

RATE, EPS = 1e-3, 1e-5


def problem(odd: bool, scale: int = 1) -> Problem:
    batch, tokens, heads, size = (7, 123, 5, 27) if odd else (8, 128, 4, 32)
    batch *= scale
    rng, width = np.random.default_rng(0), heads * size
    ones, zeros = np.ones(width, np.float32), np.zeros(width, np.float32)
    weights = [
        *(ones, zeros),
        *(normal(rng, width, heads, size, fan_in=width) for _ in "qkv"),
        normal(rng, heads, size, width, fan_in=width),
        *(ones, zeros),
        *(normal(rng, width, 4 * width, fan_in=width), np.zeros(4 * width, np.float32)),
        *(normal(rng, 4 * width, width, fan_in=4 * width), zeros),
    ]
    pairs = [[normal(rng, batch, tokens, width) for _ in "xy"] for _ in range(BATCHES)]
    return Problem(weights, list(map(tuple, pairs)))


def with_ngraph(problem: Problem) -> Step:
    import ngraph as ng
    from ngraph.optim import Adam

    axes = ["F", "F", "FHD", "FHD", "FHD", "HDF", "F", "F", "FM", "M", "MF", "F"]
    gain, shift, wq, wk, wv, wo, gain2, shift2, up, up_bias, down, down_bias = (
        ng.variable(dict(zip(names, array.shape)), initial_value=array)
        for array, names in zip(problem.weights, axes)
    )
    x, target = (ng.placeholder(dict(zip("NTF", array.shape))) for array in problem.batches[0])

    def normalized(h: ng.Op, gain: ng.Op, shift: ng.Op) -> ng.Op:
        centred = h - ng.mean(h, over="F")
        return centred * ng.rsqrt(ng.mean(ng.square(centred), over="F") + EPS) * gain + shift

    h = normalized(x, gain, shift)
    k, v = (ng.rename(ng.dot(h, w), {"T": "S"}) for w in (wk, wv))
    scores = ng.dot(ng.dot(h, wq), k, over="D") * len(wq.axes[2]) ** -0.5
    is_past = ng.arange(k.axes[1]) <= ng.arange(x.axes[1])
    weights = ng.softmax(ng.where(is_past, scores, -np.inf), over="S")
    h = x + ng.dot(ng.dot(weights, v, over="S"), wo)
    h = h + ng.dot(ng.gelu(ng.dot(normalized(h, gain2, shift2), up) + up_bias), down) + down_bias
    loss = ng.mean(ng.square(h - target), out_axes=())
    train = ng.transformers.make_transformer().computation([loss, Adam(RATE)(loss)], x, target)
    return lambda x, target: float(train(x, target)[0])


def batch_last(x: Array, target: Array) -> tuple[Array, Array]:
    return x.T.copy(), target.T.copy()


def with_layers(problem: Problem) -> Step:
    import ngraph as ng
    from ngraph.frontends import neon

    _, _, wq, wk, wv, wo, _, _, up, _, down, _ = problem.weights
    starts = iter(
        [*(np.moveaxis(w, 0, 2) for w in (wq, wk, wv)), np.moveaxis(wo, 2, 0), up.T, down.T]
    )
    x, target = (ng.placeholder(dict(zip(["F", "REC", "N"], a.shape))) for a in problem.batches[0])
    block = neon.TransformerBlock(wq.shape[1], init=lambda axes: next(starts), causal=True)
    loss = ng.mean(ng.square(block(x) - target), out_axes=())
    # The other contestants' attention has no biases, so these stay 0.
    trained = [w for w in loss.variables() if w not in set(block.attention.b.values())]
    step = neon.Adam(RATE)(loss, variables=trained)
    train = ng.transformers.make_transformer().computation([loss, step], x, target)
    return lambda x, target: float(train(x, target)[0])


def with_jax(problem: Problem) -> Step:
    import jax
    import optax
    from jax import numpy as jnp

    def normalized(h: Any, gain: Any, shift: Any) -> Any:
        centred = h - h.mean(-1, keepdims=True)
        return centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + EPS) * gain + shift

    def loss(weights: Any, x: Any, target: Any) -> Any:
        gain, shift, wq, wk, wv, wo, gain2, shift2, up, up_bias, down, down_bias = weights
        h = normalized(x, gain, shift)
        q, k, v = (jnp.einsum("ntf,fhd->nhtd", h, w) for w in (wq, wk, wv))
        scores = q @ k.mT * q.shape[-1] ** -0.5
        scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -np.inf)
        h = x + jnp.einsum("nhtd,hdf->ntf", jax.nn.softmax(scores) @ v, wo)
        h += jax.nn.gelu(normalized(h, gain2, shift2) @ up + up_bias, False) @ down + down_bias
        return ((h - target) ** 2).mean()

    return peers.jax_step(loss, problem.weights, optax.adam(RATE))


def with_torch(problem: Problem, compiled: bool) -> Step:
    import torch
    from torch.nn import functional

    gain, shift, wq, wk, wv, wo, gain2, shift2, up, up_bias, down, down_bias = problem.weights
    width, heads, size = wq.shape
    joint = np.stack([wq, wk, wv], 1).reshape(width, -1).T
    arrays = [gain, shift, joint, wo.reshape(-1, width).T, gain2, shift2, up.T, up_bias, down.T]
    w = peers.torch_parameters([*arrays, down_bias])

    def loss(x: Any, target: Any) -> Any:
        qkv = functional.linear(functional.layer_norm(x, [width], w[0], w[1], EPS), w[2])
        q, k, v = qkv.unflatten(-1, (3, heads, size)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        h = x + functional.linear(mixed.transpose(1, 2).flatten(2), w[3])
        hidden = functional.linear(functional.layer_norm(h, [width], w[4], w[5], EPS), w[6], w[7])
        return functional.mse_loss(
            h + functional.linear(functional.gelu(hidden), w[8], w[9]), target
        )

    return peers.torch_step(loss, torch.optim.Adam(w, RATE, fused=True), compiled)
