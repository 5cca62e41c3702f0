"""`SparseMatrix`, and products with it or with SciPy's sparse matrices."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ngraph.graph.axes import Axes, Axis, make_axes
from ngraph.graph.errors import agreed, axes_error, value_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis, has_named
from ngraph.graph.rules import filled
from ngraph.graph.storage import as_array, constant, operand, positional_constant
from ngraph.ops import promotion
from ngraph.ops.alignment import opened
from ngraph.ops.elementwise.base import cast
from ngraph.ops.indexing.gather import scattered
from ngraph.ops.linalg.sparse_contraction import Lookup, sparse_contract
from ngraph.ops.views import find_axes, positional, regroup, relabel
from ngraph.util import trees
from ngraph.util.dtypes import BOOL, INT64, Array, DType
from ngraph.util.scipy_sparse import is_scipy_sparse
from ngraph.util.settable import Settable

__all__ = ["SparseMatrix"]


@dataclass(frozen=True)
class _Pattern:
    """Where the entries are. Equal patterns share a compilation."""

    shape: tuple[int, int]
    digests: tuple[str, str]
    positions: tuple[Array, Array] = field(compare=False, repr=False)

    @cached_property
    def transposed(self) -> _Pattern:
        return _Pattern(self.shape[::-1], self.digests[::-1], self.positions[::-1])


def _frozen(positions: Array) -> Array:
    copy = np.array(positions, INT64)
    copy.flags.writeable = False
    return copy


class SparseMatrix(trees.Branching, Settable):
    """A SciPy sparse matrix whose `values` may be an op, in the order of `matrix.tocoo().data`.

    As a tree it has that one leaf. With two named `axes`, it multiplies ops that have one of them.
    """

    # Makes NumPy leave `array @ matrix` to this class.
    __array_ufunc__ = None
    ndim = 2
    _followed_attributes = "_values", "_axes"

    def __init__(self, matrix: Any, axes: Any = None) -> None:
        if not is_scipy_sparse(matrix) or matrix.ndim != 2:
            given = f"{type(matrix).__name__} of shape {getattr(matrix, 'shape', ())}"
            problem = f"SparseMatrix takes a SciPy sparse matrix with two axes, not a {given}"
            raise value_error(problem, [], "make one with scipy.sparse.coo_array")
        # The constructor checks the positions, which compiled code then trusts.
        entries = matrix.tocoo()
        entries = type(entries)((entries.data, (entries.row, entries.col)), entries.shape)
        rows, columns = _frozen(entries.row), _frozen(entries.col)
        first, second = (hashlib.sha256(x.data).hexdigest()[:32] for x in (rows, columns))
        self._pattern = _Pattern(entries.shape, (first, second), (rows, columns))
        self._values: Any = np.array(as_array(entries.data, "a sparse matrix"))
        self.axes = axes

    @property
    def axes(self) -> Axes | None:
        """Two axes of the matrix's lengths, or None."""
        return self._axes

    @axes.setter
    def axes(self, given: Any) -> None:
        axes = None if given is None else make_axes(given)
        if axes is not None and axes.lengths != self.shape:
            problem = f"a matrix of shape {self.shape} does not fit the axes {axes}"
            raise axes_error(problem, [], "give two axes of those lengths")
        self._axes = axes

    def _children(self) -> tuple[dict[str, Any], Any]:
        return {"values": self._values}, (self._pattern, self.axes)

    @classmethod
    def _from_children(cls, children: dict[str, Any], extra: Any) -> Self:
        matrix = object.__new__(cls)
        matrix._values, (matrix._pattern, matrix._axes) = children["values"], extra
        return matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self._pattern.shape

    @property
    def dtype(self) -> DType:
        return self._values.dtype  # type: ignore[no-any-return]

    @property
    def nnz(self) -> int:
        """The number of entries, with duplicates and explicit zeros."""
        return len(self._pattern.positions[0])

    @property
    def values(self) -> Any:
        """One number for each entry: an array, a variable or another op."""
        return self._values

    @values.setter
    def values(self, values: Any) -> None:
        values = values if isinstance(values, Op) else as_array(values, "the values")
        self._require_one_each(values.axes.lengths if isinstance(values, Op) else values.shape)
        self._values = values

    def _require_one_each(self, shape: tuple[int, ...]) -> None:
        if shape != (self.nnz,):
            problem = f"a sparse matrix of {self.nnz} entries cannot have values of shape {shape}"
            raise axes_error(problem, [], "give one for each entry, and use ng.vmap for a batch")

    def with_values(self, values: Any) -> Self:
        """A matrix with other values in the same places."""
        matrix = self._from_children(*self._children())
        matrix.values = values
        return matrix

    @property
    def T(self) -> Self:
        """The transpose, which has the same `values`."""
        axes = None if self.axes is None else self.axes[::-1]
        return self._from_children(self._children()[0], (self._pattern.transposed, axes))

    def _entries(self) -> Op:
        """The values, on an axis of their own."""
        x = self._values
        op = operand(x) if isinstance(x, Op) else positional_constant(x)
        self._require_one_each(op.axes.lengths)
        return opened(op)

    def to_dense(self) -> Any:
        """The whole matrix: an op if the values are one, else an array."""
        if not isinstance(self._values, Op):
            return self.to_scipy().toarray()
        values, flat = self._entries(), InternalAxis(self.shape[0] * self.shape[1])
        rows, columns = self._pattern.positions
        places = constant(rows * self.shape[1] + columns, values.axes, INT64)
        values = cast(values, INT64) if self.dtype == BOOL else values
        sums = scattered(filled(0, Axes(flat), values.dtype), flat, places, values, adds=True)
        dense = regroup(sums, flat, self.axes or Axes(map(InternalAxis, self.shape)))
        return cast(dense if self.axes else positional(dense), self.dtype)

    def to_scipy(self) -> Any:
        """A `scipy.sparse.coo_array` of the present values."""
        from scipy.sparse import coo_array

        values = np.asarray(
            positional(self._values) if isinstance(self._values, Op) else self._values
        )
        self._require_one_each(values.shape)
        return coo_array((values, self._pattern.positions), self.shape, copy=True)

    def __matmul__(self, other: Any) -> Op:
        return sparse_product("matmul", self, other)

    def __rmatmul__(self, other: Any) -> Op:
        return sparse_product("matmul", other, self)

    def __repr__(self) -> str:
        return f"SparseMatrix({self.axes or self.shape}, values={self._values!r})"

    def _times(self, x: Op, summed: Axis, kept: Axis, axes: Axes, dtype: DType) -> Op:
        """The sum over the columns and the axis `summed` of `x`. `kept` is the axis of the rows."""
        values, (rows, columns) = self._entries(), self._pattern.positions
        lookups = Lookup(values.axes[0]), Lookup(summed, columns), Lookup(kept, rows)
        left, right = (cast(side, INT64 if dtype == BOOL else dtype) for side in (values, x))
        return cast(sparse_contract(left, right, axes, lookups), dtype)


