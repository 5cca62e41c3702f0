"""Low-rank adaptation (Hu et al., 2021)."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

import ngraph.core as ng
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.storage import is_state
from ngraph.nn import init
from ngraph.nn.dropout import Dropout
from ngraph.nn.linear import Linear
from ngraph.nn.module import Module
from ngraph.ops.elementwise.base import widened
from ngraph.tracing.module import members
from ngraph.tracing.selectors import selected
from ngraph.transformers.variables import restart
from ngraph.util import checks, trees
from ngraph.util.dtypes import FLOAT32, computed_in

__all__ = ["LoRA", "add_lora", "merge_lora"]

M = TypeVar("M", bound=ng.Module)


class LoRA(Module):
    """`layer(x) + alpha / rank * lora_B(lora_A(dropout(x)))`, with `layer` frozen.

    `layer` is any linear map of the last axis. `lora_B` starts as zeros, and `alpha` defaults to
    `rank`. The numbers of features default to the layer's attributes of those names.
    """

    _fixed = ("rank", "in_features", "out_features")

    def __init__(
        self,
        layer: ng.Module,
        rank: int,
        alpha: float | None = None,
        dropout: float = 0.0,
        *,
        in_features: int | None = None,
        out_features: int | None = None,
    ) -> None:
        if not isinstance(layer, ng.Module):
            raise TypeError(f"LoRA wraps a module, and {layer!r} is not one")
        self.rank = checks.positive_count("LoRA's rank", rank)
        self.alpha = checks.positive("LoRA's alpha", rank if alpha is None else alpha)
        self.in_features = _features(layer, "in_features", in_features)
        self.out_features = _features(layer, "out_features", out_features)
        self.base_layer: Any = layer
        self.lora_dropout = Dropout(checks.fraction("LoRA's dropout", dropout))
        # Small updates would be lost in 16 bits.
        dtype = computed_in(getattr(getattr(layer, "weight", None), "dtype", FLOAT32))
        self.lora_A = Linear(self.in_features, self.rank, bias=False, dtype=dtype)
        self.lora_B = Linear(self.rank, self.out_features, bias=False, dtype=dtype)
        init.zeros_(self.lora_B.weight)
        self._is_transposed = _is_transposed(layer, self.in_features, self.out_features)
        self.training = self.lora_dropout.training = layer.training
        if layer.train_vars():
            layer.freeze()

    def forward(self, input: Any) -> Op:
        y: Op = self.base_layer(input)
        change = self.lora_B(self.lora_A(self.lora_dropout(input)) * (self.alpha / self.rank))
        if change.ndim != y.ndim or change.axes[-1].length not in (None, y.axes[-1].length):
            problem = f"LoRA has out_features={self.out_features}, which its layer does not give"
            raise axes_error(problem, {"result": y}, "give the layer's number")
        return ng.cast(y + change, y.dtype)

    @property
    def weight(self) -> Op:
        """The layer's `weight` with the change in it, for a parent that reads it directly."""
        if self._is_transposed is None:
            name = type(self.base_layer).__name__
            raise AttributeError(f"LoRA has no `weight` to merge into: {name} keeps no such matrix")
        weight = self.base_layer.weight
        with ng.autocast(None):
            change = self.lora_B.weight @ self.lora_A.weight * (self.alpha / self.rank)
        return ng.cast(
            widened(weight) + (change.T if self._is_transposed else change), weight.dtype
        )

    @property
    def bias(self) -> Any:
        """The layer's `bias`."""
        return self.base_layer.bias

    def merged(self) -> Any:
        """A copy of the layer, still frozen, that computes what this one does in evaluation."""
        weight, layer = np.asarray(self.weight), copy.deepcopy(self.base_layer)
        restart(layer.weight, weight)
        return layer.train(self.training)


def _features(layer: ng.Module, name: str, given: int | None) -> int:
    if given is None and not hasattr(layer, name):
        raise TypeError(f"{type(layer).__name__} has no `{name}`: give LoRA that argument")
    return int(checks.count(f"LoRA's {name}", getattr(layer, name) if given is None else given))


def _is_transposed(layer: Any, inputs: int, outputs: int) -> bool | None:
    """Whether `layer.weight` is `(inputs, outputs)`. None if it is not the layer's matrix."""
    weight: Any = getattr(layer, "weight", None)
    if not is_state(weight) or weight.shape not in [(inputs, outputs), (outputs, inputs)]:
        return None
    if inputs != outputs or type(layer) is Linear:
        return bool(weight.shape != (outputs, inputs))
    # A square shape does not tell, so find the entry between the first input and the last output.
    first = np.eye(1, inputs, dtype=weight.dtype)[None]
    return bool(np.asarray(ng.deriv(layer(first)[0, 0, -1], weight))[0, -1])


def _modules_by_path(model: ng.Module) -> dict[str, Any]:
    return {path: x for path, x in members("", model, {}) if isinstance(x, ng.Module) and path}


def _replace(model: ng.Module, new: Mapping[int, ng.Module]) -> None:
    """Put modules wherever `model` holds those with these ids."""
    for module in model._modules():
        for name, value in list(vars(module).items()):
            leaves, structure = trees.flatten(value)
            if any(id(x) in new for x in leaves):
                setattr(module, name, structure.build(new.get(id(x), x) for x in leaves))


def add_lora(
    model: M,
    layers: str | Iterable[str],
    rank: int,
    alpha: float | None = None,
    dropout: float = 0.0,
) -> M:
    """Wrap in `LoRA` the linear layers at or under the dotted names that the globs `layers` match.

    A linear layer is one with `in_features` and `out_features`. All but the adapters are frozen.
    Returns `model`.
    """
    adapters = [x for x in model._modules() if isinstance(x, LoRA)]
    adapted = {id(x) for adapter in adapters for x in adapter._modules()}
    linear = {
        path: x
        for path, x in _modules_by_path(model).items()
        if hasattr(x, "in_features") and hasattr(x, "out_features") and id(x) not in adapted
    }
    globs = [layers] if isinstance(layers, str) else list(layers)
    if not globs:
        raise ValueError("add_lora needs at least one glob in `layers`")
    chosen = set[str]().union(*(selected("layers", g.replace(".", "/"), linear) for g in globs))
    # A module that only passes on the sizes of the layers within it is not linear itself.
    innermost = [p for p in linear if not any(other.startswith(f"{p}/") for other in linear)]
    new = {id(linear[p]): LoRA(linear[p], rank, alpha, dropout) for p in innermost if p in chosen}
    _replace(model, new)
    model.freeze()
    for adapter in (*adapters, *new.values()):
        adapter.unfreeze("lora_*")
    return model


def merge_lora(model: M) -> M:
    """Replace each `LoRA` within `model` by its `merged()` layer. Returns `model`."""
    adapters = [x for x in _modules_by_path(model).values() if isinstance(x, LoRA)]
    if not adapters:
        raise ValueError(f"{type(model).__name__} holds no LoRA to merge")
    _replace(model, {id(adapter): adapter.merged() for adapter in adapters})
    return model
