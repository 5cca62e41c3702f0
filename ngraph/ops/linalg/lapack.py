"""Ops that call LAPACK, in float64, for each matrix of a batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ngraph.graph.axes import Axes, Axis
from ngraph.graph.op import Kind, Op
from ngraph.graph.rules import shape_of, spread
from ngraph.ir import Node, build
from ngraph.ops.linalg.matrices import Matrix
from ngraph.util.dtypes import FLOAT64, Array


def finite_only(function: Callable[..., Any]) -> Callable[..., Sequence[Array]]:
    """LAPACK may fail or hang on NaN and infinities. Such matrices give NaN."""

    def call(a: Array, *others: Array) -> Sequence[Array]:
        bad = np.asarray(~np.isfinite(a).all(axis=(-2, -1)))
        safe = np.where(bad[..., None, None], np.eye(*a.shape[-2:]), a)
        with np.errstate(all="ignore"):
            results = function(safe, *others)
        results = results if isinstance(results, tuple) else [results]
        return [np.where(bad[(..., *[None] * (x.ndim - bad.ndim))], np.nan, x) for x in results]

    return call


def routine(name: str, function: Callable[..., Any], **rules: Any) -> Kind:
    """A kind whose ops are the results of `function`. Each operand is a matrix or a number."""
    function = finite_only(function)

    def lower(op: Op, *nodes: Node) -> Node:
        results, position = op.params["results"], op.params["position"]
        batch = op.axes - results[position]
        arrays = []
        for x, node in zip(op.inputs, nodes):
            axes = batch + (op.params["matrix"] & x.axes)
            node = build.broadcast(node, shape_of(op, axes), [axes.index(a) for a in x.axes])
            arrays.append(build.cast(node, FLOAT64))
        types = [(shape_of(op, batch + own), FLOAT64) for own in results]
        # Each result makes this call, and the equal calls are merged.
        result = build.call_out(name, function, arrays, types)[position]
        return spread(build.cast(result, op.dtype), batch + results[position], op)

    return Kind(name, lower, **rules)


def call(kind: Kind, a: Matrix, *results: Sequence[Axis], others: Sequence[Op] = ()) -> list[Op]:
    """The results of a routine, each with the batch's axes and then those given for it."""
    batch = a.batch
    for x in others:
        batch = batch | (x.axes - a.axes)
    params = {"matrix": a.axes, "results": tuple(map(Axes, results))}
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
