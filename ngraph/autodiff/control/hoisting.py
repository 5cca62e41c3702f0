"""Moving work out of loops."""

from collections.abc import Callable, Sequence

from ngraph.autodiff.nonlinear import has_nonlinear_rule
from ngraph.graph.bodies import Body, enclose, is_known, replay
from ngraph.graph.op import Op, ancestors
from ngraph.graph.rules import IDENTITY
from ngraph.ops.elementwise.base import CAST, STOP_GRADIENT, TRUNCATE
from ngraph.ops.slicing import SLICE
from ngraph.ops.views import BROADCAST, REGROUP

# Ops that cost less to repeat than to store.
VIEWS = (BROADCAST, REGROUP, SLICE, IDENTITY, STOP_GRADIENT, CAST, TRUNCATE)


def without_invariants(
    body: Body,
    varying: Sequence[Op],
    constants: Sequence[Op],
    must_stay: Callable[[Op], bool] = lambda op: False,
) -> tuple[Body, list[Op]]:
    """A body of `varying` and of new constants, which hold all that no step changes.

    `constants` are the arguments for the last parameters of `body`.
    """
    changing = set(varying)
    for op in ancestors(body.outputs):
        if must_stay(op) or not changing.isdisjoint(op.inputs) or has_nonlinear_rule(op):
            changing.add(op)

    def stays(op: Op) -> bool:
        # Outside, a broadcast would take up memory and a number would no longer be known.
        is_free = op.kind is BROADCAST or (op.kind is CAST and is_known(op.inputs[0]))
        return op in changing or is_free or is_known(op) or not op.has_value

    inner, invariants = enclose(varying, body.outputs, stays)
    return inner, replay(invariants, dict(zip(reversed(body.parameters), reversed(constants))))
