"""ngraph's namespace, from its public API alone."""

from collections.abc import Callable
from typing import Any

import ngraph as ng
from ngraph.optim import Adam
from tools.bench.namespaces import EPS, MOMENTUM, RATE, Model, Tensor
from tools.bench.workloads import Array, Step


class Namespace:
    channel_axis = 1
    relu, gelu, softmax = map(staticmethod, (ng.relu, ng.gelu, ng.softmax))
    sin, cos, where, minimum = map(staticmethod, (ng.sin, ng.cos, ng.where, ng.minimum))
    sort, argsort, top_k = map(staticmethod, (ng.sort, ng.argsort, ng.top_k))
    concatenate = staticmethod(ng.concatenate)

    def __init__(self, model: Model) -> None:
        self.weights = [ng.variable(initial_value=w, dtype=w.dtype) for w in model.weights]
        self.statistics = [
            ng.persistent_tensor(initial_value=x, dtype=x.dtype) for x in model.statistics
        ]

    def relu6(self, x: Tensor) -> Tensor:
        return ng.clip(x, 0, 6)

    def linear(self, x: Tensor, w: Tensor, bias: Tensor = None) -> Tensor:
        return x @ w if bias is None else x @ w + bias

    def images(self, x: Tensor) -> Tensor:
        return x

    def conv(self, x: Tensor, w: Tensor, stride: int, padding: int) -> Tensor:
        return ng.conv(x, w, stride=stride, padding=padding)

    def max_pool(self, x: Tensor, size: int, stride: int, padding: int) -> Tensor:
        return ng.max_pool(x, {2: size, 3: size}, stride, padding)

    def spatial_mean(self, x: Tensor) -> Tensor:
        return x.mean(axis=(2, 3))

    def upsample(self, x: Tensor) -> Tensor:
        n, c, h, w = x.shape
        repeated = ng.broadcast_to(x[:, :, :, None, :, None], (n, c, h, 2, w, 2))
        return repeated.reshape(n, c, 2 * h, 2 * w)

    def batch_norm(self, x: Tensor, gain: Tensor, shift: Tensor, place: int) -> Tensor:
        mean, variance = x.mean(axis=(0, 2, 3)), x.var(axis=(0, 2, 3))
        count = x.size // x.shape[1]
        for running, now in zip(self.statistics[place:], (mean, variance * (count / (count - 1)))):
            running += MOMENTUM * (now - running)
        mean, variance, gain, shift = (v[:, None, None] for v in (mean, variance, gain, shift))
        return (x - mean) * ng.rsqrt(variance + EPS) * gain + shift

    def layer_norm(self, x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
        return ng.layer_norm(x, eps=EPS) * gain + shift

    def unstack(self, x: Tensor, axis: int) -> list[Tensor]:
        return [part.squeeze(axis) for part in ng.split(x, x.shape[axis], axis)]

    def causal_attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Each is `(batch, tokens, heads, features)`, and so is the result."""
        position = ng.arange(q.shape[1])
        q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
        return ng.attention(q, k, v, mask=position[:, None] >= position).swapaxes(1, 2)

    def embedding(self, table: Tensor, ids: Tensor) -> Tensor:
        return table[ids]

    gather = embedding

    def segment_sum(self, rows: Tensor, segments: Tensor, count: int) -> Tensor:
        return ng.IndexedSlices(rows, segments, (count, rows.shape[1])).to_dense()

    def experts(self, x: Tensor, chosen: Tensor, up: Tensor, down: Tensor) -> Tensor:
        """Each token through the GELU layer of each of its `chosen` experts."""
        hidden = ng.gelu(ng.einsum("td,tkdh->tkh", x, up[chosen]))
        return ng.einsum("tkh,tkhd->tkd", hidden, down[chosen])

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ng.softmax_cross_entropy(logits, labels).mean()

    def squared_error(self, x: Tensor, target: Tensor) -> Tensor:
        return ng.square(x - target).mean()

    def vmap_while(self, test: Callable[..., Any], body: Callable[..., Any], start: Any) -> Any:
        """A loop for each element of the vectors in the tuple `start`."""
        return ng.vmap(lambda state: ng.while_loop(test, body, state))(start)


class _GeneratingNamespace(Namespace):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._caches = [ng.KeyValueCache(shape) for shape in model.cache_shapes]

    def embedding(self, table: Tensor, ids: Tensor) -> Tensor:
        # Weights may be stored in 16 bits, but activations stay in float32.
        return table[ids].astype("float32")

    def cached_attention(self, cache: int, start: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """`causal_attention` for tokens from `start` on. The earlier ones are in the cache."""
        q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
        k, v = self._caches[cache].extended(k, v, start)
        new = q.shape[2]
        mask = ng.arange(k.shape[2]) <= start + ng.arange(new)[:, None] if new > 1 else None
        return ng.attention(q, k, v, mask=mask).swapaxes(1, 2)


def jitted_step(model: Model, **jit_options: Any) -> Any:
    xp, adam = Namespace(model), Adam(RATE)

    def loss(*batch: Tensor) -> Tensor:
        return model.function(xp, *batch)

    def step(*batch: Tensor) -> Tensor:
        gradients, value = ng.grad(loss, xp.weights, return_value=True)(*batch)
        adam.update(xp.weights, gradients)
        return value

    return ng.jit(step, **jit_options)


def training_step(model: Model, **jit_options: Any) -> Step:
    step = jitted_step(model, **jit_options)
    return lambda *batch: float(step(*batch))


def inference(model: Model, **jit_options: Any) -> Callable[..., Array]:
    xp = Namespace(model)
    return ng.jit(lambda *batch: model.function(xp, *batch), **jit_options)


def greedy_step(model: Model) -> Callable[[Array, int], tuple[Array, Array]]:
    """From tokens and the position of the first, each row's likeliest next token and its logit."""
    xp = _GeneratingNamespace(model)

    def step(ids: Tensor, position: int) -> tuple[Tensor, Tensor]:
        logits = model.function(xp, ids, position)
        return ng.argmax(logits, axis=-1), logits.max(axis=-1)

    return ng.jit(step, dynamic=["position"])
