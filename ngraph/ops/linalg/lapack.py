"""Ops that call LAPACK, in float64, for each matrix of a batch, or unroll it for small ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.errors import axes_error, value_error
from ngraph.graph.op import Kind, Op
from ngraph.graph.rules import shape_of, spread
from ngraph.ir import Node, Shape, build
from ngraph.ops.linalg.matrices import Matrix
from ngraph.ops.linalg.unrolled import is_small
from ngraph.ops.requirements import unless_broken
from ngraph.util.dtypes import FLOAT64, Array


@dataclass(frozen=True)
class Failure:
    """What the user's function `verb` does about a matrix for which it has no answer."""

    verb: str
    on_failure: str = "raise"

    def __post_init__(self) -> None:
        if self.on_failure not in ("raise", "nan"):
            problem = f"{self.verb} has no `on_failure` {self.on_failure!r}"
            raise value_error(problem, [], 'give "raise" or "nan"')

    def checked(self, x: Node, has_failed: Node, flaw: str, op: Op) -> Node:
        if self.on_failure == "nan":
            return x
        problem = f"{self.verb} failed: the matrix is {flaw}"
        return unless_broken(x, has_failed, np.linalg.LinAlgError, problem, op)


def each_matrix(
    function: Callable[..., Sequence[Any]], arrays: Sequence[Array], shapes: Sequence[Shape]
) -> tuple[Array, ...]:
    """The results, of these `shapes`, of a function of one matrix. The arrays share a batch."""
    if arrays[0].ndim == 2 and arrays[0].size:
        return tuple(np.asarray(x, FLOAT64) for x in function(*arrays))
    results = tuple(map(np.zeros, shapes))
    for place in np.ndindex(arrays[0].shape[:-2]) if arrays[0].size else ():
        for result, value in zip(results, function(*[x[place] for x in arrays])):
            result[place] = value
    return results


def _finite_only(function: Callable[..., Any]) -> Callable[..., Sequence[Array]]:
    """LAPACK may fail or hang on NaN and infinities. Such matrices give NaN."""

    def call(a: Array, *others: Array) -> Sequence[Array]:
        bad = np.asarray(~np.isfinite(a).all(axis=(-2, -1)))
        if bad.any():
            results = call(np.where(bad[..., None, None], np.eye(*a.shape[-2:]), a), *others)
            return [np.where(bad[(..., *[None] * (x.ndim - bad.ndim))], np.nan, x) for x in results]
        with np.errstate(all="ignore"):
            found = function(a, *others)
        return list(map(np.asarray, found if isinstance(found, tuple) else [found]))

    return call


def widened_to(op: Op, node: Node, x: Op, axes: Axes) -> Node:
    """The `node` of `x`, an input of `op`, in float64 and with these `axes`."""
    dims = [axes.index(axis) for axis in x.axes]
    return build.cast(build.broadcast(node, shape_of(op, axes), dims), FLOAT64)


def require_square(op: Op) -> None:
    """Lengths that are set late could not be compared when `op` was built."""
    rows, columns = shape_of(op, op.params["matrix"])
    if rows != columns:
        raise axes_error(f"cannot take {op.kind.name}", op.inputs[:1], "give a square matrix")


def routine(
    name: str,
    function: Callable[..., Any],
    unrolled: Callable[..., Sequence[Node]] | None = None,
    flaw: str = "",
    **rules: Any,
) -> Kind:
    """A kind whose ops are the results of `function`. Each operand is a matrix or a number.

    `unrolled` does the same on the nodes of small square matrices. If a matrix can have a `flaw`
    that makes them fail, their last result is 1 where it does.
    """
    function = _finite_only(function)

    def lower(op: Op, *nodes: Node) -> Node:
        results, position = op.params["results"], op.params["position"]
        batch = op.axes - results[position]
        arrays = [
            widened_to(op, node, x, batch + (op.params["matrix"] & x.axes))
            for x, node in zip(op.inputs, nodes)
        ]
        if unrolled:
            require_square(op)
        # Each result makes these nodes, and the equal ones are merged.
        if unrolled and is_small(arrays[0].shape[-1]):
            found = unrolled(*arrays)
        else:
            types = [(shape_of(op, batch + own), FLOAT64) for own in results]
            found = build.call_out(name, function, arrays, types)
        result = build.cast(found[position], op.dtype)
        if flaw:
            result = op.params["failure"].checked(result, build.apply("eq", found[-1], 1), flaw, op)
        return spread(result, batch + results[position], op)

    return Kind(name, lower, may_fail=bool(flaw), **rules)


def call(
    kind: Kind, a: Matrix, *results: Sequence[Axis], others: Sequence[Op] = (), **params: Any
) -> list[Op]:
    """The results of a routine, each with the batch's axes and then those given for it."""
    batch = a.batch
    for x in others:
        batch = batch | (x.axes - a.axes)
    params |= {"matrix": a.axes, "results": tuple(map(Axes, results))}
    return [
        Op(kind, [a.op, *others], batch + Axes(own), a.op.dtype, position=n, **params)
        for n, own in enumerate(results)
    ]


def like_operand(op: Op, x: Op) -> Matrix:
    """`x`, which has the axes of the first operand of the routine `op`."""
    return Matrix(x, *op.params["matrix"])


def all_results(op: Op) -> list[Op]:
    """The results of the call that `op` is one of."""
    return call(op.kind, like_operand(op, op.inputs[0]), *op.params["results"])
