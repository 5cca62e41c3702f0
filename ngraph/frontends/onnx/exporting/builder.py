"""An ONNX graph in the making."""

import copy
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from onnx import NodeProto, helper

from ngraph.ir import Shape
from ngraph.ir.affine import Affine
from ngraph.ir.lengths import Length, at_most, is_open, symbol, typical
from ngraph.ir.polynomials import Atom, Polynomial, Quotient, constant_of, of_atom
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
    """Arithmetic on open lengths is written once, in `length_nodes`, which precede all others."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, Array] = {}
        self._taken, self._serials = set(taken), itertools.count()
        self.length_nodes: list[NodeProto] = []
        # The int64 scalar of each symbol, by its position.
        self.symbols: list[str] = []
        self._lengths: dict[Polynomial | tuple[Any, ...], str] = {}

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

    @property
    def ahead(self) -> Self:
        """For nodes that follow from the inputs' shapes alone."""
        first = copy.copy(self)
        first.nodes = self.length_nodes
        return first

    def polynomial(self, terms: Polynomial) -> str:
        """Its value, as an int64 scalar."""
        if (number := constant_of(terms)) is not None:
            return self.constant(number)
        if terms not in self._lengths:
            b, (atoms, factor) = self.ahead, terms[-1]
            if len(terms) > 1:
                name = b("Add", self.polynomial(terms[:-1]), self.polynomial(terms[-1:]))
            elif factor != 1:
                name = b("Mul", self.polynomial(((atoms, 1),)), self.constant(factor))
            elif len(atoms) > 1:
                rest = self.polynomial(((atoms[:-1], 1),))
                name = b("Mul", rest, self.polynomial(of_atom(atoms[-1])))
            else:
                name = self._atom(atoms[0])
            self._lengths[terms] = name
        return self._lengths[terms]

    def _atom(self, atom: Atom) -> str:
        if not isinstance(atom, Quotient):
            return self.symbols[atom.position]
        b, x, y = self.ahead, self.polynomial(atom.dividend), self.polynomial(atom.divisor)
        if constant_of(atom.divisor) is None:
            # A runtime may crash on a division by 0.
            y = b("Where", b("Equal", y, b.constant(0)), b.constant(1), y)
        # Div rounds towards 0, but Mod has the sign of the divisor.
        return b("Div", b("Sub", x, b("Mod", x, y)), y)

    def integer(self, n: int) -> str:
        """An int64 scalar. `n` may be open."""
        return self.polynomial(n.terms) if isinstance(n, Length) else self.constant(n)

    def integers(self, numbers: Sequence[int]) -> str:
        """An int64 vector. Any of `numbers` may be open."""
        if not is_open(*numbers):
            return self.constant(numbers)
        if (key := tuple(numbers)) not in self._lengths:
            b = self.ahead
            self._lengths[key] = (
                b("Concat", *(self.integers([n]) for n in key), axis=0)
                if len(key) > 1
                else b("Unsqueeze", self.integer(key[0]), self.constant([0]))
            )
        return self._lengths[key]

    def read_lengths_after(self, zero: str) -> None:
        """From here on, whatever uses a length waits for the node that gives `zero`."""
        self.symbols[:] = [self.ahead("Add", name, zero) for name in self.symbols]
        self._lengths.clear()

    def at_least_zero(self, n: int) -> int:
        """`max(n, 0)`. It is a new symbol if that depends on the lengths."""
        if at_most(0, n) or at_most(n, 0):
            return n if at_most(0, n) else 0
        self.symbols.append(self.ahead("Max", self.integer(n), self.constant(0)))
        result: int = symbol(len(self.symbols) - 1, 0, max(typical(n), 0))
        return result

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
        return Value(self("Reshape", x.name, self.integers(shape), allowzero=1), tuple(shape))

    def expand(self, x: Value, shape: Shape) -> Value:
        return x if x.shape == shape else Value(self("Expand", x.name, self.integers(shape)), shape)

    def arrange(self, x: Value, labels: Sequence[int], wanted: Sequence[int]) -> Value:
        order = [labels.index(label) for label in wanted]
        shape = tuple(x.shape[dim] for dim in order)
        if (long := [dim for dim in order if x.shape[dim] != 1]) == sorted(long):
            return self.reshape(x, shape)
        return Value(self("Transpose", x.name, perm=order), shape)

    def range(self, length: int, step: int = 1) -> str:
        if is_open(step):
            # It may be 0, which Range refuses.
            return self("Mul", self.range(length), self.integer(step))
        return self("Range", *map(self.integer, (0, length * step, step)))

    def positions(self, coordinate: Affine, dims: Sequence[int], shape: Shape) -> Value:
        """The values of `coordinate`, with a dim for each of `dims` of `shape`."""
        total = self.integer(coordinate.offset)
        for dim, step in coordinate.terms:
            line = Value(self.range(shape[dim], step), (shape[dim],))
            shaped = self.reshape(line, [shape[dim] if dim == other else 1 for other in dims])
            total = self("Add", total, shaped.name)
        lengths = tuple(shape[dim] if dim in coordinate.dims else 1 for dim in dims)
        return Value(total, lengths if coordinate.terms else ())
