"""Building blocks for the derivative rules of ops."""

from collections.abc import Callable, Iterable

from ngraph.graph.op import Op, Tangents
from ngraph.graph.rules import filled
from ngraph.util.dtypes import FLOAT32, DType, is_inexact


class MissingDerivative(NotImplementedError, ValueError):
    """An op has no derivative of the kind that was asked for."""


def tangent_dtype(op: Op) -> DType:
    return op.dtype if is_inexact(op.dtype) else FLOAT32


def linear(op: Op, tangents: Tangents) -> Op:
    """The JVP of an op that is linear in all its differentiable inputs together."""
    inputs = list(op.inputs)
    for position in range(len(inputs))[op.kind.through]:
        x, tangent = inputs[position], tangents[position]
        inputs[position] = filled(0, x.axes, tangent_dtype(x)) if tangent is None else tangent
    result = op.rebuilt(inputs)
    result.dtype = tangent_dtype(op)
    return result


def multilinear(op: Op, tangents: Tangents) -> Op | None:
    """The JVP of a product: an op that is linear in each input while the others are held."""
    return total(
        op.rebuilt([*op.inputs[:position], tangent, *op.inputs[position + 1 :]])
        for position, tangent in enumerate(tangents)
        if tangent is not None
    )


def per_input(*rules: Callable[..., Op]) -> Callable[[Op, Tangents], Op | None]:
    """A JVP from one term for each input: `rule(tangent, op, *op.inputs)`."""
    return lambda op, tangents: total(
        rule(tangent, op, *op.inputs)
        for rule, tangent in zip(rules, tangents)
        if tangent is not None
    )


def per_position(rule: Callable[[Op, int, Op], Op]) -> Callable[[Op, Tangents], Op | None]:
    """A JVP from one rule for all inputs: `rule(op, position, tangent)`."""
    return lambda op, tangents: total(
        rule(op, position, tangent)
        for position, tangent in enumerate(tangents)
        if tangent is not None
    )


def held_inputs(op: Op, position: int) -> list[Op]:
    """The point and the directions of a derivative, without any direction at `position`."""
    return [x for n, x in enumerate(op.inputs) if n == 0 or n != position]


def total(terms: Iterable[Op | None]) -> Op | None:
    result = None
    for term in terms:
        if term is not None:
            result = term if result is None else result + term
    return result
