"""Models of Hugging Face's `transformers`, unchanged, with random weights and without dropout.

"ngraph" loads them with `ngraph.frontends.torch`. "ngraph-written" is our own network of the same
architecture, and "ngraph-backend" is `torch.compile` with our back end and PyTorch's optimizer.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tools.bench import peers
from tools.bench.namespaces import RATE, Model, Tensor
from tools.bench.networks import Network, convolutional, transformer
from tools.bench.networks.layers import BATCHES
from tools.bench.workloads import Problem, Step, normal


@dataclass(frozen=True)
class Published(Problem):
    module: Any
    # The keywords of a call, from a batch.
    keywords: Callable[..., Mapping[str, Any]]
    # The same network and weights without PyTorch, if we have one.
    written: Callable[[], Model] | None = None


def _with_weights(model: Model, tensors: list[Any]) -> Model:
    pairs = zip(tensors, model.weights, strict=True)
    return replace(model, weights=[x.detach().numpy()[: len(like)] for x, like in pairs])


def distilgpt2(batch: int, tokens: int, layers: int, width: int, heads: int, words: int) -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    rates = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    config = GPT2Config(vocab_size=words, n_embd=width, n_layer=layers, n_head=heads, **rates)
    module, rng = GPT2LMHeadModel(config), np.random.default_rng(0)
    # Left unset, it logs a line, which would split Dynamo's graph.
    module.loss_type, body = "ForCausalLM", module.transformer

    def written() -> Model:
        parts = [body.wte, body.wpe]
        for x in body.h:
            parts += [x.attn.c_attn, x.attn.c_proj, x.mlp.c_fc, x.mlp.c_proj, x.ln_1, x.ln_2]
        weights = [w for part in (*parts, body.ln_f) for w in part.parameters()]
        return _with_weights(transformer.gpt(batch, tokens, layers, width, heads, words), weights)

    def keywords(ids: Tensor, following: Tensor) -> dict[str, Any]:
        return {"input_ids": ids, "labels": ids, "shift_labels": following, "use_cache": False}

    texts = rng.integers(words, size=(BATCHES, batch, tokens + 1))
    batches = [(x[:, :-1].copy(), x[:, 1:].copy()) for x in texts]
    return Published([], batches, module, keywords, written)


def distilbert(batch: int, tokens: int, layers: int, width: int, heads: int, words: int) -> Any:
    from transformers import DistilBertConfig, DistilBertForSequenceClassification

    rates = dict.fromkeys(["dropout", "attention_dropout", "seq_classif_dropout"], 0.0)
    config = DistilBertConfig(
        vocab_size=words, n_layers=layers, n_heads=heads, dim=width, hidden_dim=4 * width, **rates
    )
    rng = np.random.default_rng(0)

    def draw() -> tuple[Tensor, ...]:
        mask = np.arange(tokens) < rng.integers(tokens // 2, tokens + 1, (batch, 1))
        return rng.integers(words, size=mask.shape) * mask, mask * 1, rng.integers(2, size=batch)

    def keywords(ids: Tensor, mask: Tensor, labels: Tensor) -> dict[str, Any]:
        return {"input_ids": ids, "attention_mask": mask, "labels": labels}

    module = DistilBertForSequenceClassification(config)
    return Published([], [draw() for _ in range(BATCHES)], module, keywords)


def resnet50(batch: int, side: int, width: int, depths: tuple[int, ...], classes: int) -> Any:
    from transformers import ResNetConfig, ResNetForImageClassification

    widths = [4 * width << stage for stage in range(len(depths))]
    config = ResNetConfig(
        embedding_size=width, hidden_sizes=widths, depths=list(depths), num_labels=classes
    )
    module, rng = ResNetForImageClassification(config), np.random.default_rng(0)
    for name, gain in module.named_parameters():
        # Each block starts near the identity, as is usual. Otherwise rounding errors explode.
        if name.endswith("layer.2.normalization.weight"):
            gain.data.fill_(0.1)

    def written() -> Model:
        weights = [w.T.contiguous() if w.ndim == 2 else w for w in module.parameters()]
        return _with_weights(convolutional.resnet50(batch, side, widths, depths, classes), weights)

    def keywords(images: Tensor, labels: Tensor) -> dict[str, Any]:
        return {"pixel_values": images, "labels": labels}

    batches = [
        (normal(rng, batch, 3, side, side), rng.integers(classes, size=batch))
        for _ in range(BATCHES)
    ]
    return Published([], batches, module, keywords, written)


class Imported(Network):
    with_nn = with_jax = None  # type: ignore[assignment]

    def model(self, sizes: Any, **changes: Any) -> Any:
        import torch

        torch.manual_seed(0)
        return self.build(**getattr(self, sizes) | changes)

    def with_ngraph(self, problem: Any) -> Step:
        import ngraph as ng
        from ngraph.frontends.torch import load

        model = load(problem.module, kwargs=problem.keywords(*problem.batches[0]))
        adam, weights = ng.optim.Adam(RATE), model.train_vars()

        def loss(*batch: Tensor) -> Tensor:
            return model(**problem.keywords(*batch))["loss"]

        @ng.jit
        def step(*batch: Tensor) -> Tensor:
            gradients, value = ng.grad(loss, weights, return_value=True)(*batch)
            adam.update(weights, gradients)
            return value

        return lambda *batch: float(step(*batch))

    @property
    def with_written(self) -> Callable[[Published], Step] | None:
        if self.build is distilbert:
            return None
        return lambda problem: Network.with_ngraph(self, problem.written())

    def with_backend(self, problem: Published) -> Step:
        import torch

        return self._in_pytorch(problem, lambda module: torch.compile(module, backend="ngraph"))

    def with_torch(self, problem: Any, compiled: bool) -> Step:
        return self._in_pytorch(problem, lambda x: peers.torch_forward(x, compiled, True))

    def _in_pytorch(self, problem: Published, prepare: Callable[[Any], Any]) -> Step:
        import torch

        module = problem.module.to(peers.TORCH_DEVICE, memory_format=torch.channels_last)
        forward = prepare(module)

        def loss(*batch: Tensor) -> Tensor:
            batch = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in batch]
            return forward(**problem.keywords(*batch)).loss

        return peers.torch_step(
            loss, torch.optim.Adam(module.parameters(), RATE, fused=True), False
        )


_TRANSFORMER = {"layers": (6, 6, 1), "width": (768, 759, 12), "heads": (12, 11, 3)}
IMPORTED = {
    "hf_distilgpt2": Imported.sized(
        distilgpt2, batch=(2, 3, 2), tokens=(64, 45, 5), words=(50_257, 50_021, 101), **_TRANSFORMER
    ),
    "hf_distilbert": Imported.sized(
        distilbert, batch=(8, 7, 2), tokens=(64, 45, 5), words=(30_522, 30_011, 101), **_TRANSFORMER
    ),
    "hf_resnet50": Imported.sized(
        resnet50,
        batch=(8, 7, 4),
        side=(224, 203, 18),
        width=(64, 61, 2),
        depths=((3, 4, 6, 3), (3, 4, 6, 3), (1, 2)),
        classes=(1000, 997, 5),
    ),
}
