"""Turning what a caller passes into the array that a parameter needs."""

from typing import Any

import numpy as np

from ngraph.graph.op import Op
from ngraph.graph.rules import shape_of
from ngraph.graph.storage import as_array, lists_integers, stored_as, warn_if_outside
from ngraph.ir.lengths import is_open
from ngraph.util.dtypes import Array, convert
from ngraph.util.source import warn


class Parameter:
    """The name, axes and dtype of a storage op, as they are at one moment."""

    def __init__(self, op: Op) -> None:
        # None for an open length, which the caller has checked.
        self.shape: tuple[Any, ...] = tuple(None if is_open(n) else n for n in shape_of(op))
        self.dtype = op.dtype
        self._axis_names = op.axes.names
        self.label = f"{op.name} ({op.signature}, made at {op.source})"

    def coerce(self, value: Any) -> Array:
        array = as_array(value, f"the value for {self.label}")
        if isinstance(getattr(value, "dims", None), tuple):
            array = self._by_name(array, value.dims)
        if array.dtype != self.dtype:
            array = self._converted(value, array)
        shape = self.shape_for(array.shape)
        return array if array.shape == shape else self._broadcast(array, shape)

    def shape_for(self, given: tuple[int, ...]) -> tuple[int, ...]:
        """The shape that a value has to have, with its own length for each open axis."""
        own = (1,) * len(self.shape) + given
        return tuple(m if n is None else n for n, m in zip(self.shape, own[len(given) :]))

    def _converted(self, value: Any, array: Array) -> Array:
        if array.dtype.kind == "f" and lists_integers(value):
            return stored_as(value, self.dtype, self.label)
        warn_if_outside(array, self.dtype, self.label)
        return convert(array, self.dtype)

    def _by_name(self, array: Array, dims: tuple[Any, ...]) -> Array:
        if not set(dims) <= set(self._axis_names):
            raise ValueError(
                f"the value for {self.label} has the dimensions {dims}\n"
                f"Fix: name them after the axes, {self._axis_names}."
            )
        ordered = array.transpose([dims.index(name) for name in self._axis_names if name in dims])
        return np.expand_dims(
            ordered, [n for n, name in enumerate(self._axis_names) if name not in dims]
        )

    def _broadcast(self, array: Array, shape: tuple[int, ...]) -> Array:
        try:
            full = np.broadcast_to(array, shape)
        except ValueError:
            transposed = sorted(array.shape) == sorted(shape)
            raise ValueError(
                f"{self.label} expects shape {shape}, but was given {array.shape}\nFix: "
                + (
                    f"the two are a transpose apart, so transpose the array to {self._axis_names}."
                    if transposed
                    else "give an array of that shape, or one that broadcasts to it."
                )
            ) from None
        for name, given, length in zip(self._axis_names[::-1], array.shape[::-1], shape[::-1]):
            if name == "N" and given == 1 < length:
                warn(f"a batch of 1 is stretched over the {length} examples of {self.label}")
        return full
