"""The loop that runs while its first carry is true. Inputs are carries, then constants."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from ngraph import ir
from ngraph.autodiff.batching import arranged_like, batched, batched_body, leading
from ngraph.autodiff.control import linearize
from ngraph.autodiff.control.calls import branch, recomputed
from ngraph.autodiff.control.hoisting import without_invariants
from ngraph.autodiff.control.scan import loop, one_at_a_time
from ngraph.autodiff.derivatives import Backward, or_zeros, push_forward
from ngraph.graph.axes import Axes, Axis
from ngraph.graph.bodies import Body, enclose, parameter, require_same_shapes, results, running
from ngraph.graph.errors import explain
from ngraph.graph.op import Kind, Op, Tangents, ancestors, next_serial
from ngraph.graph.positions import InternalAxis
from ngraph.graph.rules import identity
from ngraph.ir import Node, build
from ngraph.ops.elementwise.arithmetic import minimum
from ngraph.ops.elementwise.base import combine
from ngraph.ops.elementwise.logic import WHERE
from ngraph.ops.indexing.gather import arange, gathered
from ngraph.ops.linalg.contraction import DOT
from ngraph.ops.printing import SHOW
from ngraph.ops.reductions import statistics
from ngraph.ops.reductions.basic import MAX, reduce_over
from ngraph.ops.rules import MissingDerivative
from ngraph.ops.views import regroup
from ngraph.util.dtypes import INT64

# The elements that a batched loop takes through its steps together, and the most in one of its ops.
_LOCKSTEP, _SMALL_STEP = 64, 16


def _lower(op: Op, *inputs: Node) -> list[Node]:
    function = op.params["bodies"][0].lowered()
    require_same_shapes("a carry", op.inputs, inputs, function.inputs, function.outputs)
    types = tuple((x.shape, x.dtype) for x in function.outputs)
    return build.results(ir.While((function,), types), inputs)


def _jvp(op: Op, tangents: Tangents) -> dict[int, Op]:
    """The number of steps is unknown, so tangents travel beside the carries."""
    [body] = op.params["bodies"]
    count = len(body.outputs)
    live = linearize.with_tangents(body, count, tangents)
    own = [linearize.derivative_parameter(body.parameters[n]) for n in live]
    found = push_forward(body.outputs, {body.parameters[n]: x for n, x in zip(live, own)})
    carried = [n for n in live if n < count]
    outputs = [*body.outputs, *(or_zeros(found[n], body.outputs[n]) for n in carried)]
    joint = Body([*body.parameters[:count], *own, *body.parameters[count:]], outputs)
    given = [or_zeros(tangents[n], op.inputs[n]) for n in live]
    inputs = [*op.inputs[:count], *given, *op.inputs[count:]]
    return dict(zip(carried, repeated(joint, inputs, op.params["max_steps"])[count:]))


def _vjp(op: Op, cotangents: Mapping[int, Op]) -> list[Any]:
    """That of a scan of `max_steps`, whose last steps do nothing."""
    [body], max_steps = op.params["bodies"], op.params["max_steps"]
    if max_steps is None:
        problem = (
            "a reverse derivative of while_loop has to store every step, so it needs max_steps"
        )
        raise MissingDerivative(explain(problem, [], "give max_steps, or use ng.jvp"))
    start, count = next_serial(), len(body.outputs)
    inputs = [identity(x) for x in op.inputs]

    def step(*carries: Op) -> list[Op]:
        parameters = [parameter(carries[0]), *body.parameters]
        sides = [Body(parameters, list(ends)) for ends in (body.outputs, body.parameters[:count])]
        return branch([carries[0], *carries, *inputs[count:]], *sides)

    ends = loop(step, inputs[:count], [], InternalAxis(max_steps))
    backward = Backward({ends[n]: cotangent for n, cotangent in cotangents.items()}, since=start)
    return [linearize.cotangent_or_refusal(backward, x) for x in inputs]


def _suits_lockstep(op: Op) -> bool:
    """Whether a step is too small to fill vectors, and harmless for an element that has ended."""
    for x in ancestors(op.params["bodies"][0].outputs):
        # In the gradient of a product, such an element's NaN would not be absorbed.
        if x.kind in (SHOW, DOT) or x.kind.may_fail or x.kind.is_collective or not x.has_value:
            return False
        if None in x.axes.lengths or x.size > _SMALL_STEP:
            return False
    return True


def _stepping_together(op: Op, inputs: list[Op], lanes: Axis) -> list[Op]:
    """The loop runs while any element would, and those that have ended keep their carries."""
    [body] = op.params["bodies"]
    count = len(body.outputs)
    inputs = [*(leading(x, lanes) for x in inputs[:count]), *inputs[count:]]
    own = list(map(parameter, inputs))
    stepped = batched(body.outputs, dict(zip(body.parameters, own)), lanes)
    carries = [combine(WHERE, [own[0], new, old], old.dtype) for new, old in zip(stepped, own)]

    def any_running(flags: Op) -> Op:
        return reduce_over(MAX, flags, Axes(lanes))

    first = any_running(inputs[0])
    joint = Body([parameter(first), *own], [any_running(carries[0]), *carries])
    return repeated(joint, [first, *inputs], op.params["max_steps"])[1:]


def _in_lockstep(op: Op, inputs: list[Op], axis: Axis) -> Op:
    """A few vectors of elements at a time, so that a slow one holds up only its neighbours."""
    start, inputs = next_serial(), list(map(identity, inputs))
    lanes = InternalAxis(axis, rule=lambda n: min(max(n, 1), _LOCKSTEP))
    groups = InternalAxis(axis, lanes, rule=lambda n, width: -(-n // width))
    flat = InternalAxis(groups, lanes, rule=operator.mul)
    # The last element also fills the rest of the last group.
    places = regroup(
        minimum(arange(flat, INT64), statistics.count(Axes(axis), INT64) - 1), flat, [groups, lanes]
    )

    def step(*parts: Op) -> list[Op]:
        remaining = iter(parts)
        return _stepping_together(
            op, [next(remaining) if axis in x.axes else x for x in inputs], lanes
        )

    grouped = [leading(gathered(x, axis, places), groups) for x in inputs if axis in x.axes]
    ends = [regroup(x, [groups, lanes], flat) for x in loop(step, [], grouped, groups)]
    ends = [leading(gathered(x, flat, arange(axis, INT64)), axis) for x in ends]
    body, captured = enclose([], ends, lambda x: x.serial >= start)
    return recomputed(captured, body)[0].inputs[0]


def _batch(op: Op, inputs: list[Op], axis: Axis) -> Op:
    [body] = op.params["bodies"]
    body = batched_body(body, [axis in x.axes for x in inputs], axis, len(body.outputs))
    if axis in body.parameters[0].axes:
        return (_in_lockstep if _suits_lockstep(op) else one_at_a_time)(op, inputs, axis)
    return op.rebuilt(list(map(arranged_like, inputs, body.parameters)), bodies=(body,))


WHILE = Kind("while_loop", _lower, _jvp, vjp=_vjp, batch=_batch, holds_complex=True)


def repeated(body: Body, inputs: Sequence[Op], max_steps: int | None) -> list[Op]:
    """The last carries. The flag already sees to `max_steps`, which only derivatives use."""
    count = len(body.outputs)
    # The loop may not run at all, so what could fail or never end stays in it.
    body, constants = without_invariants(
        body,
        body.parameters[:count],
        inputs[count:],
        lambda op: op.kind.may_fail or not op.has_value,
    )
    body.outputs[:] = map(arranged_like, body.outputs, body.parameters)
    inputs = list(map(arranged_like, [*inputs[:count], *constants], body.parameters))
    return results(running(WHILE, inputs, [body], max_steps=max_steps))
