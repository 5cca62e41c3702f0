"""Derivatives of bodies. They are built on a body's own ops, with new parameters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ngraph.op_graph.bodies import Body, parameter
from ngraph.op_graph.derivatives import Backward, MissingDerivative, zero_derivative
from ngraph.op_graph.op import Op
from ngraph.op_graph.rules import total
from ngraph.util.dtypes import is_float
from ngraph.util.walk import postorder


def derivative_parameter(x: Op) -> Op:
    """A parameter for a tangent or an error of `x`."""
    return parameter(zero_derivative(x))


def or_zeros(derivative: Op | None, like: Op) -> Op:
    return zero_derivative(like) if derivative is None else derivative


def differentiable_ancestors(outputs: Iterable[Op]) -> list[Op]:
    return postorder(outputs, lambda op: op.inputs[op.kind.through])


def with_tangents(body: Body, carries: int, given: Iterable[int]) -> list[int]:
    """The parameters that get a tangent in some step of a loop, if those `given` start with one."""
    live, ops = set(given), differentiable_ancestors(body.outputs[:carries])
    while True:
        reached = {body.parameters[n] for n in live}
        for op in ops:
            if not reached.isdisjoint(op.inputs[op.kind.through]):
                reached.add(op)
        more = {
            n for n, x in enumerate(body.outputs[:carries]) if x in reached and is_float(x.dtype)
        }
        if more <= live:
            return sorted(live)
        live |= more


def with_errors(body: Body, carries: int, given: Iterable[int]) -> list[int]:
    """The outputs that get an error in some step of a loop, if those `given` end with one."""
    live = set(given)
    while True:
        reached = set(differentiable_ancestors(body.outputs[n] for n in sorted(live)))
        starts = body.parameters[:carries]
        more = {n for n, x in enumerate(starts) if x in reached and is_float(x.dtype)}
        if more <= live:
            return sorted(live)
        live |= more


def backward_of(outputs: Sequence[Op], errors: Mapping[int, Op]) -> Backward:
    seeds: dict[Op, Any] = {}
    for n, error in errors.items():
        seeds[outputs[n]] = total([seeds.get(outputs[n]), error])
    return Backward(seeds)


def error_or_refusal(backward: Backward, x: Op) -> Op | MissingDerivative | None:
    """All errors are built together, but a missing one matters only if someone asks for it."""
    try:
        return backward.error_of(x)
    except MissingDerivative as refusal:
        return refusal
