"""A recipe's network, fitted to the shape of the data."""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import ngraph as ng
from ngraph.cli.lookups import Lookups, looked_up_length
from ngraph.cli.recipe import Recipe
from ngraph.data.coding import Coding
from ngraph.data.dataset import Lazy, gathered
from ngraph.util.dtypes import Array, computed_in, dtype_named, is_half

DTYPES = ("float32", "float64", "float16", "bfloat16")
_INFERENCE_BATCH = 128
# A table's rows are so small that calls of the usual size would be mostly overhead.
_INFERENCE_ROWS = 2048


def has_channels_last(shape: Sequence[int]) -> bool:
    return shape[2] < shape[0]


class Model:
    """Runs on the default transformer."""

    def __init__(self, recipe: Recipe, settings: Mapping[str, Any], coding: Coding) -> None:
        self.recipe, self.coding = recipe, coding
        self.dtype = dtype_named(settings["dtype"])
        self.outputs = ng.make_axis(len(coding.classes) if coding.classes else 1, "Y")
        self._inference: dict[int | None, Any] = {}
        sizes = {name: settings[name] for name in recipe.sizes}
        self._is_sized = "example" in inspect.signature(recipe.build).parameters
        self._lookups, self._example = coding.lookups, self.example_axes()
        # 16 bits would not hold the codes of categories.
        self.input_dtype = computed_in(self.dtype) if self._lookups else self.dtype
        if self._is_sized:
            example = self._example
            if self._lookups:
                example = [ng.make_axis(looked_up_length(coding.shape[0], self._lookups), "F")]
            self.network = recipe.build(self.outputs, example=ng.make_axes(example), **sizes)
            self.network.astype(computed_in(self.dtype))
        else:
            sizes |= {"dtype": settings["dtype"]} if recipe.inputs == "text" else {}
            self.network = recipe.build(self.outputs, **sizes)
        if self._lookups:
            self.network = Lookups(self.network, self._lookups, self.dtype, self.input_dtype)
        if not self._is_sized:
            # neon's layers make their weights when they are first called.
            self.graph(1, training=False)

    def example_axes(self) -> list[ng.Axis]:
        shape = self.coding.shape
        if self.recipe.inputs != "images":
            return [ng.make_axis(math.prod(shape), "REC" if self.recipe.inputs == "text" else "F")]
        shape = shape if len(shape) == 3 else [1, *shape]
        names = "HWC" if has_channels_last(shape) else "CHW"
        return [ng.make_axis(length, name) for length, name in zip(shape, names)]

    def batch_length(self, size: int) -> int | None:
        """The length of `N` in the graph that takes `size` examples. None leaves it open."""
        return None if self.recipe.open_batch else size

    def graph(self, length: int | None, *, training: bool) -> tuple[ng.Op, ng.Op]:
        """A placeholder for a batch, and its logits in at least float32."""
        dtype = np.int32 if self.recipe.inputs == "text" else self.input_dtype
        x = ng.placeholder([ng.make_axis(length, "N"), *self._example], dtype)
        return x, self.applied(x, training)

    def applied(self, x: ng.Op, training: bool, *more: Any) -> ng.Op:
        with ng.autocast(self.dtype if self._is_sized and is_half(self.dtype) else None):
            logits = self.network.train(training)(x, *more)
        if self._is_sized:
            logits = self._along_outputs(logits, x)
        return ng.cast(logits, np.float64 if self.dtype == np.float64 else np.float32)

    def _along_outputs(self, logits: ng.Op, x: ng.Op) -> ng.Op:
        classes = logits.axes - self.label_axes(x)
        if classes.lengths != (self.outputs.length,):
            raise ValueError(
                f"the network of {self.recipe.name} gives {logits.signature}, but must give "
                f"{self.outputs.length} logits for each of {ng.make_axes(self.label_axes(x))}"
            )
        return ng.rename(logits, {classes[0]: self.outputs})

    def label_axes(self, x: ng.Op) -> list[ng.Axis]:
        return list(x.axes)[: 2 if self.recipe.inputs == "text" else 1]

    def inputs(self, features: Array) -> Array:
        """A batch as the placeholder takes it."""
        if self.recipe.inputs == "text":
            return features
        if self.coding.table is not None and features.dtype == self.input_dtype:
            return features
        scaled = self.coding.scaled(features).reshape(-1, *map(len, self._example))
        with np.errstate(over="ignore"):
            return scaled.astype(self.input_dtype)

    def logits(self, features: Array | Lazy, rows: range | None = None) -> Iterator[Array]:
        """The logits of these examples or of all, a batch at a time, with the classes last."""
        rows = range(len(features)) if rows is None else rows
        most = _INFERENCE_BATCH if self.coding.table is None else _INFERENCE_ROWS
        if not (size := min(len(rows), most if self.recipe.open_batch else _INFERENCE_BATCH)):
            return
        if (length := self.batch_length(size)) not in self._inference:
            x, logits = self.graph(length, training=False)
            logits = ng.axes_with_order(logits, [*self.label_axes(x), self.outputs])
            self._inference[length] = ng.default_transformer().computation(logits, x)
        starts = range(rows.start, rows.stop, size)
        positions = (np.arange(start, min(start + size, rows.stop)) for start in starts)
        for batch in gathered(features, positions):
            count = len(batch)
            if length is not None:
                # Filling up the last batch saves compiling for its size.
                batch = batch[np.arange(length).clip(max=count - 1)]
            logits = self._inference[length](self.inputs(batch))[:count]
            yield np.asarray(logits, np.float64)


def log_softmax(logits: Array) -> Array:
    with np.errstate(invalid="ignore"):
        shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))
