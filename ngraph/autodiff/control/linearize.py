"""Derivatives of bodies. They are built on a body's own ops, with new parameters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ngraph.autodiff.derivatives import Backward, zero_derivative
from ngraph.graph.bodies import Body, parameter
from ngraph.graph.op import Op, Tangents
from ngraph.ops.rules import MissingDerivative, total
from ngraph.util.dtypes import is_inexact
from ngraph.util.walk import postorder


def derivative_parameter(x: Op) -> Op:
    """A parameter for a tangent or a cotangent of `x`."""
    return parameter(zero_derivative(x))


def differentiable_ancestors(outputs: Iterable[Op]) -> list[Op]:
    return postorder(outputs, lambda op: op.inputs[op.kind.through])


def with_tangents(body: Body, carries: int, tangents: Tangents) -> list[int]:
    """The parameters that get a tangent in some step of a loop, which starts with `tangents`."""
    live = {n for n, tangent in enumerate(tangents) if tangent is not None}
    ops = differentiable_ancestors(body.outputs[:carries])
    while True:
        reached = {body.parameters[n] for n in live}
        for op in ops:
            if not reached.isdisjoint(op.inputs[op.kind.through]):
                reached.add(op)
        more = {
            n for n, x in enumerate(body.outputs[:carries]) if x in reached and is_inexact(x.dtype)
        }
        if more <= live:
            return sorted(live)
        live |= more


def with_cotangents(body: Body, carries: int, given: Iterable[int]) -> list[int]:
    """The outputs that get a cotangent in some step of a loop, if those `given` end with one."""
    live = set(given)
    while True:
        reached = set(differentiable_ancestors(body.outputs[n] for n in sorted(live)))
        starts = body.parameters[:carries]
        more = {n for n, x in enumerate(starts) if x in reached and is_inexact(x.dtype)}
        if more <= live:
            return sorted(live)
        live |= more


def backward_of(outputs: Sequence[Op], cotangents: Mapping[int, Op]) -> Backward:
    seeds: dict[Op, Any] = {}
    for n, cotangent in cotangents.items():
        seeds[outputs[n]] = total([seeds.get(outputs[n]), cotangent])
    return Backward(seeds)


def cotangent_or_refusal(backward: Backward, x: Op) -> Op | MissingDerivative | None:
    """All cotangents are built together, but a missing one matters only if someone asks for it."""
    try:
        return backward.cotangent_of(x)
    except MissingDerivative as refusal:
        return refusal
