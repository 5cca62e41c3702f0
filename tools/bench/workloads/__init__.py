"""Each module here is a workload.

It defines `problem(odd, scale)`, where `scale` multiplies the batch. For each library that can run
it, a function makes a `Step`: `with_ngraph(problem)`, `with_jax(problem)`, `with_pytensor(problem)`
and `with_torch(problem, compiled)`. Each imports its own library, as no process may load another's.

`with_nn(problem)` builds the model from `ngraph.nn`.

`with_layers(problem)` builds the model from neon's layers. It takes batches as neon's iterators
give them, with features first and the batch last, which is what `batch_last(*batch)` makes.

A workload with `IS_INFERENCE` updates nothing, and has `with_onnxruntime(problem)`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Takes a batch's arrays, updates the model, and gives the loss from before the update.
Step: TypeAlias = Callable[..., float]

BATCHES = 8


@dataclass(frozen=True)
class Problem:
    """What every contestant starts from."""

    weights: list[Array]
    batches: list[tuple[Array, ...]]


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def normal(rng: np.random.Generator, *shape: int, fan_in: int = 1) -> Array:
    array: Array = rng.standard_normal(shape, np.float32) * np.float32(fan_in**-0.5)
    return array
