"""The matrix exponential, by scaling and squaring a Taylor polynomial.

A derivative is the same op with directions as further inputs. It makes the powers again, so no
memory is kept for a number of squarings that only the values decide.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ngraph import ir
from ngraph.graph.op import Kind, Op
from ngraph.graph.rules import spread
from ngraph.ir import Node, build
from ngraph.ops.elementwise.base import to_float
from ngraph.ops.linalg.elimination import diagonal_of
from ngraph.ops.linalg.lapack import call, like_operand, widened_to
from ngraph.ops.linalg.matrices import Matrix, named_like, require_matrix
from ngraph.ops.linalg.unrolled import absolute, add, equal, less, mul, select, sub
from ngraph.ops.rules import held_inputs, per_position
from ngraph.util.dtypes import FLOAT64

# At a norm of 1, the first term that is left out is 1 / 21!, or 2e-20. Terms go in blocks.
_DEGREE, _BLOCK = 20, 4

# A matrix and its mixed derivatives. A key has a bit for each direction, and zeros are left out.
Jet = dict[int, Node]


def _matmul(x: Node, y: Node) -> Node:
    batch = range(len(x.shape) - 2)
    return build.contract(x, [*batch, *"ik"], y, [*batch, *"kj"], [*batch, *"ij"])


def _sum(jets: Sequence[Jet]) -> Jet:
    keys = sorted({key for jet in jets for key in jet})
    return {key: functools.reduce(add, [x[key] for x in jets if key in x]) for key in keys}


def _product(x: Jet, y: Jet) -> Jet:
    return _sum([{m | n: _matmul(x[m], y[n])} for m in x for n in y if not m & n])


def _scaled(x: Jet, factor: Node | float) -> Jet:
    return {key: mul(factor, part) for key, part in x.items()}


def _per_element(number: Node, like: Node) -> Node:
    return build.broadcast(number, like.shape, range(len(number.shape)))


def _squarings(a: Node) -> Node:
    """How often to halve `a` for a norm of at most 1, or NaN if it is not finite."""
    last = [len(a.shape) - 2]
    norm = build.reduce("max", build.reduce("add", absolute(a), last), last)
    count = build.apply("ceil", mul(build.apply("log", norm), 1 / math.log(2)))
    return select(less(norm, np.inf), build.apply("max", count, 0), np.nan)


def _on_diagonal(vector: Node) -> Node:
    shape, rank = (*vector.shape, vector.shape[-1]), len(vector.shape)
    is_diagonal = equal(build.iota(shape, rank - 1), build.iota(shape, rank))
    return select(is_diagonal, build.broadcast(vector, shape, range(rank)), 0)


def _taylor(x: Jet) -> Jet:
    """The exponential less the identity, by Horner's scheme in a power of `x`."""
    powers = [x]
    while len(powers) < _BLOCK:
        powers.append(_product(powers[-1], x))
    result: Jet = {}
    for start in reversed(range(0, _DEGREE, _BLOCK)):
        terms = [_scaled(y, 1 / math.factorial(start + n)) for n, y in enumerate(powers, 1)]
        result = _sum([_product(result, powers[-1]), *terms[::-1]])
    return result


def _square(x: Jet, ones: Node) -> tuple[Jet, Node]:
    """The square of `x` with `ones` added to its diagonal, in the same form.

    A one would swallow the digits of a small element, which squaring then magnifies. So it is
    kept apart until their sum falls below a half, and from then on is 0.
    """
    shape, rank = x[0].shape, len(ones.shape)
    moved = select(less(diagonal_of(x[0]), -0.5), ones, 0)
    x, ones = x | {0: add(x[0], _on_diagonal(moved))}, sub(ones, moved)
    sides = (build.broadcast(ones, shape, [*range(rank - 1), dim]) for dim in (rank - 1, rank))
    return _sum([_product(x, x), _scaled(x, add(*sides))]), ones


def _squared(x: Jet, counts: Node) -> Jet:
    """Each matrix of the batch plus the identity, squared as often as its count says."""

    def any_left(counts: Node) -> Node:
        flags = build.cast(less(0, counts), FLOAT64)
        return less(0, build.reduce("max", flags, range(len(counts.shape))))

    start = [any_left(counts), counts, build.full(1, x[0].shape[:-1], FLOAT64), *x.values()]
    _, left, *old = carries = [build.parameter(y.shape, y.dtype) for y in start]
    square, ones = _square(dict(zip(x, old[1:])), old[0])
    new = [
        select(_per_element(less(0, left), y), z, y) for y, z in zip(old, [ones, *square.values()])
    ]
    body = ir.Function(tuple(carries), (any_left(fewer := sub(left, 1)), fewer, *new))
    loop = ir.While((body,), tuple((y.shape, y.dtype) for y in start))
    _, _, ones, *parts = build.results(loop, start)
    return _sum([dict(zip(x, parts)), {0: _on_diagonal(ones)}])


def _lower(op: Op, *nodes: Node) -> Node:
    axes = (op.axes - op.params["matrix"]) + op.params["matrix"]
    a, *directions = (widened_to(op, node, x, axes) for node, x in zip(nodes, op.inputs))
    counts = _squarings(a)
    scale = build.apply("pow", 0.5, counts)
    jet = _scaled({0: a} | {1 << n: x for n, x in enumerate(directions)}, _per_element(scale, a))
    result = _squared(_taylor(jet), counts)[2 ** len(directions) - 1]
    return spread(build.cast(result, op.dtype), axes, op)


def _along(op: Op, position: int, direction: Op, is_transposed: bool = False) -> Op:
    kept = [like_operand(op, x) for x in held_inputs(op, position)]
    a, *held = ((x.T if is_transposed else x).on(*x.axes) for x in kept)
    return call(EXPM, like_operand(op, a), op.params["matrix"], others=[*held, direction])[0]


# The sum of a cotangent times a derivative is symmetric in its transpose and the directions.
EXPM = Kind("expm", _lower, per_position(_along), functools.partial(_along, is_transposed=True))


def expm(a: Any) -> Op:
    """The matrix exponential."""
    a = require_matrix("expm", to_float(a), square=True)
    m = Matrix.of(a, square=True)
    return named_like(call(EXPM, m, m.axes)[0], a)
