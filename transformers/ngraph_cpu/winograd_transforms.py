"""The transforms of Winograd's convolution (Lavin and Gray, 2016), as code on vectors.

A filter and a patch of results are polynomials, which are evaluated at 0, at some points and their
negatives, and at infinity. The rows of each matrix come in that order.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ngraph.util.dtypes import FLOAT32
from ngraph_cpu.code import Code, Value

# By the side of a patch. In float32 these err a quarter as much as the usual 1 and 2.
_POINTS = {2: (1.0,), 4: (0.6875, 1.5)}

Matrix = Sequence[Sequence[float]]


class Matrices(NamedTuple):
    image: Matrix
    taps: Matrix
    results: Matrix


@functools.cache
def matrices(side: int) -> Matrices:
    points = [0.0, *(sign * x for x in _POINTS[side] for sign in (1, -1))]

    def powers(count: int) -> list[list[float]]:
        return [*([x**n for n in range(count)] for x in points), [0.0] * (count - 1) + [1]]

    others = [[y for y in points if y != x] for x in points]
    image = [[*np.poly(roots)[::-1], 0][: side + 2] for roots in [*others, points]]
    scales = [*(math.prod(x - y for y in roots) for x, roots in zip(points, others)), 1]
    taps = [[power / scale for power in row] for row, scale in zip(powers(3), scales)]
    return Matrices(np.round(image, 12).tolist(), taps, powers(side))


def _dot(weights: Sequence[float], values: Sequence[Value]) -> Value:
    (weight, total), *rest = sorted(
        (pair for pair in zip(weights, values) if pair[0]), key=lambda pair: pair[0] != 1
    )
    total = total if weight == 1 else total * weight
    for weight, x in rest:
        total = total + x if weight == 1 else x.multiply_add(weight, total)
    return total


def _halves(matrix: Matrix, row: int) -> tuple[list[float], list[float]]:
    """What a point's row has in common with its negative's, and what changes sign."""
    pairs = list(zip(matrix[row], matrix[row + 1]))
    return [(a + b) / 2 for a, b in pairs], [(a - b) / 2 for a, b in pairs]


def _times(matrix: Matrix, values: list[Value]) -> list[Value]:
    result = [_dot(matrix[0], values)]
    for row in range(1, len(matrix) - 1, 2):
        even, odd = (_dot(half, values) for half in _halves(matrix, row))
        result += [even + odd, even - odd]
    return [*result, _dot(matrix[-1], values)]


def _transpose_times(matrix: Matrix, values: list[Value]) -> list[Value]:
    rows, parts = [matrix[0], matrix[-1]], [values[0], values[-1]]
    for row in range(1, len(matrix) - 1, 2):
        rows += _halves(matrix, row)
        parts += [values[row] + values[row + 1], values[row] - values[row + 1]]
    return [_dot(column, parts) for column in zip(*rows)]


def both_ways(
    code: Code,
    matrix: Matrix,
    is_transposed: bool,
    width: int,
    load: Callable[[Value, Value], Value],
    store: Callable[[Value, Value, Value], None],
) -> None:
    """Multiply the columns and then the rows of a square of vectors by `matrix`."""
    transform = _transpose_times if is_transposed else _times
    after, before = (len(matrix), len(matrix[0]))[:: -1 if is_transposed else 1]
    between = code.allocate("between", FLOAT32, after * before * width)

    def place(i: Value | int, j: Value | int) -> str:
        return code.offset(between, FLOAT32, (code.integer(i) * before + j) * width)

    def column(j: Value, _: list[Value]) -> None:
        values = [load(code.integer(i), j).splat(width) for i in range(before)]
        for i, x in enumerate(transform(matrix, values)):
            code.store(place(i, j), x)

    def row(i: Value, _: list[Value]) -> None:
        values = [code.load(place(i, j), FLOAT32, width) for j in range(before)]
        for j, x in enumerate(transform(matrix, values)):
            store(i, code.integer(j), x)

    code.loop(0, before, 1, column)
    code.loop(0, after, 1, row)
