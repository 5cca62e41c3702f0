"""PyTorch's namespace: its fused kernels, and images with the channels last in memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from tools.bench import peers
from tools.bench.namespaces import EPS, MOMENTUM, RATE, Model, Tensor
from tools.bench.workloads import Array, Step


def _parameter(array: Array) -> Any:
    if array.ndim == 3:
        # With a parameter for each expert, their gradients need not be stacked.
        return peers.torch_parameters(list(array))
    layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
    return torch.nn.Parameter(peers.torch_tensor(array).clone(memory_format=layout))


class Namespace:
    channel_axis = 1
    gelu, squared_error = map(staticmethod, (functional.gelu, functional.mse_loss))
    sin, cos, where = map(staticmethod, (torch.sin, torch.cos, torch.where))
    minimum, argsort, top_k = map(staticmethod, (torch.minimum, torch.argsort, torch.topk))
    concatenate, unstack = map(staticmethod, (torch.cat, torch.unbind))
    max_pool = staticmethod(functional.max_pool2d)

    def __init__(self, model: Model) -> None:
        self.weights = list(map(_parameter, model.weights))
        self.statistics = [peers.torch_tensor(x).clone() for x in model.statistics]
        for running in self.statistics:
            # A CUDA graph may update an input only if it stays in place, as buffers do.
            torch._dynamo.mark_static_address(running)

    def relu(self, x: Tensor) -> Tensor:
        # No model reads `x` again, and PyTorch's own models save this copy too.
        return functional.relu(x, inplace=True)

    def relu6(self, x: Tensor) -> Tensor:
        # In place, this would keep a copy of `x` for the backward pass.
        return functional.relu6(x)

    def softmax(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def sort(self, x: Tensor) -> Tensor:
        return x.sort().values

    def linear(self, x: Tensor, w: Tensor, bias: Tensor = None) -> Tensor:
        return functional.linear(x, w.T, bias)

    def images(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=torch.channels_last)

    def conv(self, x: Tensor, w: Tensor, stride: int, padding: int) -> Tensor:
        return functional.conv2d(x, w, None, stride, padding, groups=x.shape[1] // w.shape[1])

    def spatial_mean(self, x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def upsample(self, x: Tensor) -> Tensor:
        return functional.interpolate(x, scale_factor=2)

    def batch_norm(self, x: Tensor, gain: Tensor, shift: Tensor, place: int) -> Tensor:
        mean, variance = self.statistics[place : place + 2]
        return functional.batch_norm(x, mean, variance, gain, shift, True, MOMENTUM, EPS)

    def layer_norm(self, x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
        return functional.layer_norm(x, gain.shape, gain, shift, EPS)

    def causal_attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    def embedding(self, table: Tensor, ids: Tensor) -> Tensor:
        return functional.embedding(ids, table)

    def gather(self, rows: Tensor, indices: Tensor) -> Tensor:
        return rows.index_select(0, indices)

    def segment_sum(self, rows: Tensor, segments: Tensor, count: int) -> Tensor:
        return rows.new_zeros(count, rows.shape[1]).index_add_(0, segments, rows)

    # The groups' sizes change with each batch, and each new size would be compiled again.
    @torch.compiler.disable
    def experts(self, x: Tensor, chosen: Tensor, up: Any, down: Any) -> Tensor:
        order = chosen.flatten().argsort()
        sizes = chosen.flatten().bincount(minlength=len(up)).tolist()
        groups = x.index_select(0, order // chosen.shape[1]).split(sizes)
        results = torch.cat([functional.gelu(g @ u) @ d for g, u, d in zip(groups, up, down)])
        return results.index_select(0, order.argsort()).unflatten(0, chosen.shape)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())

    def vmap_while(self, test: Callable[..., Any], body: Callable[..., Any], start: Any) -> Any:
        """`torch.vmap` takes no such loop, so all elements step until the last is done."""

        def advanced(state: Any, active: Tensor) -> Any:
            state = tuple(torch.where(active, new, old) for new, old in zip(body(state), state))
            return state, test(state)

        state, active = start, test(start)
        while active.any():
            state, active = advanced(state, active)
        return state


class _GeneratingNamespace(Namespace):
    def __init__(self, model: Model, outputs_first: bool) -> None:
        super().__init__(model)
        self._caches = [
            [torch.zeros(shape, device=peers.TORCH_DEVICE) for _ in "kv"]
            for shape in model.cache_shapes
        ]
        self._outputs_first = outputs_first
        self._matrices: dict[int, Tensor] = {}

    def linear(self, x: Tensor, w: Tensor, bias: Tensor = None) -> Tensor:
        # The weights never change, so each is laid out once.
        if (address := w.data_ptr()) not in self._matrices:
            self._matrices[address] = w.T.contiguous() if self._outputs_first else w.contiguous().T
        return functional.linear(x, self._matrices[address], bias)

    def cached_attention(self, cache: int, start: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        (keys, values), end = self._caches[cache], start + q.shape[1]
        keys[:, :, start:end], values[:, :, start:end] = k.transpose(1, 2), v.transpose(1, 2)
        mask = q.new_ones(end - start, end).tril(start).bool() if end - start > 1 else None
        return functional.scaled_dot_product_attention(
            q.transpose(1, 2), keys[:, :, :end], values[:, :, :end], mask
        ).transpose(1, 2)


def training_step(model: Model, compiled: bool) -> Step:
    xp = Namespace(model)
    parameters = [p for w in xp.weights for p in (w if isinstance(w, list) else [w])]
    return peers.torch_step(
        lambda *batch: model.function(xp, *batch),
        torch.optim.Adam(parameters, RATE, fused=True),
        compiled,
        fullgraph=not model.is_data_dependent,
    )


def inference(model: Model, compiled: bool) -> Callable[..., Array]:
    xp = Namespace(model)
    forward = peers.torch_forward(
        lambda *batch: model.function(xp, *batch), compiled, fullgraph=not model.is_data_dependent
    )

    @torch.no_grad()
    def run(*batch: Array) -> Any:
        return forward(*map(peers.torch_tensor, batch)).cpu().numpy()

    return run


def greedy_step(model: Model, outputs_first: bool) -> Callable[[Array, int], tuple[Array, Array]]:
    """With `outputs_first`, matrices lie as in `nn.Linear`. Otherwise they lie as in GPT-2."""
    with torch.inference_mode():
        xp = _GeneratingNamespace(model, outputs_first)

    @torch.inference_mode()
    def step(ids: Array, position: int) -> tuple[Array, Array]:
        logits, tokens = model.function(xp, peers.torch_tensor(ids), position).max(-1)
        return tokens.cpu().numpy(), logits.cpu().numpy()

    return step
