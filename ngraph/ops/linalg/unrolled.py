"""Algorithms for small matrices, written out in elementwise nodes.

Each element of a matrix is a node with the shape of the batch, so the code is vectorised over that.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ngraph.ir import Node, build
from ngraph.ir.affine import Affine
from ngraph.ir.lengths import is_open

# The code grows with the cube of the side. At this one, a solve compiles in under a second.
LARGEST_SIDE = 8

Rows = list[list[Node]]

add, sub, mul, div, select, equal, less, both = (
    functools.partial(build.apply, name)
    for name in ["add", "sub", "mul", "div", "select", "eq", "lt", "and"]
)
absolute = functools.partial(build.apply, "abs")


def is_small(side: int) -> bool:
    return not is_open(side) and 0 < side <= LARGEST_SIDE


def unstacked(x: Node) -> list[Node]:
    """The slices along the last dim."""
    *shape, length = x.shape
    kept = list(map(Affine.of, range(len(shape))))
    return [build.view(x, tuple(shape), [*kept, Affine((), n)]) for n in range(length)]


def stacked(parts: Sequence[Node]) -> Node:
    shape = parts[0].shape
    slices = [build.broadcast(x, (*shape, 1), range(len(shape))) for x in parts]
    return build.concatenate(slices, len(shape))


def transposed(rows: Rows) -> Rows:
    return list(map(list, zip(*rows)))


def elements(matrix: Node) -> Rows:
    return transposed(list(map(unstacked, unstacked(matrix))))


def assembled(rows: Rows) -> Node:
    flat = stacked([x for row in rows for x in row])
    return build.reshape(flat, (*flat.shape[:-1], len(rows), len(rows)))


def folded(function: str, term: Callable[..., Node], *vectors: Node) -> Node:
    """The reduction of an elementwise `term` along the last dim, which may have any length."""
    if not is_small(vectors[0].shape[-1]):
        return build.reduce(function, term(*vectors), [len(vectors[0].shape) - 1])
    terms = map(term, *map(unstacked, vectors))
    return functools.reduce(functools.partial(build.apply, function), terms)


def _exchange(vector: list[Node], k: int, pivot: Node) -> None:
    """Swap the element at `k` with that at `pivot`, which is no earlier."""
    first = vector[k]
    for i in range(k + 1, len(vector)):
        is_pivot = equal(pivot, i)
        vector[k] = select(is_pivot, vector[i], vector[k])
        vector[i] = select(is_pivot, first, vector[i])


def permuted(vector: Sequence[Node], pivots: Sequence[Node], undo: bool = False) -> list[Node]:
    result = list(vector)
    for k in range(len(result))[:: -1 if undo else 1]:
        _exchange(result, k, pivots[k])
    return result


def lu(a: Rows) -> tuple[Rows, list[Node]]:
    """Both triangles in one matrix, and the row that each was swapped with, as from `getrf`.

    Any NaN or infinity in `a` reaches the diagonal.
    """
    columns, pivots = transposed(a), []
    for k, column in enumerate(columns):
        # Summing before subtracting rounds as OpenBLAS does, which decides what is singular.
        for i in range(1, len(a)) if k else ():
            terms = [mul(columns[j][i], column[j]) for j in range(min(i, k))]
            column[i] = sub(column[i], functools.reduce(add, terms))
        pivot, greatest = build.full(k, column[k].shape, column[k].dtype), absolute(column[k])
        for i in range(k + 1, len(a)):
            is_greater = less(greatest, size := absolute(column[i]))
            pivot, greatest = select(is_greater, i, pivot), select(is_greater, size, greatest)
        pivots.append(pivot)
        for other in columns:
            _exchange(other, k, pivot)
        # Below a pivot of zero there is nothing to eliminate.
        divisor = select(equal(greatest, 0), 1, column[k])
        column[k + 1 :] = [div(x, divisor) for x in column[k + 1 :]]
    return transposed(columns), pivots


def substituted(a: Rows, b: Sequence[Node], is_lower: bool, is_unit: bool) -> list[Node]:
    """The solution for one triangle of `a`, with ones on the diagonal if it `is_unit`."""
    x, order = list(b), range(len(b))[:: 1 if is_lower else -1]
    for step, i in enumerate(order):
        for j in order[:step]:
            x[i] = sub(x[i], mul(a[i][j], x[j]))
        x[i] = x[i] if is_unit else div(x[i], a[i][i])
    return x


def lu_solved(
    factors: Rows, pivots: Sequence[Node], b: Sequence[Node], is_transposed: bool
) -> list[Node]:
    if not is_transposed:
        half = substituted(factors, permuted(b, pivots), is_lower=True, is_unit=True)
        return substituted(factors, half, is_lower=False, is_unit=False)
    half = substituted(transposed(factors), b, is_lower=True, is_unit=False)
    x = substituted(transposed(factors), half, is_lower=False, is_unit=True)
    return permuted(x, pivots, undo=True)


def cholesky(matrix: Node) -> list[Node]:
    """The lower factor, or NaN, and 1 where a finite matrix is not positive definite."""
    a = elements(matrix)
    zero = build.full(0, a[0][0].shape, matrix.dtype)
    lower = [[zero] * len(a) for _ in a]
    for i, row in enumerate(lower):
        row[:i] = substituted(lower, a[i][:i], is_lower=True, is_unit=False)
        rest = functools.reduce(sub, [mul(x, x) for x in row[:i]], a[i][i])
        row[i] = build.apply("sqrt", rest)
    zeros = [mul(x, 0) for i, row in enumerate(a) for x in row[: i + 1]]
    is_finite = equal(functools.reduce(add, zeros), 0)
    # Once a pivot is not positive, no later one is.
    is_sound = both(is_finite, less(0, lower[-1][-1]))
    factor = assembled([[select(is_sound, x, np.nan) for x in row] for row in lower])
    return [factor, build.cast(build.apply("xor", is_finite, is_sound), matrix.dtype)]


def _triangular_cofactors(upper: Rows, directions: Sequence[Rows]) -> Rows:
    """Laplace's expansion, in which each direction stands in for one row. It divides by nothing."""
    zero, one = (build.full(x, upper[0][0].shape, upper[0][0].dtype) for x in (0, 1))
    whole = tuple(range(len(upper)))

    def without(numbers: tuple[int, ...], number: int) -> tuple[int, ...]:
        return tuple(x for x in numbers if x != number)

    @functools.cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...], unused: tuple[int, ...]) -> Node:
        if not rows:
            return zero if unused else one
        result, row = zero, rows[-1]
        for place, column in enumerate(columns):
            choices = [(directions[n], without(unused, n)) for n in unused]
            for source, left in choices + [(upper, unused)] * (column >= row):
                if (rest := minor(rows[:-1], without(columns, column), left)) is not zero:
                    accumulate = add if (len(rows) + place) % 2 else sub
                    result = accumulate(result, mul(source[row][column], rest))
        return result

    def cofactor(i: int, j: int) -> Node:
        x = minor(without(whole, i), without(whole, j), tuple(range(len(directions))))
        return sub(zero, x) if (i + j) % 2 else x

    return [[cofactor(i, j) for j in whole] for i in whole]


def cofactors(a: Node, *directions: Node) -> list[Node]:
    """The gradient of the determinant, differentiated along each of `directions`.

    With `P A = L U` held fixed, `det(A + E)` is `det(P) det(U + inv(L) P E)`, at any rank.
    """
    factors, pivots = lu(elements(a))

    def eliminated(direction: Node) -> Rows:
        columns = (permuted(x, pivots) for x in transposed(elements(direction)))
        return transposed([substituted(factors, x, is_lower=True, is_unit=True) for x in columns])

    signs = [select(equal(p, k), 1, build.full(-1, p.shape, p.dtype)) for k, p in enumerate(pivots)]
    is_finite = equal(functools.reduce(add, [mul(row[k], 0) for k, row in enumerate(factors)]), 0)
    sign = select(is_finite, functools.reduce(mul, signs), np.nan)
    columns = []
    for column in transposed(_triangular_cofactors(factors, list(map(eliminated, directions)))):
        column = substituted(transposed(factors), column, is_lower=False, is_unit=True)
        columns.append([mul(sign, x) for x in permuted(column, pivots, undo=True)])
    return [assembled(transposed(columns))]
