"""JAX's namespace, with the channels of images and filters last.

JAX has no autocast. In bfloat16 the casts are those that Flax makes: products take and give 16
bits, and statistics and losses are computed in float32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import optax
from jax import lax
from jax import numpy as jnp

from tools.bench import peers, precision
from tools.bench.namespaces import EPS, MOMENTUM, RATE, Model, Tensor
from tools.bench.workloads import Array, Step


def _wide(x: Tensor) -> Tensor:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


class Namespace:
    channel_axis = 3
    relu, relu6 = map(staticmethod, (jax.nn.relu, jax.nn.relu6))
    sin, cos, where, minimum = map(staticmethod, (jnp.sin, jnp.cos, jnp.where, jnp.minimum))
    top_k, concatenate = map(staticmethod, (lax.top_k, jnp.concatenate))
    segment_sum = staticmethod(jax.ops.segment_sum)

    def __init__(self, weights: Sequence[Tensor], statistics: Sequence[Tensor]) -> None:
        self.weights, self.statistics = weights, list(statistics)
        self._is_mixed = precision.chosen() == "bfloat16"

    def _factor(self, x: Tensor) -> Tensor:
        return x.astype(jnp.bfloat16) if self._is_mixed else x

    def softmax(self, x: Tensor) -> Tensor:
        return jax.nn.softmax(_wide(x)).astype(x.dtype)

    def gelu(self, x: Tensor) -> Tensor:
        return jax.nn.gelu(x, approximate=False)

    def sort(self, x: Tensor) -> Tensor:
        return jnp.sort(x, stable=False)

    def argsort(self, x: Tensor) -> Tensor:
        return jnp.argsort(x, stable=False)

    def linear(self, x: Tensor, w: Tensor, bias: Tensor = None) -> Tensor:
        product = self._factor(x) @ self._factor(w)
        return product if bias is None else product + self._factor(bias)

    def images(self, x: Tensor) -> Tensor:
        return x.transpose(0, 2, 3, 1)

    def conv(self, x: Tensor, w: Tensor, stride: int, padding: int) -> Tensor:
        return lax.conv_general_dilated(
            self._factor(x),
            self._factor(w),
            (stride, stride),
            [(padding, padding)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=x.shape[3] // w.shape[2],
        )

    def max_pool(self, x: Tensor, size: int, stride: int, padding: int) -> Tensor:
        pads = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
        return lax.reduce_window(
            x, -np.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), pads
        )

    def spatial_mean(self, x: Tensor) -> Tensor:
        return x.mean((1, 2))

    def upsample(self, x: Tensor) -> Tensor:
        return x.repeat(2, 1).repeat(2, 2)

    def batch_norm(self, x: Tensor, gain: Tensor, shift: Tensor, place: int) -> Tensor:
        mean, variance = _wide(x).mean((0, 1, 2)), _wide(x).var((0, 1, 2))
        count = x.size // x.shape[3]
        for n, now in enumerate((mean, variance * (count / (count - 1))), place):
            self.statistics[n] += MOMENTUM * (now - self.statistics[n])
        return ((x - mean) * (lax.rsqrt(variance + EPS) * gain) + shift).astype(x.dtype)

    def layer_norm(self, x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
        return jax.nn.standardize(_wide(x), epsilon=EPS) * gain + shift

    def unstack(self, x: Tensor, axis: int) -> Any:
        return jnp.unstack(x, axis=axis)

    def causal_attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # cuDNN's fused kernel takes only 16 bits, and features in eights.
        is_fused = self._is_mixed and jax.default_backend() == "gpu" and q.shape[3] % 8 == 0
        implementation = "cudnn" if is_fused else None
        return jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation=implementation)

    def embedding(self, table: Tensor, ids: Tensor) -> Tensor:
        return table[ids]

    gather = embedding

    def experts(self, x: Tensor, chosen: Tensor, up: Tensor, down: Tensor) -> Tensor:
        x, up, down = map(self._factor, (x, up, down))
        order = chosen.ravel().argsort()
        sizes = jnp.bincount(chosen.ravel(), length=len(up))
        hidden = self.gelu(lax.ragged_dot(x[order // chosen.shape[1]], up, sizes))
        return lax.ragged_dot(hidden, down, sizes)[order.argsort()].reshape(*chosen.shape, -1)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return optax.softmax_cross_entropy_with_integer_labels(_wide(logits), labels).mean()

    def squared_error(self, x: Tensor, target: Tensor) -> Tensor:
        return ((x - target) ** 2).mean()

    def vmap_while(self, test: Callable[..., Any], body: Callable[..., Any], start: Any) -> Any:
        return jax.vmap(lambda state: lax.while_loop(test, body, state))(start)


def _weights(model: Model) -> list[Array]:
    return [w.transpose(2, 3, 1, 0) if w.ndim == 4 else w for w in model.weights]


def training_step(model: Model) -> Step:
    def loss(weights: Any, statistics: Any, *batch: Tensor) -> Any:
        xp = Namespace(weights, statistics)
        return model.function(xp, *batch), xp.statistics

    return peers.jax_step_with_statistics(loss, _weights(model), model.statistics, optax.adam(RATE))


def inference(model: Model) -> Callable[..., Array]:
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    # Otherwise JAX would narrow these to float32.
    needs_float64 = any(x.dtype == np.float64 for x in model.batches[0])
    weights = list(map(jnp.array, _weights(model)))
    jitted = jax.jit(lambda weights, *batch: model.function(Namespace(weights, []), *batch))

    def run(*batch: Array) -> Array:
        with jax.enable_x64(needs_float64):
            return np.asarray(jitted(weights, *batch))

    return run
