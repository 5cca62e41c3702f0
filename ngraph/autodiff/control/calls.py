"""Ops that run a body once: a branch, a recomputed call, and a call with its own gradient."""

from collections.abc import Mapping, Sequence
from typing import Any

from ngraph import ir
from ngraph.autodiff.batching import arranged_like, batched_body, leading
from ngraph.autodiff.control import linearize
from ngraph.autodiff.control.scan import one_at_a_time
from ngraph.autodiff.derivatives import or_zeros, push_forward
from ngraph.autodiff.nonlinear import has_nonlinear_rule, is_linear
from ngraph.graph.axes import Axis
from ngraph.graph.bodies import Body, require_same_shapes, results, running
from ngraph.graph.errors import explain
from ngraph.graph.op import FIRST, Kind, Op, Tangents
from ngraph.graph.rules import pass_cotangent, spread
from ngraph.ir import Node, build
from ngraph.ops.rules import MissingDerivative
from ngraph.util.dtypes import is_inexact
from ngraph.util.walk import postorder


def _lower_after(op: Op, x: Node, *earlier: Node) -> Node:
    return spread(build.after(x, earlier), op.inputs[0].axes, op)


AFTER = Kind(
    "after",
    _lower_after,
    lambda op, tangents: tangents[0],
    pass_cotangent,
    through=FIRST,
    holds_complex=True,
)


def after(x: Op, earlier: Sequence[Op]) -> Op:
    """`x`, as a value that is not there before `earlier` are."""
    return Op(AFTER, [x, *earlier], x.axes, x.dtype)


def _call(kind: Kind, inputs: Sequence[Op], bodies: Sequence[Body]) -> Op:
    """All of `bodies` have the same parameters, and outputs that agree in axes and dtype."""
    for body in bodies[1:]:
        body.outputs[:] = map(arranged_like, body.outputs, bodies[0].outputs)
    return running(kind, list(map(arranged_like, inputs, bodies[0].parameters)), bodies)


def _jvp(op: Op, tangents: Tangents) -> dict[int, Op]:
    bodies = op.params["bodies"]
    given = {n: tangent for n, tangent in enumerate(tangents) if tangent is not None}
    own = {n: linearize.derivative_parameter(bodies[0].parameters[n]) for n in given}
    found = [push_forward(b.outputs, {b.parameters[n]: own[n] for n in own}) for b in bodies]
    kept = [n for n, sides in enumerate(zip(*found)) if any(t is not None for t in sides)]
    derived = [
        Body([*b.parameters, *own.values()], [or_zeros(side[n], b.outputs[n]) for n in kept])
        for b, side in zip(bodies, found)
    ]
    return dict(zip(kept, results(_call(op.kind, [*op.inputs, *given.values()], derived))))


def _vjp(op: Op, cotangents: Mapping[int, Op]) -> list[Any]:
    """The same kind of op, whose bodies run forward again and then backward."""
    bodies, inputs = op.params["bodies"], op.inputs
    own = {n: linearize.derivative_parameter(bodies[0].outputs[n]) for n in cotangents}
    found: list[list[Any]] = []
    for body in bodies:
        backward = linearize.backward_of(body.outputs, own)
        found.append([linearize.cotangent_or_refusal(backward, x) for x in body.parameters])
    answers: list[Any] = [
        next((x for x in sides if isinstance(x, MissingDerivative)), None) for sides in zip(*found)
    ]
    kept = [
        n
        for n, sides in enumerate(zip(*found))
        if answers[n] is None and any(x is not None for x in sides)
    ]
    derived = [
        Body([*b.parameters, *own.values()], [or_zeros(side[n], b.parameters[n]) for n in kept])
        for b, side in zip(bodies, found)
    ]
    if op.kind is REMAT:
        # Else the two forward passes would be merged, and the first one's values kept.
        inputs = tuple(after(x, list(cotangents.values())) for x in inputs)
    for n, cotangent in zip(
        kept, results(_call(op.kind, [*inputs, *cotangents.values()], derived))
    ):
        answers[n] = cotangent
    return answers


