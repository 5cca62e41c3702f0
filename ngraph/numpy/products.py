"""Products of vectors, matrices and tensors, and the diagonals and triangles of matrices."""

import string
from typing import Any

import numpy as np

from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Op
from ngraph.numpy.conversion import asarray
from ngraph.ops.linalg import diagonals, matrices, multiplication, products
from ngraph.ops.linalg.sparse_matrix import is_sparse_matrix
from ngraph.ops.reductions import basic

__all__ = [
    "cross",
    "diag",
    "diagflat",
    "diagonal",
    "dot",
    "einsum",
    "inner",
    "kron",
    "matmul",
    "matrix_transpose",
    "outer",
    "tensordot",
    "trace",
    "tril_indices",
    "triu_indices",
    "vdot",
    "vecdot",
]


def _factor(x: Any) -> Any:
    return x if is_sparse_matrix(x) else asarray(x)


def matmul(x1: Any, x2: Any, /) -> Op:
    """`x1 @ x2`: products of matrices or vectors, whose leading axes broadcast."""
    return multiplication.matmul(_factor(x1), _factor(x2))


def matrix_transpose(x: Any, /) -> Op:
    """`x` with its last two axes exchanged."""
    return matrices.matrix_transpose(asarray(x))


def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Op:
    """The sum of products over the last `axes` axes of `x1` and the first of `x2`.

    `axes` may also be a pair that lists the positions in each.
    """
    if hasattr(axes, "__index__") and not np.ndim(axes):
        if axes < 0:
            raise value_error(f"cannot sum over {axes} axes", [], "give a count from 0 up")
        axes = range(-axes, 0), range(axes)
    first, second = (np.ravel(positions).tolist() for positions in axes)
    return products.tensordot(asarray(x1), asarray(x2), first, second)


def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Op:
    """The dot products along `axis`, with `x1` conjugated. The other axes broadcast."""
    return products.vecdot(asarray(x1).conj(), asarray(x2), axis)


def dot(a: Any, b: Any) -> Op:
    """The sum of products over the last axis of `a` and the second last, or only, axis of `b`."""
    a, b = _factor(a), _factor(b)
    return multiplication.dot(a, b) if a.ndim and b.ndim else a * b


def vdot(a: Any, b: Any, /) -> Op:
    """The dot product of two tensors, both flattened and the first conjugated."""
    return vecdot(asarray(a).ravel(), asarray(b).ravel())


def inner(a: Any, b: Any, /) -> Op:
    """The sum of products over the last axis of each."""
    a, b = asarray(a), asarray(b)
    return products.tensordot(a, b, -1, -1) if a.ndim and b.ndim else a * b


def outer(a: Any, b: Any) -> Op:
    """The matrix of each element of `a` times each of `b`."""
    return asarray(a).ravel()[:, None] * asarray(b).ravel()


def _letters(labels: Any) -> str:
    letters = dict(enumerate(string.ascii_uppercase + string.ascii_lowercase))
    if not isinstance(labels, list | tuple) or not all(n is ... or n in letters for n in labels):
        fix = "give a formula first, or after each operand a list of integers from 0 to 51"
        raise value_error(f"einsum has no subscripts {labels!r}", [], fix)
    return "".join("..." if n is ... else letters[n] for n in labels)


def einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Op:
    """A sum of products in Einstein's notation, or with a list of integers after each operand.

    Whatever `optimize` is, operands are multiplied in an order that keeps results small.
    """
    if not isinstance(subscripts, str):
        given = [subscripts, *operands]
        result = "->" + _letters(given.pop()) if len(given) % 2 else ""
        subscripts, operands = ",".join(map(_letters, given[1::2])) + result, tuple(given[::2])
    return multiplication.einsum(subscripts, *map(asarray, operands))


def kron(a: Any, b: Any) -> Op:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    return products.kron(asarray(a), asarray(b))


def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Op:
    """The cross products of vectors of length 3. `axis` stands for all three other axes."""
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    return products.cross(asarray(a), asarray(b), *axes)


def diagonal(a: Any, offset: int = 0, axis1: Any = 0, axis2: Any = 1) -> Op:
    """The elements `offset` above the diagonal of two axes, along a new last axis."""
    return diagonals.diagonal(asarray(a), offset, (axis1, axis2))


def trace(a: Any, offset: int = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Op:
    """The sum of `diagonal`."""
    elements = diagonal(a, offset, axis1, axis2)
    return basic.sum(elements, elements.axes[-1], dtype=dtype)


def diag(v: Any, k: int = 0) -> Op:
    """The `k`-th diagonal of a matrix, or the matrix that has a vector there."""
    v = asarray(v)
    if v.ndim not in (1, 2):
        raise axes_error("cannot take diag", [v], "give a vector or a matrix")
    return diagonals.diagonal(v, k) if v.ndim == 2 else diagonals.diagonal_matrix(v, k)


def diagflat(v: Any, k: int = 0) -> Op:
    """The matrix that has all elements of `v` on its `k`-th diagonal."""
    return diag(asarray(v).ravel(), k)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Op, ...]:
    """The rows and the columns of what lies on or below the `k`-th diagonal of `n` by `m`."""
    return tuple(map(asarray, np.tril_indices(int(n), int(k), m if m is None else int(m))))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Op, ...]:
    """The rows and the columns of what lies on or above the `k`-th diagonal of `n` by `m`."""
    return tuple(map(asarray, np.triu_indices(int(n), int(k), m if m is None else int(m))))
