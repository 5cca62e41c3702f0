"""The loop over an axis.

Inputs are carries, then `xs`, which have the axis `steps` first, then constants. Results are the
carries, then the other outputs of the body, stacked along `steps`.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from ngraph.compiler import build, ir
from ngraph.compiler.ir import Node
from ngraph.op_graph.axes import Axes, Axis
from ngraph.op_graph.batching import arranged_like, batched, batched_body, leading
from ngraph.op_graph.bodies import (
    Body,
    enclose,
    made_since,
    parameter,
    require_same_shapes,
    results,
    running,
)
from ngraph.op_graph.control.hoisting import VIEWS, without_invariants
from ngraph.op_graph.errors import agreed
from ngraph.op_graph.indexing import CHECKED
from ngraph.op_graph.op import Kind, Op, ancestors, next_serial
from ngraph.op_graph.rules import shape_of
from ngraph.op_graph.views import broadcast


def _lower(op: Op, *inputs: Node) -> list[Node]:
    [body], carries, xs = op.params["bodies"], op.params["carries"], op.params["xs"]
    [length] = shape_of(op, Axes(op.params["steps"]))
    for x in op.inputs[carries : carries + xs]:
        agreed("scan", Axes(op.params["steps"]), [x])
    function = body.lowered()
    require_same_shapes("a carry", op.inputs[:carries], inputs, function.inputs, function.outputs)
    stacked = [((length, *y.shape), y.dtype) for y in function.outputs[carries:]]
    if not length:
        return [*inputs[:carries], *(build.full(0, *type_) for type_ in stacked)]
    types = (*((x.shape, x.dtype) for x in inputs[:carries]), *stacked)
    primitive = ir.Scan((function,), types, length, carries, xs, op.params["reverse"])
    return build.results(primitive, inputs)


def _batch(op: Op, inputs: list[Op], axis: Axis) -> Op:
    [body], carries = op.params["bodies"], op.params["carries"]
    body = batched_body(body, [axis in x.axes for x in inputs], axis, carries)
    return _scan_op(
        body, inputs, op.params["steps"], carries, op.params["xs"], op.params["reverse"]
    )


def _derivative_rule(name: str) -> Callable[..., Any]:
    # The derivatives of a scan are scans, so their module builds on this one.
    return lambda *args: getattr(import_module(f"{__name__}_derivatives"), name)(*args)


SCAN = Kind("scan", _lower, _derivative_rule("jvp"), vjp=_derivative_rule("vjp"), batch=_batch)


def _scan_op(
    body: Body, inputs: Sequence[Op], steps: Axis, carries: int, xs: int, reverse: bool
) -> Op:
    arranged = [
        broadcast(x, steps + own.axes if carries <= n < carries + xs else own.axes)
        for n, (x, own) in enumerate(zip(inputs, body.parameters, strict=True))
    ]
    body.outputs[:carries] = map(arranged_like, body.outputs[:carries], body.parameters)
    return running(SCAN, arranged, [body], steps=steps, carries=carries, xs=xs, reverse=reverse)


def _checks_of(body: Body, xs: Sequence[Op]) -> list[Op]:
    """Index checks of `xs` themselves. Made before the loop, they come before any write."""
    plain, checks = set(xs), []
    for op in ancestors(body.outputs):
        if op.kind in VIEWS and op.inputs[0] in plain:
            plain.add(op)
        elif op.kind is CHECKED and op.inputs[0] in plain:
            checks.append(op)
    return checks


def scanned(
    body: Body, inputs: Sequence[Op], steps: Axis, carries: int, xs: int, reverse: bool = False
) -> list[Op]:
    """The results of a scan, with all that does not depend on the step moved out of it."""
    count = carries + xs
    slices = dict(zip(body.parameters[carries:count], inputs[carries:count]))
    checks = _checks_of(body, list(slices))
    body, constants = without_invariants(body, [*body.parameters[:count], *checks], inputs[count:])
    inputs = [*inputs[:count], *batched(checks, slices, steps), *constants]
    return results(_scan_op(body, inputs, steps, carries, xs + len(checks), reverse))


def loop(
    step: Callable[..., Sequence[Op]],
    init: Sequence[Op],
    xs: Sequence[Op],
    steps: Axis,
) -> list[Op]:
    """A scan of `step(*carries, *xs)`, which has no effects and gives `[*carries, *ys]`."""
    start = next_serial()
    parameters = [*map(parameter, init), *(parameter(x, x.axes - steps) for x in xs)]
    body, captured = enclose(parameters, step(*parameters), made_since(start))
    return scanned(body, [*init, *xs, *captured], steps, len(init), len(xs))


def one_at_a_time(op: Op, inputs: list[Op], axis: Axis) -> Op:
    """Batches an op whose course depends on its inputs, so that no element runs another's steps."""

    def step(*parts: Op) -> list[Op]:
        remaining = iter(parts)
        return results(op.rebuilt([next(remaining) if axis in x.axes else x for x in inputs]))

    return loop(step, [], [leading(x, axis) for x in inputs if axis in x.axes], axis)[0].inputs[0]
