"""What a recipe gives the training loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Recipe:
    """A model, and the settings that train it well.

    `build(outputs, example, **sizes)` returns a module that gives a logit for each of `outputs`.
    It is called on vectors `(N, F)`, images with the axes `N`, `C`, `H` and `W`, or characters
    `(N, REC)`, as `inputs` says. `example` has those axes but `N`. A run in float64 casts the
    module, and one in 16 bits calls it under `ng.autocast`.

    A `build` without `example` is for neon's layers, which take their sizes and dtype from their
    input. Its logits lie along the axis `outputs`, and for characters it also gets `dtype`.
    """

    name: str
    build: Callable[..., Any]
    inputs: Literal["vectors", "images", "text"]
    epochs: int
    batch_size: int
    learning_rate: float
    # Those of width, depth, dropout and context that `build` takes.
    sizes: Mapping[str, float] = field(default_factory=dict)
    # Small data sets get more than `epochs`, so that they make about this many steps.
    fewest_steps: int = 300
    optimizer: str = "Adam"
    # The share of the steps over which the rate rises from 0.
    warmup: float = 0.0
    weight_decay: float | None = None
    # Instead of `weight_decay`: its product with the peak rate and the number of steps. Short runs,
    # which are those on few examples, then get a strong decay.
    total_decay: float | None = None
    gradient_clip_norm: float | None = None
    # Whether `N` may have no length, so that one compilation serves every size of batch. A model
    # that reads that length, or keeps state for each example, needs it fixed.
    open_batch: bool = False
    # Whether a model of text can be called as `model(characters, past)`, with a `Past`. If not,
    # generation computes a whole window for each character.
    takes_past: bool = False
    # With fewer examples than this, `total_decay` grows in proportion, up to twofold.
    fewest_examples: int = 1
