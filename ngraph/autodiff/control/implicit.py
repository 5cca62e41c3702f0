"""Ops whose derivatives come from a rule, and not from the ops that compute their values."""

from collections.abc import Mapping, Sequence
from typing import Any

from ngraph.autodiff.batching import arranged_like, batched_body, leading
from ngraph.autodiff.control import linearize
from ngraph.autodiff.control.calls import inline
from ngraph.autodiff.derivatives import Backward, or_zeros, push_forward, zero_derivative
from ngraph.graph.axes import Axis
from ngraph.graph.bodies import Body, replay, results, running
from ngraph.graph.errors import explain
from ngraph.graph.op import Kind, Op, Tangents, next_serial
from ngraph.graph.rules import identity
from ngraph.ops.elementwise.base import chain
from ngraph.ops.elementwise.logic import logical_and, logical_not, where
from ngraph.ops.rules import MissingDerivative, total


def _batched(op: Op, inputs: list[Op], axis: Axis, is_batched: Sequence[bool]) -> Op:
    """Parameters beyond the inputs, and all outputs, get the axis too."""
    bodies = []
    for body in op.params["bodies"]:
        flags = [*is_batched, *[True] * (len(body.parameters) - len(inputs))]
        bodies.append(batched_body(body, flags, axis))
        bodies[-1].outputs[:] = [leading(x, axis) for x in bodies[-1].outputs]
    return op.rebuilt(list(map(arranged_like, inputs, bodies[0].parameters)), bodies=tuple(bodies))


def _refusal(op: Op, position: int) -> MissingDerivative | None:
    forward = op.params["bodies"][0]
    if forward.parameters[position] not in set(linearize.differentiable_ancestors(forward.outputs)):
        return None
    problem = "a custom_jvp function gives no derivative for a tensor that is not its argument"
    fix = "pass that tensor as an argument, or wrap it in ng.stop_gradient"
    return MissingDerivative(explain(problem, [op.inputs[position]], fix))


def _by_rule(op: Op, tangents: Sequence[Op]) -> list[Op]:
    """The rule sees the op's own results, so that derivatives of those follow it again."""
    rule: Body = op.params["bodies"][1]
    given = [*op.inputs, *tangents, *results(op)[: len(rule.outputs)]]
    return rule.applied(list(map(arranged_like, given, rule.parameters)))


def _custom_jvp(op: Op, tangents: Tangents) -> dict[int, Op]:
    count = op.params["count"]
    for position in range(count, len(op.inputs)):
        if tangents[position] is not None and (refusal := _refusal(op, position)):
            raise refusal
    return dict(enumerate(_by_rule(op, list(map(or_zeros, tangents[:count], op.inputs)))))


def _custom_vjp(op: Op, cotangents: Mapping[int, Op]) -> list[Any]:
    """The rule is linear in the tangents, so its derivative by them is its transpose."""
    count = op.params["count"]
    results(op)
    start = next_serial()
    tangents = [identity(zero_derivative(x)) for x in op.inputs[:count]]
    outputs = _by_rule(op, tangents)
    seeds: dict[Op, Any] = {}
    for n in filter(cotangents.__contains__, range(len(outputs))):
        seeds[outputs[n]] = total([seeds.get(outputs[n]), cotangents[n]])
    backward = Backward(seeds, since=start)
    found = [linearize.cotangent_or_refusal(backward, x) for x in tangents]
    return [*found, *(_refusal(op, n) for n in range(count, len(op.inputs)))]


def _custom_batch(op: Op, inputs: list[Op], axis: Axis) -> Op:
    return _batched(op, inputs, axis, [axis in x.axes for x in inputs])


CUSTOM_JVP = Kind(
    "custom_jvp", inline, _custom_jvp, vjp=_custom_vjp, batch=_custom_batch, holds_complex=True
)


def with_jvp(inputs: Sequence[Op], count: int, forward: Body, rule: Body) -> list[Op]:
    """`rule` maps the inputs, tangents of the first `count`, and the results to their tangents."""
    return results(running(CUSTOM_JVP, inputs, [forward, rule], count=count))


def _solved_again(op: Op, sides: Sequence[Op | None]) -> list[Op]:
    """The solution for other right sides, from a start of zero."""
    count, starts = op.params["count"], op.params["starts"]
    given = [*map(or_zeros, sides, op.inputs), *map(zero_derivative, op.inputs[count:][:starts])]
    given = list(map(arranged_like, given, op.inputs))
    again = results(op.rebuilt([*given, *op.inputs[len(given) :]]))
    # The flag that the user sees is that of the first solve, so a later one must not fail unseen.
    is_lost = logical_and(again[count], logical_not(results(op)[count]))
    return [chain(x, where(is_lost, float("nan"), 1.0)) for x in again[:count]]


def _product(op: Op, first_constant: int) -> tuple[list[Op], list[Op]]:
    """The matrix times the solution, and new ops in it that stand for the constants."""
    matvec: Body = op.params["bodies"][1]
    solution = results(op)[: op.params["count"]]
    constants = list(map(identity, op.inputs[first_constant:]))
    given = dict(zip(matvec.parameters[first_constant:], constants))
    given |= {own: arranged_like(x, own) for own, x in zip(matvec.parameters, solution)}
    return replay(matvec.outputs, given), constants


def _solve_jvp(op: Op, tangents: Tangents) -> dict[int, Op]:
    """`A x = b` gives `A dx = db - dA x`."""
    count = op.params["count"]
    first = count + op.params["starts"]
    start, (product, constants) = next_serial(), _product(op, first)
    seeds = {x: t for x, t in zip(constants, tangents[first:]) if t is not None}
    changes = push_forward(product, seeds, since=start)
    sides = [total([db, None if dax is None else -dax]) for db, dax in zip(tangents, changes)]
    return dict(enumerate(_solved_again(op, sides))) if any(x is not None for x in sides) else {}


def _solve_vjp(op: Op, cotangents: Mapping[int, Op]) -> list[Any]:
    """The matrix is symmetric, so the same solver serves its transpose."""
    count, starts = op.params["count"], op.params["starts"]
    if not any(n < count for n in cotangents):
        return [None] * len(op.inputs)
    adjoint = _solved_again(op, [cotangents.get(n) for n in range(count)])
    start, (product, constants) = next_serial(), _product(op, count + starts)
    seeds: dict[Op, Any] = {}
    for y, cotangent in zip(product, adjoint):
        seeds[y] = total([seeds.get(y), -cotangent])
    backward = Backward(seeds, since=start)
    found = [linearize.cotangent_or_refusal(backward, x) for x in constants]
    return [*adjoint, *[None] * starts, *found]


def _solve_batch(op: Op, inputs: list[Op], axis: Axis) -> Op:
    first = op.params["count"] + op.params["starts"]
    return _batched(op, inputs, axis, [n < first or axis in x.axes for n, x in enumerate(inputs)])


LINEAR_SOLVE = Kind(
    "linear_solve", inline, _solve_jvp, vjp=_solve_vjp, batch=_solve_batch, holds_complex=True
)


def linear_solve(
    inputs: Sequence[Op], count: int, starts: int, solver: Body, matvec: Body
) -> list[Op]:
    """The inputs are `count` parts of the right side, `starts` of a first guess, then constants.

    `solver` gives the solution's parts, a bool for its having failed, and anything else. `matvec`
    has the same parameters, and gives the symmetric matrix times the first `count`.
    """
    return results(running(LINEAR_SOLVE, inputs, [solver, matvec], count=count, starts=starts))
