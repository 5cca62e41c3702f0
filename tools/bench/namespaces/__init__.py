"""What a model may call besides NumPy's operators and methods, in each library's fastest way.

Each module here has a class `Namespace` with the same functions, and imports only its own library.
Its `training_step(model)` and `inference(model)` make a `Model` run in that library.
Those of ngraph and PyTorch also have `greedy_step(model)`, whose namespace adds `cached_attention`.

A namespace holds the model's `weights` and its running `statistics`. Images pass through `images`
first, which gives them the library's own layout, with the channels at `channel_axis`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tools.bench.workloads import Array, Problem

Tensor: TypeAlias = Any
AnyNamespace: TypeAlias = Any

# Adam's first steps move each weight by the whole rate, even where its gradient is rounding error.
# A low rate keeps the libraries' losses together, and keeps the few batches from being memorized.
RATE = 1e-4
EPS = 1e-5
MOMENTUM = 0.1


@dataclass(frozen=True)
class Model(Problem):
    """`function(namespace, *batch)` gives the loss, or in inference the result.

    Weights with four axes are filters, as `(filters, channels, *taps)`. Those with three hold a
    matrix for each expert.
    """

    statistics: list[Array]
    function: Callable[..., Tensor]
    # Whether PyTorch needs values in Python midway, so that it cannot compile a single graph.
    is_data_dependent: bool = False
    # For each cache of keys and values: batch, heads, most tokens, features.
    cache_shapes: tuple[tuple[int, ...], ...] = ()
    # The keywords that it was built with.
    sizes: Mapping[str, Any] = field(default_factory=dict)