def is_sparse_matrix(x: Any) -> bool:
    return isinstance(x, SparseMatrix) or (not isinstance(x, Op) and is_scipy_sparse(x))


def _by_name(matrix: SparseMatrix, x: Op, is_left: bool, over: Any) -> Op:
    if matrix.axes is None:
        problem = "cannot multiply: the op has named axes, and the sparse matrix has none"
        raise axes_error(problem, [x], "name them with ng.SparseMatrix(matrix, axes)")
    shared = matrix.axes & x.axes
    if len(shared) != 1 or (over is not None and find_axes("dot", x, over) != shared):
        problem = f"a sparse matrix over {matrix.axes} must share one axis, the one that is summed"
        raise axes_error(problem, [x], "rename an axis with ng.cast_axes")
    agreed("dot", matrix.axes, [x, filled(0, matrix.axes, x.dtype)])
    dtype = promotion.promote([x, filled(0, x.axes, matrix.dtype)], "numpy")
    [kept], rest = matrix.axes - shared, x.axes - shared
    oriented = matrix if kept == matrix.axes[0] else matrix.T
    return oriented._times(x, shared[0], kept, kept + rest if is_left else rest + kept, dtype)


def sparse_product(verb: str, left: Any, right: Any, over: Any = None) -> Op:
    """`dot` or `matmul`, as `verb` says, of a sparse and a dense operand in either order."""
    is_left = is_sparse_matrix(left)
    given, x = (left, right) if is_left else (right, left)
    if is_sparse_matrix(x):
        fix = "multiply them in SciPy, or apply one after the other to a dense operand"
        raise value_error(f"cannot {verb} two sparse matrices", [], fix)
    x, is_vector = operand(x) if isinstance(x, Op) else positional_constant(x), given.ndim == 1
    matrix = given
    if not isinstance(given, SparseMatrix):
        row = (
            given.reshape((1, *given.shape) if is_left else (*given.shape, 1))
            if is_vector
            else given
        )
        matrix = SparseMatrix(row)
    if has_named(x.axes):
        return _by_name(matrix, x, is_left, over)
    if matrix.axes is not None or over is not None:
        problem = f"cannot {verb}: named and positional axes do not mix"
        raise axes_error(problem, [x], "name the dense operand's axes with ng.cast_axes(x, axes)")
    matrix = matrix if is_left else matrix.T
    place = max(x.ndim - 1 - is_left, 0)
    if not x.ndim or x.shape[place] != matrix.shape[1]:
        shapes = (given.shape, x.axes.lengths)[:: 1 if is_left else -1]
        fix = "make the left one's last length the right one's second last, as with `.T`"
        raise axes_error(f"cannot {verb} the shapes {shapes[0]} and {shapes[1]}", [x], fix)
    dtype = promotion.promote([x, filled(0, x.axes, matrix.dtype)], "numpy")
    own, kept = Axes(map(InternalAxis, x.axes)), InternalAxis(matrix.shape[0])
    axes = own[:place] + kept + own[place + 1 :]
    if is_left and verb == "dot":
        axes = kept + (axes - kept)
    product = matrix._times(relabel(x, x.axes, own), own[place], kept, axes, dtype)
    return positional(regroup(product, kept, Axes()) if is_vector else product)
