"""Factorizations and linear systems, by LAPACK in float64, on matrices with two given axes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis, length_of
from ngraph.graph.errors import agreed, axes_error, explain, lengths_differ
from ngraph.graph.op import Kind, Op, Tangents
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import arranged, pass_cotangent, shape_of, spread
from ngraph.ir import Node, build
from ngraph.ops.elementwise.base import chain
from ngraph.ops.elementwise.logic import equal, where
from ngraph.ops.indexing.gather import arange
from ngraph.ops.linalg.contraction import contract
from ngraph.ops.linalg.multiplication import dot
from ngraph.ops.rules import MissingDerivative, linear, per_input, total
from ngraph.ops.views import relabel
from ngraph.util.dtypes import FLOAT64, Array


def _finite_only(function: Callable[..., Any]) -> Callable[..., Sequence[Array]]:
    """LAPACK may fail or hang on NaN and infinities. Such matrices give NaN."""

    def call(a: Array, *others: Array) -> Sequence[Array]:
        bad = np.asarray(~np.isfinite(a).all(axis=(-2, -1)))
        safe = np.where(bad[..., None, None], np.eye(*a.shape[-2:]), a)
        results = function(safe, *others)
        results = [results] if isinstance(results, np.ndarray) else results
        return [np.where(bad[(..., *[None] * (x.ndim - bad.ndim))], np.nan, x) for x in results]

    return call


def _factorization(name: str, jvp: Callable[[Op, Op, Op], Op]) -> Kind:
    function = _finite_only(getattr(np.linalg, name))

    def lower(op: Op, node: Node) -> Node:
        [a], factors, position = op.inputs, op.params["factors"], op.params["position"]
        batch = a.axes - op.params["matrix"]
        matrices = build.cast(arranged(node, a, batch + op.params["matrix"]), FLOAT64)
        types = [(shape_of(op, batch + own), FLOAT64) for own in factors]
        # Each factor makes this call, and the equal calls are merged.
        factor = build.call_out(name, function, [matrices], types)[position]
        return spread(build.cast(factor, op.dtype), batch + factors[position], op)

    return Kind(name, lower, per_input(jvp), may_fail=name == "cholesky")


def factorized(kind: Kind, a: Op, matrix: Axes, *factors: Sequence[Axis]) -> list[Op]:
    own = tuple(map(Axes, factors))
    return [
        Op(kind, [a], (a.axes - matrix) + axes, a.dtype, matrix=matrix, factors=own, position=n)
        for n, axes in enumerate(own)
    ]


def _factors_of(op: Op) -> list[Op]:
    return factorized(op.kind, op.inputs[0], op.params["matrix"], *op.params["factors"])


def _eigh_jvp(tangent: Op, op: Op, a: Op) -> Op:
    (rows, columns), [own] = op.params["matrix"], op.params["factors"][0]
    values, vectors = _factors_of(op)
    half = dot(vectors, tangent, over=rows)
    if op.params["position"] == 0:
        return dot(half, relabel(vectors, rows, columns), over=columns)
    other = InternalAxis(own)
    turned = dot(half, relabel(vectors, [rows, own], [columns, other]), over=columns)
    gaps = values - relabel(values, own, other)
    mixing = chain(turned, where(equal(arange(own), arange(other)), 0, 1 / gaps))
    return dot(mixing, relabel(vectors, own, other), over=other)


def _cholesky_jvp(tangent: Op, factor: Op, a: Op) -> Op:
    rows, columns = factor.params["matrix"]
    j, k = InternalAxis(rows), InternalAxis(rows)
    half = solved(factor, rows, columns, relabel(tangent, columns, j))
    inner = solved(relabel(factor, [rows, columns], [j, k]), j, k, half)
    below = arange(columns) - arange(k)
    lower = where(below > 0, inner, where(below < 0, 0, inner * 0.5))
    return relabel(dot(factor, lower, over=columns), k, columns)


def _require_square(r: Op, matrix: Axes) -> None:
    if lengths_differ(matrix[:1], matrix[1:]):
        problem = "qr has no derivative for a matrix with more columns than rows"
        raise MissingDerivative(explain(problem, {"triangle": r}, "factorize the transpose"))


def _lower_square_triangle(op: Op, r: Node) -> Node:
    _require_square(op, op.params["matrix"])
    return spread(r, op.inputs[0].axes, op)


# The triangle itself, checked again once late lengths are known.
SQUARE_TRIANGLE = Kind("qr", _lower_square_triangle, linear, pass_cotangent)


def _qr_jvp(tangent: Op, op: Op, a: Op) -> Op:
    (rows, _), (k, columns) = op.params["matrix"], op.params["factors"][1]
    q, r = _factors_of(op)
    _require_square(r, k + columns)
    r, j = Op(SQUARE_TRIANGLE, [r], r.axes, r.dtype, matrix=k + columns), InternalAxis(k)
    x, q = solved(r, columns, k, tangent), relabel(q, k, j)
    y = dot(q, x, over=rows)
    lower = where(arange(j) > arange(k), y, 0)
    upper = y - lower + relabel(lower, [j, k], [k, j])
    if op.params["position"] == 0:
        return x - dot(q, upper, over=j)
    return relabel(dot(upper, r, over=k), j, k)


EIGH = _factorization("eigh", _eigh_jvp)
CHOLESKY = _factorization("cholesky", _cholesky_jvp)
QR = _factorization("qr", _qr_jvp)

_solve = _finite_only(np.linalg.solve)


def _lower_solve(op: Op, left: Node, right: Node) -> Node:
    (a, b), rows, columns = op.inputs, op.params["rows"], op.params["columns"]
    agreed("solve", op.axes, op.inputs)
    if length_of(rows) != length_of(columns):
        raise axes_error("cannot solve", {"a": a, "b": b}, "give a square matrix")
    batch = a.axes - [rows, columns]
    sides = op.axes - batch - columns
    axes = batch + rows + sides
    right = build.broadcast(right, shape_of(op, axes), [axes.index(axis) for axis in b.axes])
    right = build.reshape(right, (*batch.lengths, length_of(rows), sides.size))
    inputs = [build.cast(x, FLOAT64) for x in (arranged(left, a, batch + rows + columns), right)]
    [x] = build.call_out("solve", _solve, inputs, [(right.shape, FLOAT64)])
    return spread(build.reshape(build.cast(x, op.dtype), axes.lengths), batch + columns + sides, op)


def _solve_jvp(op: Op, tangents: Tangents) -> Op:
    (da, db), rows, columns = tangents, op.params["rows"], op.params["columns"]
    change = total([db, None if da is None else -dot(da, op, over=columns)])
    assert change is not None
    return solved(op.inputs[0], rows, columns, change)


def _solve_transpose(op: Op, position: int, cotangent: Op) -> Op:
    a = op.inputs[0]
    back = solved(a, op.params["columns"], op.params["rows"], cotangent)
    return back if position else -contract(back, op, a.axes)


SOLVE = Kind("solve", _lower_solve, _solve_jvp, _solve_transpose, may_fail=True)


def solved(a: Op, rows: Axis, columns: Axis, b: Op) -> Op:
    """The `x` for which `dot(a, x, over=columns)` is `b`."""
    own = Axes([columns if axis == rows else axis for axis in b.axes])
    axes = agreed("solve", (a.axes - [rows, columns] - own) + own, [a, b])
    return Op(SOLVE, [a, b], axes, a.dtype, rows=rows, columns=columns)
