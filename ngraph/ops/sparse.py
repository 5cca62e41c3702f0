"""`IndexedSlices`: some rows of a tensor, as users hold them."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from ngraph.graph.axes import Axes, Axis, DerivedAxis, make_axes
from ngraph.graph.errors import agreed, axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis, has_named, positional_axes
from ngraph.graph.storage import as_array, is_number, operand, positional_constant
from ngraph.ir.lengths import is_open
from ngraph.ops.assignment import assign
from ngraph.ops.indexing.gather import checked
from ngraph.ops.indexing.rows import Rows
from ngraph.ops.views import cast_axes, positional, regroup, relabel
from ngraph.util import trees
from ngraph.util.dtypes import Array, computed_in, is_integer

__all__ = ["IndexedSlices", "scatter_add"]


def _is_scalar(x: Any) -> bool:
    return is_number(x) or (isinstance(x, Op) and x.is_scalar)


class IndexedSlices(trees.Branching):
    """A tensor of `dense_shape` that is zero but for `values`, at `indices` along `axis`.

    `values` has the shape of `indices` in place of that axis. Indices may be unsorted, and repeated
    ones add up. The parts are arrays or ops; with ops, `dense_shape` and `axis` may be axes.
    """

    # Makes NumPy leave `number * slices` to this class.
    __array_priority__ = 100

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None, axis: Any = 0) -> None:
        self.values = values if isinstance(values, Op) else as_array(values, "the values")
        self.indices = indices if isinstance(indices, Op) else as_array(indices, "the indices")
        if not isinstance(indices, Op) and not is_integer(self.indices.dtype):
            if self.indices.size:
                raise ValueError(f"the indices must be integers, not {self.indices.dtype}")
            self.indices = self.indices.astype(np.int64)
        is_named = dense_shape is not None and any(isinstance(a, Axis) for a in dense_shape)
        self._axes = make_axes(dense_shape) if is_named else None
        self._shape = None
        if dense_shape is not None and not is_named:
            self._shape = tuple(n if is_open(n) else int(n) for n in dense_shape)
        self.axis = self._axes.index(axis) if self._axes and isinstance(axis, Axis) else axis

    @property
    def dense_shape(self) -> tuple[int, ...] | None:
        return self._shape if self._axes is None else self._axes.lengths

    shape = dense_shape

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def _children(self) -> tuple[dict[str, Any], Any]:
        parts = {"values": self.values, "indices": self.indices}
        return parts, (self._axes, self.dense_shape, self.axis)

    @classmethod
    def _from_children(cls, children: dict[str, Any], extra: Any) -> Self:
        slices = object.__new__(cls)
        slices.values, slices.indices = children["values"], children["indices"]
        slices._axes, slices._shape, slices.axis = extra
        return slices

    def _with_values(self, values: Any) -> Self:
        return self._from_children({"values": values, "indices": self.indices}, self._children()[1])

    def _place(self, axes: Axes, role: str) -> int:
        """The position of the indexed axis in a tensor over `axes`."""
        lengths = self.dense_shape
        if self._axes is not None and self._axes.is_equal_set(axes):
            agreed(f"use {role}", axes, [positional_constant(0).rebuilt([], self._axes)])
            return axes.index(self._axes[self.axis])
        if lengths is not None and lengths != axes.lengths:
            problem = f"{role} has the dense shape {lengths}, not {axes.lengths}"
            raise axes_error(problem, [], "give slices of that shape")
        if isinstance(self.axis, Axis):
            return axes.index(self.axis)
        if not (hasattr(self.axis, "__index__") and -len(axes) <= self.axis < len(axes)):
            raise axes_error(
                f"{role} lies along axis {self.axis!r}", [], f"give one of {len(axes)}"
            )
        return int(self.axis) % len(axes)

    def _values_shape(self, shape: tuple[int, ...], place: int, role: str) -> tuple[int, ...]:
        given, listed = (
            x.axes.lengths if isinstance(x, Op) else x.shape for x in (self.values, self.indices)
        )
        wanted = (*shape[:place], *listed, *shape[place + 1 :])
        lone = not listed and given == (*shape[:place], 1, *shape[place + 1 :])
        if not (given == wanted or lone or (0 in listed and given == (0,))):
            problem = f"{role} has values of shape {given}, but its indices call for {wanted}"
            raise axes_error(problem, [], "give one slice for each index")
        return wanted

    def _rows(self, axes: Axes, role: str) -> Rows:
        """These as rows of a tensor over `axes`: by name where the names fit, else by position."""
        place = self._place(axes, role)
        values, indices = (
            operand(x) if isinstance(x, Op) else positional_constant(x)
            for x in (self.values, self.indices)
        )
        rest, own = axes - axes[place], Axes(map(InternalAxis, indices.axes))
        if (
            has_named(axes)
            and values.axes.is_equal_set(rest | indices.axes)
            and not rest & indices.axes
        ):
            agreed(f"use {role}", rest, [values, indices])
            values = relabel(values, indices.axes, own)
        else:
            self._values_shape(axes.lengths, place, role)
            values = regroup(values, values.axes, rest[:place] + own + rest[place:])
        return Rows.of(
            axes, axes[place], checked(cast_axes(indices, own), axes[place], role), values
        )

    def to_dense(self) -> Any:
        """The whole tensor: an op if a part is one, else an array."""
        shape, role = self.dense_shape, "IndexedSlices"
        if shape is None:
            raise value_error("to_dense needs the dense shape", [], "give `dense_shape`")
        axes = self._axes or positional_axes(shape)
        place = self._place(axes, role)
        if isinstance(self.values, Op) or isinstance(self.indices, Op):
            return self._rows(axes, role).dense()
        values = self.values.reshape(self._values_shape(shape, place, role))
        if (outside := self.indices[(self.indices < 0) | (self.indices >= shape[place])]).size:
            raise IndexError(f"index {outside[0]} is outside the {shape[place]} rows of {role}")
        dense = np.zeros(shape, computed_in(values.dtype))
        np.add.at(dense, (*[slice(None)] * place, self.indices), values)  # type: ignore[arg-type]
        return dense.astype(values.dtype, copy=False)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.to_dense(), dtype)

    def __mul__(self, other: Any) -> Any:
        return (
            self._with_values(self.values * other) if _is_scalar(other) else self.to_dense() * other
        )

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        return (
            self._with_values(self.values / other) if _is_scalar(other) else self.to_dense() / other
        )

    def __neg__(self) -> Self:
        return self._with_values(-self.values)

    def __add__(self, other: Any) -> Any:
        return self.to_dense() + densified(other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self.to_dense() - densified(other)

    def __rsub__(self, other: Any) -> Any:
        return other - self.to_dense()

    def __pow__(self, other: Any) -> Any:
        return self.to_dense() ** other

    def __repr__(self) -> str:
        return f"IndexedSlices({self.values!r}, {self.indices!r}, {self.dense_shape}, {self.axis})"


def slices_of(rows: Rows) -> IndexedSlices:
    place = rows.axes.index(rows.axis)
    if not has_named(rows.axes):
        return IndexedSlices(
            positional(rows.values), positional(rows.indices), rows.axes.lengths, place
        )
    name = DerivedAxis(f"{rows.axis.name} rows", [rows.listed])
    values, indices = (relabel(x, rows.listed, name) for x in (rows.values, rows.indices))
    return IndexedSlices(values, indices, rows.axes, place)


def is_slices(x: Any) -> bool:
    return isinstance(x, IndexedSlices)


def densified(tree: Any) -> Any:
    leaves, structure = trees.flatten(tree, is_slices)
    return structure.build(x.to_dense() if is_slices(x) else x for x in leaves)


def scatter_add(variable: Op, slices: IndexedSlices) -> Op:
    """A write that adds `slices` to `variable` in place."""
    if not is_slices(slices):
        raise value_error(f"{slices!r} is no IndexedSlices", [], "add a tensor with `+=`")
    whole = operand(variable)
    return assign(variable, slices._rows(whole.axes, "scatter_add").added_to(whole))
