"""Running a graph on a whole axis of values at once.

Rules find axes by name, so for most ops it is enough to give the result the new axis.
"""

from collections.abc import Iterable, Mapping, Sequence

from ngraph.graph.axes import Axis
from ngraph.graph.bodies import RESULT, Body, parameter, replay
from ngraph.graph.context import overriding
from ngraph.graph.op import LAST, Op
from ngraph.ops.views import broadcast


def leading(x: Op, axis: Axis) -> Op:
    """`x` with `axis` first, repeated along it if need be."""
    return broadcast(x, axis + (x.axes - axis))


def batched(
    outputs: Iterable[Op], replacements: Mapping[Op, Op], axis: Axis, since: int = 0
) -> list[Op]:
    """`outputs` after `replacements`, some of which have `axis` too. Where it is, it is first."""

    def tidy(x: Op) -> Op:
        return leading(x, axis) if axis in x.axes else x

    def rebuild(op: Op, inputs: list[Op]) -> Op:
        deciding = inputs[-1:] if op.kind.through == LAST else inputs
        if op.kind is not RESULT and not any(axis in x.axes for x in deciding):
            return op.rebuilt(inputs)
        with overriding(source=op.source):
            if op.kind.batch is not None:
                return tidy(op.kind.batch(op, inputs, axis))
        return op.rebuilt(inputs, axis + op.axes if op.has_value else None)

    return replay(outputs, {old: tidy(new) for old, new in replacements.items()}, since, rebuild)


def batched_body(body: Body, flags: Sequence[bool], axis: Axis, carries: int = 0) -> Body:
    """`body` with `axis` in the flagged parameters, and in any carries that it then reaches."""
    flags = list(flags)
    while True:
        parameters = [
            parameter(x, axis + x.axes) if flag else x for x, flag in zip(body.parameters, flags)
        ]
        outputs = batched(body.outputs, dict(zip(body.parameters, parameters)), axis)
        reached = [n for n in range(carries) if axis in outputs[n].axes and not flags[n]]
        if not reached:
            outputs[:carries] = map(arranged_like, outputs[:carries], parameters)
            return Body(parameters, outputs)
        for n in reached:
            flags[n] = True


def arranged_like(x: Op, like: Op) -> Op:
    return broadcast(x, like.axes)
