"""Real networks, each written once for every library, and trained with Adam."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self, TypeAlias

from tools.bench.namespaces import Model
from tools.bench.networks import convolutional, perceptron, transformer
from tools.bench.workloads import Array, Step

Sizes: TypeAlias = Literal["usual", "odd", "tiny", "large"]


@dataclass(frozen=True)
class Network:
    """A workload. Its sizes are keywords for `build`."""

    build: Callable[..., Model]
    usual: Mapping[str, Any]
    odd: Mapping[str, Any]
    tiny: Mapping[str, Any]
    # These fill an H100, and leave room on it for three contestants.
    large: Mapping[str, Any] | None = None

    @classmethod
    def sized(cls, build: Callable[..., Model], **sizes: tuple[Any, ...]) -> Self:
        """Each keyword has its usual, its odd and its tiny value, and may have a large one."""
        return cls(
            build, *(dict(zip(sizes, values)) for values in zip(*sizes.values(), strict=True))
        )

    def model(self, sizes: Sizes, **changes: Any) -> Model:
        chosen = {**getattr(self, sizes), **changes}
        return replace(self.build(**chosen), sizes=chosen)

    def scaled(self, sizes: Sizes, scale: int) -> Model:
        return self.model(sizes, batch=scale * getattr(self, sizes)["batch"])

    def problem(self, odd: bool, scale: int = 1) -> Model:
        return self.scaled("odd" if odd else "usual", scale)

    def with_ngraph(self, model: Model) -> Step:
        from tools.bench.namespaces import ngraph_ops

        return ngraph_ops.training_step(model)

    @property
    def with_nn(self) -> Callable[[Model], Step] | None:
        """None for the networks that standard layers do not make up."""
        if self.build.__module__ == perceptron.__name__:
            return None
        from tools.bench.networks import modules

        return partial(modules.like, self.build.__name__)

    def with_torch(self, model: Model, compiled: bool) -> Step:
        from tools.bench.namespaces import torch_ops

        return torch_ops.training_step(model, compiled)

    def with_jax(self, model: Model) -> Step:
        from tools.bench.namespaces import jax_ops

        return jax_ops.training_step(model)


NETWORKS = {
    "resnet": Network.sized(
        convolutional.resnet,
        batch=(32, 27, 4, 1024),
        side=(32, 30, 8, 32),
        widths=((32, 64, 128), (29, 61, 123), (4, 6), (64, 128, 256)),
        blocks=(2, 2, 1, 2),
        classes=(10, 13, 3, 10),
    ),
    "resnet18": Network.sized(
        convolutional.resnet18,
        batch=(8, 7, 4, 256),
        side=(224, 203, 18, 224),
        widths=((64, 128, 256, 512), (61, 123, 251, 509), (4, 6), (64, 128, 256, 512)),
        blocks=(2, 2, 1, 2),
        classes=(1000, 997, 5, 1000),
    ),
    "mobilenet": Network.sized(
        convolutional.mobilenet,
        batch=(32, 27, 4, 64),
        side=(64, 70, 12, 224),
        widths=((16, 24, 32, 64), (15, 23, 35, 61), (2, 3), (16, 32, 64, 128)),
        classes=(100, 101, 3, 1000),
    ),
    "unet": Network.sized(
        convolutional.unet,
        batch=(8, 7, 2, 32),
        side=(64, 60, 8, 128),
        widths=((32, 64, 128), (29, 61, 123), (3, 5), (64, 128, 256)),
    ),
    "gpt": Network.sized(
        transformer.gpt,
        batch=(8, 7, 2, 16),
        tokens=(128, 123, 6, 1024),
        layers=(4, 4, 2, 4),
        width=(256, 255, 8, 768),
        heads=(4, 5, 2, 12),
        words=(4096, 4099, 19, 32_768),
    ),
    "distilgpt2": Network.sized(
        transformer.gpt,
        batch=(2, 3, 1, 8),
        tokens=(64, 45, 5, 1024),
        layers=(6, 6, 1, 6),
        width=(768, 759, 12, 768),
        heads=(12, 11, 3, 12),
        words=(50_257, 50_021, 101, 50_257),
    ),
    "long_context": Network.sized(
        transformer.gpt,
        batch=(1, 1, 1, 4),
        tokens=(2048, 2501, 37, 4096),
        layers=(2, 2, 1, 2),
        width=(128, 111, 8, 512),
        heads=(4, 3, 2, 8),
        words=(256, 251, 7, 256),
    ),
    "vit": Network.sized(
        transformer.vit,
        batch=(16, 19, 3, 128),
        side=(32, 35, 4, 224),
        patch=(4, 5, 2, 16),
        layers=(4, 4, 1, 4),
        width=(192, 185, 8, 768),
        heads=(3, 5, 2, 12),
        classes=(10, 13, 3, 1000),
    ),
    "sine": Network.sized(
        perceptron.sine,
        batch=(8192, 8009, 16, 262_144),
        layers=(4, 4, 2, 4),
        width=(256, 251, 8, 512),
    ),
    "graph": Network.sized(
        perceptron.graph,
        batch=(1, 1, 2, 16),
        nodes=(10_000, 9973, 7, 10_000),
        edges=(100_000, 100_003, 20, 100_000),
        layers=(3, 3, 2, 3),
        width=(64, 61, 6, 256),
        classes=(16, 13, 3, 16),
    ),
    "experts": Network.sized(
        perceptron.experts,
        batch=(1024, 1021, 9, 16_384),
        experts=(16, 16, 4, 16),
        width=(256, 251, 6, 1024),
        hidden=(512, 509, 10, 2048),
    ),
}


def jitted_step(name: str, sizes: Sizes = "usual", **changes: Any) -> tuple[Any, tuple[Array, ...]]:
    """ngraph's jitted training step for a network, and a batch. `changes` replace single sizes."""
    from tools.bench.namespaces import ngraph_ops

    model = NETWORKS[name].model(sizes, **changes)
    return ngraph_ops.jitted_step(model), model.batches[0]