def _batch(op: Op, inputs: list[Op], axis: Axis) -> Op:
    if op.kind is COND and axis in inputs[0].axes:
        return one_at_a_time(op, inputs, axis)
    flags = [axis in x.axes for x in inputs]
    bodies = [batched_body(body, flags, axis) for body in op.params["bodies"]]
    for n, sides in enumerate(zip(*(body.outputs for body in bodies))):
        if any(axis in x.axes for x in sides):
            bodies[0].outputs[n] = leading(sides[0], axis)
    return _call(op.kind, inputs, bodies)


def _lower_cond(op: Op, flag: Node, *operands: Node) -> list[Node]:
    first, second = (body.lowered() for body in op.params["bodies"])
    ends = op.params["bodies"][0].outputs
    require_same_shapes("a result of the branches", ends, first.outputs, second.outputs)
    bodies = tuple(ir.Function(side.inputs[1:], side.outputs) for side in (first, second))
    types = tuple((x.shape, x.dtype) for x in first.outputs)
    return build.results(ir.Cond(bodies, types), [flag, *operands])


def inline(op: Op, *inputs: Node) -> Any:
    return op.params["bodies"][0].emit(inputs)


# Its bodies have a parameter for the flag too, which they do not use.
COND = Kind("cond", _lower_cond, _jvp, vjp=_vjp, batch=_batch, holds_complex=True)
REMAT = Kind("remat", inline, _jvp, vjp=_vjp, batch=_batch, holds_complex=True)


def branch(inputs: Sequence[Op], if_true: Body, if_false: Body) -> list[Op]:
    return results(_call(COND, inputs, [if_true, if_false]))


def recomputed(inputs: Sequence[Op], body: Body) -> list[Op]:
    return results(_call(REMAT, inputs, [body]))


def _custom_vjp(op: Op, cotangents: Mapping[int, Op]) -> list[Any]:
    forward, backward = op.params["bodies"]
    count = len(backward.parameters) - len(op.inputs)
    given = [or_zeros(cotangents.get(n), forward.outputs[n]) for n in range(count)]
    gradients: list[Any] = backward.applied([*op.inputs, *given])
    reached = set(linearize.differentiable_ancestors(forward.outputs))
    problem = "a custom_gradient function gives no gradient for a tensor that is not its argument"
    fix = "pass that tensor as an argument, or wrap it in ng.stop_gradient"
    return gradients + [
        MissingDerivative(explain(problem, [x], fix)) if own in reached else None
        for x, own in list(zip(op.inputs, forward.parameters))[len(gradients) :]
    ]


def _custom_batch(op: Op, inputs: list[Op], axis: Axis) -> Op:
    forward, backward = op.params["bodies"]
    flags = [axis in x.axes for x in inputs]
    forward = batched_body(forward, flags, axis)
    forward.outputs[:] = [leading(x, axis) for x in forward.outputs]
    backward = batched_body(
        backward, flags + [True] * (len(backward.parameters) - len(flags)), axis
    )
    backward.outputs[:] = [leading(x, axis) for x in backward.outputs]
    return running(CUSTOM, inputs, [forward, backward], is_linear=op.params["is_linear"])


CUSTOM = Kind("custom_gradient", inline, vjp=_custom_vjp, batch=_custom_batch, holds_complex=True)


def with_gradient(inputs: Sequence[Op], forward: Body, backward: Body) -> list[Op]:
    """`backward` maps the inputs and then cotangents to the gradients of the first inputs."""
    flag = is_linear(backward, backward.parameters[len(inputs) :])
    return results(running(CUSTOM, inputs, [forward, backward], is_linear=flag))


def apart_in_each_lane(outputs: Sequence[Op], lane: Op, since: int) -> list[Op]:
    """`outputs`, where all that has a nonlinear rule depends on `lane`, and so will be batched."""
    new: dict[Op, Op] = {}
    for op in postorder(outputs, lambda op: op.inputs if op.serial >= since else ()):
        inputs = [new.get(x, x) for x in op.inputs]
        if op.serial >= since and has_nonlinear_rule(op):
            new[op] = op.rebuilt([after(x, [lane]) if is_inexact(x.dtype) else x for x in inputs])
        elif op.serial >= since and any(x in new for x in op.inputs):
            new[op] = op.rebuilt(inputs)
    return [new.get(x, x) for x in outputs]
