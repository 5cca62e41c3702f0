"""An ONNX graph in the making."""

import copy
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from onnx import NodeProto, helper

from ngraph.ir import Shape
from ngraph.ir.affine import Affine
from ngraph.util.dtypes import FLOAT32, INT32, INT64, Array, DType, is_float, is_integer


class Value(NamedTuple):
    """`shape` may be less than that of its node, to which it then broadcasts."""

    name: str
    shape: Shape


def compute_dtype(dtype: DType) -> DType:
    """Runtimes have few operators for narrow types, so those are held in wider ones."""
    if dtype == np.uint64:
        raise ValueError("cannot export uint64\nFix: cast to int64.")
    if is_float(dtype):
        return FLOAT32 if dtype.itemsize < 4 else dtype
    return (INT64 if dtype in (INT64, np.uint32) else INT32) if is_integer(dtype) else dtype


def element_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


class Builder:
    """Each constant is made anew, so that its name does not depend on any value."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, Array] = {}
        self._taken, self._serials = set(taken), itertools.count()

    def nested(self) -> Self:
        """For a body. It shares the names and the constants."""
        inner = copy.copy(self)
        inner.nodes = []
        return inner

    def fresh(self, stem: str) -> str:
        return next(name for n in self._serials if (name := f"{stem}_{n}") not in self._taken)

    def constant(self, value: Any, dtype: DType = INT64) -> str:
        self.constants[name := self.fresh("constant")] = np.asarray(value, dtype)
        return name

    def add_node(self, operator: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        names = [self.fresh(operator) for _ in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.add_node(operator, 1, *inputs, **attributes)[0]

    def rename(self, latest: str, name: str) -> None:
        assert self.nodes[-1].output[0] == latest
        self.nodes[-1].output[0] = name

    def cast(self, x: str, old: DType, new: DType) -> str:
        return x if old == new else self("Cast", x, to=element_type(new))

    def narrowed(self, x: str, dtype: DType) -> str:
        """Rounded or wrapped as `dtype` would, but still in its `compute_dtype`."""
        return self.cast(self.cast(x, compute_dtype(dtype), dtype), dtype, compute_dtype(dtype))

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if x.shape == tuple(shape):
            return x
        return Value(self("Reshape", x.name, self.constant(shape), allowzero=1), tuple(shape))

    def expand(self, x: Value, shape: Shape) -> Value:
        return x if x.shape == shape else Value(self("Expand", x.name, self.constant(shape)), shape)

    def arrange(self, x: Value, labels: Sequence[int], wanted: Sequence[int]) -> Value:
        order = [labels.index(label) for label in wanted]
        shape = tuple(x.shape[dim] for dim in order)
        if (long := [dim for dim in order if x.shape[dim] != 1]) == sorted(long):
            return self.reshape(x, shape)
        return Value(self("Transpose", x.name, perm=order), shape)

    def range(self, length: int, step: int = 1) -> str:
        return self("Range", *map(self.constant, (0, length * step, step)))

    def positions(self, coordinate: Affine, dims: Sequence[int], shape: Shape) -> Value:
        """The values of `coordinate`, with a dim for each of `dims` of `shape`."""
        total = self.constant(coordinate.offset)
        for dim, step in coordinate.terms:
            line = Value(self.range(shape[dim], step), (shape[dim],))
            shaped = self.reshape(line, [shape[dim] if dim == other else 1 for other in dims])
            total = self("Add", total, shaped.name)
        lengths = tuple(shape[dim] if dim in coordinate.dims else 1 for dim in dims)
        return Value(total, lengths if coordinate.terms else ())
